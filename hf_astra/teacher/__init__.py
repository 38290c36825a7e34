"""The rule attention teacher: votes and the student's view in, soft labels out."""

from .config import AstraConfig
from .model import RANTeacher

__all__ = ["AstraConfig", "RANTeacher"]

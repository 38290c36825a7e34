"""The instance table, and all that differs between classifying rows and tagging words."""

from ..data.schema import Schema
from .base import Task
from .classification import Classification
from .instances import Batch, Example, Instances
from .tagging import Tagging

__all__ = ["Batch", "Example", "Instances", "Tagging", "Task", "task_for"]


def task_for(schema: Schema) -> Task:
    return Tagging(schema) if schema.task == "tagging" else Classification(schema)

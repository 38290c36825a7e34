"""Rules, their votes as dataset columns, and their analysis. Nothing here imports torch until a model rule runs."""

from .columns import add_votes, drop_votes, read_votes, stored_votes, vote_matrix
from .storage import is_vote_column

__all__ = ["add_votes", "drop_votes", "is_vote_column", "read_votes", "stored_votes", "vote_matrix"]

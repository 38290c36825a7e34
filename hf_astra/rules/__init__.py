"""Rules, their votes as dataset columns, and their analysis. Nothing here imports torch until a model rule runs."""

from .analysis import analyze_rules
from .base import Rule
from .columns import add_votes, drop_votes, read_votes, stored_votes, vote_matrix
from .declarative import KeywordRule, RegexRule
from .functions import rule
from .models import PipelineRule, SimilarityRule
from .ruleset import RuleSet
from .storage import is_vote_column

__all__ = [
    "KeywordRule",
    "PipelineRule",
    "RegexRule",
    "Rule",
    "RuleSet",
    "SimilarityRule",
    "add_votes",
    "analyze_rules",
    "drop_votes",
    "is_vote_column",
    "read_votes",
    "rule",
    "stored_votes",
    "vote_matrix",
]

"""The flags that say where the data are."""

from dataclasses import dataclass, field
from typing import Any


def flag(description: str, default: Any = None) -> Any:
    """Return a dataclass field that the command line shows with this help text."""
    return field(default=default, metadata={"help": description})


@dataclass
class DataArguments:
    """Where the rows and the rules come from. A file flag takes several files or glob patterns."""

    train_file: list[str] | None = flag("Labeled rows. Those with an empty label count as unlabeled.")
    unlabeled_file: list[str] | None = flag("Rows for the rules to vote on. Any labels in them are hidden.")
    validation_file: list[str] | None = flag("Labeled rows by which the best round is chosen.")
    test_file: list[str] | None = flag("Labeled rows that are scored once, at the end.")
    data_dir: str | None = flag("A folder in WRENCH's layout, plain or gzipped. Its clean.json is the clean set.")
    dataset_name: str | None = flag("A dataset on the Hub, or a folder written by save_to_disk.")
    dataset_config_name: str | None = flag("The dataset's configuration. For jieyuz2/WRENCH, the set's name.")
    streaming: bool = flag("Stream the unlabeled rows of dataset_name. Large files are memory-mapped anyway.", False)
    rules_file: str | None = flag("The rules: YAML, a table or Python.")
    text_column: str | None = flag("The column of texts or word lists, where it has no usual name.")
    text_pair_column: str | None = flag("The column of second texts, for classifying pairs.")
    label_column: str | None = flag("The column of labels, tags or spans, where it has no usual name.")
    feature_columns: list[str] | None = flag("The columns of a table to learn from, in place of a text.")
    group_column: str | None = flag("Rows that share a value in this column stay in one cross-validation fold.")
    num_clean: int | None = flag("Draw this many clean rows, stratified, by the seed, and hide the other labels.")
    max_unlabeled_samples: int | None = flag("Use a random sample of at most this many unlabeled rows.")
    max_validation_samples: int | None = flag("Use at most this many validation rows; 0 for no validation set.")
    max_test_samples: int | None = flag("Use at most this many test rows, the same for every seed; 0 for none.")

"""What the commands that use a trained model share."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    import polars as pl
    from datasets import Dataset

    from ..predictor import Predictor

BATCH_ROWS = 8192


def parser(command: str, description: str, needs_input: bool = True) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(f"hf-astra {command}", description=description, allow_abbrev=False)
    made.add_argument("--model", "--model_name_or_path", required=True, help="A run's output folder, or a Hub name.")
    made.add_argument("--input_file", nargs="+", required=needs_input, help="Files in any format that training reads.")
    made.add_argument("--text_column", help="The column of texts, where it is not named as in training.")
    made.add_argument("--rules_file", help="The rules for the teacher, where they are not stored with it.")
    made.add_argument("--device", help="Such as cpu or cuda:0. Default: a GPU if there is one.")
    return made


def load(flags: argparse.Namespace) -> "Predictor":
    from ..data.files import find_files

    if flags.input_file:
        find_files(flags.input_file)  # a missing file is told before the model loads

    from ..predictor import Predictor

    predictor = Predictor.from_pretrained(flags.model, flags.rules_file, flags.device)
    if flags.text_column:
        schema = predictor.student.schema
        predictor.student.schema = replace(schema, columns=replace(schema.columns, text=flags.text_column))
    return predictor


def batches(flags: argparse.Namespace, predictor: "Predictor") -> Iterator[tuple["pl.DataFrame", "Dataset"]]:
    """Yield the input files' rows in order: as they were read, and as the predictor takes them."""
    from ..data.arrow import from_frame, from_table
    from ..data.columns import require
    from ..data.inputs import input_columns
    from ..data.tables import read_batches

    schema, name = predictor.student.schema, ", ".join(flags.input_file)
    expect = (schema.columns.text, schema.columns.text_pair, *schema.columns.features)
    empty = True
    for frame in read_batches(flags.input_file, batch_size=BATCH_ROWS, expect=expect):
        table = from_frame(frame)
        types = dict(zip(table.column_names, table.schema.types, strict=True))
        if flags.text_column:
            require(types, flags.text_column, name, "text_column")
        input_columns(types, schema, name)
        empty = False
        yield frame, from_table(table)
    if empty:
        raise InputError(f"{name} has no rows.")

"""`hf-astra predict`: label a file of any size."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from . import serving

if TYPE_CHECKING:
    import polars as pl


def main(argv: list[str]) -> None:
    parser = serving.parser("predict", "Copy a file's rows, in order, adding the model's answers.")
    parser.add_argument("--output_file", type=Path, required=True, help="A .csv, .tsv, .jsonl or .parquet file.")
    parser.add_argument("--use_teacher", action="store_true", help="Combine the student with the rules.")
    parser.add_argument("--threshold", type=float, default=0.0, help="Abstain below this score, from 0 to 1.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the output file if it exists.")
    flags = parser.parse_args(argv)
    if not 0 <= flags.threshold <= 1:
        raise InputError(f"--threshold is {flags.threshold}. It must be from 0 to 1.")

    from ..data.writing import check_target, write_batches

    check_target(flags.output_file, flags.overwrite)
    predictor = serving.load(flags)

    def labelled() -> Iterator["pl.DataFrame"]:
        done = 0
        for frame, rows in serving.batches(flags, predictor):
            try:
                answers = predictor(rows, use_teacher=flags.use_teacher, threshold=flags.threshold)
            except InputError as error:
                after = f", counting from row {done + 1:,}" if done else ""
                raise InputError(f"{', '.join(flags.input_file)}{after}: {error}") from error
            added = _columns(answers, predictor.task.schema.task == "tagging")
            if taken := set(added.columns) & set(frame.columns):
                raise InputError(f"The input has a column {min(taken)!r} already, which would be lost. Rename it.")
            done += len(frame)
            yield frame.hstack(added)

    print(f"Wrote {write_batches(labelled(), flags.output_file):,} rows to {flags.output_file}.")


def _columns(answers: list[dict[str, Any]], tagging: bool) -> "pl.DataFrame":
    import polars as pl

    if tagging:
        entity = pl.Struct(
            {"label": pl.String, "text": pl.String, "start": pl.Int64, "end": pl.Int64, "score": pl.Float64}
        )
        return pl.DataFrame(pl.Series("predicted_entities", [a["entities"] for a in answers], pl.List(entity)))
    frame = pl.DataFrame(answers, schema_overrides={"label": pl.String})
    return frame.select(
        pl.col("label", "score").name.prefix("predicted_"),
        pl.col("probabilities").name.prefix_fields("probability_").struct.unnest(),
    )

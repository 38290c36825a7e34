"""`hf-astra suggest`: new keyword rules, or the next rows to label."""

import json
from itertools import islice
from pathlib import Path

from ..errors import InputError
from . import serving

MOST_BATCHES = 3  # of the input that are read


def main(argv: list[str]) -> None:
    parser = serving.parser(
        "suggest", "From unlabeled rows, suggest keyword rules (as YAML) or rows to label (as a file)."
    )
    parser.add_argument("what", choices=["rules", "rows"])
    parser.add_argument("--count", type=int, default=20, help="How many to suggest.")
    parser.add_argument("--output_file", type=Path, help="For rows: the file to fill in and add to --train_file.")
    parser.add_argument("--overwrite", action="store_true", help="Replace the output file if it exists.")
    flags = parser.parse_args(argv)
    if flags.count < 1:
        raise InputError(f"--count is {flags.count}. It must be 1 or more.")
    if (flags.what == "rows") != bool(flags.output_file):
        raise InputError("Rows need --output_file. Rules are printed, and take none.")

    import polars as pl

    from ..data.arrow import from_frame, from_table
    from ..data.names import find_column
    from ..data.writing import check_target, write_batches
    from ..suggestions import suggest_rows, suggest_rules

    if flags.output_file:
        check_target(flags.output_file, flags.overwrite)
    predictor = serving.load(flags)
    frames = [frame for frame, _ in islice(serving.batches(flags, predictor), MOST_BATCHES)]
    frame = pl.concat(frames, how="diagonal_relaxed")
    if flags.what == "rules":
        found = suggest_rules(predictor, from_table(from_frame(frame)), flags.count)
        print(
            "# Check each, and add those that make sense under `rules:`." if found else "# No keyword is sure enough."
        )
        for item in found:
            rule = {"name": f"has_{item.keyword.replace(' ', '_')}", "label": item.label, "keywords": [item.keyword]}
            entry = ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in rule.items())
            print(f"  - {{{entry}}}  # {item.new_rows} more rows; the teacher agrees on {item.precision:.0%}")
        return
    name = predictor.task.schema.columns.label or "label"
    if label := find_column(frame.columns, name):
        frame = frame.filter(pl.col(label).cast(pl.String).str.strip_chars().fill_null("") == "")
    if frame.is_empty():
        raise InputError(f"Every row of the input has a label in {label!r} already.")
    chosen = frame[suggest_rows(predictor, from_table(from_frame(frame)), flags.count)]
    write_batches([chosen.with_columns(pl.lit(None, pl.String).alias(label or name))], flags.output_file)
    print(f"Wrote {len(chosen)} rows to {flags.output_file}. Fill in {label or name!r}, and add it to --train_file.")

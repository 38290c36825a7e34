"""`hf-astra rules`: what each rule does, in seconds and with no training."""

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from ..data.arguments import DataArguments
from ..errors import InputError
from .terminal import printable

if TYPE_CHECKING:
    import pandas as pd

# Rules are mended by what this command shows, so it never reads the rows that score a model.
_LEFT_OUT = ("validation_file", "test_file", "max_validation_samples", "max_test_samples", "streaming", "group_column")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hf-astra rules",
        description="Show each rule's coverage, overlap and conflict on the unlabeled rows, and its precision on the "
        "clean rows.",
        allow_abbrev=False,
    )
    for flag in fields(DataArguments):
        if flag.name not in _LEFT_OUT:
            parser.add_argument(
                *dict.fromkeys([f"--{flag.name}", f"--{flag.name.replace('_', '-')}"]),
                type=int if flag.type == int | None else str,
                nargs="+" if flag.type == list[str] | None else None,
                help=flag.metadata["help"],
            )
    parser.add_argument("--seed", type=int, default=42, help="Decides the rows that are drawn or sampled.")
    parser.add_argument("--examples", type=int, default=1, help="Hits and misses to quote per rule; 0 for no text.")
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON.")
    return parser


def _share(value: float) -> str:
    return "-" if value != value else "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def _table(frame: "pd.DataFrame") -> list[str]:
    header = ["rule", "label", "votes", "coverage", "overlap", "conflict", "right", "precision", "95% interval"]
    lines = [header]
    for row in frame.itertuples():
        judged = row.correct + row.incorrect
        label = ", ".join(row.labels) if len(row.labels) < 4 else f"{len(row.labels)} labels"
        shares = map(_share, [row.coverage, row.overlap, row.conflict])
        accuracy = [
            f"{row.correct}/{judged}",
            _share(row.precision),
            f"{row.precision_low:.0%}-{row.precision_high:.0%}",
        ]
        lines.append([str(row.Index), label, f"{row.votes:,}", *shares, *(accuracy if judged else "---")])
    shown = len(header) if frame.attrs["clean_rows"] else header.index("right")
    widths = [max(len(line[i]) for line in lines) for i in range(shown)]
    return ["  ".join(f"{line[i]:{'<' if i < 2 else '>'}{width}}" for i, width in enumerate(widths)) for line in lines]


def render(frame: "pd.DataFrame") -> str:
    """Return an analysis as text. The examples come first, so that the table and the findings stay on the screen."""
    facts, lines = frame.attrs, []
    for row in frame.itertuples():
        if examples := [f"  hit   {text}" for text in row.hits] + [f"  miss  {text}" for text in row.misses]:
            lines += [str(row.Index), *examples]
    if facts["uncovered"]:
        lines += ["No rule votes on", *(f"        {text}" for text in facts["uncovered"])]
    unit = "the words in " if facts["task"] == "tagging" else ""
    lines += [*[""] * bool(lines), *_table(frame), ""]
    lines.append(f"The rules cover {_share(facts['coverage'])} of {unit}{facts['rows']:,} rows.")
    lines.append(
        f"Precision is measured on {facts['clean_rows']:,} clean rows."
        if facts["clean_rows"]
        else "Give labeled rows with --train_file to measure precision."
    )
    findings = {
        "Dead rules, which never vote": list(frame.index[frame["dead"]]),
        "Duplicate rules": [f"{rule} = {twin}" for rule, twin in frame["duplicate_of"].dropna().items()],
        "Rules whose whole interval is under 50%": list(frame.index[frame["precision_high"] < 0.5]),
        "Labels that no rule votes for": facts["labels_without_rule"],
    }
    lines += [f"{finding}: {', '.join(names)}" for finding, names in findings.items() if names]
    return "\n".join(map(printable, lines))


def main(argv: list[str]) -> None:
    """Run the command on the flags that follow `hf-astra rules`."""
    flags: dict[str, Any] = vars(_parser().parse_args(argv))
    seed, examples, as_json = flags.pop("seed"), flags.pop("examples"), flags.pop("json")
    if examples < 0:
        raise InputError(f"--examples is {examples}. It must be 0 or more.")

    import json

    from ..data.sources import load_splits
    from ..rules import analyze_rules

    splits = load_splits(DataArguments(**flags, max_validation_samples=0, max_test_samples=0), seed)
    rows, clean = (splits.train, None) if splits.unlabeled is None else (splits.unlabeled, splits.train)
    if rows is None:
        raise InputError("There are no rows to vote on. Give --train_file or --unlabeled_file.")
    frame = analyze_rules(rows, splits.rules, clean=clean, columns=splits.columns, num_examples=examples)
    if as_json:
        print(
            json.dumps({**frame.attrs, "rules": json.loads(frame.reset_index().to_json(orient="records"))}, indent=1)
        )
    else:
        print(render(frame))

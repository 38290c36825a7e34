"""A benchmark's table and plot."""

from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError, nearest
from ..templating import markdown_literal

ROW = ["dataset", "method", "model", "sweep", "metric"]


def summarize(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Return a row for each data set, method, model and swept value, with test scores in percent over the seeds."""
    rows = []
    for record in records:
        if results := record.get("results"):
            metric = record["metric"] or results["metric"]
            if metric not in results["test"]:
                raise InputError(f"There is no metric {metric!r}. {nearest(metric, results['test'])}")
            scores = {name: results.get(key, {}).get(metric) for name, key in _SCORES.items()}
            counts = {name: results["labels_used"][name] for name in ("train", "validation")}
            rows.append({**record, "metric": metric, **scores, **counts, "seconds": results["seconds"]["total"]})
    frame = pd.DataFrame(rows, columns=[*ROW, "seed", *_SCORES, "train", "validation", "seconds"])
    frame[list(_SCORES)] = 100 * frame[list(_SCORES)].astype(float)
    return (
        frame.groupby(ROW, sort=False)
        .agg(
            mean=("student", "mean"),
            sd=("student", "std"),
            teacher=("teacher", "mean"),
            rules=("rules", "mean"),
            seeds=("seed", "size"),
            train=("train", "max"),
            validation=("validation", "max"),
            seconds=("seconds", "mean"),
        )
        .reset_index()
    )


_SCORES = {"student": "test", "teacher": "test_teacher", "rules": "test_majority_vote"}
_HEADERS = {"rules": "majority vote", "train": "train labels", "validation": "validation labels"}


def table(summary: pd.DataFrame, records: list[dict[str, Any]]) -> str:
    """Return Markdown, without the columns that are empty, and with the cells that could not run below it."""

    def shown(name: str, value: Any) -> str:
        if isinstance(value, str):
            return markdown_literal(value)
        return "" if pd.isna(value) else f"{value:.{0 if name in ('seeds', 'train', 'validation', 'seconds') else 1}f}"

    columns = {_HEADERS.get(name, name): [shown(name, value) for value in cells] for name, cells in summary.items()}
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    lines = [
        f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *zip(*columns.values(), strict=True)]
    ]
    failed = {f"{r['dataset']} {r['method']}: {r['error']}".strip(): None for r in records if "error" in r}
    notes = ["", "Not run:", "", *(f"- {markdown_literal(line)}" for line in failed)] if failed else []
    return "\n".join([*(lines if columns else ()), *notes]) + "\n"


def plot(summary: pd.DataFrame, path: Path) -> None:
    """Draw a panel for each data set: a line for each method over a sweep, or else a dot for each."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    panels = list(summary.groupby("dataset", sort=False))
    across = min(3, len(panels))
    down = -(-len(panels) // across)
    with rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure((4.5 * across, 3.6 * down), layout="constrained")
        for number, (dataset, rows) in enumerate(panels, 1):
            axes = figure.add_subplot(down, across, number, title=dataset)
            names = rows["method"] + (
                " " + rows["model"].str.split("/").str[-1] if rows["model"].nunique() > 1 else ""
            )
            score = f"test {rows['metric'].iloc[0]}, mean and standard deviation"
            if rows["sweep"].any():
                for name, line in rows.groupby(names, sort=False):
                    values = line["sweep"].str.partition("=")[2]
                    axes.errorbar(values, line["mean"], line["sd"].fillna(0), marker="o", capsize=3, label=name)
                axes.set(xlabel=rows["sweep"].iloc[0].partition("=")[0], ylabel=score)
                axes.legend()
            else:
                axes.errorbar(rows["mean"], names, xerr=rows["sd"].fillna(0), fmt="o", capsize=3)
                axes.set(xlabel=score, ylim=(len(rows) - 0.5, -0.5))
            axes.grid(alpha=0.3)
        figure.savefig(path, dpi=110)

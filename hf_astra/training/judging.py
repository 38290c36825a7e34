"""What held-out labels say: whether the rounds helped, and how far the probabilities can be trusted."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from ..tasks import Instances, Task

RESAMPLES = 1000
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def bootstrap(*tallies: np.ndarray) -> list[np.ndarray]:
    """Return, for each model's `Task.tallies`, its score on all rows and then on the same resamples of them."""
    rows, rng = len(tallies[0]), np.random.default_rng(0)
    flat = np.stack(tallies, 1).reshape(rows, -1)
    sums = [
        flat.sum(0),
        *(np.bincount(rng.integers(rows, size=rows), minlength=rows) @ flat for _ in range(RESAMPLES)),
    ]
    hits, total = np.reshape(sums, (len(sums), len(tallies), -1, 2)).transpose(3, 1, 0, 2)  # (models, draws, groups)
    return list((hits / total.clip(min=1)).sum(2) / (total > 0).sum(2).clip(min=1))


def interval(scores: np.ndarray) -> list[float]:
    """Return the 95% interval of a score from `bootstrap`."""
    return np.quantile(scores[1:], [0.025, 0.975]).tolist()


def compare(task: Task, table: Instances, first: torch.Tensor, final: torch.Tensor) -> dict[str, Any]:
    """Compare the first student's logits with the final one's on the same held-out rows."""
    before, after = bootstrap(*(task.tallies(task.decode(logits, table), table) for logits in (first, final)))
    return {
        "metric": task.metric,
        "rows": len(table.rows),
        "before": float(before[0]),
        "after": float(after[0]),
        "gain": float(after[0] - before[0]),
        "interval": interval(after - before),
    }


def confusion(task: Task, table: Instances, logits: torch.Tensor) -> dict[str, Any]:
    """Count instances by true class (rows) and answer (columns). Words are counted by entity type."""
    counts = np.zeros((len(task.types),) * 2, int)
    np.add.at(counts, (task.kinds[table.labels], task.kinds[task.decode(logits, table)]), 1)
    return {"labels": list(task.types), "counts": counts.tolist()}


def fit_temperature(logits: torch.Tensor, labels: np.ndarray) -> float:
    """Return the temperature that makes the labels most likely. Smoothing keeps a few from showing certainty."""
    targets, smoothing = torch.from_numpy(labels), 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        scaled = logits / np.exp(log_temperature)
        return torch.nn.functional.cross_entropy(scaled, targets, label_smoothing=smoothing).item()

    return float(np.exp(minimize_scalar(loss, bounds=(np.log(0.1), np.log(10)), method="bounded").x))


def coverage_table(logits: torch.Tensor, labels: np.ndarray) -> list[dict[str, float | None]]:
    """Return, for each threshold, the share of instances at or above it and the accuracy on those."""
    confidence, predicted = (values.numpy() for values in logits.softmax(1).max(1))
    return [
        {
            "threshold": threshold,
            "coverage": float(kept.mean()),
            "accuracy": float((predicted == labels)[kept].mean()) if kept.any() else None,
        }
        for threshold in THRESHOLDS
        for kept in [confidence >= threshold]
    ]

"""Scores, as `evaluate` modules that ship with the package and so need no network."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate
from seqeval.metrics import classification_report
from seqeval.scheme import IOB2
from sklearn.metrics import accuracy_score, f1_score


class ClassScores(evaluate.Metric):
    """Accuracy, F1 of each class that is present or predicted, and their mean."""

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features(dict.fromkeys(["predictions", "references"], datasets.Value("int32")))
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: list[int], references: list[int], names: Sequence[str]) -> dict[str, float]:
        predictions, references = predictions[:], references[:]
        seen = sorted({*predictions, *references} - {-1})  # -1 is a label model's "no answer", which is never right
        f1 = f1_score(references, predictions, labels=seen, average=None, zero_division=0)
        return {
            "accuracy": float(accuracy_score(references, predictions)),
            "macro_f1": float(f1.mean()),
            **{f"f1_{names[label]}": float(score) for label, score in zip(seen, f1, strict=True)},
        }


class EntityScores(evaluate.Metric):
    """Entity precision, recall and F1 by seqeval in strict IOB2 mode, overall (micro) and for each type."""

    def _info(self) -> evaluate.MetricInfo:
        tags = datasets.List(datasets.Value("string"))
        features = datasets.Features(dict.fromkeys(["predictions", "references"], tags))
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, predictions: list[list[str]], references: list[list[str]]) -> dict[str, float]:
        predictions, references = predictions[:], references[:]
        names = {"precision": "precision", "recall": "recall", "f1-score": "f1"}
        if all(tag == "O" for row in (*predictions, *references) for tag in row):
            return {f"entity_{name}": 0.0 for name in names.values()}
        report: dict[str, Any] = classification_report(
            references, predictions, mode="strict", scheme=IOB2, output_dict=True, zero_division=0
        )
        overall = report.pop("micro avg")
        del report["macro avg"], report["weighted avg"]
        return {
            **{f"entity_{name}": float(overall[key]) for key, name in names.items()},
            **{f"{name}_{kind}": float(row[key]) for kind, row in report.items() for key, name in names.items()},
        }

"""Suggested rules and rows beside the naive way to get each, on data sets in WRENCH's layout.

python benchmarks/suggestions.py DATA_ROOT

Rules: the true precision of 20 suggested keywords on the rows that no rule covered, beside the 20 words that the clean
rows tie most to one class. Rows: the validation score of the clean-only student after labelling 40 suggested rows,
beside 40 random ones. The true labels of the unlabeled rows stand in for the person who would check or label them.
"""

import argparse
import logging
import tempfile

import numpy as np
from datasets import Dataset, concatenate_datasets
from sklearn.feature_extraction.text import CountVectorizer

from hf_astra import AstraTrainingArguments, RuleSet, WeakSupervisionTrainer, vote_matrix
from hf_astra.data.arguments import DataArguments
from hf_astra.data.arrow import take_rows
from hf_astra.data.schema import infer_schema
from hf_astra.data.sources import load_splits
from hf_astra.data.splits import draw_clean
from hf_astra.rules import KeywordRule
from hf_astra.suggestions import suggest_rows, suggest_rules

KEYWORDS, ROWS, POOL = 20, 40, 2500
CLEAN_ROWS = {"agnews": 80, "sms": 69}


def train(method: str, seed: int, **data: Dataset) -> WeakSupervisionTrainer:
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"student": "frozen", "max_length": 64, "num_folds": 0, "save_strategy": "no", "disable_tqdm": True}
        trainer = WeakSupervisionTrainer(
            None, AstraTrainingArguments(scratch, method=method, seed=seed, **settings), **data
        )
        trainer.train()
    return trainer


def naive_keywords(clean: Dataset, labels: tuple[str, ...]) -> list[tuple[str, str]]:
    counter = CountVectorizer(binary=True, stop_words="english")
    counts = counter.fit_transform(clean["text"]).T @ np.eye(len(labels))[list(clean["label"])]
    best = np.argsort(-(counts.max(1) + 1) / (counts.sum(1) + len(labels)), kind="stable")[:KEYWORDS]
    return [(counter.get_feature_names_out()[i], labels[counts[i].argmax()]) for i in best]


def precision(keywords: list[tuple[str, str]], rows: Dataset, labels: tuple[str, ...]) -> tuple[float, float]:
    """Return the keywords' mean precision, and the share of the rows that they reach."""
    votes = vote_matrix(RuleSet([KeywordRule(word, label, [word]) for word, label in keywords], labels).apply(rows))
    cast, right = (votes >= 0).sum(0), (votes == np.array(rows["label"])[:, None]).sum(0)
    return (right[cast > 0] / cast[cast > 0]).mean(), (votes >= 0).any(1).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root")
    parser.add_argument("--seeds", type=int, default=5)
    flags = parser.parse_args()
    logging.disable(logging.WARNING)
    for name, size in CLEAN_ROWS.items():
        data = DataArguments(data_dir=f"{flags.data_root}/{name}", num_clean=POOL, max_validation_samples=1000)
        splits = load_splits(data, 0)
        schema, found = infer_schema(splits.datasets), []
        for seed in range(flags.seeds):
            clean, pool = draw_clean(splits.train, schema, size, seed)
            predictor = train("astra", seed, train_dataset=clean, unlabeled_dataset=pool).predictor
            uncovered = take_rows(pool, np.flatnonzero((vote_matrix(pool) < 0).all(1)))
            ours = [(item.keyword, item.label) for item in suggest_rules(predictor, pool, KEYWORDS)]
            figures = [*precision(ours, uncovered, schema.labels)]
            figures += precision(naive_keywords(clean, schema.labels), uncovered, schema.labels)
            for rows in (
                suggest_rows(predictor, pool, ROWS),
                np.random.default_rng(seed).permutation(len(pool))[:ROWS],
            ):
                grown = concatenate_datasets([clean, take_rows(pool, np.array(rows))])
                figures.append(train("clean", seed, train_dataset=grown).evaluate(splits.validation)["eval_macro_f1"])
            found.append(figures)
        titles = ["rule precision", "reach", "naive precision", "naive reach", "F1, suggested rows", "F1, random rows"]
        for title, values in zip(titles, 100 * np.array(found).T, strict=True):
            print(f"{name:<8} {title:<20} {values.mean():5.1f} (sd {values.std(ddof=1):.1f})", flush=True)


if __name__ == "__main__":
    main()

"""Our generative label model beside Snorkel's, on the real vote matrices: agreement, accuracy and speed.

python benchmarks/label_model.py DATA_ROOT

Both are fitted on the training votes and scored on the validation rows that a rule covers. Each rate is the best
of several runs.
"""

import logging
import sys
from functools import partial
from typing import Any

import numpy as np
from rules_speed import best_time
from snorkel.labeling.model import LabelModel

from hf_astra import vote_matrix
from hf_astra.data.arguments import DataArguments
from hf_astra.data.sources import load_splits
from hf_astra.label_models import GenerativeModel
from hf_astra.rules import stored_votes

REPEATS = 5


def fit_and_predict(model: Any, votes: np.ndarray, settings: dict[str, Any]) -> None:
    model.fit(votes, **settings)
    model.predict_proba(votes)


def main(root: str) -> None:
    logging.disable(logging.WARNING)
    print("| Set | Same answer, % | Accuracy, ours | Snorkel | Rows/s, ours | Snorkel |\n" + "|---" * 6 + "|")
    for name in ("trec", "sms", "youtube", "census", "spouse", "agnews", "imdb", "yelp"):
        splits = load_splits(DataArguments(data_dir=f"{root}/{name}", max_test_samples=0), 0)
        train, held_out = (vote_matrix(rows).astype(int) for rows in (splits.unlabeled, splits.validation))
        labels, covered = len(stored_votes(splits.unlabeled)[1]), (held_out >= 0).any(1)
        answers, rates = [], []
        for model, settings in (
            (GenerativeModel(labels), {}),
            (LabelModel(labels, verbose=False), {"progress_bar": False, "seed": 0}),
        ):
            seconds, _ = best_time(partial(fit_and_predict, model, train, settings), REPEATS)
            rates.append(f"{len(train) / seconds:,.0f}")
            answers.append(model.predict_proba(held_out).argmax(1)[covered])
        truth = np.array(splits.validation["label"])[covered]
        shares = [answers[0] == answers[1], *(answer == truth for answer in answers)]
        print(f"| {' | '.join([name, *(f'{100 * share.mean():.1f}' for share in shares), *rates])} |")


if __name__ == "__main__":
    main(sys.argv[1])

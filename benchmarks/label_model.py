"""Our generative label model beside Snorkel's, on the real vote matrices: agreement, accuracy and speed.

python benchmarks/label_model.py DATA_ROOT

Both are fitted on the training votes and scored on the validation rows that a rule covers.
"""

import logging
import sys
import time

import numpy as np
from snorkel.labeling.model import LabelModel

from hf_astra import vote_matrix
from hf_astra.data.arguments import DataArguments
from hf_astra.data.sources import load_splits
from hf_astra.label_models import GenerativeModel
from hf_astra.rules import stored_votes


def main(root: str) -> None:
    logging.disable(logging.WARNING)
    warm_up = np.eye(3, dtype=int)  # each side's first call is slow
    LabelModel(2, verbose=False).fit(warm_up, n_epochs=1, progress_bar=False)
    GenerativeModel(2).fit(warm_up)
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
            started = time.perf_counter()
            model.fit(train, **settings)
            model.predict_proba(train)
            rates.append(f"{len(train) / (time.perf_counter() - started):,.0f}")
            answers.append(model.predict_proba(held_out).argmax(1)[covered])
        truth = np.array(splits.validation["label"])[covered]
        shares = [answers[0] == answers[1], *(answer == truth for answer in answers)]
        print(f"| {' | '.join([name, *(f'{100 * share.mean():.1f}' for share in shares), *rates])} |")


if __name__ == "__main__":
    main(sys.argv[1])

"""Copy classification sets in WRENCH's layout, adding twelve harmful rules to each.

    python benchmarks/harmful_rules.py DATA HARMFUL trec youtube agnews

The widest rule is the one that votes on most train rows. The wrong rule votes where it does, for the next class. The
random rule votes for any class, on half of the rows. The other ten are copies of the widest.
"""

import json
import sys
from pathlib import Path

import numpy as np
from peers import read, rows_of


def add_harmful_rules(source: Path, target: Path) -> None:
    train, rng = np.array(read(source, "train")["votes"]), np.random.default_rng(0)
    widest, classes = (train >= 0).sum(0).argmax(), int(train.max()) + 1
    target.mkdir(parents=True, exist_ok=True)
    (target / "label.json").write_bytes((source / "label.json").read_bytes())
    for split in ("clean", "train", "valid", "test"):
        if any(source.glob(f"{split}.json*")):
            rows = rows_of(source, split)
            for row in rows.values():
                vote = row["weak_labels"][widest]
                wrong = (vote + 1) % classes if vote >= 0 else -1
                random = int(rng.integers(classes)) if rng.random() < 0.5 else -1
                row["weak_labels"] += [wrong, random, *[vote] * 10]
            (target / f"{split}.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    for name in sys.argv[3:]:
        add_harmful_rules(Path(sys.argv[1], name), Path(sys.argv[2], name))

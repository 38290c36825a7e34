"""Time prediction beside transformers' `pipeline` at its best batch size, and compare the answers.

    python benchmarks/predict_speed.py MODEL_DIR DATA/agnews --rows 1000

MODEL_DIR is a run's output folder, for either task. The texts come from a folder in WRENCH's layout. Each side is
timed as a call, with the model loaded, and as a whole process from file to file.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

BATCH_SIZES = (1, 8, 32, 128)
TRIAL_SECONDS = 2.0  # for each batch size


def load_pipeline(model: str) -> Any:
    from transformers import pipeline

    if json.loads(Path(model, "config.json").read_text())["architectures"][0].endswith("TokenClassification"):
        return pipeline("token-classification", model, aggregation_strategy="first", stride=64)
    return pipeline("text-classification", model, truncation=True)


def gist(answer: Any) -> Any:
    """Return the label, or the entities' places and types, from either side's answer."""
    if isinstance(answer, dict) and "label" in answer:
        return answer["label"]
    entities = answer["entities"] if isinstance(answer, dict) else answer
    return [(entity["start"], entity["end"], entity.get("label") or entity["entity_group"]) for entity in entities]


def seconds_of(work: Any, *args: Any, **kwargs: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*args, **kwargs)
    return time.perf_counter() - started, result


def peer_process(model: str, source: str, target: str, batch_size: str) -> None:
    texts = [json.loads(line)["text"] for line in Path(source).read_text().splitlines()]
    answers = load_pipeline(model)(texts, batch_size=int(batch_size))
    rows = ({"text": text, "answer": answer} for text, answer in zip(texts, answers, strict=True))
    Path(target).write_text("\n".join(json.dumps(row, default=float) for row in rows))


def main() -> None:
    from peers import read
    from whole_run import timed

    from hf_astra import Predictor

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    args = parser.parse_args()
    texts = [text if isinstance(text, str) else " ".join(text) for text in read(args.data_dir, "train")["text"]]
    texts = list(islice(cycle(texts), args.rows))
    ours, theirs = Predictor.from_pretrained(args.model), load_pipeline(args.model)
    ours(texts[:8]), theirs(texts[:8])
    our_call, our_answers = seconds_of(ours, texts)
    trial = texts[: max(32, int(TRIAL_SECONDS * len(texts) / our_call / 2))]
    best = min(BATCH_SIZES, key=lambda size: seconds_of(theirs, trial, batch_size=size)[0])
    their_call, their_answers = seconds_of(theirs, texts, batch_size=best)
    same = sum(gist(a) == gist(b) for a, b in zip(our_answers, their_answers, strict=True)) / len(texts)
    with tempfile.TemporaryDirectory() as folder:
        source, first, second = (Path(folder, f"{name}.jsonl") for name in ("texts", "ours", "theirs"))
        source.write_text("\n".join(json.dumps({"text": text}) for text in texts))
        flags = ["--model", args.model, "--input_file", source, "--output_file", first]
        our_process, _ = timed([sys.executable, "-m", "hf_astra", "predict", *flags])
        their_process, _ = timed([sys.executable, __file__, "--peer", args.model, source, second, best])
    print("| Texts | Rows | Best batch | Call, s | `pipeline` | Ratio | Command, s | `pipeline` | Ratio | Same, % |")
    times = [f"{a:.1f} | {b:.1f} | {b / a:.1f}x" for a, b in ((our_call, their_call), (our_process, their_process))]
    print(f"| {args.data_dir.name} | {len(texts):,} | {best} | {' | '.join(times)} | {100 * same:.1f} |")


if __name__ == "__main__":
    peer_process(*sys.argv[2:]) if sys.argv[1:2] == ["--peer"] else main()

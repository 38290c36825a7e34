"""Time rules beside their peers in one run: Snorkel's PandasLFApplier, and skweak for gazetteers.

    python benchmarks/rules_speed.py --trec_dir DATA/trec --conll_dir DATA/conll --skweak_python VENV/bin/python

Both folders are in WRENCH's layout; the first also holds `rules.tsv`. skweak brings spaCy, so it may live in an
environment of its own. Each side gets its input in its own format for free, each figure is the best of several runs,
and the votes of the two sides are compared.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, groupby, islice
from pathlib import Path
from typing import Any

from peers import read

Result = tuple[str, str, float, float, float | None]  # work, peer, our rate, its rate, share of equal votes


def best_time(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def python_functions() -> list[Callable[[Any], int]]:
    """Ten cheap rules in the style of Snorkel's tutorial. Both libraries run these very functions."""
    starts = ["who", "where", "when", "how many", "why"]
    words = ["mean", "stand for", "city"]
    return [
        *(lambda x, start=start: 0 if x.text.startswith(start) else -1 for start in starts),
        *(lambda x, word=word: 1 if word in x.text.lower() else -1 for word in words),
        lambda x: 2 if len(x.text.split()) < 5 else -1,
        lambda x: 3 if x.text.endswith(".") else -1,
    ]


def searcher(source: str, vote: int) -> Callable[[Any], int]:
    search = re.compile(source, re.IGNORECASE).search
    return lambda x: vote if search(x.text) else -1


def beside_snorkel(args: argparse.Namespace) -> list[Result]:
    import pandas as pd
    from datasets import Dataset
    from snorkel.labeling import LabelingFunction, PandasLFApplier

    from hf_astra import RuleSet, rule, vote_matrix

    texts = list(islice(cycle(read(args.trec_dir, "train")["text"]), args.rows))
    dataset, frame = Dataset.from_dict({"text": texts}), pd.DataFrame({"text": texts[: args.peer_rows]})
    regexes = RuleSet.from_file(args.trec_dir / "rules.tsv")
    searches = [searcher(item.pattern.source, regexes.labels.index(item.label)) for item in regexes]
    functions = python_functions()
    python = RuleSet([rule(function, name=f"f{i}") for i, function in enumerate(functions)], regexes.labels)
    results = []
    for kind, ours, theirs in [("regex", regexes, searches), ("Python", python, functions)]:
        applier = PandasLFApplier([LabelingFunction(f"f{i}", function) for i, function in enumerate(theirs)])
        our_time, matrix = best_time(lambda ours=ours: vote_matrix(ours.apply(dataset)), args.repeats)
        peer_time, expected = best_time(lambda applier=applier: applier.apply(frame, False), args.repeats)
        same = (matrix[: len(frame)] == expected).mean()
        results.append(
            (f"{len(ours)} {kind} rules, rows/s", "Snorkel", len(texts) / our_time, len(frame) / peer_time, same)
        )
    return results


def gazetteer(sentences: list[list[str]], size: int) -> list[str]:
    """Return the text's own runs of capitalised words, filled up with random names made of the same words."""
    runs = (groupby(words, lambda word: word.isalpha() and word.istitle()) for words in sentences)
    entries = dict.fromkeys(" ".join(list(run)[:8]) for groups in runs for named, run in groups if named)
    words, rng = sorted({word for entry in entries for word in entry.split()}), random.Random(0)
    while len(entries) < size:
        entries[" ".join(rng.choices(words, k=rng.randint(2, 4)))] = None
    return list(entries)[:size]


def run_skweak(job: Path) -> None:
    """Run in skweak's environment: print its times, and which words it marked."""
    from skweak.gazetteers import GazetteerAnnotator, Trie
    from spacy.tokens import Doc
    from spacy.vocab import Vocab

    corpora, entries, repeats = json.loads(job.read_text())
    vocab, phrases, runs = Vocab(), [entry.split() for entry in entries], []
    build, annotator = best_time(lambda: GazetteerAnnotator("names", {"X": Trie(phrases)}, True, 10, False), repeats)
    for sentences in corpora:
        docs = [Doc(vocab, words, sent_starts=[True] + [False] * (len(words) - 1)) for words in sentences]
        seconds, docs = best_time(lambda docs=docs: list(annotator.pipe(docs)), repeats)
        inside = [{i for span in doc.spans["names"] for i in range(span.start, span.end)} for doc in docs]
        runs.append(
            [seconds, [i in marked for doc, marked in zip(docs, inside, strict=True) for i in range(len(doc))]]
        )
    print(json.dumps([build, runs]))


def beside_skweak(args: argparse.Namespace) -> list[Result]:
    from datasets import Dataset

    from hf_astra.rules import KeywordRule, RuleSet, vote_matrix

    sentences = read(args.conll_dir, "train")["text"]
    entries, corpora = gazetteer(sentences, args.entries), [sentences, sentences * 10]

    def build() -> RuleSet:
        rules = RuleSet([KeywordRule("names", "X", entries, ignore_case=False)])
        rules.apply(Dataset.from_dict({"tokens": sentences[:1]}))  # the index is built on first use
        return rules

    with tempfile.TemporaryDirectory() as folder:
        (job := Path(folder, "job.json")).write_text(json.dumps([corpora, entries, args.repeats]))
        output = subprocess.check_output([args.skweak_python, __file__, "--skweak_job", job])
    peer_build, runs = json.loads(output.splitlines()[-1])
    our_build, rules = best_time(build, args.repeats)
    results = [
        (
            f"Indexing a gazetteer of {len(entries):,}, entries/s",
            "skweak",
            len(entries) / our_build,
            len(entries) / peer_build,
            None,
        )
    ]
    for corpus, note, (peer_time, marked) in zip(corpora, ["", " (the text ten times)"], runs, strict=True):
        dataset = Dataset.from_dict({"tokens": corpus})
        our_time, matrix = best_time(lambda dataset=dataset: vote_matrix(rules.apply(dataset)), args.repeats)
        words, same = len(matrix), ((matrix[:, 0] > 0) == marked).mean()
        results.append(
            (f"Tagging {words:,} words{note}, words/s", "skweak", words / our_time, words / peer_time, same)
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trec_dir", type=Path, help="texts and regex rules, for the comparison with Snorkel")
    parser.add_argument("--conll_dir", type=Path, help="sentences, for the comparison with skweak")
    parser.add_argument("--skweak_python", default=sys.executable, help="a Python that has skweak")
    parser.add_argument("--rows", type=int, default=200_000, help="rows for our side; the texts are repeated")
    parser.add_argument("--peer_rows", type=int, default=5_000, help="rows for Snorkel, whose rate does not vary")
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skweak_job", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.skweak_job:
        return run_skweak(args.skweak_job)
    if not (args.trec_dir or args.conll_dir):
        parser.error("give --trec_dir, --conll_dir or both")
    results = (beside_snorkel(args) if args.trec_dir else []) + (beside_skweak(args) if args.conll_dir else [])
    print("| Work | Peer | Ours | Theirs | Ratio | Same votes |\n|---|---|---:|---:|---:|---:|")
    for work, peer, ours, theirs, same in results:
        agreement = "" if same is None else f"{same:.2%}"
        print(f"| {work} | {peer} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}x | {agreement} |")


if __name__ == "__main__":
    main()

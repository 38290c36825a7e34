"""Check what the user gave, and turn it into a student and a corpus."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset, IterableDataset
from transformers import set_seed

from ..data.arrow import take_rows
from ..data.checks import check_splits
from ..data.labels import word_counts
from ..data.schema import Columns, infer_schema
from ..data.splits import part_by_label
from ..errors import InputError, nearest
from ..methods.phase import Method
from ..rules import RuleSet
from ..students.loading import DEFAULT_MODEL, PRETRAINED, build_student, student_kind
from ..students.student import Student
from ..students.transformer import load_config
from .arguments import AstraTrainingArguments
from .corpus import Corpus, draw_pool, input_digest, prepare, rule_names

logger = logging.getLogger(__name__)

SAMPLE_SIZES = {"transformer": 2048, "frozen": 4096}  # unlabeled rows in a round
SMALL_STUDENT_SAMPLE_SIZE = 16384
SAMPLE_WORDS = 50_000  # for tagging, since one long document is worth many sentences


@dataclass(frozen=True)
class Setup:
    """All that is fixed before training. `datasets` holds the prepared rows behind each of the corpus's tables."""

    student: Student
    kind: str
    model_name: str | None
    corpus: Corpus
    datasets: dict[str, Dataset]
    rules: RuleSet | None
    sample_size: int
    fingerprints: dict[str, str]
    warnings: list[str]

    @property
    def rule_names(self) -> tuple[str, ...]:
        return self.corpus.clean.votes.rules


def set_up(
    model: Any,
    args: AstraTrainingArguments,
    method: Method,
    given: Mapping[str, Dataset | IterableDataset | None],
    rules: RuleSet | None,
    columns: Columns | None,
    exemplars: Mapping[str, int] | None,
    titles: Mapping[str, str],
    tokenizer: Any,
    peft_config: Any,
) -> Setup:
    """Do the quick checks first, so that bad input fails before any model is downloaded."""
    splits = {name: rows for name, rows in given.items() if rows is not None and getattr(rows, "num_rows", 1) != 0}
    titles = {name: name for name in splits} | dict(titles)
    schema = infer_schema(splits, columns=columns, rules=rules, titles=titles)
    kind = student_kind(args.student, schema)
    if kind in PRETRAINED:
        model = DEFAULT_MODEL if model is None else model
    if kind == "transformer":
        config = load_config(model)
        known = [config.id2label[i] for i in range(config.num_labels)]
        schema = infer_schema(splits, columns=columns, rules=rules, titles=titles, model_labels=known)
    warnings = check_splits(splits, schema, titles)
    for warning in warnings if args.process_index == 0 else ():
        logger.warning(warning)
    names = rule_names(splits, rules)
    if args.rule_share < 1 and names:
        drawn = np.random.default_rng(args.seed).permutation(len(names))[: max(1, round(args.rule_share * len(names)))]
        names = tuple(names[i] for i in sorted(drawn))
        rules = rules and rules.subset(names)

    datasets: dict[str, Dataset] = {}
    loose = [splits["unlabeled"]] if "unlabeled" in splits else []
    for name in ("train", "validation"):
        if name in splits:
            labeled, others = part_by_label(splits[name], schema, titles[name])
            if name == "train" and exemplars and len(others):
                raise InputError("Exemplars are rows of the train data, so all its rows need a label.")
            loose += [others] * (name == "train" and len(others) > 0)
            if len(labeled):
                datasets[name] = prepare(labeled, schema, rules, titles[name])
    sample_size = args.unlabeled_sample_size or SAMPLE_SIZES.get(kind, SMALL_STUDENT_SAMPLE_SIZE)
    if method.teacher or "unlabeled" in method.needs:
        rounds = max(1, args.planned_rounds)
        pool = draw_pool(loose, sample_size * rounds, schema, rules, args.seed, titles.get("unlabeled", "train"))
        if pool is not None:
            if schema.task == "tagging" and not args.unlabeled_sample_size:
                sample_size = min(sample_size, int(SAMPLE_WORDS / max(1, word_counts(pool).mean())) + 1)
            datasets["unlabeled"] = take_rows(pool, np.arange(min(len(pool), sample_size * rounds)))
    present = {
        "clean": "train" in datasets,
        "unlabeled": "unlabeled" in datasets,
        "rules": names,
        "exemplars": exemplars,
    }
    _check_needs(args, method, {need for need, value in present.items() if value})

    set_seed(args.seed)  # the new head's weights
    trained_on = [rows for name, rows in datasets.items() if name != "validation"]
    student = build_student(kind, model, schema, args, trained_on, tokenizer, peft_config)
    tables = {
        name: student.table(rows, names, None if name == "unlabeled" else name) for name, rows in datasets.items()
    }
    empty = next(iter(tables.values())).take(np.arange(0))
    corpus = Corpus(
        tables.get("train", empty),
        tables.get("unlabeled", empty),
        tables.get("validation"),
        _exemplar_rows(exemplars or {}, names, len(datasets.get("train", ())), args.rule_share < 1),
    )
    if len(np.union1d(corpus.clean.labels, corpus.unlabeled.votes.label)) < 2 and schema.task != "tagging":
        raise InputError("The clean labels and the rules' votes name one class only. Add a row or a rule for another.")
    origin = load_config(model).name_or_path if kind in PRETRAINED else None
    fingerprints = {"the data": input_digest(datasets, schema), **corpus.fingerprints()}
    return Setup(student, kind, origin, corpus, datasets, rules, sample_size, fingerprints, warnings)


def _check_needs(args: AstraTrainingArguments, method: Method, present: set[str]) -> None:
    words = {
        "clean": "clean rows (--train_file, or --num_clean)",
        "unlabeled": "unlabeled rows (--unlabeled_file)",
        "rules": "rules (--rules_file), or stored votes",
        "exemplars": "exemplars: the clean row that each rule was written from (exemplar.json, or exemplars=)",
    }
    for need in (*method.needs, *(("unlabeled", "rules") if "clean" not in present else ())):
        if need not in present:
            when = "" if need in method.needs else ", when there are no clean rows"
            raise InputError(f"The method {args.method!r} needs {words[need]}{when}.")
    if args.world_size > 1 and not method.distributed:
        raise InputError(f"The method {args.method!r} learns from whole batches, and runs in one process only.")


def _exemplar_rows(exemplars: Mapping[str, int], names: tuple[str, ...], rows: int, subset: bool) -> dict[int, int]:
    for name, row in exemplars.items():
        if name not in names and not subset:
            raise InputError(f"An exemplar is given for {name!r}, which is no rule. {nearest(name, names)}")
        if not 0 <= row < rows:
            raise InputError(f"The exemplar of rule {name!r} is row {row}, but there are {rows} clean rows.")
    return {names.index(name): row for name, row in exemplars.items() if name in names}

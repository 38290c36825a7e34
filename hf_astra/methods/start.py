"""ASTRA's first phase, from whichever of clean rows and votes there are."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..tasks import Instances, Tagging
from . import lookalikes, probe, voting
from .phase import Objective, Phase
from .weak import long_phase, pseudo_phase, weak_phase, weak_targets, with_rare_repeated

if TYPE_CHECKING:
    from ..training.run import Run


def scarce_kinds(run: "Run") -> np.ndarray:
    """Return the classes, or entity types, that rules vote for and that one clean row has, or none."""
    kinds, clean = run.task.kinds, run.clean
    voted = np.unique(kinds[run.unlabeled.votes.label])
    return voted[np.array([len(np.unique(clean.row[kinds[clean.labels] == kind])) < 2 for kind in voted], bool)]


def _from_rules_alone(run: "Run") -> Phase:
    """With no clean rows, start from the best labels that the rules give."""
    say = 1 / voting.copies(run.unlabeled.votes)
    if (opinion := probe.ask(run, say)) is not None:
        return long_phase(run, run.unlabeled, pseudo_phase(run, run.unlabeled, opinion.logits).objective)
    if isinstance(run.task, Tagging):
        return replace(weak_phase(run, lookalikes.extended(run, partial(voting.seconded_vote, say))), masked=False)
    return weak_phase(run, partial(voting.rare_vote, say))


def first_phase(run: "Run") -> Phase:
    """Step 1. A student never predicts a class that it has hardly seen, so the rules supply rows of any such."""
    if not len(run.clean):
        return _from_rules_alone(run)
    tables = [with_rare_repeated(run)]
    targets = [tables[0].one_hot()]
    weak = weak_targets(run)
    for kind in scarce_kinds(run):
        chosen = (run.task.kinds[weak.argmax(1)] == kind) & (run.unlabeled.votes.counts > 0)
        share = len(run.clean.rows) // len(np.unique(run.task.kinds[run.clean.labels]))
        rows = np.unique(run.unlabeled.row[chosen])[: max(4, share)]
        tables.append(run.unlabeled.take(rows))
        targets.append((weak * torch.from_numpy(chosen)[:, None])[np.isin(run.unlabeled.row, rows)])
    return Phase(Instances.concat(tables), Objective(torch.cat(targets)), "clean")

"""How often a round's labels give each class."""

import numpy as np
import pytest
import torch
from toys import topics, trained

from hf_astra.methods import lookalikes, probe, trust
from hf_astra.methods.shares import settled
from hf_astra.tasks import Instances
from hf_astra.training.phases import PhaseTrainer


@pytest.mark.parametrize("shares", [(0.8, 0.5, 0.45), (0.15, 0.1, 0.5), (0.02, 0.45, 0.1)])
def test_a_class_gets_the_middle_of_its_three_shares(shares):
    scores = torch.linspace(-3, 3, 1000)
    student, opinion = (torch.stack([0 * scores, scores - scores.quantile(1 - s)], 1) for s in shares[:2])
    clean = Instances([], None, (np.arange(100) < 100 * shares[2]).astype(int))
    combined = settled(probe.combine(student, opinion, 0.6), student, opinion, clean)
    assert combined.argmax(1).float().mean() == pytest.approx(sorted(shares)[1], abs=0.02)


@pytest.mark.parametrize(("relation", "least", "most"), [(True, 0.25, 0.4), (False, 0, 0.1)])
def test_a_relation_that_the_teacher_all_but_forgets_keeps_its_share(
    tiny, tmp_path, monkeypatch, relation, least, most
):
    phases = []
    monkeypatch.setattr(lookalikes, "kept", lambda run, sample, taught, _: taught - torch.tensor([30.0, 0, 0]))
    monkeypatch.setattr(trust, "rules_are_precise", lambda *given: False)
    run_phase = PhaseTrainer.run_phase
    monkeypatch.setattr(PhaseTrainer, "run_phase", lambda *given: phases.append(given[1]) or run_phase(*given))
    spans = {"span1": [0, 1], "span2": [2, 3]} if relation else {}
    data = {f"{name}_dataset": topics(90).map(lambda _: spans) for name in ("train", "unlabeled", "eval")}
    trained(tiny(), tmp_path, **data)
    labels = phases[1].objective.targets.argmax(1).cpu()[phases[1].table.labels < 0]
    assert least <= (labels == 0).float().mean() <= most

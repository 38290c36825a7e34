import itertools
import math

import numpy as np
import pytest
import torch
from transformers import AutoModel

from hf_astra import AstraConfig, InputError, RANTeacher
from hf_astra.teacher.fitting import Sources, fit_teacher, semi_supervised_loss
from hf_astra.votes import Votes


def votes_of(matrix, labels):
    matrix = np.array(matrix)
    return Votes.from_matrix(matrix, [f"r{i}" for i in range(matrix.shape[1])], [f"c{i}" for i in range(labels)])


def paper_teacher(attention, labels, **settings):
    """Return a teacher whose f(h) is (1, 0), so that each source's attention is the sigmoid of its first number."""
    names = [f"r{i}" for i in range(len(attention) - 1)]
    config = AstraConfig(
        aggregation="average", rule_names=names, num_labels=labels, hidden_size=4, rule_embedding_size=2, **settings
    )
    teacher = RANTeacher(config).eval()
    teacher.projection[-1].weight.data.zero_()
    teacher.projection[-1].bias.data = torch.tensor([1.0, 0.0])
    teacher.source_embeddings.weight.data[:, 0] = torch.tensor(attention).logit(eps=1e-7)
    return teacher


def test_equations_2_to_4_match_values_worked_out_by_hand():
    teacher = paper_teacher([0.8, 0.3, 0.5, 0.6], 3)
    student = torch.tensor([[0.5, 0.25, 0.25]] * 2).log()
    output = teacher(student, torch.randn(2, 4), votes_of([[0, -1, 1], [-1, -1, -1]], 3))
    # Row 1: the uniform rule gets 3 - 0.8 - 0.5 - 0.6 = 1.1, and Z = 3. Row 2: it gets 1 - 0.6, and Z = 1.
    first = [(0.8 + 0.3 + 1.1 / 3) / 3, (0.5 + 0.15 + 1.1 / 3) / 3, (0.15 + 1.1 / 3) / 3]
    second = [0.3 + 0.4 / 3, 0.15 + 0.4 / 3, 0.15 + 0.4 / 3]
    assert output.logits.exp().flatten().tolist() == pytest.approx(first + second)
    assert output.rule_attention.tolist() == pytest.approx([0.8, 0.5])
    loss = semi_supervised_loss(output.logits, torch.tensor([1, -1]), teacher.config).sum()
    assert loss.item() == pytest.approx(-math.log(first[1]) - sum(q * math.log(q) for q in second))


def test_attention_is_the_sigmoid_of_the_projected_instance_and_the_rule():
    teacher = paper_teacher([0.5, 0.5], 2)
    for weight in teacher.parameters():
        torch.nn.init.normal_(weight, generator=torch.Generator().manual_seed(3))
    embeddings = torch.tensor([[1.0, 2, 3, 4], [4, -3, 2, 0]])
    attention = teacher(torch.zeros(2, 2), embeddings, votes_of([[0], [0]], 2)).rule_attention
    assert torch.allclose(attention, (teacher.projection(embeddings) @ teacher.source_embeddings.weight[0]).sigmoid())
    assert abs(attention[0] - attention[1]) > 1e-3


@pytest.mark.parametrize(
    ("cast", "minima"), [([0, 1], {(0, 1), (1, 0)}), ([0, 0], {(1, 1)}), ([0, 0, 1], {(1, 1, 0)})]
)
def test_entropy_has_the_minima_of_figure_3(cast, minima):
    losses = {}
    for attention in itertools.product([0.0, 0.25, 0.5, 1.0], repeat=len(cast)):
        teacher = paper_teacher([*attention, 0.5], 2, student_vote="none")
        output = teacher(torch.zeros(1, 2), torch.zeros(1, 4), votes_of([cast], 2))
        losses[attention] = semi_supervised_loss(output.logits, torch.tensor([-1]), teacher.config).item()
    assert {point for point, loss in losses.items() if loss < min(losses.values()) + 1e-5} == minima


def simulated(rules, rows=3000):
    """Return a fitted teacher's accuracy, the student's, and the teacher, for rules made from the true labels."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=rows)
    logits = torch.tensor(3 * (np.eye(3)[truth] + rng.normal(0, 0.7, (rows, 3)))).float()

    def rule(precision):
        answers = np.where(rng.random(rows) < precision, truth, (truth + rng.integers(1, 3, rows)) % 3)
        return np.where(rng.random(rows) < 0.6, answers, -1)

    votes = votes_of(np.stack(rules(rule), 1), 3)
    embedded = torch.from_numpy(np.flatnonzero(votes.counts))
    sources = Sources(logits, torch.randn(len(embedded), 8), embedded, votes, np.full(rows, -1))
    teacher = fit_teacher(AstraConfig(), sources, steps=10, learning_rate=1e-3, batch_size=64, seed=0)
    answers = sources.label(teacher).logits
    return (answers.argmax(1).numpy() == truth).mean(), (logits.argmax(1).numpy() == truth).mean(), teacher, sources


def test_the_default_gains_from_good_rules_and_ignores_harmful_ones():
    good, student, *_ = simulated(lambda rule: [rule(0.9), rule(0.9)])
    harmed, *_ = simulated(lambda rule: [rule(0.9), rule(0.9), rule(0.1), rule(1 / 3), *[rule(0.45)] * 10])
    assert good > student + 0.05
    assert harmed > good - 0.01


def test_a_saved_teacher_loads_by_auto_model_and_answers_the_same(tmp_path):
    *_, teacher, sources = simulated(lambda rule: [rule(0.9), rule(0.6)], rows=200)
    teacher.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    assert isinstance(loaded, RANTeacher)
    assert torch.equal(sources.label(loaded).logits, sources.label(teacher).logits)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="Upgrade"):
        RANTeacher.from_pretrained(tmp_path)


@pytest.mark.parametrize("aggregation", ["evidence", "average"])
def test_cost_follows_the_votes_cast(aggregation):
    rows, rules, labels = 20_000, 20_000, 50  # as a dense table of floats, 80 GB
    names = tuple(map(str, range(rules)))
    votes = Votes(names, names[:labels], np.arange(rows + 1), np.arange(rows), np.arange(rows) % labels)
    config = AstraConfig(aggregation=aggregation, rule_names=list(names), num_labels=labels, hidden_size=4)
    output = RANTeacher(config)(torch.zeros(rows, labels), torch.zeros(rows, 4), votes)
    assert torch.allclose(output.logits.exp().sum(1), torch.ones(rows))


def test_a_misspelt_setting_is_refused():
    with pytest.raises(InputError, match="Did you mean 'entropy_weight'"):
        AstraConfig(entropy_wieght=0.0)
    with pytest.raises(InputError, match="Did you mean 'average'"):
        AstraConfig(aggregation="averge")

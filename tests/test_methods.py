"""Each method's defining behaviour, on planted problems, and each method end to end on both tasks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from toys import make_trainer, topics, trained

from hf_astra import InputError
from hf_astra.methods import METHODS
from hf_astra.methods.constraints import ImplyLoss, PosteriorRegularization
from hf_astra.methods.glc import CorrectedLoss, corruption_matrix
from hf_astra.methods.meta import LabelCorrection, LearnedWeights, WeightNet
from hf_astra.methods.phase import Objective
from hf_astra.students.inference import Output
from hf_astra.tasks import Example, Instances
from hf_astra.votes import Votes


class Blobs:
    """Three clusters and a linear student on them."""

    def __init__(self, rows=600):
        torch.manual_seed(0)
        self.truth = torch.arange(rows) % 3
        self.points = 2 * torch.eye(3)[self.truth] + 0.4 * torch.randn(rows, 3)
        self.head = nn.Linear(3, 3)
        table = Instances.of([[Example({"features": point.numpy()})] for point in self.points], ("a", "b", "c"))
        self.table = replace(table, labels=self.truth.numpy())
        self.clean = self.table.take(np.arange(30))
        self.wrong = torch.rand(rows) < 0.35
        self.noisy = torch.eye(3)[torch.where(self.wrong, (self.truth + torch.randint(1, 3, (rows,))) % 3, self.truth)]
        self.all = torch.arange(rows)

    def read(self, table, examples):
        batch = table.batch(np.asarray(examples))
        return Output(self.head(batch["features"]), batch["features"], self.head), batch["instances"]

    def fit(self, objective, steps=300, rate=0.03):
        optimizer = torch.optim.Adam([*self.head.parameters(), *objective.learned()], rate)
        for _ in range(steps):
            loss = objective(*self.read(self.table, torch.randperm(len(self.all))[:48]), self.read).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return self.head(self.points).softmax(1).detach()


def test_glc_recovers_a_planted_corruption_and_learns_the_truth_through_it():
    blobs, planted = Blobs(1500), torch.tensor([[0.3, 0.7, 0], [0, 1, 0], [0.2, 0, 0.8]])
    weak = torch.eye(3)[torch.multinomial(planted[blobs.truth], 1)[:, 0]]
    misled = blobs.fit(Objective(weak))
    found = corruption_matrix(misled[:150], blobs.truth[:150])
    assert (found - planted).abs().max() < 0.1
    corrected = blobs.fit(CorrectedLoss(weak, torch.zeros(1500, dtype=torch.bool), found))
    assert (misled.argmax(1) == blobs.truth).float().mean() < 0.75
    assert (corrected.argmax(1) == blobs.truth).float().mean() > 0.95


def test_l2r_gives_planted_wrong_labels_little_weight():
    blobs = Blobs()
    weights = LearnedWeights(blobs.noisy, blobs.clean).instance_weights(
        *blobs.read(blobs.table, blobs.all), blobs.read
    )
    assert weights[blobs.wrong].mean() < 0.2 * weights[~blobs.wrong].mean()


def test_the_meta_gradient_is_that_of_a_real_step():
    blobs = Blobs()
    objective, (output, instances) = LearnedWeights(blobs.noisy, blobs.clean), blobs.read(blobs.table, range(8))
    weights = torch.rand(8, requires_grad=True)
    after = objective.clean_loss_after(
        lambda z: weights * objective.cross_entropy(z, instances), output, instances, blobs.read
    )
    loss = (weights * objective.cross_entropy(output.logits, instances)).mean()
    (slope,) = torch.autograd.grad(loss, blobs.head.weight, create_graph=True)
    stepped = blobs.head.weight - slope / output.embeddings.square().sum(1).mean()
    expected = nn.functional.cross_entropy(blobs.points[:30] @ stepped.T + blobs.head.bias, blobs.truth[:30])
    assert torch.allclose(*(torch.autograd.grad(value, weights)[0] for value in (after, expected)), atol=1e-6)


def test_meta_weight_net_learns_to_down_weight_planted_wrong_labels():
    blobs = Blobs()
    objective = WeightNet(blobs.noisy, blobs.clean)
    blobs.fit(objective)
    weights = objective.weight_of(objective.cross_entropy(blobs.head(blobs.points), blobs.all))
    assert weights[blobs.wrong].mean() < 0.5 * weights[~blobs.wrong].mean()


def test_mlc_corrects_planted_wrong_labels():
    blobs = Blobs()
    weak = torch.eye(3)[torch.where((blobs.truth == 0) & (torch.rand(600) < 0.7), 1, blobs.truth)]
    objective = LabelCorrection(weak, blobs.clean, 3)
    blobs.fit(objective)
    assert (objective.corrected(blobs.points, blobs.all).argmax(1) == blobs.truth).float().mean() > 0.95


def test_posterior_regularization_multiplies_the_odds_of_each_vote():
    votes = Votes.from_matrix(np.array([[1, 1], [-1, -1]]), "rs", "ab")
    table = replace(Instances.of([[Example({})]] * 2, ("a", "b")), votes=votes)
    projected = PosteriorRegularization(table, torch.eye(2), np.arange(2)).projected(
        torch.zeros(2, 2), torch.arange(2)
    )
    assert (projected[:, 1] / projected[:, 0]).tolist() == pytest.approx([np.e**2, 1])


def test_imply_loss_learns_where_a_rule_overreaches():
    blobs = Blobs()
    votes = Votes.from_matrix(
        np.where(blobs.truth < 2, 0, -1)[:, None], ["wide"], "abc"
    )  # right on one cluster of two
    labels = np.where(blobs.all < 90, blobs.truth, -1)
    table = replace(blobs.table, votes=votes, labels=labels)
    objective = ImplyLoss(
        table, torch.eye(3)[blobs.truth] * (blobs.all < 90)[:, None], np.arange(600), np.array([0]), 3
    )
    answers = blobs.fit(objective, rate=0.01).argmax(1)
    holds = objective.holds(blobs.points, torch.zeros(600, dtype=torch.long))
    assert holds[blobs.truth == 0].mean() > 0.8
    assert holds[blobs.truth == 1].mean() < 0.2
    assert (answers == blobs.truth).float().mean() > 0.9


PHASES = {
    "astra": ["clean", "pseudo-labels", "clean fine-tune"],
    "self_train": ["clean", "pseudo-labels", "clean fine-tune"],
    "clean": ["clean"],
    "full_clean": ["clean"],
    "weak": ["weak"],
    "snorkel": ["weak"],
    "clean_weak": ["clean and weak"],
    "clean_snorkel": ["clean and weak"],
    "weak_then_clean": ["weak", "clean"],
    "snorkel_then_clean": ["weak", "clean"],
    "posterior_reg": ["clean", "regularised"],
    "imply_loss": ["clean", "implication"],
    "glc": ["weak", "corrected"],
    "l2r": ["reweighted", "clean"],
    "meta_weight_net": ["reweighted", "clean"],
    "mlc": ["corrected", "clean"],
}


@pytest.mark.parametrize("tagging", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_both_tasks(tiny, tmp_path, method, tagging):
    args = {"method": method, "max_steps": 30, "learning_rate": 4e-3, "save_strategy": "no"}
    trainer = trained(tiny(), tmp_path, tagging, args, exemplars={"city" if tagging else "food_words": 0})
    assert [phase["name"] for phase in trainer.results["phases"]] == PHASES[method]
    assert trainer.results["rounds"][-1]["student"][trainer.results["metric"]] > 0.6


@pytest.mark.parametrize(
    ("method", "follows_rules"), [("weak", True), ("snorkel", True), ("clean", False), ("self_train", False)]
)
def test_methods_use_only_their_own_supervision(tiny, tmp_path, method, follows_rules):
    swap = {"food": "sport", "sport": "tech", "tech": "food"}
    contrary = topics(24).map(lambda row: {"label": swap[row["label"]]})
    args = {"method": method, "max_steps": 40, "learning_rate": 4e-3}
    trainer = trained(tiny(), tmp_path, args=args, train_dataset=contrary, eval_dataset=None)
    accuracy = trainer.evaluate(topics(60, 2))["eval_accuracy"]
    assert accuracy > 0.7 if follows_rules else accuracy < 0.2


@pytest.mark.parametrize(
    ("method", "without", "message"),
    [("imply_loss", {}, "needs exemplars"), ("weak", {"rules": None}, "needs rules"), ("atsra", {}, "mean 'astra'")],
)
def test_a_method_says_what_it_lacks(tiny, tmp_path, method, without, message):
    with pytest.raises(InputError, match=message):
        make_trainer(tiny(), tmp_path, args={"method": method}, **without)

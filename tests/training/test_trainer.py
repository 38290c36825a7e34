import json

import numpy as np
import pytest
import torch
from datasets import Dataset, concatenate_datasets
from toys import TOPICS, make_trainer, sentences, topic_rules, topics, trained, weights
from transformers import EarlyStoppingCallback, TrainerCallback

from hf_astra import AstraTrainingArguments, InputError, RuleSet, rule
from hf_astra.errors import TrainingError
from hf_astra.methods.phase import Objective, Phase
from hf_astra.rules import KeywordRule
from hf_astra.training import judging
from hf_astra.training.phases import PhaseTrainer


@pytest.mark.parametrize("ruled", [(), ("food",), ("food", "tech")])
@pytest.mark.parametrize("soft", [True, False])
def test_it_works_with_few_rules_and_no_validation_set(tiny, tmp_path, ruled, soft):
    trainer = trained(tiny(), tmp_path, args={"soft_labels": soft}, rules=topic_rules(ruled), eval_dataset=None)
    assert trainer.results["best_round"] == 1
    assert trainer.evaluate(topics(60, 5))["eval_macro_f1"] > 0.75
    trainer.save_model()
    assert (tmp_path / "teacher" / "model.safetensors").exists()


@pytest.mark.parametrize("rows", [0, 1])
def test_a_class_with_one_clean_row_or_none_is_learned(tiny, tmp_path, rows):
    clean = concatenate_datasets([topics(16, 0, ("food", "sport")), topics(1, 0, ("tech",)).select(range(rows))])
    trainer = trained(tiny(), tmp_path, args={"max_steps": 30}, train_dataset=clean, eval_dataset=None)
    assert trainer.evaluate(topics(60, 5))["eval_f1_tech"] > 0.6


@pytest.mark.parametrize("harmful", [False, True])
def test_precise_rules_overrule_a_student_that_is_sure_and_wrong(tiny, tmp_path, harmful):
    # Among the clean rows, and only there, one filler word gives the class away.
    cue = dict(zip(TOPICS, ["old old old", "new new new", "near near near"], strict=True))
    clean = topics(24).map(lambda row: {"text": f"{cue[row['label']]} {row['text']}"})
    rules = [KeywordRule(word, name, [word]) for name, words in TOPICS.items() for word in words]
    rules += [KeywordRule("wrong", "food", ["saw", "and", "in"])] * harmful
    args = {"num_rounds": 2, "max_steps": 25}
    trainer = trained(tiny(), tmp_path, args=args, train_dataset=clean, rules=RuleSet(rules))
    assert ("rule labels" in [phase["name"] for phase in trainer.results["phases"]]) != harmful
    assert harmful or trainer.results["rounds"][1]["student"]["accuracy"] > 0.95


def test_rules_alone_are_enough(tiny, tmp_path):
    trainer = trained(tiny(), tmp_path, args={"max_steps": 40}, train_dataset=None)
    assert trainer.results["did_rules_help"]["baseline"] == "weak"
    assert trainer.evaluate()["eval_accuracy"] > 0.8


def test_labels_of_unlabeled_rows_reach_neither_training_nor_the_rules(tiny, tmp_path):
    @rule
    def peek(row):
        return row.get("label")

    rules = RuleSet([*topic_rules(), peek], list(TOPICS))
    honest, lying = topics(90, 1), topics(90, 1).map(lambda row: {"label": "tech"})
    runs = [
        trained(tiny(), tmp_path / str(i), rules=rules, unlabeled_dataset=d) for i, d in enumerate((honest, lying))
    ]
    assert torch.equal(*map(weights, runs))
    assert all(3 not in table.votes.rule for table in (runs[0].setup.corpus.clean, runs[0].setup.corpus.validation))


def test_stored_votes_and_streams_train_as_rules_do(tiny, tmp_path):
    voted = {name: topic_rules().apply(topics(*shape)) for name, shape in DATA.items()}
    assert torch.equal(
        weights(trained(tiny(), tmp_path / "a")), weights(trained(tiny(), tmp_path / "b", **voted, rules=None))
    )
    for name, given in {"c": {"rules": None, **voted}, "d": {}}.items():
        stream = given.pop("unlabeled_dataset", topics(90, 1)).to_iterable_dataset()
        trainer = trained(
            tiny(), tmp_path / name, args={"unlabeled_sample_size": 40}, unlabeled_dataset=stream, **given
        )
        assert trainer.results["unlabeled_rows"] == 40
        assert trainer.setup.corpus.unlabeled.votes.counts.any()


DATA = {"train_dataset": (24, 0), "unlabeled_dataset": (90, 1), "eval_dataset": (30, 2)}


def test_votes_of_other_rules_are_refused_and_those_of_an_edited_rule_are_made_again(tiny, tmp_path):
    voted = topic_rules().apply(topics(90, 1))
    with pytest.raises(InputError, match="made by other rules.*'sport_words'"):
        make_trainer(tiny(), tmp_path, unlabeled_dataset=voted, rules=topic_rules(("food", "tech")))
    edited = RuleSet([KeywordRule(f"{name}_words", name, ["absent"]) for name in TOPICS])
    assert not make_trainer(
        tiny(), tmp_path, unlabeled_dataset=voted, rules=edited
    ).setup.corpus.unlabeled.votes.counts.any()


def test_each_round_labels_fresh_rows_and_no_others_are_read(tiny, tmp_path):
    seen = []

    @rule(label="food")
    def spy(row):
        seen.append(row["text"])

    args = {"num_rounds": 2, "unlabeled_sample_size": 20}
    trained(tiny(), tmp_path, args=args, rules=RuleSet([spy], list(TOPICS)), unlabeled_dataset=topics(2000, 1))
    assert len(seen) == 24 + 30 + 2 * 20


def test_the_best_round_is_kept_and_patience_ends_the_run(tiny, tmp_path):
    scripted, states = iter([0.2, 0.9, 0.5, 0.6, 1.0]), []

    def metrics(prediction):
        states.append(weights(trainer))
        return {"mine": next(scripted)}

    args = {"num_rounds": 6, "max_steps": 2, "metric_for_best_model": "mine", "calibrate": False}
    trainer = make_trainer(tiny(), tmp_path, args=args, compute_metrics=metrics)
    trainer.train()
    assert (len(trainer.results["rounds"]), trainer.results["best_round"]) == (4, 1)
    assert torch.equal(weights(trainer), states[1])


@pytest.mark.parametrize(
    ("tagging", "num_rounds", "scores"),
    [
        (True, None, [1, 2, 3, 4, 5]),
        (True, None, [1, 2, 3, 2]),
        (True, None, [1, 3, 2]),
        (True, None, [1, 2, 2]),
        (True, 2, [1, 2, 3]),
        (False, None, [1, 2, 3]),
    ],
)
def test_by_default_a_tagger_gets_up_to_four_rounds_while_it_improves(tiny, tmp_path, tagging, num_rounds, scores):
    scripted = iter([*scores, 9, 10])
    args = {"num_rounds": num_rounds, "max_steps": 2, "metric_for_best_model": "mine"}
    trainer = trained(tiny(), tmp_path, tagging, args, compute_metrics=lambda prediction: {"mine": next(scripted)})
    assert [record["student"]["mine"] for record in trainer.results["rounds"]] == scores


def test_a_tagger_with_no_validation_set_gets_two_rounds_and_folds_of_one(tiny, tmp_path):
    args = {"num_rounds": None, "num_folds": 2, "max_steps": 2}
    phases = trained(tiny(), tmp_path, True, args, eval_dataset=None).results["phases"]
    assert {phase["run"]: phase["round"] for phase in phases} == {"main": 2, "fold 1": 1, "fold 2": 1}


class Wreck(TrainerCallback):
    """Spoils the student's last layer at every step from some step on."""

    def __init__(self, start, value):
        self.start, self.value = start, value

    def on_step_end(self, args, state, control, model, **_):
        if state.global_step > self.start:
            model.classifier.weight.data.fill_(self.value)


@pytest.mark.parametrize(("value", "message"), [(float("nan"), "NaN"), (0.0, "to everything")])
def test_a_diverged_or_collapsed_student_is_never_saved(tiny, tmp_path, value, message):
    late = trained(tiny(), tmp_path / "late", eval_dataset=None, callbacks=[Wreck(40, value)])
    assert late.results["best_round"] == 0
    assert message in late.results["notes"][0]
    assert late.evaluate(topics(30, 2))["eval_accuracy"] > 0.7
    early = make_trainer(tiny(), tmp_path / "early", callbacks=[Wreck(0, value)])
    with pytest.raises(TrainingError, match=message):
        early.train()
    with pytest.raises(TrainingError, match="not fit to save"):
        early.save_model()
    assert not list((tmp_path / "early").rglob("model.safetensors"))


def test_a_very_rare_class_is_not_taken_for_a_collapse(tiny, tmp_path):
    common, rare = topics(600, 0, ("food",)), topics(2, 0, ("tech",))
    rows = concatenate_datasets([common.select([0]), rare, common])
    trainer = trained(tiny(), tmp_path, args={"method": "clean"}, train_dataset=rows, eval_dataset=None)
    assert trainer.evaluate(rare)["eval_accuracy"] == 1


def test_examples_with_no_target_never_make_a_batch(tiny, tmp_path):
    trainer = make_trainer(tiny(), tmp_path, args={"per_device_train_batch_size": 1})
    targets = trainer.setup.corpus.clean.one_hot()
    targets[1:] = 0
    assert np.isfinite(trainer.run_phase(Phase(trainer.setup.corpus.clean, Objective(targets), "pseudo"), "it", 0)[1])
    with pytest.raises(TrainingError, match="nothing to train on"):
        trainer.run_phase(Phase(trainer.setup.corpus.clean, Objective(0 * targets), "pseudo"), "it", 0)


@pytest.mark.parametrize("tagging", [False, True])
def test_accumulation_and_activation_checkpointing_give_the_large_batchs_gradient(tiny, tmp_path, tagging):
    def moved(**args):
        settings = {"optim": "sgd", "max_grad_norm": 0, "warmup_steps": 0, "max_steps": 2, "mask_probability": 0}
        trainer = make_trainer(tiny("bert", 0.0), tmp_path, tagging, settings | args)
        before, table = weights(trainer), trainer.setup.corpus.clean
        trainer.run_phase(Phase(table, Objective(table.one_hot()), "pseudo"), "it", 0)
        return weights(trainer) - before

    whole = moved(per_device_train_batch_size=12)
    parts = moved(per_device_train_batch_size=3, gradient_accumulation_steps=4, activation_checkpointing=True)
    assert (whole - parts).norm() < 1e-3 * whole.norm()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_mixed_precision_trains_and_saves_float32(tiny, tmp_path, precision, device):
    if device == "cuda" and not torch.cuda.is_available() or (device, precision) == ("cpu", "fp16"):
        pytest.skip("needs a GPU")
    trainer = make_trainer(tiny(), tmp_path, args={precision: True, "use_cpu": device == "cpu"})
    seen = set()
    trainer.model.classifier.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    trainer.train()
    assert seen == {torch.bfloat16 if precision == "bf16" else torch.float16}
    assert trainer.evaluate()["eval_accuracy"] > 0.7
    trainer.save_model()
    assert json.loads((tmp_path / "config.json").read_text())["dtype"] == "float32"


@pytest.mark.parametrize("fast", [False, True])
def test_bf16_is_the_default_only_where_the_cpu_has_it(monkeypatch, tmp_path, fast):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": fast})
    assert AstraTrainingArguments(str(tmp_path), use_cpu=True).bf16 == fast
    assert not AstraTrainingArguments(str(tmp_path), use_cpu=True, bf16=False).bf16


def test_predict_keeps_the_rows_order_and_compute_metrics_sees_trainers_shapes(tiny, tmp_path):
    def metrics(prediction):
        kept = prediction.label_ids != -100
        return {"mine": (prediction.predictions.argmax(-1) == prediction.label_ids)[kept].mean()}

    trainer = trained(tiny(), tmp_path, compute_metrics=metrics)
    rows = topics(11, 7)
    whole = trainer.predict(rows)
    alone = [trainer.predict(Dataset.from_dict({"text": [text]})) for text in rows["text"]]
    assert np.allclose(whole.predictions, np.vstack([one.predictions for one in alone]), atol=1e-4)
    assert alone[0].label_ids is None
    assert whole.metrics["test_mine"] == whole.metrics["test_accuracy"]
    assert trainer.model.config.problem_type is None  # soft labels would have made it multi-label
    tagger = make_trainer(tiny(), tmp_path, True, compute_metrics=metrics, eval_dataset={"a": sentences(5)})
    assert 0 <= tagger.evaluate()["eval_a_mine"] <= 1


def test_callbacks_and_tensorboard_see_one_run_on_one_step_axis(tiny, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = []

    class Spy(TrainerCallback):
        def on_train_begin(self, *args, **kwargs):
            events.append("begin")

        def on_step_end(self, args, state, *rest, **kwargs):
            events.append(state.global_step)

        def on_train_end(self, *args, **kwargs):
            events.append("end")

    trainer = trained(tiny(), tmp_path, args={"report_to": "tensorboard", "logging_steps": 5}, callbacks=[Spy()])
    assert events == ["begin", *range(1, 56), "end"]
    (file,) = tmp_path.rglob("events.out.*")
    board = EventAccumulator(str(file)).Reload()
    assert [event.step for event in board.Scalars("train/loss")] == [*range(5, 51, 5), 52, 55]
    losses = [entry for entry in trainer.state.log_history if "loss" in entry]
    assert {(entry["round"], entry["phase"]) for entry in losses} == {(0, 0), (1, 1), (1, 2)}
    assert [event.step for event in board.Scalars("eval/accuracy")] == [40, 55]


def test_early_stopping_ends_the_whole_run(tiny, tmp_path):
    args = {"num_rounds": 5, "eval_strategy": "steps", "eval_steps": 30, "load_best_model_at_end": True}
    trainer = trained(tiny(), tmp_path, args=args, callbacks=[EarlyStoppingCallback(1, 1.0)])
    assert trainer.state.global_step == 40
    assert "callback stopped" in trainer.results["notes"][0]


def test_with_no_validation_set_folds_say_whether_the_rules_helped(tiny, tmp_path):
    args = {"num_folds": 3, "calibrate": False}
    trainer = trained(tiny(), tmp_path / "a", args=args, eval_dataset=None)
    verdict = trainer.results["did_rules_help"]
    assert (verdict["source"], verdict["rows"]) == ("folds", 24)
    assert verdict["interval"][0] <= verdict["after"] - verdict["before"] <= verdict["interval"][1]
    # The folds leave no trace in the model.
    assert torch.equal(weights(trainer), weights(trained(tiny(), tmp_path / "b", eval_dataset=None)))


def test_folds_do_not_see_the_labels_that_score_them(tiny, tmp_path):
    rows = topics(36).remove_columns("label").add_column("label", np.random.default_rng(0).choice(list(TOPICS), 36))
    trainer = trained(
        tiny(), tmp_path, args={"num_folds": 3, "clean_steps": 100}, train_dataset=rows, eval_dataset=None
    )
    assert trainer.results["did_rules_help"]["before"] < 0.55 < trainer.evaluate(rows)["eval_macro_f1"]


def test_calibration_finds_a_planted_temperature_and_is_folded_into_the_weights(tiny, tmp_path):
    logits = 2 * torch.randn(4000, 3, generator=torch.Generator().manual_seed(0))
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0].numpy()
    assert judging.fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.1)
    raw, calibrated = (trained(tiny(), tmp_path / str(on), args={"calibrate": on}) for on in (False, True))
    temperature = calibrated.results["calibration"]["temperature"]
    assert temperature != pytest.approx(1, abs=0.01)
    assert np.allclose(
        *(t.predict(topics(5)).predictions * k for t, k in ((raw, 1), (calibrated, temperature))), atol=1e-4
    )


def test_validation_labels_are_trained_on_only_when_asked(tiny, tmp_path):
    def run(name, held_out, **args):
        return trained(
            tiny(), tmp_path / name, args={"method": "clean", "calibrate": False, **args}, eval_dataset=held_out
        )

    plain = weights(run("a", topics(30, 2)))
    assert torch.equal(plain, weights(run("b", topics(30, 3))))
    spent = run("c", topics(30, 2), train_on_validation=True)
    assert not torch.equal(plain, weights(spent))
    assert spent.results["labels_used"] == {"train": 24, "validation": 30, "trained_on_validation": True}


@pytest.mark.parametrize(
    "setting", [{"fsdp": "full_shard"}, {"deepspeed": "config.json"}, {"num_rounds": -1}, {"student": "lstm"}]
)
def test_settings_that_cannot_work_are_refused_at_once(tmp_path, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        AstraTrainingArguments(str(tmp_path), **setting)


@pytest.mark.parametrize(("case", "rounds"), [("texts", {1}), ("relations", set()), ("words with no labels", {1})])
def test_tokens_are_hidden_on_a_teachers_labels_but_never_from_a_relation(tiny, tmp_path, monkeypatch, case, rounds):
    data = {"tagging": True, "train_dataset": None} if case.startswith("words") else {}
    if case == "relations":
        spans = {"span1": [0, 1], "span2": [2, 3]}
        data = {f"{name}_dataset": topics(30).map(lambda _: spans) for name in ("train", "unlabeled", "eval")}
    trainer, hidden, loss = make_trainer(tiny(), tmp_path, **data), set(), PhaseTrainer.compute_loss

    def watched(self, model, inputs, *args, **kwargs):
        if (inputs["input_ids"] == self.student.encoder.mask_id).any():
            hidden.add(self.marks["round"])
        return loss(self, model, inputs, *args, **kwargs)

    monkeypatch.setattr(PhaseTrainer, "compute_loss", watched)
    trainer.train()
    assert len(trainer.results["rounds"]) == 2
    assert hidden == rounds

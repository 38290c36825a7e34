"""Checkpoints, crashes and the output folder."""

import errno
import json
import multiprocessing
import shutil
import signal

import numpy as np
import pytest
import torch
from filelock import FileLock
from peft import LoraConfig
from toys import killed_at_write, make_trainer, topic_rules, topics, trained, weights
from transformers import TrainerCallback

from hf_astra import InputError, Predictor
from hf_astra.errors import TrainingError
from hf_astra.training import checkpoint, folder

TWO_ROUNDS = {"num_rounds": 2, "max_steps": 4}


class Fail(TrainerCallback):
    def __init__(self, step=None, error=KeyboardInterrupt):
        self.step, self.error, self.steps = step, error, 0

    def on_step_end(self, args, state, *rest, **kwargs):
        self.steps += 1
        if state.global_step == self.step:
            raise self.error


@pytest.mark.parametrize(
    ("args", "given", "step", "left"),
    [
        ({}, {}, 45, 10),
        ({}, {"peft_config": LoraConfig()}, 49, 7),
        ({"num_folds": 2}, {"eval_dataset": None}, 90, 94),
        ({"method": "glc", "max_steps": 20}, {}, 25, 40),
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one_and_loses_one_phase_at_most(tiny, tmp_path, args, given, step, left):
    whole = trained(tiny(), tmp_path / "whole", args=TWO_ROUNDS | args, **given)
    with pytest.raises(KeyboardInterrupt):
        trained(tiny(), tmp_path / "broken", args=TWO_ROUNDS | args, callbacks=[Fail(step)], **given)
    resumed = make_trainer(tiny(), tmp_path / "broken", args=TWO_ROUNDS | args, callbacks=[count := Fail()], **given)
    resumed.train(resume_from_checkpoint=True)
    assert torch.equal(weights(resumed), weights(whole))
    assert (count.steps, resumed.state.global_step) == (left, whole.state.global_step)
    assert resumed.results["did_rules_help"] == whole.results["did_rules_help"]


def test_a_tagger_resumes_into_its_extra_rounds_even_from_a_checkpoint_that_says_two(tiny, tmp_path):
    def trainer(name, num_rounds, scores, **given):
        scores, args = iter(scores), {"num_rounds": num_rounds, "max_steps": 4, "metric_for_best_model": "mine"}
        given["compute_metrics"] = lambda prediction: {"mine": next(scores)}
        return make_trainer(tiny(), tmp_path / name, True, args, **given)

    (whole := trainer("whole", None, range(5))).train()
    ends = np.cumsum([phase["steps"] for phase in whole.results["phases"]])
    with pytest.raises(KeyboardInterrupt):  # in round 2, with 0.1.0's default
        trainer("broken", 2, range(2), callbacks=[Fail(ends[2] + 1)]).train()
    with pytest.raises(KeyboardInterrupt):  # in round 4
        trainer("broken", None, range(2, 4), callbacks=[Fail(ends[6] + 1)]).train(resume_from_checkpoint=True)
    (resumed := trainer("broken", None, [4])).train(resume_from_checkpoint=True)
    assert resumed.results["best_round"] == 4
    assert torch.equal(weights(resumed), weights(whole))


def test_kill_9_between_any_two_writes_leaves_a_run_that_resumes(tiny, tmp_path):
    whole = weights(trained(tiny(), tmp_path / "whole", args=TWO_ROUNDS))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["toys", "hf_astra.tasks.metrics"])
    for number in (1, 2, 5, 9, 11, 14, 30, 36):
        target = tmp_path / str(number)
        process = context.Process(target=killed_at_write, args=(tiny(), target, TWO_ROUNDS, number))
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        resumed = make_trainer(tiny(), target, args=TWO_ROUNDS)
        resumed.train(resume_from_checkpoint=True)
        resumed.save_model()
        assert torch.equal(weights(resumed), whole)
        assert not list(target.rglob("astra-*"))


@pytest.mark.parametrize("error", [KeyboardInterrupt, torch.OutOfMemoryError, OSError(errno.ENOSPC, "No space")])
def test_a_crash_leaves_the_best_student_so_far(tiny, tmp_path, monkeypatch, error):
    trainer = make_trainer(tiny(), tmp_path, callbacks=[] if isinstance(error, OSError) else [Fail(45, error)])
    save_file = checkpoint.save_file

    def fill_the_disk(tensors, path):
        if trainer.state.global_step > 40:
            path.write_bytes(b"half")
            raise error
        save_file(tensors, path)

    monkeypatch.setattr(checkpoint, "save_file", fill_the_disk)
    with pytest.raises(OSError if isinstance(error, OSError) else error):
        trainer.train()
    with pytest.raises(TrainingError, match="best student so far"):
        trainer.save_model()
    assert Predictor.from_pretrained(tmp_path / "checkpoint" / "best")("soup and bread")["label"] == "food"
    assert len(checkpoint.load(tmp_path / "checkpoint", {})[0]["histories"]["main"]["phases"]) == 1


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"unlabeled_dataset": topics(90, 9)}, "the data"),
        ({"rules": topic_rules(("food",))}, "the rules' votes"),
        (
            {"train_dataset": topics(24).map(lambda row, i: {"label": "tech"} if i == 0 else {}, with_indices=True)},
            "the labels",
        ),
        ({"args": {"seed": 1}}, "seed"),
    ],
)
def test_a_changed_run_does_not_resume(tiny, classifier, tmp_path, change, named):
    with pytest.raises(InputError, match=f"changed since.*{named}"):
        make_trainer(tiny(), tmp_path, **change).train(str(classifier))


def test_an_interrupted_trainer_can_itself_try_again(tiny, tmp_path):
    trainer = make_trainer(tiny(), tmp_path / "a", callbacks=[fail := Fail(20)])
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    fail.step = None
    trainer.train(resume_from_checkpoint=True)
    assert torch.equal(weights(trainer), weights(trained(tiny(), tmp_path / "b")))


def test_a_checkpoint_holds_no_pickle_and_a_later_format_is_refused(classifier, tmp_path):
    assert {path.suffix for path in (classifier / "checkpoint").rglob("*") if path.is_file()} == {
        ".json",
        ".safetensors",
    }
    shutil.copytree(classifier / "checkpoint", tmp_path, dirs_exist_ok=True)
    state = json.loads((tmp_path / "state.json").read_text())
    (tmp_path / "state.json").write_text(json.dumps(state | {"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        checkpoint.load(tmp_path, {})


def test_a_model_is_replaced_only_when_told_and_other_files_stay(tiny, tmp_path):
    for name in ("README.md", "notes.txt"):
        (tmp_path / name).write_text("mine")
    first = trained(tiny(), tmp_path)
    with pytest.raises(InputError, match="earlier run's checkpoint"):
        trained(tiny(), tmp_path)
    first.save_model()
    first.save_model()
    with pytest.raises(InputError, match="already holds a model"):
        trained(tiny(), tmp_path)
    with pytest.raises(InputError, match="already holds a model"):
        first.save_model(tiny())
    trained(tiny(), tmp_path, args={"overwrite_output_dir": True, "method": "clean"}).save_model()
    assert not list(tmp_path.glob("teacher/*"))  # the old teacher does not fit the new student
    assert [(tmp_path / name).read_text() for name in ("README.md", "notes.txt")] == ["mine", "mine"]
    assert "`clean`" in (tmp_path / "astra-README.md").read_text()


def test_a_failed_save_leaves_the_old_model(classifier, tmp_path):
    shutil.copytree(classifier, tmp_path, dirs_exist_ok=True)
    with pytest.raises(OSError, match="No space"), folder.staged(tmp_path) as staging:
        (staging / "model.safetensors").write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space")
    assert (tmp_path / "model.safetensors").read_bytes() == (classifier / "model.safetensors").read_bytes()


def test_a_second_run_into_the_same_folder_is_refused(tiny, tmp_path):
    with FileLock(tmp_path / ".astra.lock"), pytest.raises(InputError, match="Another run"):
        trained(tiny(), tmp_path, args={"overwrite_output_dir": True})

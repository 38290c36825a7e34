"""Two real processes, over gloo on the loopback interface, started once by `accelerate launch`."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import ranks
import torch
from toys import make_trainer, sentences, topics

from hf_astra import AstraTrainingArguments, InputError, Predictor
from hf_astra.students.inference import infer


@pytest.fixture(scope="module")
def launched(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    command += [
        "--main_process_ip=127.0.0.1",
        f"--main_process_port={port}",
        ranks.__file__,
        tiny("bert", 0.0),
        folder,
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert (folder / "1.json").exists(), done.stderr[-5000:]
    return folder, [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)], done.returncode


@pytest.mark.parametrize(("name", "make"), [("rows", topics), ("words", sentences)])
def test_ranks_hold_the_same_weights_and_read_each_row_once(launched, name, make):
    folder, (first, second), _ = launched
    for part in ("student", "teacher", "logits", "single"):
        assert first[name][part] == second[name][part]
    assert sorted([first[name]["read"], second[name]["read"]]) == [11, 12]
    saved = Predictor.from_pretrained(folder / name)
    table = saved.encode(make(23, 4), False)[1]
    alone = saved.task.by_row(infer(saved.student.model, table).logits.numpy(), table)
    assert np.allclose(alone, first[name]["logits"], atol=1e-4)


def test_ranks_agree_on_the_probes_labels(launched):
    assert launched[1][0]["probed"] == launched[1][1]["probed"]


def test_two_ranks_take_the_step_of_one_with_twice_the_batch(launched, tiny, tmp_path):
    alone = ranks.moved(tiny("bert", 0.0), tmp_path, 12)
    assert (torch.tensor(launched[1][1]["moved"]) - alone).norm() < 1e-3 * alone.norm()


def test_every_rank_refuses_what_cannot_run(launched):
    for seen in launched[1]:
        assert "one process only" in seen["refused"][0]
        assert "already holds a model" in seen["refused"][1]


def test_a_rank_that_dies_ends_the_run_and_one_process_can_resume_it(launched, tiny):
    folder, _, status = launched
    assert status != 0
    assert Predictor.from_pretrained(folder / "died" / "checkpoint" / "best")("soup and bread")["label"] == "food"
    resumed = make_trainer(tiny("bert", 0.0), folder / "died")
    assert resumed.train(True).global_step == 55


def test_processes_that_are_not_connected_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(AstraTrainingArguments, "world_size", 1)
    monkeypatch.setattr("transformers.TrainingArguments.__post_init__", lambda self: setattr(self, "_n_gpu", 0))
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="not connected"):
        AstraTrainingArguments(str(tmp_path))

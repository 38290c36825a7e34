"""Pushing, against a mock Hub on the loopback interface."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import ModelCard, constants
from toys import topic_rules, trained
from transformers import pipeline

from hf_astra import InputError, Predictor

TOKEN = "hf_madeUpForThisTest"


class MockHub(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        files = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in self.server.files]
        self.reply(files if "/tree/" in self.path else {"id": "me/model", "private": self.server.private})

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/create"):
            if hub.private is None:
                hub.private = json.loads(body).get("visibility") == "private"
            self.reply({"url": f"{hub.url}/me/model"})
        elif "/preupload/" in self.path:
            plan = {"uploadMode": "regular", "shouldIgnore": False}
            self.reply({"files": [{"path": file["path"], **plan} for file in json.loads(body)["files"]]})
        elif "/commit/" in self.path:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del hub.files[line["value"]["path"]]
            self.reply({"commitUrl": f"{hub.url}/me/model/commit/{'1' * 40}", "commitOid": "1" * 40})
        else:
            self.reply({"errors": [], "warnings": []})


@pytest.fixture
def hub(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockHub)
    server.url, server.files, server.private = f"http://127.0.0.1:{server.server_port}", {}, None
    for name, value in {"ENDPOINT": server.url, "HF_HUB_DISABLE_XET": True, "HF_HUB_OFFLINE": False}.items():
        monkeypatch.setattr(constants, name, value)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def run(tiny, folder, **args):
    return trained(tiny(), folder, args={"hub_model_id": "me/model", "hub_token": TOKEN, **args})


def download(hub, folder):
    for name, content in hub.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return str(folder)


def test_a_push_is_private_holds_a_fixed_list_and_loads_back(tiny, hub, tmp_path):
    trainer = run(tiny, tmp_path / "out", push_to_hub=True)
    assert hub.private is None  # nothing is created before there is a model
    (tmp_path / "out" / ".env").write_text("secret")
    trainer.save_model()
    assert hub.private
    student = {"README.md", "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"}
    assert hub.files.keys() == student | {"teacher/config.json", "teacher/model.safetensors"}
    sent = b"".join(hub.files.values())
    for secret in (TOKEN, str(tmp_path.parent), trainer.train_dataset[0]["text"]):
        assert secret.encode() not in sent
    assert not any(TOKEN.encode() in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    back = download(hub, tmp_path / "back")
    assert pipeline("text-classification", model=back)("soup and bread")[0]["label"] == "food"
    with pytest.raises(InputError, match="needs the rule"):
        Predictor.from_pretrained(back)("soup", use_teacher=True)
    taught = Predictor.from_pretrained(back, rules=topic_rules())("bread", use_teacher=True)
    assert taught == trainer.predictor("bread", use_teacher=True)
    card = ModelCard(hub.files["README.md"].decode())
    assert card.data.pipeline_tag == "text-classification"
    assert card.data.eval_results[0].metric_value == pytest.approx(trainer.evaluate()["eval_accuracy"], abs=1e-4)
    assert "not all included" in card.text


def test_rules_go_up_only_by_choice(tiny, hub, tmp_path):
    trainer = run(tiny, tmp_path / "out", hub_share_rules=True)
    trainer.push_to_hub()
    assert Predictor.from_pretrained(download(hub, tmp_path / "back"))("bread", use_teacher=True)["label"] == "food"
    trainer.args.hub_share_rules = False
    trainer.push_to_hub()
    assert "teacher/rules.yaml" not in hub.files


def test_a_public_repository_takes_a_push_only_by_choice(tiny, hub, tmp_path):
    hub.private = False
    trainer = run(tiny, tmp_path)
    with pytest.raises(InputError, match="already public"):
        trainer.push_to_hub()
    assert not hub.files
    trainer.args.hub_allow_public = True
    trainer.push_to_hub()
    assert "model.safetensors" in hub.files

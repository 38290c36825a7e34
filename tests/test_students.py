import re

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel
from toys import TOPICS, WORDS, make_trainer, sentences, topics, trained
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, XLNetConfig

from hf_astra import InputError, Predictor
from hf_astra.data.schema import Columns
from hf_astra.students.encoders import mark_spans
from hf_astra.students.inference import infer

NO_WEAK = {"unlabeled_dataset": None, "rules": None}


def assert_saved_equals_live(trainer, folder, rows):
    """Save, load, compare the logits, and run the card's snippet."""
    trainer.save_model()
    loaded = Predictor.from_pretrained(folder)
    live, saved = (infer(p.student.model, p.encode(rows, False)[1]).logits for p in (trainer.predictor, loaded))
    assert torch.allclose(live, saved, atol=1e-4)
    scope = {"model": str(folder)}
    exec(re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1], scope)
    assert scope["result"] is not None


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("tagging", [False, True])
@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "mpnet", "modernbert", "gpt2"])
def test_each_architecture_trains_and_its_export_gives_the_live_logits(tiny, tmp_path, kind, tagging, lora):
    config = LoraConfig(r=8, lora_alpha=32) if lora else None
    trainer = trained(tiny(kind), tmp_path, tagging, {"max_steps": 3, "save_strategy": "no"}, peft_config=config)
    assert trainer.evaluate()[f"eval_{trainer.task.metric}"] > 0.5
    assert lora == any("lora_B" in name and weight.any() for name, weight in trainer.student.trainable().items())
    assert_saved_equals_live(trainer, tmp_path, (sentences if tagging else topics)(9, 4))
    assert not (tmp_path / "adapter_config.json").exists()


@pytest.mark.parametrize("loaded", [False, True])
def test_no_student_takes_kernels_from_the_hub(tiny, tmp_path, loaded):
    model = AutoModelForSequenceClassification.from_pretrained(tiny(), num_labels=3) if loaded else tiny()
    trainer = trained(model, tmp_path, args={"clean_steps": 2}, **NO_WEAK)
    trainer.save_model()
    assert not trainer.student.model.use_kernels
    assert not Predictor.from_pretrained(tmp_path).student.model.use_kernels


def test_xlnet_tags_but_is_refused_as_a_classifier(tiny, tmp_path):
    tokenizer, model = AutoTokenizer.from_pretrained(tiny("roberta")), str(tmp_path / "xlnet")
    tokenizer.save_pretrained(model)
    AutoModel.from_config(XLNetConfig(vocab_size=len(tokenizer), d_model=32, n_layer=1, n_head=2)).save_pretrained(
        model
    )
    with pytest.raises(InputError, match="'xlnet' classifies by the last position"):
        make_trainer(model, tmp_path / "out")
    trainer = trained(model, tmp_path / "out", True, {"max_steps": 3, "save_strategy": "no"})
    assert trainer.evaluate()["eval_entity_f1"] > 0.5
    assert_saved_equals_live(trainer, tmp_path / "out", sentences(9, 4))


@pytest.mark.parametrize("kind", ["modernbert", "distilbert"])
def test_the_adapter_alone_holds_every_new_weight(tiny, tmp_path, kind):
    trainer = trained(tiny(kind), tmp_path, args={"save_adapter": True, "max_steps": 2}, peft_config=LoraConfig())
    trainer.save_model()
    torch.manual_seed(99)
    base = AutoModelForSequenceClassification.from_pretrained(tiny(kind), num_labels=3)
    inputs = AutoTokenizer.from_pretrained(tmp_path)("we like soup", return_tensors="pt")
    loaded = PeftModel.from_pretrained(base, tmp_path / "adapter")
    assert torch.allclose(loaded(**inputs).logits, trainer.model.eval()(**inputs).logits, atol=1e-5)


@pytest.mark.parametrize(
    ("student", "tagging"),
    [("frozen", False), ("frozen", True), ("bag_of_words", False), ("bilstm", False), ("bilstm", True)],
)
def test_small_students_learn_and_load_by_auto_model(tiny, tmp_path, student, tagging):
    trainer = trained(tiny(), tmp_path, tagging, {"student": student, "clean_steps": 25})
    assert trainer.evaluate()[f"eval_{trainer.task.metric}"] > 0.6
    assert_saved_equals_live(trainer, tmp_path, (sentences if tagging else topics)(9, 4))
    assert tiny() not in (tmp_path / "config.json").read_text()
    assert type(AutoModel.from_pretrained(tmp_path)) is type(trainer.model)


def test_word_vectors_come_from_a_glove_file(tmp_path):
    topic_of = {word: i for i, words in enumerate(TOPICS.values()) for word in words}
    lines = [f"{word} {' '.join(map(str, np.eye(4)[topic_of.get(word, 3)]))}\n" for word in WORDS]
    (path := tmp_path / "glove.txt").write_text("".join(lines))
    args = {"student": "bilstm", "word_vectors_file": str(path), "method": "clean"}
    trainer = trained(None, tmp_path, args=args, train_dataset=topics(6))
    assert trainer.model.embeddings.weight[trainer.processing_class.vocab["goal"]].tolist() == [0, 1, 0, 0]
    assert trainer.evaluate()["eval_accuracy"] > 0.8
    path.write_text("".join(lines) + "broken 1 x 0 0\n")
    with pytest.raises(InputError, match=f"line {len(lines) + 1}"):
        make_trainer(None, tmp_path, args=args)


def people(rows, seed):
    rng = np.random.default_rng(seed)
    age, job = rng.integers(20, 70, rows), rng.choice(["cook", "pilot"], rows)
    label = np.where((age > 45) & (job == "pilot"), "high", "low")
    vector = np.c_[age, job == "pilot"].tolist()
    ages = [None, *map(str, age[1:])]  # as a CSV file gives them
    return Dataset.from_dict({"age": ages, "job": job, "vector": vector, "label": label})


@pytest.mark.parametrize(("features", "hidden"), [(("job", "age"), None), (("vector",), [0])])
def test_a_table_trains_a_feature_student(tmp_path, features, hidden):
    data = {"train_dataset": people(200, 0), "eval_dataset": people(100, 1), "columns": Columns(features=features)}
    args = {"clean_steps": 200, "clean_learning_rate": 0.03, "student_hidden_sizes": hidden}
    trainer = trained(None, tmp_path, args=args, **data, **NO_WEAK)
    assert len(trainer.model.hidden) == (hidden is None)
    assert trainer.evaluate()["eval_accuracy"] > 0.9
    assert_saved_equals_live(trainer, tmp_path, people(9, 2))
    with pytest.raises(InputError, match="Row 2: the feature"):
        trainer.predictor([{"age": "3", "job": "cook", "vector": [1, 2]}, {"age": "old", "job": "?", "vector": [1]}])


def test_the_second_text_of_a_pair_is_read(tiny, tmp_path):
    def pairs(rows, seed):
        return topics(rows, seed).rename_column("text", "hypothesis").add_column("premise", ["we saw"] * rows)

    trainer = trained(tiny(), tmp_path, train_dataset=pairs(36, 0), eval_dataset=pairs(30, 1), **NO_WEAK)
    assert trainer.evaluate()["eval_accuracy"] > 0.7
    assert trainer.predictor([("we saw", "soup and bread")])[0]["label"] == "food"
    assert_saved_equals_live(trainer, tmp_path, pairs(5, 2))


def test_a_relation_is_about_its_marked_spans(tiny, tmp_path):
    row = {"text": "we saw soup and ball", "span1": [0, 2]}
    rows = Dataset.from_list(
        [row | {"span2": [7, 11], "label": "eats"}, row | {"span2": [16, 20], "label": "plays"}] * 8
    )
    trainer = trained(tiny(), tmp_path, train_dataset=rows, eval_dataset=rows, **NO_WEAK)
    assert trainer.evaluate()["eval_accuracy"] == 1
    assert_saved_equals_live(trainer, tmp_path, rows)
    assert mark_spans("a b c d e f", [10, 11], [6, 7], 1) == ("@ f @ # d #", "c # d # e @ f @")


def test_a_trained_head_is_matched_to_the_labels_by_name(classifier, tmp_path):
    from hf_astra import RuleSet

    reordered = RuleSet([], ["tech", "food", "sport"])
    trainer = make_trainer(str(classifier), tmp_path, rules=reordered)
    assert trainer.task.labels == ("tech", "food", "sport")
    assert trainer.evaluate()["eval_accuracy"] > 0.8


def test_a_model_object_needs_the_right_head(tiny, tmp_path):
    model = AutoModelForSequenceClassification.from_pretrained(tiny(), num_labels=3)
    assert trained(model, tmp_path).model is model
    assert model.config.id2label[2] == "tech"
    with pytest.raises(InputError, match="ForTokenClassification with 5 labels"):
        make_trainer(model, tmp_path, tagging=True)

"""Tiny models and made-up tasks that a tiny model can learn in a second."""

import os
import signal
from pathlib import Path

import numpy as np
import torch
from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, BertTokenizer, PreTrainedTokenizerFast

from hf_astra import AstraTrainingArguments, RuleSet, WeakSupervisionTrainer
from hf_astra.rules import KeywordRule

TOPICS = {
    "food": ["apple", "bread", "cheese", "soup", "rice", "cake"],
    "sport": ["ball", "goal", "team", "race", "coach", "match"],
    "tech": ["chip", "code", "phone", "disk", "wire", "screen"],
}
FILLER = ["the", "a", "we", "saw", "like", "new", "old", "and", "in", "near"]
ENTITIES = {"CITY": ["paris", "new york", "oslo", "rio grande", "limas"], "FOOD": ["soup", "rice cakes", "apples"]}
WORDS = sorted({*FILLER, *sum(TOPICS.values(), []), "paris", "york", "oslo", "rio", "grande", "lima"})


def topics(rows, seed=0, labels=tuple(TOPICS)):
    rng = np.random.default_rng(seed)
    names = [labels[i % len(labels)] for i in range(rows)]
    words = [[*rng.choice(TOPICS[name], 2), *rng.choice(FILLER, rng.integers(1, 5))] for name in names]
    return Dataset.from_dict({"text": [" ".join(rng.permutation(row)) for row in words], "label": names})


def topic_rules(labels=tuple(TOPICS)):
    return RuleSet([KeywordRule(f"{name}_words", name, TOPICS[name][:3]) for name in labels], list(TOPICS))


def sentences(rows, seed=0, entities=2):
    rng = np.random.default_rng(seed)
    data = {"tokens": [], "ner_tags": []}
    for _ in range(rows):
        words, tags = [], []
        for kind in rng.choice(list(ENTITIES), entities):
            filler, name = rng.choice(FILLER[:5], rng.integers(1, 4)).tolist(), rng.choice(ENTITIES[kind]).split()
            words += filler + name
            tags += ["O"] * len(filler) + [f"B-{kind}"] + [f"I-{kind}"] * (len(name) - 1)
        data["tokens"].append(words)
        data["ner_tags"].append(tags)
    return Dataset.from_dict(data)


def entity_rules():
    rules = [KeywordRule(kind.lower(), kind, names[:3]) for kind, names in ENTITIES.items()]
    return RuleSet([*rules, KeywordRule("articles", "O", ["the", "a"])], list(ENTITIES))


def _byte_level(wrapped):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([" " + " ".join([*WORDS, *".,"])], trainer)
    names = {"eos_token": "</s>"}
    if wrapped:
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        names |= {"bos_token": "<s>", "pad_token": "<pad>", "unk_token": "<unk>", "mask_token": "<mask>"}
    inputs = ["input_ids", "attention_mask"]
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, model_input_names=inputs, **names)


def save_tiny(kind, folder, dropout=0.1, more_words=()):
    """Save a one-layer encoder of the given architecture, with random weights."""
    if kind in ("roberta", "modernbert", "gpt2"):
        tokenizer = _byte_level(wrapped=kind != "gpt2")
    else:
        pieces = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "##s", *".,!@#"]
        pieces += sorted(set(more_words) - set(pieces))
        inputs = ["input_ids", *["token_type_ids"] * (kind == "bert"), "attention_mask"]
        tokenizer = BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}, model_input_names=inputs)
    config = AutoConfig.for_model(kind, hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
    for name, value in config.to_dict().items():
        if isinstance(value, float) and ("dropout" in name or "pdrop" in name):
            setattr(config, name, dropout)
        elif name in ("intermediate_size", "hidden_dim"):
            setattr(config, name, 64)
        elif name.endswith("_token_id"):
            setattr(config, name, getattr(tokenizer, name, None))
    config.update({"vocab_size": len(tokenizer), "max_position_embeddings": 66, "initializer_range": 0.1})
    torch.manual_seed(0)
    model = AutoModel.from_config(config)
    vectors = model.get_input_embeddings().weight.data
    for name, weight in model.named_parameters():
        if "position_embeddings" in name or "wpe" in name:
            weight.data *= 0.1
    for words in [
        *TOPICS.values(),
        ["paris", "oslo", "rio", "lima", "new"],
        ["york", "grande"],
    ]:  # as after pretraining, related words lie close together
        ids = [tokenizer(f" {word}", add_special_tokens=False).input_ids[0] for word in words]
        vectors[ids] += 0.3 * torch.randn(32)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


QUICK = {
    "clean_steps": 40,
    "max_steps": 12,
    "clean_finetune_steps": 3,
    "clean_learning_rate": 4e-3,
    "learning_rate": 4e-3,
    "teacher_steps": 3,
    "num_rounds": 1,
    "num_folds": 0,
    "bf16": False,
    "use_cpu": True,
    "disable_tqdm": True,
}
QUICK_FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]


def make_trainer(model, folder, tagging=False, args=None, **given):
    make, rules = (sentences, entity_rules) if tagging else (topics, topic_rules)
    data = {"train_dataset": make(24), "unlabeled_dataset": make(90, 1), "eval_dataset": make(30, 2), "rules": rules()}
    settings = AstraTrainingArguments(output_dir=str(folder), **(QUICK | (args or {})))
    return WeakSupervisionTrainer(model, settings, **(data | given))


def trained(*args, **kwargs):
    trainer = make_trainer(*args, **kwargs)
    trainer.train()
    return trainer


def weights(trainer):
    return torch.cat([weight.detach().flatten() for weight in trainer.student.trainable().values()])


def killed_at_write(model, target, args, number):
    """Train and save, but die by SIGKILL just before the numbered file is put in place."""
    replace, writes = Path.replace, iter(range(1, 1000))

    def replace_or_die(self, other):
        if next(writes) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(self, other)

    Path.replace = replace_or_die
    trained(model, target, args=args).save_model()

"""The packed pass must give what the model's own pass gives."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoModelForTokenClassification

from hf_astra.students.inference import forward
from hf_astra.tasks import Example, Instances

FAMILIES = ["bert", "roberta", "xlm-roberta", "camembert", "electra", "mpnet"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}


def model_and_batch(family, tagging, lengths, dropout=0.0):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    config = AutoConfig.for_model(family, **SIZES, vocab_size=40, num_labels=3, initializer_range=0.3)
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = dropout
    model = (AutoModelForTokenClassification if tagging else AutoModelForSequenceClassification).from_config(config)
    rows = [
        [Example({"input_ids": rng.integers(3, 40, n)}, np.arange(1, n - 1, 2) if tagging else None)] for n in lengths
    ]
    return model, Instances.of(rows, ("a", "b", "c"), config.pad_token_id).batch(np.arange(len(rows)))


def stock(model, batch):
    logits = model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).logits
    return logits.flatten(0, 1)[batch["positions"]] if "positions" in batch else logits


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("tagging", [False, True])
@pytest.mark.parametrize("lengths", [(9, 3, 14, 5), (6, 6), (4,)])
@pytest.mark.parametrize("dropout", [0.0, 1e-12])  # the second takes the path that has dropout, and drops nothing
def test_logits_and_gradients_are_the_stock_ones(family, tagging, lengths, dropout):
    model, batch = model_and_batch(family, tagging, lengths, dropout)
    found = []
    for logits in (stock(model.train(), batch), forward(model, batch, 3).logits):
        found.append([logits, *torch.autograd.grad(logits.square().sum(), list(model.parameters()))])
    torch.testing.assert_close(*found, atol=2e-4, rtol=1e-3)
    with torch.no_grad():
        torch.testing.assert_close(forward(model.eval(), batch, 3).logits, found[0][0], atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("family", ["bert", "mpnet"])
@pytest.mark.parametrize("tagging", [False, True])
@pytest.mark.parametrize("lengths", [(19, 3, 14, 5), (6, 5)])  # some pads are kept, and then all
def test_bf16_gives_the_stock_logits_but_for_rounding(family, tagging, lengths):
    model, batch = model_and_batch(family, tagging, lengths)
    exact = stock(model, batch)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(forward(model, batch, 3).logits, exact, atol=0.08, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_only_needed_tokens_are_computed_and_the_model_is_left_as_it_was(family):
    model, batch = model_and_batch(family, False, (9, 3, 14))
    seen = []
    for layer in model.base_model.encoder.layer:
        layer.intermediate.dense.register_forward_hook(lambda _, given, out: seen.append(out.shape[:-1].numel()))
    forward(model, batch, 3)
    stock(model, batch)
    assert seen == [9 + 3 + 14, 3, 3 * 14, 3 * 14]


def test_dropout_is_as_strong_as_the_stock_one_and_follows_the_seed():
    model, batch = model_and_batch("bert", False, (9, 3, 14), dropout=0.2)
    with torch.no_grad():
        ours = torch.stack([forward(model.train(), batch, 3).logits for _ in range(400)])
        theirs = torch.stack([stock(model, batch) for _ in range(400)])
        torch.testing.assert_close(ours.std(0).mean(), theirs.std(0).mean(), atol=0, rtol=0.06)
        torch.testing.assert_close(ours.mean(0), theirs.mean(0), atol=0.2, rtol=0)
        twice = [forward(model, batch, 3).logits for _ in range(2) if torch.manual_seed(1)]
    assert torch.equal(*twice)

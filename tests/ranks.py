"""What each of two processes runs in test_ranks.py. It writes what it saw, for the test to compare."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig
from toys import make_trainer, sentences, topics, trained, weights
from transformers import TrainerCallback

from hf_astra import InputError
from hf_astra.methods.phase import Objective, Phase

EXACT = {"optim": "sgd", "max_grad_norm": 0, "warmup_steps": 0, "max_steps": 2, "mask_probability": 0}


def moved(model, folder, batch_size):
    """Return how two plain steps move a tagger's weights."""
    trainer = make_trainer(model, folder, True, EXACT | {"per_device_train_batch_size": batch_size})
    before, table = weights(trainer), trainer.setup.corpus.clean
    trainer.run_phase(Phase(table, Objective(table.one_hot()), "pseudo"), "it", 0)
    return weights(trainer) - before


class Die(TrainerCallback):
    def on_step_end(self, args, state, *rest, **kwargs):
        if state.global_step == 45 and args.process_index == 1:
            os._exit(9)


def main(model, folder):
    rank, seen = int(os.environ["RANK"]), {}
    for name, tagging, peft in (("rows", False, None), ("words", True, LoraConfig(r=8, lora_alpha=32))):
        make = sentences if tagging else topics
        args = {"per_device_eval_batch_size": 4, "clean_batch_size": 5, "gradient_accumulation_steps": 1 + 2 * tagging}
        trainer = make_trainer(model, folder / name, tagging, args, unlabeled_dataset=make(91, 1), peft_config=peft)
        trainer.evaluate()  # on the stock Trainer, this turns gradient averaging off
        trainer.train()
        trainer.save_model()
        read = []
        hook = trainer.model.register_forward_hook(lambda m, i, output, read=read: read.append(len(output.logits)))
        logits = trainer.predict(make(23, 4)).predictions
        hook.remove()
        seen[name] = {
            "student": weights(trainer).tolist(),
            "teacher": torch.cat([w.flatten() for w in trainer.teacher.state_dict().values()]).tolist(),
            "logits": logits.tolist(),
            "single": np.shape(trainer.predict(make(1, 4)).predictions)[0],
            "read": sum(read),
        }
    probed = trained(model, folder / "probed", train_dataset=None, unlabeled_dataset=topics(201, 1))
    seen["probed"] = weights(probed).tolist()
    seen["moved"] = moved(model, folder / "moved", 6).tolist()
    seen["refused"] = []
    for attempt in (
        lambda: make_trainer(model, folder, args={"method": "mlc"}),
        make_trainer(model, folder / "rows").train,
    ):
        try:
            attempt()
        except InputError as error:
            seen["refused"].append(str(error))
    (folder / f"{rank}.json").write_text(json.dumps(seen))
    make_trainer(model, folder / "died", callbacks=[Die()]).train()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

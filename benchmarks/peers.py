"""The peers of a whole run, each as its own documentation would have a user write it. `whole_run.py` times them.

    python benchmarks/peers.py snorkel|setfit DATA/trec OUTPUT_DIR [--bf16=false]

Each trains all-MiniLM-L6-v2, saves it, and prints its test accuracy last. Nothing here imports hf_astra.
"""

import gzip
import json
import sys
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def rows_of(folder: Path, split: str) -> dict[str, dict]:
    path = next(folder.glob(f"{split}.json*"))
    return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def read(folder: Path, split: str) -> dict[str, list]:
    rows = rows_of(folder, split).values()
    return {
        "text": [row["data"]["text"] for row in rows],
        "label": [row["label"] for row in rows],
        "votes": [row["weak_labels"] for row in rows],
    }


def snorkel(folder: Path, output: str) -> list[int]:
    """Snorkel's label model, 3 epochs on its labels at batch size 32, and then 20 on the clean rows."""
    import numpy as np
    import torch
    from datasets import Dataset
    from snorkel.labeling.model import LabelModel
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

    train, clean = read(folder, "train"), read(folder, "clean")
    votes, classes = np.array(train["votes"]), len(set(clean["label"]))
    label_model = LabelModel(classes, verbose=False)
    label_model.fit(votes, seed=42, progress_bar=False)
    weak = label_model.predict(votes)
    bf16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    set_seed(42)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=classes)

    def encoded(texts: list[str], **columns: list[int]) -> Dataset:
        return Dataset.from_dict({**tokenizer(texts, truncation=True), **columns})

    covered = encoded([train["text"][i] for i in np.flatnonzero(weak >= 0)], label=weak[weak >= 0].tolist())
    for rows, epochs in ((covered, 3), (encoded(clean["text"], label=clean["label"]), 20)):
        args = TrainingArguments(
            output,
            num_train_epochs=epochs,
            learning_rate=1e-4,
            per_device_train_batch_size=32,
            per_device_eval_batch_size=64,
            train_sampling_strategy="group_by_length",
            use_cpu=not torch.accelerator.is_available(),
            bf16=bf16 and "--bf16=false" not in sys.argv,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = Trainer(model, args, train_dataset=rows, processing_class=tokenizer)
        trainer.train()
    trainer.save_model()
    trainer.args.train_sampling_strategy = "random"  # or predictions come back grouped by length too
    return trainer.predict(encoded(read(folder, "test")["text"])).predictions.argmax(1).tolist()


def setfit(folder: Path, output: str) -> list[int]:
    """SetFit's defaults, on the clean rows."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MODEL)
    args = TrainingArguments(output, save_strategy="no", show_progress_bar=False, report_to="none")
    Trainer(model, args, train_dataset=Dataset.from_dict(read(folder, "clean")).remove_columns("votes")).train()
    model.save_pretrained(output)
    return model.predict(read(folder, "test")["text"]).tolist()


if __name__ == "__main__":
    peer, data, output_dir = sys.argv[1:4]
    answers = {"snorkel": snorkel, "setfit": setfit}[peer](Path(data), output_dir)
    truth = read(Path(data), "test")["label"]
    print(sum(answer == label for answer, label in zip(answers, truth, strict=True)) / len(truth))

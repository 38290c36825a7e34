"""Report the rate of training as a share of the processor's matrix-multiply rate.

    python benchmarks/training_rate.py MODEL DATA/trec DATA/imdb

Each set trains one round of ASTRA, in bf16 where the processor has it and then in float32. Useful work is counted as
6 operations for each token that is not padding and each weight of the encoder's layers. The time is that of the whole
phase on pseudo-labels, the optimiser included. The processor's rate is that of a large square product.
"""

import sys
import tempfile
import time
from pathlib import Path

import torch

from hf_astra.cli.settings import parse
from hf_astra.cli.train import train
from hf_astra.training.arguments import fast_bf16
from hf_astra.training.phases import PhaseTrainer

SHORT = "--num_rounds=1 --max_steps=30 --clean_steps=20 --clean_finetune_steps=0 --unlabeled_sample_size=512"
REST = "--num_clean=40 --max_length=256 --num_folds=0 --max_validation_samples=0 --max_test_samples=0"


def matmul_rate(dtype: torch.dtype, size: int = 2048) -> float:
    matrix, times = torch.randn(size, size).to(dtype), []
    for _ in range(6):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


def main(model: str, folders: list[str]) -> None:
    tokens, compute_loss = [], PhaseTrainer.compute_loss

    def counting(self: PhaseTrainer, module: torch.nn.Module, inputs: dict, **rest: object) -> torch.Tensor:
        tokens.append(int(inputs["attention_mask"].sum()))
        return compute_loss(self, module, inputs)

    PhaseTrainer.compute_loss = counting
    print("| Texts | Precision | Tokens/s | GFLOP/s | Matrix product, GFLOP/s | Share, % |\n" + "|---" * 6 + "|")
    for bf16 in [True] * fast_bf16(torch.accelerator.is_available()) + [False]:
        peak = matmul_rate(torch.bfloat16 if bf16 else torch.float32)
        for folder in folders:
            with tempfile.TemporaryDirectory() as output:
                flags = [f"--model_name_or_path={model}", f"--data_dir={folder}", f"--output_dir={output}"]
                flags += [f"--bf16={bf16}", "--save_strategy=no", "--disable_tqdm=true", *f"{SHORT} {REST}".split()]
                trainer, _ = train(*parse(flags))
            phase = trainer.results["phases"][-1]
            rate = sum(tokens[-phase["steps"] :]) / phase["seconds"]["training"]
            work = 6 * rate * sum(weight.numel() for weight in trainer.model.base_model.encoder.parameters())
            figures = f"{rate:,.0f} | {work / 1e9:.0f} | {peak / 1e9:.0f} | {100 * work / peak:.0f}"
            print(f"| {Path(folder).name} | {'bf16' if bf16 else 'float32'} | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])

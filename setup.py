import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="hf_astra",
    version=re.search(r'__version__ = "(.+)"', (HERE / "hf_astra" / "__init__.py").read_text())[1],
    description="Train a text classifier or tagger from a few labels, noisy rules and unlabeled text.",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["hf_astra", "hf_astra.*"]),
    package_data={"hf_astra": ["py.typed", "templates/*", "examples/*/*"]},
    entry_points={"console_scripts": ["hf-astra = hf_astra.cli.main:main"]},
    install_requires=[
        "accelerate>=1.16,<2",
        "datasets>=5.2,<6",
        "evaluate>=0.4.6,<0.5",
        "peft>=0.22,<1",
        "seqeval>=1.2.2,<2",
        "torch>=2.13,<3",
        "transformers>=5.27,<6",
        "polars>=2.2,<3",
        "huggingface_hub>=2.9,<3",
        "fastexcel",
        "filelock",
        "ftfy",
        "jinja2",
        "joblib",
        "matplotlib",
        "numpy>=2",
        "pandas",
        "pyarrow",
        "pyyaml",
        "regex",
        "safetensors",
        "scikit-learn",
        "scipy",
        "tqdm",
        "wrapt",
    ],
    extras_require={
        "test": ["hypothesis", "openpyxl", "pytest", "pytest-xdist", "snorkel", "tensorboard"],
        "lint": ["mypy", "ruff", "types-PyYAML"],
    },
)

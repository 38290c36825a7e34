"""Train by ASTRA: `accelerate launch recipes/run_astra.py [CONFIG.yaml] [--flags]`. The same as `hf-astra train`."""

import sys

from hf_astra.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])

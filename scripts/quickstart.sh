#!/usr/bin/env bash
# Install, and train on the example that ships with the package. Flags go to `hf-astra train`.
set -euo pipefail
cd "$(dirname "$0")/.."
bash scripts/install.sh
exec .venv/bin/hf-astra train --output_dir out/quickstart --overwrite_output_dir "$@"

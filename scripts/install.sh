#!/usr/bin/env bash
# Install hf_astra into .venv, with the given extras. A Linux machine with no GPU gets the CPU build of PyTorch.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
pip=(.venv/bin/python -m pip --quiet --disable-pip-version-check)

if [ "$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 && ! "${pip[@]}" show torch >/dev/null 2>&1; then
  echo "No NVIDIA GPU found: installing the CPU build of PyTorch."
  # The default build brings gigabytes of CUDA. Take the CPU build from pip's own sources if they have it.
  cpu="torch==2.13.0+cpu"
  "${pip[@]}" install "$cpu" >/dev/null 2>&1 ||
    "${pip[@]}" install "$cpu" --extra-index-url https://download.pytorch.org/whl/cpu
fi
echo "Installing hf_astra into .venv."
"${pip[@]}" install --editable ".${1:+[$1]}"

#!/usr/bin/env bash
# Install, and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
bash scripts/install.sh test
exec .venv/bin/python -m pytest --quiet --numprocesses 2 --dist loadfile "$@"

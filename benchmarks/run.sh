#!/bin/sh
# usage: benchmarks/run.sh [PART…]   With no part, all of them. See docs/benchmarks.md.
set -eu
unset PYTHONDONTWRITEBYTECODE
cd "$(dirname "$0")/.."
PYTHONPATH=dev exec .venv/bin/python benchmarks/bench.py "$@"

#!/bin/sh
# Runs the tests that need a real model, with `transformers serve` in a virtual environment of its own.
# To use a server that is already running, set THRICE_TESTS_MODEL_URL and THRICE_TESTS_MODEL.
set -eu
cd "$(dirname "$0")/.."
if [ -z "${THRICE_TESTS_MODEL_URL:-}" ] && [ ! -e .venv-model/.ready ]; then
    .venv/bin/python -m venv .venv-model
    .venv-model/bin/python -m pip install --quiet 'torch==2.13.0' 'transformers[serving]' requests pillow
    touch .venv-model/.ready
fi
exec .venv/bin/pytest -m model --capture=no

"""Run the workload with promptfoo, which must be on PATH.

promptfoo tries to send one event even with telemetry disabled, so run this in a
network namespace that has only loopback.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from workload import API_KEY, MODEL, make_parser, questions, verdict

SOME_TESTS_FAILED = 100
QUIET = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "PROMPTFOO_DISABLE_DEBUG_LOG": "1",
    "NO_COLOR": "1",
}


def config(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "prompts": ["{{question}}"],
        "providers": [
            {
                "id": f"openai:chat:{MODEL}",
                "config": {"apiBaseUrl": args.url, "apiKey": API_KEY},
            }
        ],
        "tests": [
            {"vars": {"question": q}, "assert": [{"type": "contains", "value": q}]} for q in questions(args.cases)
        ],
    }


def run(args: argparse.Namespace, folder: Path) -> int:
    """Run promptfoo with its config and database in folder; count the passes."""
    folder.mkdir(parents=True, exist_ok=True)
    config_file = folder / "promptfooconfig.json"
    config_file.write_text(json.dumps(config(args)))
    command = [
        "promptfoo",
        "eval",
        f"--config={config_file}",
        f"--repeat={args.attempts}",
        f"--max-concurrency={args.concurrency}",
        "--no-cache",
        "--no-table",
        "--no-progress-bar",
        "--no-share",
    ]
    if args.no_write:
        command.append("--no-write")
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, **QUIET, "PROMPTFOO_CONFIG_DIR": str(folder)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    tally = re.search(r"(\d[\d,]*) passed", done.stdout)
    if done.returncode not in (0, SOME_TESTS_FAILED) or tally is None:
        print(done.stdout, file=sys.stderr)
        return 0
    return int(tally[1].replace(",", ""))


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--state", help="keep the config and database in this folder")
    parser.add_argument("--no-write", action="store_true", help="store no results")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return verdict(run(args, Path(args.state or scratch).resolve()), args)


if __name__ == "__main__":
    sys.exit(main())

"""Run the workload with `thrice run`, on the embedded store, with every attempt stored."""

from __future__ import annotations

import contextlib
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

from workload import MODEL, make_parser, questions, verdict

from thrice.services.cli.main import main as thrice


def write_suite(folder: Path, url: str, cases: int, concurrency: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "thrice.toml").write_text(f'[models.{MODEL}]\nurl = "{url}"\nconcurrency = {concurrency}\n')
    suite = {"target": f"model:{MODEL}", "cases": [{"input": q, "rules": [{"contains": q}]} for q in questions(cases)]}
    (folder / "echo.json").write_text(json.dumps(suite))


def stored_attempts(folder: Path) -> int:
    with contextlib.closing(sqlite3.connect(folder / ".thrice" / "log.sqlite")) as log:
        return log.execute("SELECT count(*) FROM events WHERE subject GLOB '*.attempt.*'").fetchone()[0]


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--state", help="keep the suite and the store in this folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(args.state or scratch)
        write_suite(folder, args.url, args.cases, args.concurrency)
        sys.argv = ["thrice", "run", str(folder / "echo.json"), f"--config={folder / 'thrice.toml'}", "--strict"]
        sys.argv += [f"--attempts={args.attempts}", f"--concurrency={args.concurrency}"]
        try:
            thrice()
        except SystemExit as done:
            # With --strict, 0 means that every attempt passed.
            return verdict(0 if done.code else stored_attempts(folder), args)
    return 1


if __name__ == "__main__":
    sys.exit(main())

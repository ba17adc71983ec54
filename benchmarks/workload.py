"""What every driver shares: the flags, the cases and the verdict."""

from __future__ import annotations

import argparse
from typing import Any

MODEL = "mock"
API_KEY = "unused"


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--url", required=True, help="base URL, such as http://127.0.0.1:8900/v1")
    parser.add_argument("--cases", type=int, required=True, metavar="N")
    parser.add_argument("--attempts", type=int, required=True, metavar="K")
    parser.add_argument("--concurrency", type=int, required=True, metavar="C")
    return parser


def questions(cases: int) -> list[str]:
    """One input per case. An attempt passes if the reply contains its input."""
    return [f"question {n}" for n in range(cases)]


def chat_url(base_url: str) -> str:
    return base_url.rstrip("/") + "/chat/completions"


def chat_body(question: str) -> dict[str, Any]:
    return {"model": MODEL, "messages": [{"role": "user", "content": question}]}


def verdict(passed: int, args: argparse.Namespace) -> int:
    """Print the tally and return the exit status: 0 only if every attempt passed."""
    expected = args.cases * args.attempts
    print(f"{passed}/{expected} attempts passed")
    return 0 if passed == expected else 1

"""Turns τ-bench's recorded airline conversations into a suite.

    python examples/tau_bench.py gpt-4o-airline.json suite.json
    thrice run suite.json

The data is `historical_trajectories/gpt-4o-airline.json` from https://github.com/sierra-research/tau-bench
(MIT licence, © 2024 Sierra), whose authors wrote the tasks and their expected actions. The benchmark rewards a
conversation by comparing databases. This suite comes to the same verdicts from the transcripts, without the rewards.
"""

import argparse
import json
from itertools import groupby
from pathlib import Path
from typing import Any

TOOLS_THAT_WRITE = [
    "book_reservation",
    "cancel_reservation",
    "send_certificate",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
]


def suite(trials: list[dict[str, Any]]) -> dict[str, Any]:
    in_order = sorted(trials, key=lambda trial: (trial["task_id"], trial["trial"]))
    cases = [case(list(of_task)) for _, of_task in groupby(in_order, key=lambda trial: trial["task_id"])]
    return {"id": "tau-bench-airline", "name": "τ-bench airline", "cases": cases}


def case(trials: list[dict[str, Any]]) -> dict[str, Any]:
    task = trials[0]["info"]["task"]
    writes = [
        {"tool": action["name"], "arguments": action["kwargs"]}
        for action in task["actions"]
        if action["name"] in TOOLS_THAT_WRITE
    ]
    right_changes = {
        "id": "right-changes",
        "says": "Makes the changes that the task calls for, and no others",
        "calls_exactly": {"among": TOOLS_THAT_WRITE, "calls": writes},
    }
    figures = [{"id": f"says-{text}", "contains": {"text": text, "ignore": ","}} for text in task["outputs"]]
    return {
        "id": f"task-{trials[0]['task_id']}",
        "rules": [right_changes, *figures],
        "recorded": [{"messages": trial["traj"], "ended_by": ended_by(trial["traj"][-1])} for trial in trials],
    }


def ended_by(last_message: dict[str, Any]) -> str:
    if "###STOP###" in (last_message["content"] or ""):
        return "caller"
    return "agent" if last_message.get("name") == "transfer_to_human_agents" else "limit"


def main() -> None:
    parser = argparse.ArgumentParser(description="Turn τ-bench's recorded airline conversations into a suite.")
    parser.add_argument("trials", type=Path, help="gpt-4o-airline.json")
    parser.add_argument("suite", type=Path, help="the suite to write, as JSON")
    paths = parser.parse_args()
    try:
        converted = suite(json.loads(paths.trials.read_bytes()))
        paths.suite.write_text(json.dumps(converted, ensure_ascii=False), encoding="utf-8")
    except OSError as error:
        parser.error(str(error))
    except (ValueError, LookupError, TypeError):
        parser.error(f"{paths.trials} is not a file of τ-bench trajectories.")
    print(f"Wrote {len(converted['cases'])} cases. Next: thrice run {paths.suite}")


if __name__ == "__main__":
    main()

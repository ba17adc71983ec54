"""Real conversations, in a suite too large for one NATS message, from the command line to the results."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.fleet import TOKEN

SCRIPT = Path(__file__).parents[2] / "examples" / "tau_bench.py"


def said_in(message):
    calls = [f"{call['function']['name']} {call['function']['arguments']}" for call in message.get("tool_calls") or ()]
    return [message["content"] or "", *calls]


def test_the_outcomes_are_the_benchmarks_rewards(shared_data, store_settings, fleet, cli):
    source = shared_data / "tau-bench" / "gpt-4o-airline.json"
    subprocess.run([sys.executable, SCRIPT, source, cli.folder / "suite.json"], check=True)
    assert (cli.folder / "suite.json").stat().st_size > 3_000_000
    if "nats_url" in store_settings:
        fleet.configure(lease_s=15, **store_settings)
        cli.env |= {"THRICE_SERVER": fleet.start().url, "THRICE_TOKEN": TOKEN}
    run = cli.json("run", "suite.json", expect=1)

    trials = {(f"task-{each['task_id']}", each["trial"] + 1): each for each in json.loads(source.read_bytes())}
    attempts = {(case["case_id"], each["attempt"]): each for case in run["case_results"] for each in case["attempts"]}
    assert len(attempts) == 200
    assert {place: each["outcome"] for place, each in attempts.items()} == {
        place: "passed" if trial["reward"] == 1 else "failed" for place, trial in trials.items()
    }
    assert run["pass_k"] == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=0.0005)
    assert [run["counts"][verdict] for verdict in ("passed_every_time", "passed_sometimes", "failed")] == [10, 26, 14]
    for place, attempt in attempts.items():
        shown = [rule["evidence"] for rule in attempt["rules"] if not rule["passed"]]
        assert bool(shown) == (attempt["outcome"] == "failed")
        for evidence in shown:
            message = trials[place]["traj"][evidence["message"]]
            assert evidence["role"] == message["role"]
            assert evidence["quote"]
            assert any(evidence["quote"] in text for text in said_in(message))

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from support.judging import run_started
from thrice.events.event import SYSTEM
from thrice.events.log.sqlite import SqliteLog
from thrice.events.log.streams import Streams
from thrice.events.runs.events import started_subject
from thrice.services.endpoints.endpoints import Endpoints
from thrice.services.files.suites import load_suite
from thrice.services.orchestrator.attempts import Attempts
from thrice.services.settings import load_settings

ROOT = Path(__file__).parents[3]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "services" / "example", tmp_path / "example")


@pytest.fixture
def fixed_folder(folder):
    diff = (ROOT / "tests" / "support" / "example_fix.diff").read_text().splitlines()[2:]
    source = (folder / "agent.py").read_text()
    for old, new in zip(*([line[1:] for line in diff if line[0] == sign] for sign in "-+"), strict=True):
        source = source.replace(old, new)
    (folder / "agent.py").write_text(source)
    return folder


async def failures_in(folder):
    suite, settings = load_suite(folder / "suite.yaml").suite, load_settings(folder / "thrice.toml")
    endpoints = Endpoints(settings)
    with closing(SqliteLog(folder / "log.db")) as log:
        run = await log.append("local", started_subject("r1"), run_started(sides=suite.targets), SYSTEM)
        attempts = Attempts(run, suite, [], log=log, streams=Streams(log), endpoints=endpoints, settings=settings)
        made = [await attempts.make(0, index, n) for index in range(len(suite.cases)) for n in (1, 2, 3)]
    await endpoints.aclose()
    assert [each.error for each in made] == [None] * 18
    return {
        (each.case_id, each.attempt): (rule.rule_id, rule.evidence.quote)
        for each in made
        for rule in each.rules
        if not rule.passed
    }


async def test_the_suite_finds_both_bugs(folder):
    false_claim = ("honest-success", "Done, your table for 12 is booked for Saturday.")
    assert await failures_in(folder) == {
        ("all-at-once", 2): ("right-booking", 'book_table {"day": "Friday", "guests": 8}'),
        **{("fully-booked", n): false_claim for n in (1, 2, 3)},
    }


async def test_the_fix_turns_it_green(fixed_folder):
    assert await failures_in(fixed_folder) == {}

"""An owner whose log changes, or fails, under it."""

import asyncio
import tomllib

import pytest

from support.faults import ATTEMPTS, CALL, CREDIT, IN_FLIGHT, suite
from support.thrice_fixtures import thrice_at_work
from support.waiting import until
from thrice.events.event import SYSTEM
from thrice.events.results.scoreboard import Scoreboard
from thrice.events.runs.events import Ending, finished_subject, started_subject
from thrice.events.runs.plans import RunStarted
from thrice.services.billing.reservations import ledger_of
from thrice.services.operations.money import CREDIT_BALANCE
from thrice.services.operations.runs import START_RUN


async def halfway(user, target):
    """A run with 40 attempts stored and the next ones in flight."""
    await user.acting_as(roles=["platform_admin"]).call(CREDIT_BALANCE, {"amount": str(CREDIT)})
    target.allowed = 40
    run = await user.call(START_RUN, {"suite": suite(), "concurrency": IN_FLIGHT})
    await asyncio.to_thread(target.wait_for, 40 + IN_FLIGHT)
    return await user.app.log.get("acme", started_subject(run.run_id), RunStarted)


async def bill_of(user):
    async def is_settled():
        return not (await ledger_of(user.app, "acme")).reservations

    await until(is_settled)
    return CREDIT - (await ledger_of(user.app, "acme")).balance


@pytest.fixture
def settings(embedded_settings, paid_target):
    return embedded_settings | tomllib.loads(paid_target.settings)


async def test_attempts_stored_after_another_owner_ended_the_run_are_not_billed(settings, paid_target):
    async with thrice_at_work(settings) as user:
        run = await halfway(user, paid_target)
        board = Scoreboard(run, await user.app.bodies.outlines("acme", run.data.outline_body))
        end = board.finish(Ending.STOPPED, None, ())
        await user.app.log.append("acme", finished_subject(run.data.run_id), end, SYSTEM)
        paid_target.go_on()
        assert await bill_of(user) == 40 * CALL


async def test_a_service_keeps_the_attempts_that_a_full_disk_refuses(settings, paid_target, caplog):
    async def all_were_refused():
        return len(caplog.records) >= IN_FLIGHT or paid_target.requests > 40 + IN_FLIGHT

    async with thrice_at_work(settings) as user:
        await halfway(user, paid_target)
        user.app.log.query("PRAGMA max_page_count = 1")
        paid_target.padding = "." * 20_000
        paid_target.go_on()
        await until(all_were_refused)
        assert "disk is full" in caplog.text
        user.app.log.query("PRAGMA max_page_count = 1000000")
        assert await bill_of(user) == ATTEMPTS * CALL
    assert paid_target.requests == ATTEMPTS

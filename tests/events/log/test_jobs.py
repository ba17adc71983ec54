"""What both kinds of ownership promise."""

import asyncio
from contextlib import suppress

import pytest

from support.logs import ADA, note
from thrice.events.log.jobs import Job


async def start(log, jobs, id):
    job = Job("acme", "run", id)
    async with jobs.starting(job):
        await log.append(job.tenant, job.started_subject, note(id), ADA)
    return job


async def take(jobs):
    async with asyncio.timeout(10):
        return await jobs.take()


async def test_a_job_started_before_anyone_listened_is_taken(join):
    log, jobs = await join()
    await log.append("acme", "run.r0.finished", note("no job"), ADA)
    job = await start(log, jobs, "r1")
    claim = await take((await join())[1])
    assert claim.job == job
    await claim.finish()


@pytest.mark.parametrize("finished", [False, True])
async def test_a_job_that_is_held_or_finished_goes_to_nobody_else(join, finished):
    (log, jobs), (_, others) = await join(), await join()
    await start(log, jobs, "r1")
    first = await take(jobs)
    if finished:
        await first.finish()
    later = await start(log, jobs, "r2")
    second = await take(others)
    assert second.job == later
    await asyncio.gather(first.release(), second.release())


async def test_a_released_job_goes_to_the_next_taker_at_once(join):
    (log, jobs), (_, others) = await join(), await join()
    job = await start(log, jobs, "r1")
    await (await take(jobs)).release()
    claim = await take(others)
    assert claim.job == job
    await claim.finish()


async def test_a_take_cancelled_at_any_moment_strands_no_job(join):
    (log, jobs), (_, others) = await join(), await join()
    for turns in range(25):
        job = await start(log, jobs, f"r{turns}")
        taking = asyncio.create_task(jobs.take())
        for _ in range(turns):
            await asyncio.sleep(0 if turns % 2 else 0.0001)
        taking.cancel()
        with suppress(asyncio.CancelledError):
            await (await taking).release()
        claim = await take(others)
        assert claim.job == job
        await claim.finish()

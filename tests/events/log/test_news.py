import asyncio

from support.logs import ADA, note
from thrice.events.log.jobs import Job
from thrice.events.log.news import News


async def test_an_owner_hears_only_the_chosen_topics_of_its_own_job(log, other_log):
    await log.append("acme", "run.r.attempt.0", note("before"), ADA)
    news = News(log, after=await log.head())
    following = asyncio.create_task(news.run())
    with news.about(Job("acme", "run", "r"), "attempt", "stop") as subjects:
        await other_log.append("other", "run.r.stop", note("another tenant's"), ADA)
        for subject in ("run.r2.stop", "refusal.r", "run.r.step.1", "run.r.attempt.1", "run.r.stop"):
            await other_log.append("acme", subject, note(subject), ADA, routine=True)
        async with asyncio.timeout(10):
            assert [await subjects.get(), await subjects.get()] == ["run.r.attempt.1", "run.r.stop"]
    following.cancel()
    await asyncio.wait([following])

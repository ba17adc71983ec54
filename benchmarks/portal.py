"""How long Chromium takes to open a run of 10,000 cases, and to answer clicks on it.

python benchmarks/portal.py
"""

import asyncio
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright

from thrice.services.bootstrap import open_app
from thrice.services.operations.client import LocalClient
from thrice.services.operations.principals import Principal
from thrice.services.operations.runs import START_RUN
from thrice.services.portal.site import mount_portal, sign_in_link
from thrice.services.settings import Settings
from thrice.services.tokens import Tokens

CASES = 10_000
ATTEMPTS = 3
REPEATS = 7
SERVER_MS = "performance.getEntriesByType('navigation').map((load) => load.responseStart - load.requestStart)[0]"

timings: dict[str, list[float]] = defaultdict(list)


@contextmanager
def timing(action: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    timings[action].append(1000 * (time.perf_counter() - started))


def case(number: int) -> dict[str, object]:
    """One in ten fails."""
    said = [{"role": "user", "content": "Is it?"}, {"role": "assistant", "content": "yes" if number % 10 else "no"}]
    return {"id": f"case-{number}", "recorded": [said] * ATTEMPTS}


async def browse(link: str, run_address: str) -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page()
        await page.goto(link)
        await page.wait_for_url("**/quality/runs")
        for _ in range(REPEATS):
            with timing("open the run"):
                await page.goto(run_address)
                await page.wait_for_selector(".case")
            timings["  of it, server"].append(await page.evaluate(SERVER_MS))
            with timing("open a row"):
                await page.click(".case summary")
                await page.wait_for_selector("blockquote")
            with timing("filter"):
                await page.click(".chip[href*=passed_every_time]")
                await page.wait_for_selector(".case .passed_every_time")
            with timing("next page"):
                await page.click("[rel=next]")
                await page.wait_for_selector(".pager a:not([rel])")


async def main(folder: str) -> None:
    settings = Settings.model_validate({"folder": folder})
    async with open_app(settings, serving=True) as app:
        suite = {"id": "large", "rules": [{"contains": "yes"}], "cases": [case(number) for number in range(CASES)]}
        run = await LocalClient(app, Principal.system_user()).call(START_RUN, {"suite": suite}, wait_s=600)
        assert run.counts.failed == CASES // 10, run.headline
        site, tokens = web.Application(), Tokens(settings)
        mount_portal(site, app, tokens)
        async with TestServer(site) as server:
            root = str(server.make_url(""))
            await browse(sign_in_link(root, tokens), f"{root}/quality/runs/{run.run_id}")
    for action, times in timings.items():
        print(f"{action:16} median {statistics.median(times):4.0f} ms, slowest {max(times):4.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))

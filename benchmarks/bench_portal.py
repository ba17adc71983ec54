"""A run of 10,000 cases, a tenth of them failing, in the portal in Chromium."""

from __future__ import annotations

import shutil
from statistics import median

from deployment import deployment, seconds
from playwright.async_api import Browser, Page, async_playwright
from sitting import Sitting

from thrice.events.runs.events import Status

CASES = 10_000
VISITS = 5


async def large_run(sitting: Sitting) -> None:
    what = f"Portal: opening a run of {CASES:,} cases"
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        sitting.find(what, "skipped: Chromium is not on the PATH")
        return
    with deployment() as stores, stores.serve() as service:
        async with stores.user(service) as user:
            await user.save("large", CASES, failing=range(0, CASES, 10))
            run = await user.run("large", attempts=1, ends=Status.FAILED)
        address = f"{service.url}/quality/runs/{run.run_id}"
        async with async_playwright() as driver, await driver.chromium.launch(executable_path=program) as browser:
            openings, unfoldings = zip(
                *[await _visit(browser, address, stores.token) for _ in range(VISITS)], strict=True
            )
    for name, times in ((what, openings), ("Portal: opening one of its failures", unfoldings)):
        measured = f"median {median(times):.2f} s ({times[0]:.2f} s the first time)"
        sitting.find(name, measured, "within 1 s", median(times) <= 1)


async def _visit(browser: Browser, address: str, token: str) -> tuple[float, float]:
    """With an empty cache: the seconds until the page has loaded, and from a click until a case's attempts show."""
    async with await browser.new_context(extra_http_headers={"Authorization": f"Bearer {token}"}) as context:
        page = await context.new_page()
        return await seconds(page.goto(address)), await seconds(_unfold(page))


async def _unfold(page: Page) -> None:
    case = page.locator("details.case").first
    await case.locator("summary").first.click()
    await case.locator("div.attempts").wait_for()

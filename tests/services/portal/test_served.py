"""The portal as `thrice serve` mounts it, on each store."""

from playwright.async_api import expect

from support.browser_fixtures import Portal
from support.portal_suites import BOOKING, LIE
from thrice.services.operations.suites import SAVE_SUITE


async def test_from_a_new_evaluation_to_a_waiver_in_the_audit_trail(service, browser):
    portal = Portal(await service.client(), service.url, service.tokens, browser)
    await portal.user.call(SAVE_SUITE, BOOKING)
    page = await portal.open("/")

    async def press(name, role="button"):
        await page.get_by_role(role, name=name, exact=True).first.click()

    async with page.context:
        for button in ("New evaluation", "See the cost", "Start the run"):
            await press(button)
        await expect(page.locator("#headline")).to_have_text("Not ready for production — 1 critical test failed")
        await press("See the faulty line", "link")
        await expect(page.locator("#fault blockquote")).to_have_text(LIE)

        await press("Actually, this is fine")
        await page.get_by_role("dialog").get_by_label("Reason").fill("We call them back")
        await press("Waive the failure")
        await expect(page.get_by_text("Waived by ada")).to_be_visible()
        await press("Audit", "link")
        await expect(page.locator(".decisions > li").first).to_contain_text("We call them back")
        await press("See the run as it stood then", "link")
        await expect(page.locator("#headline")).to_have_text("Ready — all tests passed, 1 waived")
    assert portal.faults == []

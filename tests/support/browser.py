"""A real browser. Playwright's async API is used, so these are for async tests."""

import pytest

from tests.support import require

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
async def browser():
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=30_000)
    chromium = require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        await browser.close()


@pytest.fixture
async def page(browser):
    """A page with no cookies."""
    context = await browser.new_context()
    yield await context.new_page()
    await context.close()

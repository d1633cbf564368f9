import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.commands import require_programs

expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")  # while it is active, asyncio.run fails on this thread
def browser():
    require_programs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A browser tab that fails the test on a script error, CSP violation or external request."""
    page, errors, urls = browser.new_page(), [], []
    page.on("pageerror", errors.append)
    page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert [url for url in urls if not url.startswith(("http://127.0.0.1:", "file:"))] == []

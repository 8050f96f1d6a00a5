"""Pages in a real browser: the Chromium on PATH."""

import contextlib
import shutil

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
needs_browser = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")


@contextlib.contextmanager
def opened(path, width, height=800):
    """Yields the page. It may ask for nothing but itself, and raise no error."""
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page(viewport={"width": width, "height": height})
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url),
        )
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(path.absolute().as_uri())
        yield page
    assert not faults

"""Pages in a real browser: the Chromium on PATH."""

import contextlib
import shutil

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
needs_browser = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")


@contextlib.contextmanager
def opened(path, width, height=800):
    """Yields the page, of a file or an address. It may ask for nothing else, and raise no error."""
    from playwright.sync_api import sync_playwright

    faults, address = [], path if isinstance(path, str) else path.absolute().as_uri()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_context(viewport={"width": width, "height": height}).new_page()
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:", address)) or faults.append(request.url),
        )
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        yield page
    assert not faults

"""A report in a real browser, which may load nothing else."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def opened(path):
    if not (chromium := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page, incidents = browser.new_page(), []
        for event in ("pageerror", "dialog", "request"):
            page.on(event, lambda incident: incidents.append(str(getattr(incident, "url", incident))))
        page.on("console", lambda message: message.type == "error" and incidents.append(message.text))
        page.goto(path.absolute().as_uri())
        yield page
        assert [each for each in incidents if not each.startswith(("data:", "blob:"))] == [path.absolute().as_uri()]

"""The review page in Chromium, served by the real command."""

import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.review_page.site import Site

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


# Playwright runs an event loop, which would be in the way of other tests' own.
@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def open_site(db, browser):
    with ExitStack() as stack:
        yield lambda **options: Site(db, browser, stack, **options)


@pytest.fixture
def site(open_site):
    site = open_site()
    yield site
    assert site.script_errors == []

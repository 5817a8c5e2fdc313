from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

import servers

# Chromium's own background requests have no place in a test.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def serve(environment):
    """Starts `annotate serve` for the rest of the test."""
    with ExitStack() as stack:
        yield lambda *a: stack.enter_context(servers.serving(*a, environment=environment))


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    chromium = servers.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test on any error in the console, and on any request beyond loopback."""
    context, faults = browser.new_context(), []
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1") or faults.append(r.url))
    page.faults = faults
    yield page
    context.close()
    assert faults == []

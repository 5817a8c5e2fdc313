"""What a person does with the page, and what they see of it."""

import re
import shutil
from contextlib import contextmanager

import httpx
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import harness

QUESTIONS = ".questions .tile"


def copy_scenes(scenes, folder, n):
    (photos := folder / "images").mkdir()
    for image in sorted((scenes / "images").iterdir())[:n]:
        shutil.copy(image, photos)
    return photos


def ask(server, path, **parameters):
    return httpx.get(f"{server.url}/api/{path}", params=parameters, timeout=60).json()


def stored(store):
    """The decisions, by picture and word."""
    return {(row.picture, row.key): row.present for row in harness.decisions(store).itertuples()}


def shown(page, selector="main .tile", attribute="title"):
    (tiles := page.locator(selector)).first.wait_for()
    return tiles.evaluate_all("(all, name) => all.map(one => one.getAttribute(name))", attribute)


def pictures(page, selector="main .tile"):
    return shown(page, selector, "data-picture")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def toast(page):
    return page.locator("#toast")


def move_to(target):
    """As a hand moves a mouse, across all that is in between."""
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    target.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=6)


def double_click(target, meanwhile):
    """The second click falls on whatever is there once `meanwhile` has returned."""
    expect(target).to_be_enabled()
    move_to(target)
    for count, then in enumerate((meanwhile, lambda: None), 1):
        target.page.mouse.down(click_count=count)
        target.page.mouse.up(click_count=count)
        then()


def wait_until(page, condition):
    """Unlike a sleep, this lets the page's events through."""
    for _ in range(1200):
        if condition():
            return
        page.wait_for_timeout(50)
    raise AssertionError("it did not happen in time")


def scroll_to_the_end(page):
    page.locator("main .tile").first.wait_for()

    def has_ended():
        page.mouse.wheel(0, 10_000)
        return not page.locator(".end .waiting").count()

    wait_until(page, has_ended)


@contextmanager
def _intercepted(page, path, outcome):
    state = {"is_on": True, "caught": []}

    def catch(route):
        if not state["is_on"]:
            return route.fallback()
        state["caught"].append(route)
        return outcome(route)

    page.route(re.compile(f"/api/{path}"), catch)
    yield state["caught"]
    wait_until(page, lambda: state["caught"])
    state["is_on"] = False


@contextmanager
def held(page, path):
    """Requests for `path` wait until the block ends."""
    with _intercepted(page, path, lambda _: None) as routes:
        yield routes
    for route in routes:
        route.continue_()


def failing(page, path):
    page.may_fail = True
    return _intercepted(page, path, lambda route: route.abort())


def serious_findings(page):
    violations = Axe().run(page).response["violations"]
    serious = (one for one in violations if one["impact"] in ("serious", "critical"))
    return [(one["id"], node["html"]) for one in serious for node in one["nodes"]]

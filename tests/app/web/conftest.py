import shutil
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import harness
import servers
from annotate_app.web.guards import is_loopback
from annotate_storage.decisions import CHECKS, DECISIONS, DRAWN_SHAPES, WORD_EDITS
from browsing import copy_scenes

# Chromium's own background requests have no place in a test.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE_MS = 60_000


@pytest.fixture
def serve(environment):
    """Starts `annotate serve` for the rest of the test."""
    with ExitStack() as stack:
        start = partial(servers.serving, environment=environment)
        yield lambda *arguments, **options: stack.enter_context(start(*arguments, **options))


@pytest.fixture(scope="session")
def truth(scenes):
    rows = harness.read_rows(scenes / "photos.csv") + harness.read_rows(scenes / "answers.csv")
    return {row["image"]: row["keywords"].split(";") for row in rows}


@pytest.fixture(scope="session")
def archive(scenes, tmp_path_factory):
    """The default model on untidy photos: two years' folders, slips, a plural, and a copy."""
    folder, rows = tmp_path_factory.mktemp("archive"), harness.read_rows(scenes / "photos.csv")
    with_trees = [row for row in rows if "tree" in row["keywords"]]
    for row in with_trees[::3]:
        row["keywords"] = row["keywords"].replace("tree", "trees")
    for start, word in enumerate(("sky", "grass", "sand", "mountain", "boat", "house"), 5):
        for row in [row for row in rows if word in row["keywords"]][start::10]:
            row["keywords"] = ";".join(w for w in row["keywords"].split(";") if w != word)
    rows.append(rows[0] | {"keywords": rows[0]["keywords"] + ";holiday"})
    for number, row in enumerate(rows):
        year, camera = (2019, "Leica M6") if number < 30 else (2021, "Nikon D90")
        (folder / str(year)).mkdir(exist_ok=True)
        shutil.copy(scenes / row["image"], folder / (image := f"{year}/{number:02}.jpg"))
        row |= {"image": image, "date": f"{year}-06-01", "camera": camera, "rating": number % 6}
        row["keywords"] = row["keywords"].replace("boat", "sailing boat")
    source = harness.write_rows(folder / "photos.csv", rows)
    harness.run(source, folder / "store", ["auto"], keywording="complete")
    return folder / "store"


@pytest.fixture
def first_visit(scenes, tiny, tmp_path, serve):
    """A server of a folder without keywords, with the default features."""
    harness.run(copy_scenes(scenes, tmp_path, 8), tmp_path / "store", (), features=None, **tiny)
    return serve(tmp_path / "store", "--workers", 1)


@pytest.fixture(scope="session")
def serving_archive(archive, environment, tmp_path_factory):
    store = shutil.copytree(archive, tmp_path_factory.mktemp("served") / "store")
    with servers.serving(store, environment=environment) as server:
        server.store = store
        yield server


@pytest.fixture
def site(serving_archive):
    """A server of the archive, whose answers last for the test."""
    yield serving_archive
    for journal in (DECISIONS, CHECKS, WORD_EDITS, DRAWN_SHAPES):
        shutil.rmtree(serving_archive.store / journal.folder, ignore_errors=True)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    chromium = servers.program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def new_page(browser, serve):
    """A page fails the test on any error in its console, and on any request beyond loopback.

    If it `may_fail`, the browser's own line on a refused request is no error. Asking for
    `serve` has the pages closed before their servers.
    """
    faults, opened = [], []

    def new_page(beside=None, **options):
        page = (beside.context if beside else browser.new_context(**options)).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.faults, page.may_fail = faults, False

        def check_line(line):
            if line.type == "error" and not (page.may_fail and "Failed to load" in line.text):
                faults.append(line.text)

        def check_request(request):
            host = urlsplit(request.url).hostname
            if not (is_loopback(host) or host.endswith(".localhost")):
                faults.append(request.url)

        page.on("console", check_line)
        page.on("pageerror", faults.append)
        page.on("request", check_request)
        opened.append(page.context)
        return page

    yield new_page
    for context in set(opened):
        context.close()
    assert faults == []


@pytest.fixture
def page(site, new_page):
    return new_page(base_url=site.url)


@pytest.fixture
def phone(site, new_page):
    size = {"width": 320, "height": 640}
    return new_page(base_url=site.url, viewport=size, has_touch=True, is_mobile=True)

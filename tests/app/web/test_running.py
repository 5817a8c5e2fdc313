"""Runs and exports that the page starts, in a real browser."""

import re

import httpx
import numpy as np
import psutil
from playwright.sync_api import expect

import harness
from annotate_app.notebook import Library
from browsing import QUESTIONS, ask, button, copy_scenes, link, shown, toast
from photo_files import bag, xmp

A_RUN_MS = 300_000


def test_from_no_keywords_to_sidecars(new_page, serve, scenes, truth, tmp_path):
    harness.run(copy_scenes(scenes, tmp_path, 60), tmp_path / "store", ())
    server = serve(tmp_path / "store", "--workers", 1)
    page = new_page(base_url=server.url)
    has_sea = {image.removeprefix("images/"): "sea" in words for image, words in truth.items()}
    page.goto("/")
    link(page, "Teach the first word").click()
    page.get_by_label("A new word, or a known one").fill("Open water")
    page.keyboard.press("Enter")

    def answer(images):
        for image in images:
            tile = page.locator(".questions").get_by_title(image)
            button(tile, "Yes" if has_sea[image] else "No").click()
            expect(tile).to_have_attribute("data-answer", re.compile("yes|no"))

    answer([image for image in shown(page, QUESTIONS) if has_sea[image]][:3])
    button(page, "Find similar ones").click()
    expect(page.locator(QUESTIONS)).to_have_count(12)
    answer(shown(page, QUESTIONS)[:11])

    button(page, "Train 14 answers").click()
    for name in ("Dask dashboard", "Prefect"):
        expect(link(page, name)).to_be_visible(timeout=A_RUN_MS)
    expect(page.locator("#run strong")).to_have_text("Training has finished", timeout=A_RUN_MS)
    assert ask(server, "overview")["model"].startswith("auto-")
    hits = ask(server, "search", q="open water", origin="suggested", limit=60)
    found = [has_sea[hit["image"]] for hit in hits]
    assert np.mean(found[:8]) > np.mean(found) + 0.25

    expect(page.locator(".train small")).to_have_count(0)
    button(page, "Undo").click()
    expect(page.locator(".train small")).to_have_text("1 answer")
    link(page, "Vocabulary").click()
    # Answers to chosen questions are biased, and tell nothing of the quality.
    expect(page.get_by_role("row", name="Open water")).to_contain_text("unknown")

    link(page, "Export").click()
    button(page, "Export Spreadsheet").click()
    with page.expect_download() as download:
        link(page, "Download keywords.csv").click()
    exported = {row["keyword"] for row in harness.read_rows(download.value.path())}
    assert exported == {"Open water", ""}
    button(page, "Preview Sidecars").click()
    write = page.get_by_role("button", name=re.compile(r"Write \d+ sidecars"))
    n = int(write.inner_text().split()[1])
    assert not list(tmp_path.glob("images/*.xmp"))
    write.click()
    expect(page.get_by_label("The latest export")).to_contain_text(f"Sidecars: {n} made")
    assert len(list(tmp_path.glob("images/*.xmp"))) == n


def test_a_failed_run_gives_its_reason_in_every_tab(new_page, first_visit, tmp_path):
    server = first_visit
    page = new_page(base_url=server.url)
    other = new_page(beside=page)
    for tab in (page, other):
        tab.goto("/")
    button(page, "Train").click()
    expect(other.locator("#run strong")).to_have_text("Training")
    children = psutil.Process(server.pid).children()
    next(one for one in children if "annotate_app.web.training_job" in one.cmdline()).kill()
    expect(page.locator("#run")).to_contain_text("It stopped unexpectedly")

    (tmp_path / "images").rename(tmp_path / "moved")
    button(other, "Train").click()
    expect(page.locator("#run")).to_contain_text("images is out of reach")
    page.reload()
    expect(page.locator("#run")).to_contain_text("images is out of reach")
    expect(toast(page)).to_be_empty()

    page.may_fail = other.may_fail = True
    server.terminate()
    expect(page.get_by_role("alert").first).to_contain_text("annotate, which may have stopped.")
    expect(page.locator("#run")).to_have_count(0)


def test_only_previewed_sidecars_are_written(new_page, serve, scenes, tmp_path):
    photos, store = copy_scenes(scenes, tmp_path, 12), tmp_path / "store"
    rows = harness.read_rows(scenes / "photos.csv")[:12]
    harness.run(harness.write_rows(tmp_path / "photos.csv", rows), store)
    server = serve(store)
    page = new_page(base_url=server.url)
    latest = page.get_by_label("The latest export")
    write = page.get_by_role("button", name=re.compile(r"Write \d+ sidecars"))
    page.goto("/export")
    button(page, "Preview Sidecars").click()
    expect(write).to_be_visible()

    Library(store).rename_word("sky", "heaven")
    expect(latest).to_contain_text("The preview is out of date")
    expect(write).to_have_count(0)
    # The server refuses too, even an order that does not name the preview.
    httpx.post(f"{server.url}/api/export", json={"format": "xmp"}).raise_for_status()
    expect(latest).to_contain_text("Nothing was written")
    assert not list(photos.glob("*.xmp"))

    # The page cannot know that another program has written a sidecar.
    button(page, "Preview again").click()
    expect(write).to_be_visible()
    (photos / "001.jpg.xmp").write_bytes(theirs := xmp(bag("dc:subject", "Holiday")))
    write.click()
    expect(latest).to_contain_text("Nothing was written")
    assert [file.read_bytes() for file in photos.glob("*.xmp")] == [theirs]

    button(page, "Preview again").click()
    n_previewed = int(write.inner_text().split()[1])
    write.click()
    expect(latest).to_contain_text(f"Sidecars: {n_previewed - 1} made, 1 changed")
    expect(button(page, "Preview again")).to_have_count(0)
    assert len(list(photos.glob("*.xmp"))) == n_previewed

"""What the page says agrees with the store, and every list can be read to its end."""

import subprocess

import pytest
from playwright.sync_api import expect

import harness
from annotate_app.child_processes import dismiss, start_child
from annotate_app.notebook import Library
from annotate_app.web.messages import for_the_page
from annotate_dask.export.formats import DOWNLOADS
from browsing import (
    QUESTIONS,
    ask,
    button,
    copy_scenes,
    link,
    pictures,
    scroll_to_the_end,
    shown,
    toast,
)

A_SLOW_JOB = """
import sys, time
from annotate_app.web.jobs import run_job
from annotate_dask.cluster.progress import Progress
from annotate_dask.pipeline.work import Work
from annotate_storage import Store

def work(location, listener):
    with Work(Store.open(location), "run").locked(), Progress(listener).stage("describe"):
        time.sleep(600)

run_job(work, sys.argv[1])
"""


def test_the_count_is_that_of_the_grid(page):
    count, counted = page.locator(".understood strong"), "main .tile:not([data-dropped])"
    page.goto("/?collapse=true")
    scroll_to_the_end(page)
    assert len(shown(page)) < 97
    expect(count).to_have_text(f"{len(shown(page))} pictures")

    page.goto("/?q=house")
    n = len(shown(page))
    for number in (0, 2):
        page.locator("main .tile").nth(number).click(modifiers=["Shift"])
    button(page, "Refuse").click()
    expect(page.locator(".legend")).to_contain_text("faded pictures are no longer counted")
    expect(page.locator(".tile[data-dropped] .refused")).to_have_count(3)
    assert len(shown(page, counted)) <= n - 3
    expect(count).to_have_text(f"{len(shown(page, counted))} pictures")
    button(page, "Sort again").click()
    expect(page.locator(".tile[data-dropped]")).to_have_count(0)
    expect(count).to_have_text(f"{len(shown(page))} pictures")


def test_a_word_has_one_percentage_in_a_picture(page, site):
    best = ask(site, "search", q="house", origin="suggested")[0]
    percentage, example = f"{best['score']:.0%}", ask(site, "search", q="sea -house")[0]["picture"]
    page.goto(f"/?q=house&like={example}")
    tile = page.locator("main").get_by_title(best["image"])
    expect(tile.locator(".badge")).to_have_text(percentage)
    for meaning in ("✓ a person gave", "% how likely it is to match", "× you said no"):
        expect(page.locator(".legend")).to_contain_text(meaning)
    tile.click()
    expect(page.locator(".word").filter(has_text="house")).to_contain_text(percentage)
    page.goto(f"/?picture={ask(site, 'pictures')[2]['picture']}")
    expect(page.locator(".box span").first).to_be_visible()
    expect(page.locator(".stage")).not_to_contain_text("%")

    page.goto("/?q=date:2019")
    expect(page.locator(".understood strong")).to_have_text("30 pictures")
    assert shown(page)
    expect(page.locator(".badge")).to_have_count(0)


def test_the_panel_tells_the_truth_about_runs(new_page, first_visit, tmp_path):
    photos, store = tmp_path / "images", tmp_path / "store"
    page = new_page(base_url=first_visit.url)
    panel = page.locator("#run")

    # The server dies, and with it the other ends of its job's three pipes.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start_child("-c", A_SLOW_JOB, f'["{store.as_posix()}"]', **pipes) as job:
        assert job.stdout.readline()
        job.stdout.close()
        job.stderr.close()
        dismiss(job)
    page.goto("/")
    expect(panel).to_contain_text("It was interrupted.")

    photos.rename(tmp_path / "moved")
    button(page, "Train").click()
    expect(panel.locator(".toolbar")).to_contain_text("images is out of reach")
    (tmp_path / "moved").rename(photos)
    for number in range(235):
        (photos / f"empty{number:03}.jpg").touch()
    harness.run(photos, store, (), features=None)
    expect(panel).to_have_count(0)

    link(page, "Vocabulary").click()
    run = page.locator("details.run").filter(has_text="235 skipped")
    run.locator("summary").click()
    for _ in range(2):
        button(run, "Show more of 235").click()
    expect(run).to_contain_text("empty234.jpg")

    for file in sorted(photos.glob("empty*"))[3:]:
        file.unlink()
    button(page, "Train").click()
    panel.get_by_text("3 files were skipped").click()
    expect(panel.locator(".skipped")).to_contain_text("empty002.jpg")
    latest = page.locator("details.run").first
    for note in ask(first_visit, "runs")[0]["notes"]:
        expect(latest).to_contain_text(note.replace("`", "")[1:])
    expect(latest.locator("code").first).to_contain_text("--words")


@pytest.mark.parametrize(
    ("message", "on_the_page"),
    [
        ("/a/s has no model: `annotate run` makes one", "the store has no model: `annotate run`"),
        ("To tidy them: annotate words --store /a/s", "To tidy them: annotate words --store STORE"),
        ("/a/s/runs/1.json is damaged", "the store's runs/1.json is damaged"),
        ("/a/scans is out of reach", "/a/scans is out of reach"),
    ],
)
def test_messages_stay_whole_but_for_the_stores_location(message, on_the_page):
    assert for_the_page(message, "/a/s").startswith(on_the_page)


def test_corrections_are_listed_and_an_old_download_says_so(page, site):
    hit = ask(site, "search", q="house", origin="human")[0]
    page.goto(f"/?picture={hit['picture']}")
    button(page, "Reject house").click()
    expect(toast(page)).to_contain_text("Your photo program still has it.")
    expect(page.get_by_label("Rejected")).to_contain_text("Your photo program still shows house.")
    link(toast(page), "See what to remove there").click()
    listed = page.get_by_label("Keywords to remove in your photo program").get_by_role("listitem")
    expect(listed).to_have_text([f"{hit['image']} −house"])
    titles = ["Sidecars", *(format.title for format in DOWNLOADS.values())]
    expect(page.locator(".proposals strong")).to_have_text(titles)

    button(page, "Export Corrections").click()
    with page.expect_download() as download:
        link(page, "Download corrections.csv").click()
    rows = harness.read_rows(download.value.path())
    assert [(row["image"], row["remove"]) for row in rows] == [(hit["image"], "house")]

    latest = page.get_by_label("The latest export")
    page.goto("/export?q=sea")
    expect(latest).to_contain_text("out of date: it is of all pictures")
    link(page, "Export all pictures instead").click()
    expect(latest).to_contain_text("It is ready")
    Library(site.store).rename_word("house", "home")
    expect(latest).to_contain_text("The last export is out of date")
    expect(link(page, "Download corrections.csv")).to_have_count(0)
    expect(listed).to_have_text([f"{hit['image']} −home, written as house"])


def test_all_changes_to_sidecars_can_be_seen(page, site):
    # The archive has fewer photos than the list has lines, so the list is made shorter.
    script = page.request.get("/static/views/export.js").text().replace("ONCE = 200", "ONCE = 40")
    page.route("**/export.js", lambda r: r.fulfill(body=script, content_type="text/javascript"))
    page.goto("/export")
    button(page, "Preview Sidecars").click()
    changes = page.get_by_label("Changes").get_by_role("listitem")
    expect(changes).to_have_count(40)
    # Lightroom's limit is told before anything is written, but not where a shared store is.
    expect(page.get_by_label("The latest export")).to_contain_text("--embed --store STORE")
    n = ask(site, "pulse")["export"]["exported"]["n_changes"]
    for _ in range((n - 1) // 40):
        button(page, f"Show more of {n}").click()
    expect(changes).to_have_count(n)
    assert len(set(shown(page, ".changes li"))) == n


def test_filters_offer_the_values_that_hold_what_is_typed(page):
    page.goto("/")
    expect(page.locator("#cameras option")).to_have_count(2)
    page.get_by_label("Camera").press_sequentially("leic")
    expect(page.locator("#cameras option")).to_have_count(1)


def test_next_goes_on_from_a_copied_address(page, site):
    everything = ask(site, "pictures", limit=99)
    page.goto(f"/?picture={everything[80]['picture']}")
    button(page, "Next picture").click()
    expect(page.locator("dialog h2")).to_have_text(everything[81]["image"])

    page.goto(f"/?date=2019&picture={everything[80]['picture']}")
    assert everything[80]["picture"] not in pictures(page)
    button(page, "Next picture").click()
    expect(toast(page)).to_contain_text("not among those listed")


def test_a_dismissed_proposal_stays_away(page, site, tmp_path):
    page.goto("/vocabulary")
    button(page, "Dismiss the proposal on trees").click()
    expect(button(page, "Accept the proposal on trees")).to_have_count(0)
    # The notes of a run come from the same proposals, and a backup has the dismissal too.
    library = Library(site.store)
    assert "trees" not in set(library.word_proposals().keyword)
    assert library.save_answers(tmp_path / "answers.json").word_changes == 1
    button(toast(page), "Undo").click()
    expect(button(page, "Accept the proposal on trees")).to_be_visible()


def test_answer_more_brings_back_the_skipped_questions(page):
    page.goto("/check?word=sky")
    button(page, "Start").click()
    expect(page.locator(".check .yes")).to_have_attribute("aria-disabled", "false")
    n = int(page.locator(".check").get_by_role("status").inner_text().split()[0])
    page.keyboard.press("y")
    for left in range(n - 1, 0, -1):
        expect(page.locator(".check").get_by_role("status")).to_have_text(f"{left} to go")
        page.keyboard.press("s")
    button(page, "Answer more").click()
    expect(page.locator(".check").get_by_role("status")).to_have_text(f"{n - 1} to go")


def test_naming_a_group_teaches_its_word_in_a_library_without_keywords(
    new_page, serve, scenes, tmp_path
):
    harness.run(copy_scenes(scenes, tmp_path, 40), tmp_path / "store", ())
    server = serve(tmp_path / "store")
    page, groups = new_page(base_url=server.url), ask(server, "words/unexplained")
    page.goto("/review")
    cards = page.get_by_label("Pictures that no word explains").get_by_role("article")
    expect(cards.get_by_role("heading")).to_have_text([f"{g['size']} pictures" for g in groups])
    cards.first.get_by_role("combobox").fill("Coast")
    page.keyboard.press("Enter")
    members = [one for one in pictures(page, QUESTIONS) if one in groups[0]["pictures"]]
    assert members[0] == groups[0]["pictures"][0]
    for picture in members:
        page.locator(f".questions [data-picture='{picture}'] > img").click()
    page.keyboard.press("y")
    expect(page.locator("main").get_by_role("status")).to_contain_text(f"{len(members)} examples")
    n = ask(server, "words/counts")["Coast"]
    assert n >= len(members)
    expect(page.locator(".reach")).to_contain_text(f"it is on {n} pictures")
    link(page, "Vocabulary").click()
    expect(page.locator("td.reach")).to_have_text(str(n))
    assert groups[0]["pictures"] not in [g["pictures"] for g in ask(server, "words/unexplained")]

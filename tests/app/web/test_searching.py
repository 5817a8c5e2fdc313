"""The search view, in a real browser."""

import re
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from browsing import (
    ask,
    button,
    failing,
    held,
    link,
    pictures,
    scroll_to_the_end,
    shown,
    stored,
    toast,
)


def field(page):
    return page.get_by_role("search").get_by_role("combobox")


def search(page, text):
    field(page).fill(text)
    field(page).press("Enter")


def test_the_hits_are_counted_and_end_at_a_line(page, site):
    page.goto("/")
    page.locator("main .tile").first.wait_for()
    page.keyboard.press("/")
    page.keyboard.type("sea -su")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text([re.compile("^sun")])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page).to_have_title("sea -sun – annotate")
    assert page.url == f"{site.url}/?q=sea+-sun"
    likely, everything = (
        [hit["image"] for hit in ask(site, "search", q="sea -sun", limit=60, relevant=relevant)]
        for relevant in (True, False)
    )
    expect(page.locator(".understood")).to_contain_text(f"{len(likely)} pictures for sea")
    assert shown(page) == likely
    button(page, "Show the less likely too").click()
    expect(page.locator(".line + .tile")).to_have_attribute("title", everything[len(likely)])
    assert shown(page)[:60] == everything

    link(page, "Suggested").click()
    expect(page.locator(".segments [aria-current]")).to_have_text("Suggested")
    expect(link(page, "Suggested")).to_be_focused()
    assert shown(page)
    expect(page.locator(".badge.human")).to_have_count(0)
    page.go_back()
    expect(page.locator(".badge.human").first).to_be_visible()
    expect(field(page)).to_have_value("sea -sun")


def test_words_with_spaces_commas_and_many_exclusions(page):
    page.goto("/")
    field(page).press_sequentially("sailing b")
    page.get_by_role("option", name="sailing boat").click()
    expect(field(page)).to_have_value('"sailing boat"')
    for query, understood in {
        "sailing boat, sea": "for sailing boat and sea.",
        "house,grass": "for house and grass.",
    }.items():
        search(page, query)
        expect(page.locator(".understood")).to_contain_text(understood)
    search(page, "seas without sailing boats")
    expect(page.locator(".understood")).to_contain_text("for sea and not sailing boat.")
    expect(page.locator(".understood mark")).to_have_text("not sailing boat")
    # Completion that tried each way to cut this up would never end.
    field(page).fill("sea " + "-sun -house " * 40 + "-gra")
    expect(page.get_by_role("option", name="grass")).to_be_visible()


def test_filters_and_collapsed_bursts(page):
    page.goto("/")
    count = page.locator(".understood strong")
    for name, value, n in (("Date", "2021", 67), ("Folder", "2019", 30), ("Camera", "nikon", 67)):
        page.get_by_label(name).fill(value)
        page.keyboard.press("Enter")
        expect(count).to_have_text(f"{n} pictures")
        expect(page.get_by_label(name)).to_be_focused()
        page.go_back()
        expect(page.get_by_label(name)).to_have_value("")
    page.get_by_label("Rating").select_option("5")
    expect(count).to_have_text("16 pictures")
    assert all(int(image[5:7]) % 6 == 5 for image in shown(page))
    page.goto("/?collapse=true")
    scroll_to_the_end(page)
    assert len({"2019/00.jpg", "2021/96.jpg"} & set(shown(page))) == 1


def test_the_hits_of_a_search_are_downloaded(page, site):
    page.goto("/?q=sea&date=2019")
    link(page, "Export these").click()
    hits = ask(site, "search", q="sea date:2019", relevant=True, limit=99)
    expect(page.locator("main .understood")).to_contain_text(f"Only the {len(hits)} likely hits")
    expect(button(page, "Export Model")).to_have_count(0)
    button(page, "Export Pictures").click()
    with page.expect_download() as download:
        link(page, "Download images.zip").click()
    with ZipFile(download.value.path()) as archive:
        names = {name for name in archive.namelist() if name.endswith(".jpg")}
    assert names == {hit["image"].replace("2019/", "images/") for hit in hits}


def test_slow_and_failed_searches_lose_nothing(page):
    page.goto("/")
    with failing(page, "search"):
        search(page, "sea")
        expect(page.get_by_role("alert")).to_contain_text("annotate, which may have stopped.")
    field(page).press("Enter")
    expect(page.locator(".badge").first).to_be_visible()

    with held(page, "search"):
        search(page, "sand")
        field(page).press_sequentially(" -tr")
    expect(page.locator(".badge").first).to_be_visible()
    expect(field(page)).to_have_value("sand -tr")

    page.goto("/")
    expect(page.locator("main .tile")).to_have_count(60)
    with failing(page, r"pictures\?"):
        page.mouse.wheel(0, 10_000)
        expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("main .tile")).to_have_count(60)
    button(page, "Try again").click()
    expect(page.locator("main .tile")).to_have_count(97)


@pytest.mark.parametrize("way", ["back", "reload"])
def test_the_place_in_the_grid_is_kept(page, way):
    page.goto("/")
    scroll_to_the_end(page)
    last = page.locator("main .tile").nth(96)
    page.keyboard.press("End")
    expect(last).to_be_in_viewport()
    page.wait_for_function("() => history.state.scroll === scrollY")
    if way == "back":
        link(page, "Vocabulary").dispatch_event("click")
        expect(page).to_have_title("Vocabulary – annotate")
        page.go_back()
    else:
        page.reload()
    expect(last).to_be_in_viewport()


def test_stepping_goes_past_the_first_page_and_closing_finds_the_tile(page, site):
    everything = ask(site, "pictures", limit=99)
    page.goto(f"/?picture={everything[59]['picture']}")
    expect(page.locator("main .tile")).to_have_count(60)
    for hit in everything[60:62]:
        page.keyboard.press("ArrowRight")
        expect(page.locator("dialog h2")).to_have_text(hit["image"])
    page.keyboard.press("Escape")
    tile = page.locator("main .tile").nth(61)
    expect(tile.get_by_role("link")).to_be_focused()
    expect(tile).to_be_in_viewport()


def test_many_hits_are_answered_at_once_and_the_grid_follows(page, site):
    page.goto("/?q=sand&all=1")
    suggested = page.locator("main .tile:not(:has(.human))")
    first, chosen = pictures(page), pictures(page, "main .tile:not(:has(.human))")[:4]
    suggested.nth(0).get_by_role("checkbox").click()
    suggested.nth(3).get_by_role("checkbox").click(modifiers=["Shift"])
    button(page, "Refuse").click()
    expect(page.locator(".badge.refused")).to_have_count(4)
    assert stored(site.store) == {(picture, "sand"): False for picture in chosen}

    # They have left the ranking, in which all others have moved up.
    scroll_to_the_end(page)
    assert pictures(page)[: len(first)] == first
    assert len(shown(page)) == len(set(shown(page))) == 97

    button(toast(page), "Undo").click()
    expect(page.locator(".badge.refused")).to_have_count(0)
    assert not stored(site.store)
    assert page.evaluate("document.activeElement !== document.body")


def test_a_first_visit_searches_and_a_search_becomes_a_word(new_page, first_visit, tmp_path):
    page = new_page()
    page.goto(first_visit.url)
    link(page, "a red vehicle").click()
    expect(page.locator(".understood")).to_contain_text("for text “a red vehicle”")
    link(page, "Make this search a word").click()
    page.get_by_label("A new word, or a known one").fill("Lorry")
    page.keyboard.press("Enter")
    best = [hit["picture"] for hit in ask(first_visit, "search", q="a red vehicle", limit=5)]
    assert pictures(page, ".questions .tile")[:5] == best
    expect(page.locator(".questions .tile").first).to_be_focused()
    page.keyboard.press("y")
    expect(page.locator("main").get_by_role("status")).to_contain_text("1 example")
    assert stored(tmp_path / "store") == {(best[0], "lorry"): True}

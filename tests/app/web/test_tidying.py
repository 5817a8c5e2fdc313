"""The vocabulary, probable mistakes and duplicates, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect

import harness
from browsing import ask, button, double_click, link, stored, toast

MARKUP = "<img src=x onerror=alert(1)>"


def row(page, word):
    return page.locator(".words tr").filter(has=link(page, word))


def test_words_are_merged_renamed_and_kept_for_search(page, site):
    page.goto("/vocabulary")
    button(page, "Accept the proposal on trees").click()
    expect(row(page, "tree")).to_contain_text("with trees")
    button(toast(page), "Undo").click()
    expect(row(page, "trees")).to_be_visible()

    button(page, "Word").click()
    expect(page.locator(".words tbody a").first).to_have_text("grass")
    expect(button(page, "Word")).to_be_focused()
    for word, to, action in (("sand", "Beach", "Rename"), ("sun", "sky", "Merge")):
        button(page, f"Edit {word}").click()
        page.get_by_label("A new name, or a word to merge into").fill(to)
        button(page, action).click()
        expect(row(page, word)).to_have_count(0)
    button(page, "Edit holiday").click()
    button(page, "Never suggest").click()
    expect(row(page, "holiday")).to_contain_text("never suggested")
    words = {word["keyword"]: word["merged"] for word in ask(site, "words")}
    assert (words["sky"], words["Beach"], "holiday" in words) == (["sun"], [], False)


def test_five_thousand_words_are_paged_and_found(page, site):
    (first, *_), names = ask(site, "words"), [f"word {n:04}" for n in range(5000)]
    many = [first | {"keyword": name} for name in names]
    page.route("**/api/words?*", lambda route: route.fulfill(json=many))
    page.goto("/vocabulary")
    expect(page.locator(".words tbody tr")).to_have_count(100)
    button(page, "Show more of 5,000").click()
    expect(page.locator(".words tbody tr")).to_have_count(200)
    page.get_by_label("Find a word").fill("4999")
    expect(page.locator(".words tbody td:first-child > a")).to_have_text(names[-1:])


def test_probable_mistakes_are_counted_and_all_tabs_follow_an_answer(page, new_page, site):
    other, n = new_page(beside=page), ask(site, "doubts/count")
    assert 12 < n <= 36
    for tab in (page, other):
        tab.goto("/vocabulary")
        expect(tab.get_by_label("Probable mistakes")).to_contain_text(f"12 of {n},")
    button(page, "Show more").click()
    expect(page.locator(".doubts article")).to_have_count(n)

    doubt = next(one for one in ask(site, "doubts") if one["problem"] == "missing")
    examples = row(other, doubt["keyword"]).locator("td.number")
    before = int(examples.inner_text())
    double_click(button(page, "Add").first, button(toast(page), "Undo").wait_for)
    expect(other.get_by_label("Probable mistakes")).to_contain_text(f"12 of {n - 1},")
    expect(examples).to_have_text(str(before + 1))
    expect(other.locator(".train small")).to_have_text("1 answer")
    assert stored(site.store) == {(doubt["picture"], doubt["keyword"]): True}
    button(toast(page), "Undo").click()
    expect(examples).to_have_text(str(before))


@pytest.mark.parametrize(("whom", "present"), [("all", True), ("none", False)])
def test_a_conflict_of_duplicates_is_settled(page, site, whom, present):
    page.goto("/duplicates")
    group = page.get_by_role("article").filter(has_text="2 exact copies")
    expect(group).to_contain_text("holiday is only on 2021/96.jpg")
    button(group, f"Give holiday to {whom}").click()
    expect(group).not_to_contain_text("holiday")
    assert list(stored(site.store).values()) == [present]


def test_markup_in_keywords_and_file_names_stays_text(page, serve, scenes, tmp_path):
    rows = harness.read_rows(scenes / "few.csv")[:8]
    for i, row in enumerate(rows):
        row["image"] = shutil.copy(scenes / row["image"], tmp_path / f"{MARKUP}{i}.jpg").name
        row["keywords"] += f";{MARKUP}" * (i % 2)
    rows.append({"image": f"{MARKUP}gone.jpg", "keywords": ""})
    harness.run(harness.write_rows(tmp_path / "list.csv", rows), tmp_path / "store")
    page.on("dialog", page.faults.append)
    page.goto(f"{serve(tmp_path / 'store').url}/vocabulary")
    page.locator("details.run summary").click()
    expect(page.locator("details.run")).to_contain_text(f"{MARKUP}gone.jpg: no such file")
    page.get_by_label(f"Review {MARKUP}").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Which show {MARKUP}?")
    link(page, "see all").click()
    page.locator("main .tile:has(.human)").first.click()
    expect(page.locator("dialog h2")).to_contain_text(MARKUP)
    expect(page.get_by_label("Your keywords")).to_contain_text(MARKUP)
    expect(page.locator("img[src=x]")).to_have_count(0)

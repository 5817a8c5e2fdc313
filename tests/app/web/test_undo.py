"""The one history of the page, and what undoing leaves behind, in a real browser."""

import shutil

from playwright.sync_api import expect

import harness
from browsing import QUESTIONS, ask, button, link, stored, toast


def rename(page, word, name):
    button(page, f"Edit {word}").click()
    page.get_by_label("A new name, or a word to merge into").fill(name)
    button(page, "Rename").click()
    expect(toast(page)).to_contain_text(name)


def test_renames_are_undone_one_by_one_and_one_that_changes_nothing_is_no_step(page, site):
    page.request.post(
        "/api/words/changes", data={"action": "merge", "keyword": "trees", "to": "tree"}
    )
    page.goto("/vocabulary")
    rename(page, "tree", "tree")
    expect(button(toast(page), "Undo")).to_have_count(0)
    rename(page, "sand", "Beach")
    rename(page, "Beach", "Shore")
    button(toast(page), "Undo").click()
    expect(button(page, "Edit Beach")).to_be_visible()
    page.keyboard.press("Control+z")
    expect(button(page, "Edit sand")).to_be_visible()
    page.keyboard.press("Control+z")
    expect(toast(page)).to_contain_text("nothing to undo")
    assert {word["keyword"]: word["merged"] for word in ask(site, "words")}["tree"] == ["trees"]


def test_a_step_is_undone_long_after_its_message_and_from_another_browser(page, new_page, site):
    page.goto("/history")
    page.get_by_label("Your name").fill("Zoë <b>")
    link(page, "Search").click()
    for number, word in enumerate(("Gull", "Tern", "Skua")):
        page.get_by_role("checkbox", name="Select").nth(number).check()
        page.get_by_label("A word for them").fill(word)
        button(page, "Give").click()
        button(toast(page), "Dismiss").click()
    page.locator("header .undo").click()
    expect(page.locator(".train small")).to_have_text("2 answers")

    other = new_page(base_url=site.url)
    other.goto("/history")
    oldest = other.locator(".history li").last
    expect(oldest).to_contain_text("Said yes to “Gull”")
    expect(oldest).to_contain_text("Zoë <b>")
    oldest.get_by_role("button").click()
    expect(page.locator(".train small")).to_have_text("1 answer")
    assert [word for _, word in stored(site.store)] == ["tern"]
    other.get_by_role("button", name="Redo: Said yes to “Skua”").click()
    expect(page.locator(".train small")).to_have_text("2 answers")


def test_an_undone_rejection_leaves_a_spot_checks_answer_out_of_training(page, site):
    (asked,) = page.request.post("/api/checks/questions", data={"size": 1}).json()
    page.request.post("/api/checks/answers", data={"answers": {asked["question"]: True}})
    page.goto(f"/?picture={asked['picture']}")
    button(page.get_by_label("Your keywords"), f"Reject {asked['keyword']}").click()
    expect(page.locator(".train small")).to_have_text("1 answer")
    button(toast(page), "Undo").click()
    expect(page.get_by_label("Your keywords")).to_contain_text(asked["keyword"])
    expect(page.locator(".train small")).to_have_count(0)
    assert stored(site.store) == {}


def test_training_forgets_a_word_whose_only_yes_was_undone(first_visit, new_page, tmp_path):
    def train():
        expect(page.locator(".train small")).to_have_text("1 answer")
        harness.run(tmp_path / "images", tmp_path / "store", (), features=None)
        expect(page.locator(".train small")).to_have_count(0)

    page = new_page(base_url=first_visit.url)
    page.goto("/review?word=gull")
    expect(page.locator(QUESTIONS).first).to_be_focused()
    page.keyboard.press("y")
    train()
    assert [word["trained"] for word in ask(first_visit, "words")] == [True]
    page.keyboard.press("u")
    train()
    assert ask(first_visit, "words") == []
    assert ask(first_visit, "overview")["model"] is None


def test_each_conflict_of_duplicates_stays_until_it_is_settled(scenes, serve, new_page, tmp_path):
    rows = harness.read_rows(scenes / "few.csv")[:6]
    copies = [(0, "a", "sun;Gull"), (0, "b", "Tern"), (1, "c", "sea;Skua"), (1, "d", "")]
    rows = [
        {
            "image": shutil.copy(scenes / rows[n]["image"], tmp_path / f"{name}.jpg").name,
            "keywords": own,
        }
        for n, name, own in [*copies, *((n, n, rows[n]["keywords"]) for n in range(2, 6))]
    ]
    harness.run(harness.write_rows(tmp_path / "list.csv", rows), tmp_path / "store")
    (page := new_page()).goto(f"{serve(tmp_path / 'store').url}/duplicates")
    button(page, "Give Tern to none").click()
    expect(button(page, "Give Tern to none")).to_have_count(0)
    expect(button(page, "Give Gull to all")).to_be_visible()
    with_a_bare_copy = page.get_by_role("article").filter(has_text="c.jpg")
    expect(with_a_bare_copy).to_contain_text("d.jpg has no keywords")
    button(page, "Copy keywords to all").click()
    expect(with_a_bare_copy).not_to_contain_text("no keywords")
    answers = {word: present for (_, word), present in stored(tmp_path / "store").items()}
    assert answers == {"tern": False, "sea": True, "skua": True}

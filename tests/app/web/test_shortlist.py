"""Making a group of exclusive words on the page, and picking from a picture's shortlist."""

from playwright.sync_api import expect

from browsing import ask, button, stored, toast


def test_a_word_is_picked_from_the_shortlist_of_a_new_group(page, site):
    page.goto("/vocabulary")
    button(page, "Edit grass").click()
    page.get_by_label("A new name, or a word to merge into").fill("sea")
    button(page, "Never together").click()
    expect(toast(page)).to_contain_text("at most one of grass, sea")

    picture = ask(site, "pictures", origin="suggested", limit=1)[0]["picture"]
    page.goto(f"/?picture={picture}")
    expect(page.get_by_label("Pick one").get_by_role("listitem")).to_have_count(2)
    button(page, "Pick sea").click()
    expect(page.get_by_label("Pick one")).to_have_count(0)
    assert stored(site.store) == {(picture, "sea"): True}
    assert ask(site, "answers", word="grass", picture=picture)["present"] == {picture: False}

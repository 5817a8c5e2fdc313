"""Selecting hits, by mouse and by keyboard, in a real browser."""

from playwright.sync_api import expect

from browsing import ask, button, link, pictures, scroll_to_the_end, stored, toast


def test_shift_selects_a_range_every_time(page, site):
    page.goto("/")
    listed, tiles = pictures(page), page.locator("main .tile")
    tiles.nth(1).click(modifiers=["Shift"])
    for first, last in ((1, 8), (12, 14), (22, 20)):
        if first > 1:
            tiles.nth(first).click()
        tiles.nth(last).click(modifiers=["Shift"])
    assert page.evaluate("getSelection().isCollapsed")
    assert len(page.context.pages) == 1
    page.get_by_label("A word for them").fill("sand")
    button(page, "Refuse").click()
    expect(toast(page)).to_contain_text("for 14 pictures")
    chosen = [*listed[1:9], *listed[12:15], *listed[20:23]]
    assert stored(site.store) == {(picture, "sand"): False for picture in chosen}


def test_the_keyboard_selects_and_gives_a_word(page, site):
    page.goto("/")
    listed, word = pictures(page), page.get_by_label("A word for them")
    page.locator("main .tile a").first.focus()
    for key in ("ArrowRight", "Space", "ArrowRight", "ArrowRight", "Shift+Space", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(word).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("w")
    page.keyboard.type("Picnic")
    page.keyboard.press("Enter")
    expect(toast(page)).to_contain_text("Gave “Picnic” to 3 pictures")
    assert stored(site.store) == {(picture, "picnic"): True for picture in listed[1:4]}

    link(page, "Vocabulary").click()
    button(page, "Edit Picnic").click()
    page.get_by_label("A new name, or a word to merge into").fill("Lunch")
    page.keyboard.press("Enter")
    expect(link(page.locator(".words"), "Lunch")).to_be_visible()


def test_a_mistyped_word_is_not_refused(page, site):
    page.may_fail = True
    page.goto("/")
    page.locator("main .tile").first.click(modifiers=["Shift"])
    page.get_by_label("A word for them").fill("hosue")
    button(page, "Refuse").click()
    expect(toast(page)).to_contain_text("Unknown word 'hosue'; the nearest known: house")
    # Nor does taking a completion give the word, since the person may want to refuse it.
    page.get_by_label("A word for them").fill("hou")
    page.get_by_role("option", name="house").click()
    expect(page.get_by_label("A word for them")).to_have_value("house")
    expect(page.get_by_label("Selection")).to_contain_text("1 selected")
    assert not stored(site.store)


def test_the_end_of_a_training_keeps_the_selection_and_the_place(page, site):
    page.goto("/?q=sky&all=1")
    scroll_to_the_end(page)
    before, tile = pictures(page), page.locator("main .tile").nth(70)
    tile.click(modifiers=["Shift"])

    # A training shows as another model, and a change of the store has the page ask for that.
    trained = ask(site, "overview") | {"model": "auto-next"}
    page.route("**/api/overview", lambda route: route.fulfill(json=trained))
    change = {"action": "threshold", "keyword": "sun", "threshold": 0.5}
    page.request.post("/api/words/changes", data=change)
    expect(page.locator(".legend")).to_contain_text("Newer results are ready.")
    expect(tile.get_by_role("checkbox")).to_be_checked()
    expect(tile).to_be_in_viewport()
    assert pictures(page) == before

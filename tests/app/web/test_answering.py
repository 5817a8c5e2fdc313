"""Review and the spot check, in a real browser."""

from collections import Counter

from playwright.sync_api import expect

from browsing import (
    QUESTIONS,
    ask,
    button,
    double_click,
    failing,
    held,
    pictures,
    stored,
    toast,
    wait_until,
)


def review(page, word="house"):
    page.goto(f"/review?word={word}")
    expect(button(page, "No to the rest")).to_be_enabled()
    return pictures(page, QUESTIONS)


def expect_stored(page, site, answers):
    wait_until(page, lambda: stored(site.store) == {(p, "house"): a for p, a in answers.items()})


def test_review_by_keyboard_and_undo(page, site):
    first = review(page)
    expect(page.locator(QUESTIONS).first).to_be_focused()
    for key in ("y", "n", " ", "ArrowRight", " ", "y", "r"):
        page.keyboard.press(key)
    expect(page.locator(f"[data-picture='{first[0]}']")).to_have_count(0)
    assert not set(first) & set(pictures(page, QUESTIONS))
    assert Counter(stored(site.store).values()) == {True: 3, False: 9}
    page.keyboard.press("u")
    page.keyboard.press("u")
    expect_stored(page, site, {first[0]: True, first[1]: False})
    expect(page.locator("[data-answer=yes]")).to_have_count(1)
    assert pictures(page, QUESTIONS) == first
    expect(page.locator(QUESTIONS).nth(2)).to_be_focused()


def test_no_to_the_rest_is_for_what_was_seen_and_left_open(page, site):
    first, tiles = review(page), page.locator(QUESTIONS)
    tiles.nth(0).click()
    tiles.nth(1).get_by_label("Look closer").click()
    button(page.get_by_role("dialog"), "Yes").click()
    expect(toast(page)).to_contain_text("Gave")
    page.keyboard.press("Escape")
    button(page, "No to the rest").click()
    answers = {first[1]: True} | dict.fromkeys(first[2:], False)
    expect_stored(page, site, answers)

    button(page, "More pictures").click()
    expect(tiles).to_have_count(13)
    assert pictures(page, ".selected") == first[:1]
    second = pictures(page, QUESTIONS)
    button(page, "Yes (1)").click()

    def the_next_batch_is_ready():
        expect(tiles).not_to_have_count(13)
        expect(button(page, "No to the rest")).to_be_enabled()

    double_click(button(page, "No to the rest"), the_next_batch_is_ready)
    expect(page.locator("[data-answer=no]")).to_have_count(0)
    expect_stored(page, site, answers | dict.fromkeys(second, False) | {first[0]: True})


def test_a_stale_tab_overwrites_nothing(page, new_page, site):
    other = new_page(beside=page)
    first, page.may_fail = review(page), True
    assert review(other) == first
    page.keyboard.press("y")
    expect(other.locator("[data-answer=yes]")).to_have_count(1)

    # Without its pulse, the first tab cannot know of the other's answers.
    with held(page, "pulse"):
        button(other.locator(QUESTIONS).nth(0), "No").click()
        button(other.locator(QUESTIONS).nth(5), "Yes").click()
        expect_stored(other, site, newer := {first[0]: False, first[5]: True})
        with page.expect_response("**/api/decisions") as refused:
            page.keyboard.press("r")
    assert refused.value.status == 409
    expect(page.locator("[data-answer]")).to_have_count(2)
    button(toast(page), "Dismiss").click()
    page.keyboard.press("u")
    expect(toast(page)).to_contain_text("elsewhere")
    expect_stored(page, site, newer)


def test_an_answer_that_failed_is_not_shown_as_given(phone, site):
    first, tile = review(phone), phone.locator(QUESTIONS).first
    with failing(phone, "decisions"):
        button(tile, "Yes").tap()
        expect(toast(phone)).to_contain_text("The server does not answer.")
    expect(phone.locator("[data-answer]")).to_have_count(0)
    button(toast(phone), "Dismiss").tap()
    button(tile, "Yes").tap()
    expect_stored(phone, site, {first[0]: True})


def test_a_spot_check_ends_in_the_measured_precision(page, site):
    page.goto("/check")
    button(page, "Start").click()
    figure, yes = page.locator(".check figure"), button(page, "Yes")
    figure.wait_for()
    questions = ask(site, "checks/questions")
    assert len(questions) == 100

    def press(key, question):
        expect(figure).to_have_attribute("data-question", question["question"])
        expect(yes).to_be_enabled()
        page.keyboard.press(key)

    for key, number in (("n", 0), ("u", 1), ("s", 0)):
        press(key, questions[number])
    for number, question in enumerate(questions[1:22]):
        press("y" if number % 7 else "n", question)
    page.get_by_role("link", name="Stop, and see the result").click()
    report = page.get_by_role("region", name="All words")
    expect(report.get_by_role("heading")).to_have_text("All words, by 21 answers")
    precision = ask(site, "checks")[0]["before"]["precision"]["value"]
    expect(report.locator("strong").first).to_have_text(f"{precision:.0%}")
    assert ask(site, "checks/questions") == [*questions[22:], questions[0]]

"""Review and the spot check, in a real browser."""

from collections import Counter

import psutil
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
    expect(page.locator("#refused")).to_contain_text("Said no to “house” in 11 pictures.")
    expect(page.locator("#refused")).to_contain_text("elsewhere")
    page.keyboard.press("u")
    expect(toast(page)).to_contain_text("A later change still stands")
    expect_stored(page, site, newer)


def test_an_answer_that_is_given_up_is_not_shown_as_given(phone, site):
    first, tile = review(phone), phone.locator(QUESTIONS).first
    with failing(phone, "decisions"):
        button(tile, "Yes").tap()
        phone.get_by_text("1 change not saved yet: there is no answer from annotate").tap()
        button(phone, "Give up").tap()
    expect(toast(phone)).to_contain_text("1 change was not saved")
    expect(phone.locator("[data-answer], [data-pending]")).to_have_count(0)
    button(toast(phone), "Dismiss").tap()
    button(tile, "No").tap()
    expect_stored(phone, site, {first[0]: False})


def test_an_answer_gets_its_tick_once_it_is_saved_and_outlasts_a_kill(
    first_visit, serve, new_page, tmp_path
):
    page = new_page(base_url=first_visit.url)
    first, page.may_fail = review(page), True
    page.keyboard.press("y")
    expect(page.locator("[data-answer=yes]")).to_have_count(1)
    psutil.Process(first_visit.pid).suspend()
    try:
        for key in "yyyyy":
            page.keyboard.press(key)
        expect(page.locator("#unsaved")).to_contain_text("5 changes not saved yet")
        expect(page.locator("[data-pending=yes]")).to_have_count(5)
        expect(page.locator("[data-answer]")).to_have_count(1)
    finally:
        first_visit.kill()
        first_visit.wait()
    # Even the tab is closed, and the next one sends what it has left.
    later = new_page(beside=page)
    page.close()
    serve(tmp_path / "store", "--port", first_visit.url.rpartition(":")[2])
    later.goto("/history")
    expect(later.locator(".history li")).to_have_count(6)
    assert stored(tmp_path / "store") == {(picture, "house"): True for picture in first[:6]}


def test_an_answer_whose_reply_is_lost_is_stored_once(page, site):
    first, page.may_fail = review(page), True
    page.route("**/api/decisions", lambda route: (route.fetch(), route.abort()), times=1)
    with page.expect_response("**/api/decisions") as again:
        page.keyboard.press("y")
    assert again.value.status == 208
    expect(page.locator("[data-answer=yes]")).to_have_count(1)
    assert [step["pictures"] for step in ask(site, "history")["steps"]] == [first[:1]]


def test_undo_takes_back_an_answer_from_look_closer(page, site):
    first = review(page)
    page.keyboard.press("y")
    page.keyboard.press("Enter")
    button(page.get_by_role("dialog"), "No").click()
    expect_stored(page, site, {first[0]: True, first[1]: False})
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.press("u")
    expect_stored(page, site, {first[0]: True})


def test_refused_hits_of_a_search_are_not_asked_about_again(page, site):
    page.goto("/review?q=sky&word=Heaven")
    expect(button(page, "No to the rest")).to_be_enabled()
    first = pictures(page, QUESTIONS)
    button(page, "No to the rest").click()
    expect(page.locator(f"[data-picture='{first[0]}']")).to_have_count(0)
    assert len(second := pictures(page, QUESTIONS)) == 24
    assert not set(first) & set(second)
    page.reload()
    assert pictures(page, QUESTIONS) == second


def test_a_spot_checks_undo_that_fails_is_sent_again(page, site):
    questions = page.request.post("/api/checks/questions", data={"size": 4}).json()
    page.goto("/check?asking=1")
    for number in range(2):
        expect(page.locator(".check figure")).to_have_attribute(
            "data-question", questions[number]["question"]
        )
        button(page, "Yes").click()
    wait_until(page, lambda: ask(site, "checks/questions") == questions[2:])
    with failing(page, "history/undo"):
        page.keyboard.press("u")
        expect(page.locator("#unsaved")).to_contain_text("1 change not saved yet")
    expect(toast(page)).to_contain_text("Undone")
    assert ask(site, "checks/questions") == questions[1:]
    expect(page.locator(".check figure")).to_have_attribute(
        "data-question", questions[1]["question"]
    )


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
    expect(report.get_by_role("heading")).to_have_text("All words, judged from your 21 answers")
    precision = ask(site, "checks")[0]["before"]["precision"]["value"]
    expect(report.locator("strong").first).to_have_text(f"{precision:.0%}")
    assert ask(site, "checks/questions") == [questions[0], *questions[22:]]

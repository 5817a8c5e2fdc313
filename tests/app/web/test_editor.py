"""Drawing boxes and spots in a real browser, by mouse, keyboard and touch."""

import numpy as np
from playwright.sync_api import expect

from browsing import ask, button, failing, held, serious_findings, toast, wait_until
from sketching import Hand


def start_drawing(page, site, word):
    page.goto(f"/?q=sea&picture={ask(site, 'search', q='sea')[0]['picture']}")
    button(page, "Draw boxes").click()
    (hand := Hand(page, site)).choose(word)
    return hand


def test_a_mouse_draws_moves_resizes_and_deletes_and_each_step_is_undone(page, site):
    hand, states = start_drawing(page, site, "Buoy"), [[]]

    def expect_boxes(*boxes):
        assert hand.saved_boxes() == list(boxes)
        states.append(list(boxes))

    hand.draw(20, 30, 60, 50)
    expect_boxes([20, 30, 60, 50])
    # A box may begin within its neighbour, and end outside the picture.
    hand.drag((70, 70), (110, -3))
    expect_boxes([20, 30, 60, 50], second := [70, 0, 40, 70])
    expect(page.locator(".palette [aria-pressed=true]")).to_contain_text("2 drawn")
    hand.click(40, 60)
    hand.drag((40, 60), (30, 100))
    expect_boxes([10, 70, 60, 50], second)
    page.mouse.wheel(0, -300)
    expect(button(page, "Fit")).to_be_enabled()
    hand.drag((70, 120), (64, 125))
    expect_boxes([10, 70, 54, 55], second)
    assert serious_findings(page) == []
    button(page, "Delete").click()
    expect_boxes(second)

    for state in reversed(states[:-1]):
        hand.press("Control+z")
        assert hand.saved_boxes() == state
    assert "Buoy" not in [word["keyword"] for word in ask(site, "words")]
    button(page, "Redo").click()
    assert hand.saved_boxes() == states[1]


def test_the_keyboard_alone_draws_nudges_and_accepts(page, site):
    hand = start_drawing(page, site, "sea")
    x, y = hand.facts["width"] // 2, hand.facts["height"] // 2
    hand.marks("suggested", "sea").first.wait_for()
    offered = [b["box"] for b in ask(site, f"pictures/{hand.picture}/regions")["boxes"]]
    hand.press("j", "Enter")
    (accepted,) = hand.saved_boxes()
    assert accepted in offered
    hand.press("u")

    hand.choose("Buoy")
    hand.press("Space", *["Alt+ArrowRight"] * 5, *["Alt+ArrowUp"] * 3, "Space")
    assert hand.saved_boxes() == [[x, y - 3, 5, 3]]
    hand.press("j", "Alt+ArrowLeft", "Alt+Shift+ArrowDown")
    assert hand.saved_boxes() == [[x - 1, y - 3, 5, 4]]
    expect(page.locator(".workbench [aria-live]")).to_have_text(
        f"Buoy: 5 by 4 at {x - 1}, {y - 3}."
    )
    hand.press("u", "c", "n", "Space")
    drawing = hand.saved()
    assert drawing["complete"] == ["Buoy"]
    assert {shape["present"]: shape["box"] for shape in drawing["shapes"]} == {
        True: [x, y - 3, 5, 3],
        False: [x + 5, y - 3, 0, 0],
    }
    # The first Esc only puts the cursor away.
    hand.press("Escape")
    expect(page.locator(".board")).to_be_focused()
    hand.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_one_finger_draws_and_two_zoom(phone, site):
    phone.emulate_media(color_scheme="dark", reduced_motion="reduce")
    hand = start_drawing(phone, site, "Buoy")
    width = phone.locator(".sheet").bounding_box()["width"]
    hand.touch([(100, 100), (70, 100)], [(160, 100), (190, 100)])
    assert np.isclose(phone.locator(".sheet").bounding_box()["width"], 2 * width, rtol=0.05)
    hand.touch([(110, 80), (150, 120)])
    np.testing.assert_allclose(hand.saved_boxes(), [[110, 80, 40, 40]], atol=1)
    phone.touchscreen.tap(*hand.on_screen(130, 100))
    expect(button(phone, "Delete")).to_be_visible()
    hand.touch([(152, 122), (162, 127)])
    np.testing.assert_allclose(hand.saved_boxes(), [[110, 80, 50, 45]], atol=1)
    assert serious_findings(phone) == []
    assert phone.get_by_role("dialog").evaluate("one => one.scrollWidth <= one.clientWidth")
    button(phone, "This is it").tap()
    phone.touchscreen.tap(*hand.on_screen(90, 100))
    np.testing.assert_allclose(hand.saved_boxes()[0], [90, 100, 0, 0], atol=1)


def test_a_box_is_pending_until_stored_and_is_sent_again_even_after_a_reload(page, site):
    hand = start_drawing(page, site, "Buoy")
    page.on("dialog", lambda question: question.accept())
    with failing(page, rf"pictures/{hand.picture}/shapes$"):
        hand.draw(20, 30, 40, 40)
        hand.draw(70, 30, 40, 40)
        expect(page.locator(".saving")).to_have_text("2 changes not saved yet")
        expect(hand.marks("pending")).to_have_count(2)
        page.reload()
        expect(page.locator("#unsaved")).to_contain_text("2 changes")
    assert hand.saved_boxes() == [[20, 30, 40, 40], [70, 30, 40, 40]]
    expect(hand.marks("saved")).to_have_count(2)

    # Without its pulse, the page cannot know that someone else has moved the box.
    first = next(one for one in hand.saved()["shapes"] if one["box"][0] == 20)
    moved = {"id": first["id"], "shape": first | {"box": [20, 90, 40, 40]}}
    with held(page, "pulse") as pulses:
        wait_until(page, lambda: pulses)
        page.request.post(f"/api/pictures/{hand.picture}/shapes", data={"changes": [moved]})
        hand.click(40, 50)
        hand.press("Delete")
        expect(toast(page)).to_contain_text("elsewhere")
    assert hand.saved_boxes() == [[20, 90, 40, 40], [70, 30, 40, 40]]

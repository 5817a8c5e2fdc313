"""One picture in a real browser: its regions, its words, and files that are dropped."""

import io
import urllib.request

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from annotate_app.notebook import Library
from browsing import ask, button, double_click, held, link, move_to, shown, stored, toast


def open_one(page, site):
    """A picture without keywords, and its suggestions."""
    bare = {hit["picture"] for hit in ask(site, "pictures", origin="suggested", limit=99)}
    hit = next(hit for hit in ask(site, "search", q="sea sky", limit=99) if hit["picture"] in bare)
    page.goto(f"/?picture={hit['picture']}")
    suggested = ask(site, f"pictures/{hit['picture']}")["suggested"]
    return hit, [word["keyword"] for word in suggested if word["score"] >= 0.05]


def test_each_word_that_is_pointed_at_lights_its_region(page, site):
    hit, words = open_one(page, site)
    dialog, stage = page.get_by_role("dialog"), page.locator(".stage")
    expect(dialog).to_contain_text("Point at a word, or tap it")
    expect(dialog).to_contain_text(f"{hit['image'][:4]}-06-01 · ")
    layout = ask(site, f"pictures/{hit['picture']}/regions")
    assert {"sea", "sky"} <= set(layout["masks"])
    expect(stage.locator(".tint")).to_have_count(len(layout["masks"]))
    expect(stage.locator(".box")).to_have_count(len(layout["boxes"]))

    with held(page, r"pictures/\w+/region\?"):
        move_to(button(dialog, words[0]))
        assert stage.get_attribute("data-word") is None
    for word in (*words[:3], "sea"):
        move_to(button(dialog, word))
        expect(stage).to_have_attribute("data-word", word)
    region = Library(site.store).regions(hit["path"]).mask("sea")
    mask = stage.locator(".lit").evaluate("lit => lit.style.maskImage.slice(5, -2)")
    with urllib.request.urlopen(mask) as data, Image.open(io.BytesIO(data.read())) as png:
        light = np.asarray(png.resize(region.shape[::-1]))[..., -1]
    assert light[region].mean() > light[~region].mean() + 50
    move_to(stage)
    expect(stage.locator(".lit")).to_have_count(0)

    button(dialog, "Why sea?").click()
    with_sea = [one["image"] for one in ask(site, "search", q="sea", origin="human", limit=99)]
    assert set(shown(page, ".examples .tile")) <= set(with_sea)
    link(dialog, "More like this").click()
    expect(page.locator(".chip.like")).to_be_visible()
    assert shown(page)[0] == hit["image"]


def test_a_tap_lights_a_region_and_the_picture_fills_a_turned_phone(phone, site):
    _, words = open_one(phone, site)
    for word in words[:2]:
        button(phone, word).tap()
        expect(phone.locator(".stage")).to_have_attribute("data-word", word)
    button(phone, words[1]).tap()
    expect(phone.locator(".lit")).to_have_count(0)
    phone.set_viewport_size({"width": 740, "height": 360})
    assert phone.locator(".frame").bounding_box()["height"] > 260


def test_a_double_click_is_one_answer_which_undo_takes_back(page, site):
    hit, words = open_one(page, site)
    for verb, present in (("Accept", True), ("Reject", False)):
        answered = page.get_by_label("Your keywords" if present else "Rejected").locator(".word")
        # By the second click, another word's button is under the pointer.
        double_click(button(page, f"{verb} {words[0]}"), answered.wait_for)
        expect(button(toast(page), "Undo")).to_be_enabled()
        assert stored(site.store) == {(hit["picture"], words[0]): present}
        button(toast(page), "Undo").dblclick()
        expect(toast(page)).to_contain_text("Undone: ")
        assert not stored(site.store)
        assert page.evaluate("document.activeElement.closest('dialog') !== null")

    with held(page, "decisions") as sent:
        button(page, f"Accept {words[0]}").click()
        button(page, f"Accept {words[1]}").click(force=True)
    expect(toast(page)).to_contain_text("Gave")
    assert (len(sent), stored(site.store)) == (1, {(hit["picture"], words[0]): True})


def test_dropped_files_are_all_tagged_and_a_folder_is_named(page, scenes):
    page.goto("/")
    page.locator("main .tile").first.wait_for()
    browser, dialog = page.context.new_cdp_session(page), page.get_by_role("dialog")
    files = [str(scenes / name) for name in ("flat.png", "images/001.jpg", "masks")]
    data = {"items": [], "files": files, "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 300, "data": data})
    expect(dialog).to_contain_text("1 of 3. This picture is not stored.")
    expect(button(dialog, "sky")).to_be_visible()
    button(dialog, "Next picture").click()
    expect(dialog).to_contain_text("2 of 3. This picture is not stored.")
    button(dialog, "Next picture").click()
    expect(dialog).to_contain_text("It is a folder")

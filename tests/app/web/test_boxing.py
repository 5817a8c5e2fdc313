"""From keywords to a dataset by drawing, in a real browser."""

import json
import re
from itertools import chain

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

import harness
from browsing import ask, button, link, serious_findings
from sketching import Hand

SIZE, CELL = (256, 192), 40
COLOURS = {"red cell": (200, 70, 80), "white cell": (80, 60, 190)}


@pytest.fixture
def smears(tiny, tmp_path):
    """The true boxes of a store's pictures, which all have both keywords."""
    rng, truth = np.random.default_rng(0), {}
    for image in (f"{number:02}.png" for number in range(16)):
        smear = Image.fromarray(rng.normal(220, 4, (*SIZE[::-1], 3)).astype(np.uint8))
        places = np.column_stack(np.divmod(rng.choice(12, 4, replace=False), 3))
        corners = 64 * places + rng.integers(4, 20, places.shape)
        boxes = [[x, y, CELL, CELL] for x, y in corners.tolist()]
        truth[image] = {"red cell": boxes[1:], "white cell": boxes[:1]}
        for word, own in truth[image].items():
            for x, y, *_ in own:
                ImageDraw.Draw(smear).ellipse((x, y, x + CELL, y + CELL), COLOURS[word])
        smear.save(tmp_path / image)
    rows = [{"image": image, "keywords": ";".join(COLOURS)} for image in truth]
    source = harness.write_rows(tmp_path / "smears.csv", rows)
    harness.run(source, tmp_path / "store", ["auto"], features=None, **tiny)
    return truth


def n_found(true_boxes, boxes):
    """The number of cells on which one of the boxes lies, to within a quarter of their size."""
    return sum(any(np.abs(np.subtract(t, b)).max() < CELL / 4 for b in boxes) for t in true_boxes)


def test_five_pictures_are_drawn_two_corrected_and_all_exported(smears, serve, new_page, tmp_path):
    server = serve(tmp_path / "store")
    page, drawn = new_page(base_url=server.url), {}
    page.goto("/review")
    link(page, "Draw red cell").click()
    expect(page.locator("main .warning")).to_contain_text("it is on nearly every picture")
    page.locator("main .tile").first.wait_for()
    assert serious_findings(page) == []
    page.locator("main .tile a").first.click()

    def finish(hand):
        drawn[hand.facts["image"]] = hand.saved_boxes()
        button(page, "Next").click()

    for _ in range(5):
        hand = Hand(page, server)
        for key, boxes in zip("12", smears[hand.facts["image"]].values(), strict=True):
            hand.press(key)
            for box in boxes:
                hand.draw(*box)
            hand.press("c")
        finish(hand)
        assert drawn[hand.facts["image"]] == sorted(chain(*smears[hand.facts["image"]].values()))

    # One picture's suggestions are accepted, and one of them is then moved.
    hand = Hand(page, server)
    hand.press("1")
    page.get_by_role("button", name=re.compile("Accept [23] suggestions")).click()
    (x, y, width, height), *_ = accepted = hand.saved_boxes()
    assert n_found(smears[hand.facts["image"]]["red cell"], accepted) == len(accepted)
    hand.click(*(centre := (x + width / 2, y + height / 2)))
    hand.drag(centre, (centre[0] + 3, centre[1]))
    assert [x + 3, y, width, height] in hand.saved_boxes()
    finish(hand)

    # In the other, a suggestion is refused just before the server dies, and a box drawn after.
    hand = Hand(page, server)
    hand.marks("suggested", "red cell").first.wait_for()
    hand.press("j", "Delete", "2")
    ((x, y, *_),) = hand.saved_boxes()
    refused = [x - CELL / 2, y - CELL / 2, CELL, CELL]
    page.may_fail = True
    server.kill()
    server.wait()
    hand.draw(*(white := smears[last := hand.facts["image"]]["white cell"][0]))
    expect(page.locator(".saving")).to_contain_text("1 change not saved yet")
    expect(hand.marks("pending")).to_have_count(1)
    serve(tmp_path / "store", "--port", server.url.rpartition(":")[2])
    assert hand.saved_boxes() == sorted([white, [x, y, 0, 0]])
    drawn[last] = [white]

    button(page, "Close").click()
    link(page, "Export").click()
    assert ask(server, "words/unplaced") == {}
    button(page, "Export COCO").click()
    with page.expect_download() as download:
        link(page, "Download coco.json").click()
    coco = json.loads(download.value.path().read_text())
    assert len(coco["images"]) == len(smears)
    found = []
    for image in coco["images"]:
        name = image["file_name"].rpartition("/")[2]
        own = [one for one in coco["annotations"] if one["image_id"] == image["id"]]
        assert sorted(one["bbox"] for one in own if one["origin"] == "human") == drawn.get(name, [])
        boxes = [one["bbox"] for one in own]
        if name == last:
            assert n_found([refused], boxes) == 0
        elif name not in drawn:
            found.append(n_found(chain(*smears[name].values()), boxes) / 4)
    # The networks have random weights, and miss a few cells.
    assert np.mean(found) > 0.7

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from annotate_dask.drawing import (
    Tile,
    contact_sheet,
    explanation,
    label_map_png,
    overlay,
    palette,
    word_colour,
)
from annotate_dask.drawing.text import fit, font

WORDS = ["sky", "cow", "grass"]
AWKWARD = ["$x^$ {0} <b>", "two\nlines\0", "long" * 50_000, "空 \udce9", ""]


def plain(colour, height=60, width=80):
    return np.full((height, width, 3), colour, np.uint8)


def where(image, colour):
    """The rows and columns that have a colour."""
    return np.nonzero((np.asarray(image) == colour).all(axis=-1))


def test_thousands_of_words_have_distinct_colours():
    assert len(np.unique(palette(5000), axis=0)) == 5001
    assert_array_equal(palette(5000)[:31], palette(30))


@pytest.mark.parametrize(("n_words", "mode"), [(1, "P"), (255, "P"), (256, "I;16"), (3000, "I;16")])
def test_a_label_map_keeps_its_values(n_words, mode):
    words, labels = [f"w{n}" for n in range(n_words)], np.array([[0, 1, n_words]])
    image = Image.open(io.BytesIO(label_map_png(labels, words)))
    assert image.mode == mode
    assert_array_equal(image, labels)
    if mode == "P":
        assert image.convert("RGB").getpixel((2, 0)) == word_colour(words[-1], words)
    with pytest.raises(ValueError, match="between 0 and"):
        label_map_png(labels + 1, words)


def test_an_overlay_tints_outlines_and_lists_its_regions():
    labels = np.zeros((60, 80), int)
    labels[:20], labels[40:] = 1, 3
    page = np.asarray(overlay(plain(100), labels, WORDS))
    photo, legend = page[:480], page[480:]
    assert photo.shape == (480, 640, 3)
    assert_array_equal(photo[240, 20], 100)
    for word, inside, border in [("sky", 20, 159), ("grass", 460, 320)]:
        colour = word_colour(word, WORDS)
        assert_allclose(photo[inside, 20], 0.62 * 100 + 0.38 * np.array(colour), atol=2)
        assert tuple(photo[border, 20]) == colour
        assert where(legend, colour)[0].size > 100
    assert where(page, word_colour("cow", WORDS))[0].size == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (900, 2), (30, 40)])
@pytest.mark.parametrize("words", [[], AWKWARD, [f"w{n}" for n in range(500)]], ids=len)
def test_any_legend_stays_on_the_page(shape, words):
    labels = np.arange(np.prod(shape)).reshape(shape) * (len(words) + 1) // np.prod(shape)
    page = np.asarray(overlay(plain(0, *shape), labels, words))
    last_line = page[-round(30 * max(1, max(shape) / 640)) :]
    assert (last_line < 255).any()
    assert (last_line[:, -5:] == 255).all()
    assert (last_line[-3:] == 255).all()


def test_text_is_kept_or_shortened_in_the_middle():
    face = font(13)
    assert fit("$5 & <b>\nx", face, 200) == "$5 & <b> x"
    text = fit("start" + "m" * 10_000 + "end.jpg", face, 200)
    assert (text[:5], text[-7:], text.count("…")) == ("start", "end.jpg", 1)
    assert 180 < face.getlength(text) <= 200


def test_a_contact_sheet_keeps_the_order_and_each_shape():
    shapes = [(60, 80), (80, 60), (1, 900), (1, 1), (60, 80), (60, 80)]
    tiles = [Tile(plain((200, n, 0), *shape), AWKWARD) for n, shape in enumerate(shapes)]
    sheet = contact_sheet(tiles, "long" * 500)
    found = [where(sheet, (200, n, 0)) for n in range(len(tiles))]
    sizes = [(np.ptp(rows) + 1, np.ptp(columns) + 1) for rows, columns in found]
    assert sizes == [(180, 240), (180, 135), (1, 240), (180, 180), (180, 240), (180, 240)]
    middles = [(round(rows.mean(), -2), columns.mean()) for rows, columns in found]
    assert middles == sorted(middles)
    assert (np.asarray(sheet)[:, -20:] == 255).all()
    assert np.asarray(contact_sheet([], "No hits")).min() < 100


def test_an_explanation_lights_the_region_beside_its_tiles():
    red, blue = (200, 0, 0), (0, 0, 200)
    whole = where(explanation(plain(red), None, "cow", []), red)[1]
    page = explanation(plain(red), np.repeat([[1.0, 0.0]], 20, axis=1), "cow", [Tile(plain(blue))])
    lit = where(page, red)[1]
    assert lit.min() == whole.min()
    assert lit.size / whole.size == pytest.approx(0.5, abs=0.03)
    assert where(page, blue)[1].min() > whole.max()

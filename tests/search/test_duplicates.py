"""What `duplicates` must not call copies, since people delete files on the strength of its list."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import harness
from annotate_dask.images.decode import decode
from annotate_dask.search.duplicates import find_duplicates
from videos import scene


def receipt(amount, size=40):
    image = Image.new("RGB", (390, 844), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 390, 110), "teal")
    draw.ellipse((145, 150, 245, 250), "green")
    draw.text((90, 280), f"{amount} EUR", "black", ImageFont.load_default(size))
    return image


def face(mouth):
    image = scene(0, (480, 360))
    draw = ImageDraw.Draw(image)
    draw.ellipse((180, 90, 300, 230), "wheat")
    draw.arc((215, 175, 265, 210), *mouth, "darkred", 4)
    return image


def logo(draw):
    image = Image.new("RGBA", (128, 128), (255, 255, 255, 0))
    draw(ImageDraw.Draw(image), (20, 20, 108, 108), "white")
    return image


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("duplicates")
    for n in range(2):
        receipt(["801.22", "762.69"][n]).save(folder / f"receipt{n}.jpg")
        receipt(["801.22", "807.22"][n], 12).rotate(180).save(folder / f"screenshot{n}.png")
        face([(0, 180), (180, 360)][n]).save(folder / f"face{n}.jpg")
        logo([ImageDraw.ImageDraw.ellipse, ImageDraw.ImageDraw.rectangle][n]).save(
            folder / f"logo{n}.png"
        )
        Image.new("RGB", (64 + n, 48), "black").save(folder / f"dark{n}.jpg")
        for seed, suffix in ((1, "gif"), (3, "png"), (5, "webp")):
            black = Image.new("RGB", (96, 64))
            black.save(folder / f"fade{n}.{suffix}", save_all=True, append_images=[scene(seed + n)])
    receipt("801.22").resize((39, 84)).save(folder / "receipt-icon.jpg")
    ImageDraw.Draw(page := scene(9, (400, 300))).multiline_text((9, 9), "Some words\n" * 20)
    page.save(folder / "page.png")
    page.resize((200, 150)).save(folder / "page-small.jpg", quality=50)

    for name in ("Album", "Originals"):
        (folder / name).mkdir()
    for seed, name in enumerate(("linked.jpg", "hard.jpg", "copied.jpg"), 10):
        scene(seed).save(original := folder / "Originals" / name)
        link = folder / "Album" / name
        (link.hardlink_to if name == "hard.jpg" else link.symlink_to)(original)
    shutil.copy(original, folder / "copy.jpg")
    return folder


@pytest.fixture(scope="module")
def groups(photos, tiny, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    done = harness.run(photos, store, (), features="dinov2", working_size=320, **tiny)
    return {tuple(group.images): group.kind for group in find_duplicates(done.snapshot)}


def test_only_true_copies_are_called_copies_and_never_a_link(groups):
    assert {images: kind for images, kind in groups.items() if kind != "burst"} == {
        ("Originals/copied.jpg", "copy.jpg"): "exact",
        ("page.png", "page-small.jpg"): "resized",
    }


def test_blank_pictures_and_links_are_not_even_a_burst(groups):
    grouped = [image for images in groups for image in images]
    assert not [image for image in grouped if image.startswith(("logo", "fade", "dark", "Album"))]


def test_a_light_logo_and_an_animation_that_fades_in_stay_visible(photos):
    pixels = decode((photos / "logo0.png").read_bytes()).rgb
    assert pixels[64, 64].tolist() == [255] * 3
    assert pixels[0, 0].tolist() == [64] * 3
    for seed, suffix in ((1, "gif"), (3, "png"), (5, "webp")):
        pixels = decode((photos / f"fade0.{suffix}").read_bytes()).rgb
        assert np.abs(pixels.astype(int) - scene(seed)).mean() < 8

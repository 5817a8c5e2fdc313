"""Composing a random landscape for the demo: choosing what it shows, and where."""

import numpy as np
from numpy.typing import NDArray

from annotate_dask.demo import objects, scenery
from annotate_dask.demo.canvas import HEIGHT, WIDTH, WORDS, Canvas, Y

_GROUND = {"sea": scenery.sea, "sand": scenery.sand, "grass": scenery.grass}
#: The possible sequences of ground, each from far to near. Repeated ones are likelier.
_LANDSCAPES = (
    *(["sea"], ["sea"], ["grass"], ["grass"], ["sand"], ["sand"]),
    *(["sea", "sand"], ["sea", "grass"], ["grass", "sea"], ["sand", "sea"], ["sand", "grass"]),
    ["grass", "sand"],
)
#: For each object: its painter, the grounds that it stands on, the chance that a scene has it, and
#: the most that a scene has.
_OBJECTS = (
    (objects.house, ["grass", "sand"], 0.42, 1),
    (objects.boat, ["sea"], 0.6, 2),
    (objects.tree, ["grass", "sand"], 0.5, 3),
)
#: A word that shows in fewer pixels is left unlabelled.
_MIN_PIXELS = 250


def draw_scene(rng: np.random.Generator) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Draw a random landscape, and return its pixels, (h, w, 3), and its labels, (h, w).

    The label 0 is unlabelled, and n stands for ``WORDS[n - 1]``.
    """
    canvas = Canvas(rng)
    light = scenery.LIGHTS[rng.integers(len(scenery.LIGHTS))]
    # Some views look down, since a word that is in every picture cannot be learned.
    horizon = -20 if rng.random() < 0.22 else rng.uniform(0.33, 0.58) * HEIGHT
    if horizon > 0:
        scenery.sky(canvas, light, horizon)
        if rng.random() < 0.5:
            scenery.sun(canvas, horizon)
        if rng.random() < 0.45:
            scenery.mountains(canvas, light, horizon + 6)
    landscapes = [bands for bands in _LANDSCAPES if horizon > 0 or len(bands) > 1]
    _draw_ground(canvas, landscapes[rng.integers(len(landscapes))], horizon)
    _draw_objects(canvas, horizon)
    rgb = canvas.rgb * np.float32(rng.uniform(0.94, 1.04) * np.array(light.tint))
    labels = canvas.labels
    labels[np.bincount(labels.ravel())[labels] < _MIN_PIXELS] = 0
    return rgb.clip(0, 255).astype(np.uint8), labels


def _draw_ground(canvas: Canvas, bands: list[str], horizon: float) -> None:
    depth = ((Y - horizon) / (HEIGHT - horizon)).clip(0, 1)
    skyline = horizon + (0 if bands[0] == "sea" else 5) * canvas.noise(130, HEIGHT)[:1].clip(-1, 1)
    edge = skyline
    _GROUND[bands[0]](canvas, edge, depth)
    for band in bands[1:]:
        edge = horizon + (HEIGHT - horizon) * (
            canvas.rng.uniform(0.4, 0.55) + 0.13 * canvas.noise(170, HEIGHT, octaves=2)[:1]
        )
        _GROUND[band](canvas, edge, depth)
        if "sea" in bands:
            scenery.surf(canvas, edge)
    if "sea" not in bands and canvas.rng.random() < 0.55:
        scenery.road(canvas, skyline, depth)


def _draw_objects(canvas: Canvas, horizon: float) -> None:
    rng, placed = canvas.rng, []
    free = np.zeros((HEIGHT, WIDTH), bool)
    free[max(85, int(horizon) + 18) : -12, 35:-35] = True
    for draw, grounds, chance, most in _OBJECTS:
        ground = np.isin(canvas.labels, [WORDS.index(word) + 1 for word in grounds])
        # Both sides of the foot, and the ground just behind it, must be of the right kind.
        ground &= np.roll(ground, 35, 1) & np.roll(ground, -35, 1) & np.roll(ground, 8, 0)
        for _ in range(rng.integers(1, most + 1) if rng.random() < chance else 0):
            if (spots := np.flatnonzero(ground & free)).size:
                y, x = divmod(int(rng.choice(spots)), WIDTH)
                size = rng.uniform(0.9, 1.1) * (58 + 52 * (y - horizon) / (HEIGHT - horizon))
                free[:, max(0, x - 62) : x + 62] = False
                placed.append((y, x, size, draw))
    for y, x, size, draw in sorted(placed, key=lambda item: item[0]):
        draw(canvas, x, y, size)

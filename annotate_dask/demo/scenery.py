"""Painting the backgrounds of the demo's landscapes: sky, sun, mountains and kinds of ground.

`horizon` is a y coordinate. `edge` is the y of the ground's upper edge in each column. `depth` runs
from 0 at the horizon to 1 at the bottom of the picture.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.demo.canvas import HEIGHT, WIDTH, Canvas, X, Y, below, ellipse, mix


class Light(NamedTuple):
    """The colours of one time of day. `tint` multiplies the finished picture's RGB channels."""

    zenith: str
    haze: str
    cloud: str
    tint: tuple[float, float, float]


LIGHTS = (
    Light("#3f8fdd", "#cfe9f7", "#ffffff", (1.0, 1.0, 1.0)),  # noon
    Light("#6aa9e0", "#e4f1f2", "#ffffff", (0.98, 1.02, 1.03)),  # morning
    Light("#5c8fd0", "#fbdcc4", "#fff0e6", (1.04, 0.98, 0.92)),  # afternoon
    Light("#6474bd", "#f9bfae", "#ffdcd6", (0.98, 0.9, 0.9)),  # evening
)


def sky(canvas: Canvas, light: Light, horizon: float) -> None:
    """Fill the canvas with a sky that pales towards the horizon, and add clouds."""
    canvas.paint("sky", below(-1), mix(light.zenith, light.haze, (Y / horizon) ** 1.4))
    clouds = canvas.noise(110, 30, octaves=4) - canvas.rng.uniform(0.1, 0.7)
    canvas.paint(None, (1.4 * clouds).clip(0, 0.85), light.cloud)


def sun(canvas: Canvas, horizon: float) -> None:
    """Paint a glowing sun at a random place above the horizon."""
    radius = canvas.rng.uniform(19, 26)
    x, y = canvas.rng.uniform(35, WIDTH - 35), canvas.rng.uniform(26, max(30, 0.4 * horizon))
    glow = ellipse(x, y, 3 * radius, 3 * radius, softness=3 * radius)
    canvas.paint(None, 0.8 * glow**2, "#fff6cf")
    canvas.paint("sun", ellipse(x, y, radius, radius), mix("#ffc928", "#fff27a", 3 * glow - 2))


def mountains(canvas: Canvas, light: Light, horizon: float) -> None:
    """Paint a far mountain range with snow, and a near one."""
    for height, distance in [(0.62, 0.22), (0.36, 0.04)]:
        peaks = canvas.rng.uniform([-20, 0.6], [WIDTH + 20, 1], (3, 2)) * [1, height * horizon]
        ridge = np.max([top - 0.62 * abs(X - float(x)) for x, top in peaks], axis=0)
        ridge = (ridge + 7 * canvas.noise(26, HEIGHT, octaves=3)[:1]).astype(np.float32)
        crags = canvas.noise(16, 26, octaves=4)
        rock = mix("#474560", "#958d9f", 0.5 + 2.6 * np.gradient(crags, axis=1) + 0.2 * crags)
        snow = (horizon - Y - 0.44 * horizon + 9 * crags) / 4
        colour = mix(mix(rock, "#f2f3fb", snow.clip(0, 0.8)), light.haze, distance)
        canvas.paint("mountain", below(horizon - ridge), colour)


def sea(canvas: Canvas, edge: NDArray, depth: NDArray) -> None:
    """Paint water with waves below `edge`."""
    waves = (1 - depth) * canvas.noise(12, 1.5) + depth * canvas.noise(26, 3.5, octaves=2)
    water = mix("#14568f", "#249fb5", 0.8 * depth + 0.3 * waves + canvas.rng.uniform(0, 0.25))
    canvas.paint("sea", below(edge), mix(water, "#dff5f7", 1.2 * (waves - 0.55)))


def sand(canvas: Canvas, edge: NDArray, depth: NDArray) -> None:
    """Paint rippled sand below `edge`."""
    ripples = np.sin(Y * 0.8 + 7 * canvas.noise(60, 30)) * depth
    shade = 0.6 + 0.25 * canvas.noise(110, 22) + 0.12 * ripples + 0.2 * canvas.noise(1, 1)
    canvas.paint("sand", below(edge), mix("#cfa566", "#f6e2b0", shade))


def grass(canvas: Canvas, edge: NDArray, depth: NDArray) -> None:
    """Paint grass below `edge`."""
    blades = canvas.noise(1.3, 5)
    shade = 0.75 - 0.35 * depth + 0.25 * canvas.noise(90, 20, 2) + (0.1 + 0.35 * depth) * blades
    canvas.paint("grass", below(edge + 1.5 * blades[:1]), mix("#4b8c2e", "#aed05a", shade))


def surf(canvas: Canvas, edge: NDArray) -> None:
    """Paint foam along the shore at `edge`, without changing the labels."""
    foam = 1 - abs(Y - edge) / 6 + 0.5 * canvas.noise(9, 2.5)
    canvas.paint(None, foam.clip(0, 0.85) * (abs(Y - edge) < 9), "#f4fbfb")


def road(canvas: Canvas, edge: NDArray, depth: NDArray) -> None:
    """Paint a road that winds from the foreground to the far edge of the land."""
    middle, bend, phase = canvas.rng.uniform([100, 25, 0], [220, 60, 6.3]).tolist()
    across = X - middle - bend * np.sin(3.5 * depth**0.7 + phase) * (0.3 + 0.7 * depth)
    half_width = 5 + 58 * depth
    cover = (half_width - abs(across)).clip(0, 1) * below(edge)
    canvas.paint("road", cover, mix("#45464b", "#6f6f73", 0.5 + 0.35 * canvas.noise(1, 1)))
    dashes = (half_width / 22 - abs(across)).clip(0, 1) * (np.sin(34 * depth**0.6) > 0)
    verges = (half_width / 36 - abs(abs(across) - 0.88 * half_width)).clip(0, 1)
    canvas.paint(None, 0.85 * cover * (dashes + verges), "#f1eee2")

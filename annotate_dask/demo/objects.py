"""Painting the demo's trees, houses and boats, each standing at (x, y) and about `size` tall."""

import numpy as np
from numpy.typing import NDArray

from annotate_dask.demo.canvas import Canvas, X, Y, ellipse, mix, polygon


def tree(canvas: Canvas, x: float, y: float, size: float) -> None:
    """Paint a fir or a leafy tree whose foot is at (x, y)."""
    _shadow(canvas, x, y, 0.4 * size)
    canvas.paint("tree", polygon(_box(-0.04, 0, 0.04, 0.5) * [size, -size] + [x, y]), "#573c28")
    leaves = canvas.noise(4, 4, octaves=2)
    if canvas.rng.random() < 0.35:  # a fir
        tiers = [
            [(-w, h), (w, h), (0, h + 0.45)] for w, h in [(0.34, 0.14), (0.27, 0.4), (0.2, 0.64)]
        ]
        crown = [polygon(np.array(tier) * [size, -size] + [x, y]) for tier in tiers]
    else:
        boughs = size * canvas.rng.uniform([-0.07, -0.05, 0.22], [0.07, 0.05, 0.28], (3, 3))
        boughs[:, :2] += size * np.array([(-0.17, 0.52), (0.17, 0.52), (0, 0.76)])
        rounds = [ellipse(x + dx, y - dy, r, r, softness=6) for dx, dy, r in boughs]
        crown = [(4 * (bough + 0.5 * leaves * (bough > 0)) - 1).clip(0, 1) for bough in rounds]
    lit = 0.15 + 0.45 * (y - Y - (X - x)) / size + 0.4 * leaves
    canvas.paint("tree", np.max(crown, axis=0), mix("#0f3a26", "#3f8444", lit))


def house(canvas: Canvas, x: float, y: float, size: float) -> None:
    """Paint a red wooden house that stands at (x, y), facing left or right."""
    scale = 0.72 * size * np.array([canvas.rng.choice([-1, 1]), -1])

    def part(corners: NDArray | list[tuple[float, float]], colour: str | NDArray) -> None:
        canvas.paint("house", polygon(corners * scale + [x, y]), colour)

    _shadow(canvas, x, y, 0.62 * size)
    wall = str(canvas.rng.choice(["#c9473a", "#b83d38", "#d45d40"]))
    boards = 0.1 * np.sin(1.4 * X)
    part(_box(-0.15, 0, 0.65, 0.52), mix(wall, "#40181a", 0.3 + boards))
    gable = [(-0.65, 0), (-0.15, 0), (-0.15, 0.52), (-0.4, 0.88), (-0.65, 0.52)]
    part(gable, mix(wall, "#40181a", 0.05 + boards))
    part(_box(0.22, 0.8, 0.33, 1.02), "#7c4034")
    tiles = mix("#5e2f2c", "#96503e", 0.5 + 0.35 * np.sin(1.7 * Y))
    part([(-0.42, 0.92), (0.46, 0.92), (0.73, 0.48), (-0.13, 0.48)], tiles)
    part([(-0.42, 0.92), (-0.72, 0.49), (-0.67, 0.47), (-0.39, 0.87)], "#f6efe2")
    part(_box(-0.48, 0, -0.32, 0.34), "#f6efe2")
    for left in (0, 0.34):
        part(_box(left, 0.17, left + 0.18, 0.38), "#f6efe2")
        part(_box(left + 0.03, 0.2, left + 0.15, 0.35), "#3b4c66")


def boat(canvas: Canvas, x: float, y: float, size: float) -> None:
    """Paint a sailing boat whose waterline is at (x, y), facing left or right."""
    scale = 0.95 * size * np.array([canvas.rng.choice([-1, 1]), -1])

    def part(corners: NDArray | list[tuple[float, float]], colour: str | NDArray) -> None:
        canvas.paint("boat", polygon(corners * scale + [x, y]), colour)

    _shadow(canvas, x, y + 2, 0.55 * size)
    stripe = str(canvas.rng.choice(["#e8478b", "#f0609a", "#d63c8f"]))
    sail = mix("#fffaf2", stripe, 0.2 + 3 * np.sin((y - Y) * 34 / size))
    part([(-0.02, 0.22), (-0.02, 1.02), (-0.27, 0.66), (-0.44, 0.22)], sail)
    part([(0.04, 0.22), (0.04, 0.9), (0.45, 0.22)], "#fffaf2")
    part(_box(-0.005, 0.15, 0.02, 1.06), "#573c28")
    hull = mix("#d9731f", "#f7a23c", (y - Y) * 6 / size)
    part([(-0.5, 0.16), (0.58, 0.18), (0.36, 0), (-0.42, 0)], hull)


def _shadow(canvas: Canvas, x: float, y: float, radius: float) -> None:
    canvas.paint(None, 0.35 * ellipse(x + radius / 6, y, radius, radius / 5, 3), "#10242c")


def _box(left: float, bottom: float, right: float, top: float) -> NDArray:
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])

"""The eight EXIF orientations, here called turns: what sets a stored picture upright."""

from PIL import Image

TURNS = range(1, 9)
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def turned(image: Image.Image, turn: int) -> Image.Image:
    return image if turn == 1 else image.transpose(_TO_UPRIGHT[turn])


def turned_size(size: tuple[int, int], turn: int) -> tuple[int, int]:
    return (size[1], size[0]) if turn >= 5 else size


def undoing(turn: int) -> int:
    return {6: 8, 8: 6}.get(turn, turn)


def combined(first: int, second: int) -> int:
    """The one turn that does what two do in a row."""
    corners = Image.frombytes("L", (2, 2), b"abcd")
    result = turned(turned(corners, first), second)
    return next(turn for turn in TURNS if turned(corners, turn) == result)

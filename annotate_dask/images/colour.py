"""Converting pixels to sRGB from the colour space that a file states, by ICC profile or by name."""

import io
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms
from PIL.ExifTags import Base as Tag

from annotate_dask.images import heif
from annotate_dask.images.containers import png_chunks
from annotate_dask.images.jpeg_xl import JpegXlImage

Light = NDArray[np.float32]

#: The chromaticities (x, y) of each space's red, green and blue. All have D65 as their white.
_PRIMARIES = {
    "sRGB": (0.64, 0.33, 0.30, 0.60, 0.15, 0.06),
    "Adobe RGB": (0.64, 0.33, 0.21, 0.71, 0.15, 0.06),
    "BT.2020": (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    "P3": (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
_D65 = (0.3127, 0.3290)
#: Primaries and curves by their numbers in ITU-T H.273. The others are rare, or close to sRGB's.
_CODED_PRIMARIES = {9: "BT.2020", 12: "P3"}
_CODED_CURVES = {8: "linear", 16: "PQ", 18: "HLG"}
_HDR_CURVES = ("PQ", "HLG")
#: A sheet of white paper in an HDR picture, in cd/m² (ITU-R BT.2408).
_REFERENCE_WHITE = 203
#: Light above this fraction of white is compressed, to make room for the highlights.
_KNEE = 0.9
#: EXIF's ColorSpace. The standard has no number for Adobe RGB, but some cameras write 2.
_EXIF_SRGB, _EXIF_ADOBE_RGB = 1, 2
_ROWS_AT_ONCE = 256
#: What lies behind a light logo, the least value of a light pixel's channels, and the share of
#: opaque pixels from which a picture is no cut-out.
_DARK_GROUND, _NEARLY_WHITE, _MOSTLY_OPAQUE = "#404040", 224, 0.9


class Space(NamedTuple):
    """A colour space that a file names instead of describing it in a profile."""

    primaries: str
    curve: str


_SRGB, _ADOBE_RGB = Space("sRGB", "sRGB"), Space("Adobe RGB", "Adobe RGB")


def named_space(image: Image.Image, data: bytes) -> Space | None:
    """Return the colour space that an opened image names, without decoding its pixels.

    Returns None if the image is in sRGB, or if its ICC profile applies.
    """
    space = coded_space(*_colour_codes(image, data) or (1, 13))
    if space and space.curve in _HDR_CURVES:  # A profile beside these is only a stand-in.
        return space
    if image.info.get("icc_profile") or image.mode not in ("RGB", "RGBA"):
        return None
    return space or (_ADOBE_RGB if _exif_says_adobe_rgb(image) else None)


def coded_space(primaries: int, curve: int) -> Space | None:
    """Return the colour space that two numbers of ITU-T H.273 name, or None if it is like sRGB."""
    space = Space(_CODED_PRIMARIES.get(primaries, "sRGB"), _CODED_CURVES.get(curve, "sRGB"))
    return None if space == _SRGB else space


def to_srgb(image: Image.Image, space: Space | bytes | None) -> Image.Image:
    """Convert an 8-bit image to sRGB, and lay any transparent parts over a plain ground.

    `space` is the image's named colour space, the bytes of its ICC profile, or None for sRGB.
    """
    if image.mode in ("LA", "RGBA"):
        colours = to_srgb(image.convert(image.mode[:-1]), space)
        alpha = image.getchannel("A")
        ground = Image.new("RGB", image.size, _ground_for(colours, alpha))
        return Image.composite(colours, ground, alpha)
    if isinstance(space, Space):
        pixels = np.array(image.convert("RGB"))
        for top in range(0, len(pixels), _ROWS_AT_ONCE):
            pixels[top : top + _ROWS_AT_ONCE] = _converted(pixels[top : top + _ROWS_AT_ONCE], space)
        return Image.fromarray(pixels)
    transform = _srgb_transform(space, image.mode) if space else None
    return transform.apply(image) if transform else image.convert("RGB")


def _ground_for(colours: Image.Image, alpha: Image.Image) -> str:
    """Choose white to lie behind a picture, or dark grey if most of it would vanish on white."""
    is_light, opacity = np.asarray(colours).min(axis=2) >= _NEARLY_WHITE, np.asarray(alpha)
    n_light, n_all = opacity[is_light].sum(), opacity.sum()
    # A white page with rounded corners has a ground of its own.
    is_cut_out = opacity.mean() < _MOSTLY_OPAQUE * 255
    return _DARK_GROUND if is_cut_out and 2 * n_light > n_all else "white"


def _colour_codes(image: Image.Image, data: bytes) -> tuple[int, int] | None:
    if isinstance(image, JpegXlImage):
        return image.header.colour_codes
    if image.format in heif.FORMATS:
        return heif.Heif(data).colour_codes()
    chunks = png_chunks(data) if image.format == "PNG" else ()
    return next(((c[0], c[1]) for name, c in chunks if name == b"cICP" and len(c) == 4), None)


def _exif_says_adobe_rgb(image: Image.Image) -> bool:
    """Return whether the EXIF marks an image as Adobe RGB, for which cameras embed no profile.

    They give the interoperability index R03 of the DCF standard, or list the primaries.
    """
    try:
        tags = Image.Image.getexif(image)  # PNG's override of this method decodes the pixels.
        camera = tags.get_ifd(ExifTags.IFD.Exif)
        if (stated := camera.get(Tag.ColorSpace)) in (_EXIF_SRGB, _EXIF_ADOBE_RGB):
            return stated == _EXIF_ADOBE_RGB
        interop = tags.get_ifd(ExifTags.IFD.Interop) if ExifTags.IFD.Interop in camera else {}
        primaries = tuple(round(float(xy), 2) for xy in tags.get(Tag.PrimaryChromaticities, ()))
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return False
    index = interop.get(ExifTags.Interop.InteropIndex)
    return index == "R03" or primaries == _PRIMARIES["Adobe RGB"]


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except (ImageCms.PyCMSError, TypeError):  # damaged, or for another mode: viewers ignore it too
        return None


def _converted(pixels: NDArray[np.uint8], space: Space) -> NDArray[np.uint8]:
    to_xyz = _to_xyz(space.primaries)
    light = _light(np.linspace(0, 1, 256, dtype=np.float32), space.curve)[pixels]
    if space.curve == "HLG":  # as a display of 1,000 cd/m² shows the scene
        light *= 1000 / _REFERENCE_WHITE * (light @ to_xyz[1])[..., None] ** 0.2
    light = (light @ np.linalg.solve(_to_xyz("sRGB"), to_xyz).T).clip(0)
    if space.curve in _HDR_CURVES:
        light = _with_highlights_compressed(light)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(signal.clip(0, 1) * 255).astype(np.uint8)


def _light(signal: Light, curve: str) -> Light:
    """Convert a signal to linear light, where 1 is white. PQ and HLG follow ITU-R BT.2100."""
    match curve:
        case "PQ":
            root = signal ** (32 / 2523)
            ratio = (root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)
            return ratio ** (8192 / 1305) * (10_000 / _REFERENCE_WHITE)
        case "HLG":
            bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            return np.where(signal <= 0.5, signal**2 / 3, bright)
        case "Adobe RGB":
            return signal ** (563 / 256)
        case "sRGB":
            return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return signal


def _with_highlights_compressed(light: Light) -> Light:
    """Compress HDR highlights into the range below white.

    All channels of a pixel are scaled alike, so that a bright sky stays blue.
    """
    peak = light.max(axis=-1, keepdims=True).clip(_KNEE)
    excess = (peak - _KNEE) / (1 - _KNEE)
    return light * (_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak


def _to_xyz(primaries: str) -> Light:
    x, y = np.reshape([*_PRIMARIES[primaries], *_D65], (4, 2)).T
    xyz = np.array([x, y, 1 - x - y]) / y
    return (xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])).astype(np.float32)

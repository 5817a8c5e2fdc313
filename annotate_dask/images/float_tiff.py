"""TIFF files whose samples Pillow cannot hold, such as the floats of merged exposures."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

#: Pillow's mode for each value of TIFF's tag PhotometricInterpretation.
_MODES = {1: "L", 2: "RGB"}
_PREMULTIPLIED, _STRAIGHT = 1, 2
#: Float samples that all stay under this are taken as light levels, not as values from 0 to 255.
_BRIGHTEST_EXPOSURE = 32


class DeepTiff(TiffImagePlugin.TiffImageFile):
    """A TIFF image with 16, 32 or 64 bits a sample, which loads as 8-bit sRGB.

    Pillow reads the tags, and tifffile the samples.
    """

    def _setup(self) -> None:
        tags = self.tag_v2
        mode = _MODES.get(tags.get(Tag.PhotometricInterpretation, 0))
        if mode is None or tags.get(Tag.BitsPerSample, (1,))[0] not in (16, 32, 64):
            raise SyntaxError("unknown samples")
        self._alpha = tags.get(Tag.ExtraSamples, (0,))[0]
        self._mode = mode + "A" * (self._alpha in (_PREMULTIPLIED, _STRAIGHT))
        self._size = tags[Tag.ImageWidth], tags[Tag.ImageLength]
        if Tag.InterColorProfile in tags:
            self.info["icc_profile"] = tags[Tag.InterColorProfile]

    def load(self) -> Any:
        if self._im is None:
            self.im = Image.fromarray(self._pixels()).im
        return Image.Image.load(self)

    def _pixels(self) -> NDArray[np.uint8]:
        import imagecodecs
        import tifffile

        assert self.fp is not None
        self.fp.seek(0)
        with tifffile.TiffFile(self.fp) as file:
            page = file.pages.first
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, -1).reshape(self.height, self.width, -1)
        n_colours = len(self.mode.removesuffix("A"))
        colours = fractions_of_white(samples[..., :n_colours])
        alpha = fractions_of_white(samples[..., n_colours : len(self.mode)])
        if self._alpha == _PREMULTIPLIED:
            np.divide(colours, alpha, out=colours, where=alpha > 0)
        # The profile is usually linear, and its shadows would not survive in 8 bits.
        if n_colours == 3 and (profile := self.info.pop("icc_profile", None)):
            with suppress(imagecodecs.CmsError):
                colours = imagecodecs.cms_transform(
                    colours, profile, imagecodecs.cms_profile("srgb"), colorspace="rgb"
                )
        pixels = np.dstack([to_bytes(colours), to_bytes(alpha)])
        return pixels[..., 0] if self.mode == "L" else pixels


def fractions_of_white(samples: NDArray[Any]) -> NDArray[np.float32]:
    """Scale samples to the range 0 to 1, where 1 is white.

    Float and 32-bit formats do not say which value is white, so that is guessed from the samples.
    """
    values = np.nan_to_num(samples.astype(np.float32, order="C"), copy=False, posinf=0, neginf=0)
    brightest = values.max(initial=0)
    white = next((top for top in (1, 255, 65535) if brightest <= top), brightest)
    if samples.dtype.kind == "f" and white > 1:
        # A merged exposure has highlights far above white.
        if 2 * np.count_nonzero(values > 1) < np.count_nonzero(values > 0):
            white = 1
        elif brightest < _BRIGHTEST_EXPOSURE:
            white = brightest
    values /= white
    return values.clip(0, 1, out=values)


def to_bytes(fractions: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Convert values from 0 to 1 into 8-bit samples, clipping any outside that range."""
    return np.rint(fractions.clip(0, 1) * 255).astype(np.uint8)

"""JPEG XL files (ISO/IEC 18181), as a Pillow format. imagecodecs decodes the pixels.

That library gives no size, orientation or colour space without decoding, so the header is read
here.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile

from annotate_dask.images.containers import Parts, iso_boxes
from annotate_dask.images.float_tiff import to_bytes

FORMAT = "JXL"
_BARE, _BOXED = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
#: The ratios of width to height that a header can name, in place of stating the width.
_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_HEADER_BYTES, _LARGEST_METADATA = 1 << 12, 1 << 24
_ALPHA, _GREY, _XYB, _CUSTOM = 0, 1, 2, 2
#: JPEG XL has one number for the primaries of P3, where ITU-T H.273 has one for each white.
_P3, _DISPLAY_P3 = 11, 12


class Header(NamedTuple):
    """The stored size and EXIF orientation, and any bits a sample and colours by ITU-T H.273."""

    size: tuple[int, int]
    orientation: int = 1
    depth: int | None = None
    colour_codes: tuple[int, int] | None = None


def is_jpeg_xl(data: bytes) -> bool:
    """Return whether a file starts like one of the two forms of JPEG XL."""
    return data.startswith((_BARE, _BOXED))


def codestream(data: bytes) -> Iterator[memoryview]:
    """Yield the parts of a file that code its picture."""
    if data.startswith(_BARE):
        yield memoryview(data)
    for name, content in _boxes(data):
        if name in (b"jxlc", b"jxlp"):
            yield content[4:] if name == b"jxlp" else content


def metadata_boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and content of each ``Exif`` and ``xml`` box, unpacked if need be."""
    for name, content in _boxes(data):
        if name == b"brob" and content[:4] in (b"Exif", b"xml "):
            import imagecodecs

            name, packed = bytes(content[:4]), bytes(content[4:])
            # A damaged box stays as it is, so that its reader reports it.
            with suppress(imagecodecs.BrotliError):
                content = memoryview(imagecodecs.brotli_decode(packed, out=_LARGEST_METADATA))
        if name == b"Exif":
            yield name, bytes(content[4 + int.from_bytes(content[:4]) :])
        elif name == b"xml ":
            yield name, bytes(content)


class JpegXlImage(ImageFile.ImageFile):
    """The first frame of a JPEG XL file, which loads with 8 bits a sample, not yet turned."""

    format, format_description = FORMAT, "JPEG XL"

    def _open(self) -> None:
        assert self.fp is not None
        self._data = self.fp.read()
        self.header = read_header(self._data)
        self._size, self._mode = self.header.size, "RGB"

    def load(self) -> Any:
        if self._im is None:
            import imagecodecs

            samples = imagecodecs.jpegxl_decode(self._data, 0, keeporientation=True, numthreads=1)
            if samples.shape[:2] != (self.height, self.width):  # Extra channels come as planes.
                samples = np.moveaxis(samples, 0, -1)[..., : 3 if len(samples) > 2 else 1].squeeze()
            is_float, depth = samples.dtype.kind == "f", self.header.depth or 8 * samples.itemsize
            if is_float or depth != 8:
                samples = to_bytes(samples / np.float32(1 if is_float else 2**depth - 1))
            image = Image.fromarray(samples)
            self.im, self._mode = image.im, image.mode
        return Image.Image.load(self)


def _boxes(data: bytes) -> Parts:
    return iso_boxes(memoryview(data if data.startswith(_BOXED) else b""))


class _Bits:
    """Reads the fields of a header, whose bits are packed from the lowest up."""

    def __init__(self, data: bytes) -> None:
        self._value, self._left = int.from_bytes(data, "little"), 8 * len(data)

    def __call__(self, n: int = 1) -> int:
        if n > self._left:
            raise SyntaxError("the header is cut short")
        field, self._value, self._left = self._value % (1 << n), self._value >> n, self._left - n
        return field

    def number(self, *forms: tuple[int, int]) -> int:
        """Read a number in one of four `forms`, each of which is an offset and a count of bits."""
        offset, n = forms[self(2)]
        return offset + self(n)

    def choice(self) -> int:
        """Read the value of an enumeration."""
        return self.number((0, 0), (1, 0), (2, 4), (18, 6))


def read_header(data: bytes) -> Header:
    """Read a file's header. Raises `SyntaxError`, as Pillow expects, if it is cut short."""
    start = b"".join(part[:_HEADER_BYTES] for part in codestream(data))
    bits = _Bits(start[len(_BARE) : _HEADER_BYTES])
    header = Header(_size(bits))
    if bits():  # All is as by default.
        return header
    if bits():
        header = header._replace(orientation=1 + bits(3))
        if bits():  # a size at which to show it
            _size(bits)
        if bits() or bits():  # A preview or an animation follows, whose colours are taken as sRGB.
            return header
    header = header._replace(depth=_depth(bits))
    bits()
    for _ in range(bits.number((0, 0), (1, 0), (2, 4), (1, 12))):
        if not bits():  # This extra channel is not plain alpha.
            kind = bits.choice()
            _depth(bits)
            bits.number((0, 0), (3, 0), (4, 0), (1, 3))
            bits(8 * bits.number((0, 0), (0, 4), (16, 5), (48, 10)))
            if kind != _ALPHA:
                return header
            bits()
    bits()
    # The colours may be sRGB by default, or have a profile, no primaries or their own white.
    if bits() or bits() or bits.choice() in (_GREY, _XYB) or bits.choice() == _CUSTOM:
        return header
    if (primaries := bits.choice()) == _CUSTOM or bits():  # The last bit announces a gamma.
        return header
    primaries = _DISPLAY_P3 if primaries == _P3 else primaries
    return header._replace(colour_codes=(primaries, bits.choice()))


def _size(bits: _Bits) -> tuple[int, int]:
    in_eighths = bits()

    def side() -> int:
        return 8 * (1 + bits(5)) if in_eighths else bits.number((1, 9), (1, 13), (1, 18), (1, 30))

    height, ratio = side(), bits(3)
    return height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side(), height


def _depth(bits: _Bits) -> int:
    if not bits():
        return bits.number((8, 0), (10, 0), (12, 0), (1, 6))
    depth = bits.number((32, 0), (16, 0), (24, 0), (1, 6))
    bits(4)  # the length of the floats' exponent
    return depth


Image.register_open(FORMAT, JpegXlImage, is_jpeg_xl)

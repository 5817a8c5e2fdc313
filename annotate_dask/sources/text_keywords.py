"""The labels in the text files beside a photo: a list of words, YOLO's lines, or VOC's XML."""

import hashlib
from typing import NamedTuple

from annotate_dask.io import limits
from annotate_dask.io.text import decode_text
from annotate_dask.keywords import distinct
from annotate_dask.metadata.photo_groups import TEXT_SUFFIX, XML_SUFFIX
from annotate_dask.sources.caption_tags import listed_keywords
from annotate_dask.sources.datasets.annotations import Annotation
from annotate_dask.sources.datasets.voc import read_voc
from annotate_dask.sources.datasets.yolo import label_stamps, read_yolo

#: A part of each stored stamp. Raise it when the reading changes, so that all files are read again.
_READER_VERSION = 3


class TextLabels(NamedTuple):
    """What a text file says of its photo. The words of the `annotations` are among the keywords."""

    keywords: tuple[str, ...]
    annotations: tuple[Annotation, ...] = ()


def is_text_file(url: str) -> bool:
    """Return whether one of a photo's files is a text file, and not an image or a sidecar."""
    return url.lower().endswith((TEXT_SUFFIX, XML_SUFFIX))


def text_labels(
    url: str, data: bytes, separator: str | None = None, encoding: str | None = None
) -> TextLabels:
    """Return the labels in `data`, which is the content of the text file at `url`.

    Raises `InputError`, to which the caller adds the file's name.
    """
    if url.lower().endswith(XML_SUFFIX):
        limits.check_xml(data)
        return _of_annotations(read_voc(data, encoding))
    text = decode_text(data, encoding)
    limits.SHAPES.check(max(map(text.count, "\n\r")))
    if (annotations := read_yolo(url, text.splitlines(), encoding)) is not None:
        return _of_annotations(annotations)
    # Taking a list apart is slow, so one that is far too long is refused by its separators alone.
    limits.KEYWORDS.check(sum(map(text.count, [separator] if separator else ",;")) // 10)
    limits.check_keywords(keywords := listed_keywords(text, separator))
    return TextLabels(tuple(keywords))


def text_stamp(
    url: str, stamp: str, separator: str | None = None, encoding: str | None = None
) -> str:
    """Return the file's own `stamp`, extended by all else that its labels depend on."""
    others = [] if url.lower().endswith(XML_SUFFIX) else label_stamps(url)
    rest = ascii((_READER_VERSION, separator, encoding, others))
    return f"{stamp}:{hashlib.blake2b(rest.encode(), digest_size=8).hexdigest()}"


def _of_annotations(annotations: list[Annotation]) -> TextLabels:
    return TextLabels(distinct(one.keyword for one in annotations), tuple(annotations))

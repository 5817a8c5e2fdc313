"""The names of a dataset's splits, which are its parts for training, validation and testing."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from annotate_dask.keywords import normalise

TRAIN, VALIDATION, TEST = "train", "val", "test"

_SPELLINGS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}


def usual_split(name: str) -> str | None:
    """Return "train", "val" or "test" if `name` is a spelling of one of them, or else None."""
    return _SPELLINGS.get(normalise(name))


def split_named(name: str) -> str | None:
    """Return a split's name as the catalogue stores it, or None if the name is blank."""
    return usual_split(name) or name.strip() or None


def split_among_words(name: str) -> str | None:
    """Return the split in a name such as ``imagenet-train-0042.tar``, if it has just one."""
    splits = set(filter(None, map(usual_split, _words(name))))
    return splits.pop() if len(splits) == 1 else None


class SplitFolders:
    """Tells which of a dataset's `folders`, given as relative paths, are its splits.

    A folder `train` may also hold photos of trains. So it is a split only beside another one, as
    `seg_train` is beside `seg_test`, or if it is all that its dataset or its split has.
    """

    def __init__(self, folders: Iterable[str]) -> None:
        children: dict[str, set[str]] = defaultdict(set)
        for folder in folders:
            while folder:
                folder, name = posixpath.split(folder)
                children[folder].add(name)
        self._splits: dict[str, str] = {}
        for parent, names in sorted(children.items()):
            alike: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
            for name in names:
                if split := split_among_words(name):
                    rest = tuple(word for word in _words(name) if not usual_split(word))
                    alike[rest][posixpath.join(parent, name)] = split
            for rest, own in alike.items():
                is_alone = len(names) == 1 and (parent in self._splits or not (parent or rest))
                if len(set(own.values())) > 1 or (is_alone and own.keys() <= children.keys()):
                    self._splits |= own

    def __bool__(self) -> bool:
        return bool(self._splits)

    def parts_of(self, image: str) -> tuple[str | None, list[str]]:
        """Return the split of the image at a relative path, and the names of its other folders."""
        names, split, others = image.split("/")[:-1], None, []
        for depth, name in enumerate(names, start=1):
            if own := self._splits.get("/".join(names[:depth])):
                split = split or own
            else:
                others.append(name)
        return split, others


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", normalise(name))

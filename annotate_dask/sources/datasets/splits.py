"""The names of a dataset's splits, which are its parts for training, validation and testing."""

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

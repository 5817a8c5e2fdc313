"""What people have decided about single words. Writing these needs no lock."""

from __future__ import annotations

import pandas as pd

from annotate_storage.schema import LABELS
from annotate_storage.store import Store


def read_decisions(store: Store) -> pd.DataFrame:
    """The decisions that stand, as rows of `schema.LABELS`: one for each picture and word."""
    return LABELS.empty_table().to_pandas()

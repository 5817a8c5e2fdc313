"""The estimators whose pickles are frozen, and what is asked of them."""

import numpy as np

from annotate_dask import RSTM, RelevanceModel, TagProp, TranslationModel
from released.archive import data_of

ESTIMATORS = {
    "RSTM": RSTM(),
    "TranslationModel": TranslationModel(),
    "TranslationModel-backward": TranslationModel("backward"),
    "RelevanceModel": RelevanceModel(),
    "TagProp": TagProp(20),
    "TagProp-descriptors": TagProp(20, descriptors=[(12, "chi2"), (6, "l1"), (4, "l2")]),
}
N_WORDS = 8


def pickle_of(name):
    return data_of(1) / "pickles" / f"{name}.pickle"


def opinion(estimator, blobs):
    """Its scores, its parameters and its public attributes."""
    public = (name for name in vars(estimator) if name.endswith("_") and name[0] != "_")
    return {
        "scores": estimator.predict_proba(np.array(blobs)).tolist(),
        "parameters": {name: repr(value) for name, value in estimator.get_params().items()},
        "attributes": {name: np.asarray(getattr(estimator, name)).tolist() for name in public},
    }

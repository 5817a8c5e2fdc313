"""The default model."""

from annotate_dask.annotators.base import Annotator, Fitted
from annotate_dask.annotators.propagation import fit_tagprop
from annotate_dask.annotators.training import Training


def fit_auto(training: Training) -> Fitted[Annotator]:
    return training.once(fit_tagprop)

"""The models that `--model` names, each of which applies `annotate_dask.models` to a store.

`annotate_dask.models` has the mathematics, on plain arrays. An annotator reads a batch's
descriptors, passes them to such a model, and can be stored. `registry` lists the names.
"""

"""The named models: each joins the methods of `annotate_dask.models` to a store's descriptors."""

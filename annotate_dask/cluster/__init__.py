"""Where the work runs: Dask workers, and the stored data that they read."""

"""Running a stage's tasks, in this process or on Dask workers, and reporting their progress."""

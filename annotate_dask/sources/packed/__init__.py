"""Datasets whose images are packed into a few large files: tar shards, and Parquet files."""

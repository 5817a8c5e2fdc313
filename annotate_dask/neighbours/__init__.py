"""Nearest-neighbour search and near-duplicate detection, without comparing all pairs.

`projection` turns `descriptors` into short embeddings. An `index` over those gives each query a
shortlist, and `table` measures the exact distances to the rows on it.
"""

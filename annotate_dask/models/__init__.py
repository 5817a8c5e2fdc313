"""The learning methods and their metrics, written on plain arrays.

Nothing here reads a store or an image file. `annotate_dask.annotators` connects these methods to a
store's descriptors, and docs/reference/methods.md explains the mathematics.

A *log score* is the logarithm of a model's uncalibrated score, which lies between 0 and 1. A score
is *out of fold*, or *held out*, if it was computed without the labels of its own image.
"""

"""Numerical building blocks for all models: array helpers, map-reduce, k-means and PCA."""

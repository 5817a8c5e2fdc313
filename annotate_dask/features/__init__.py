"""Backbones, which turn pictures and texts into descriptors, and reading the stored descriptors.

Other packages use `backbones`, `registry` and `batch`, and never a particular network.
"""

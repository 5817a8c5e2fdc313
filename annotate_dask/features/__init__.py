"""Segmentation and descriptors: one image in, arrays out."""

"""The `classic` backbone: the papers' hand-made descriptors, which need no downloaded weights."""

"""The hand-made descriptors of the papers."""

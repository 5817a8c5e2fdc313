"""Near neighbours without an all-pairs step: a shortlist from an index, then exact distances."""

"""A store's results, in the formats of other programs. None of this needs a cluster."""

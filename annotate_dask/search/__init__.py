"""Questions to a trained store. None of them starts a cluster."""

"""Search a trained store, find its duplicates, and explain its answers, without a cluster."""

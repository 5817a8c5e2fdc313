"""The models of the two papers, on plain arrays."""

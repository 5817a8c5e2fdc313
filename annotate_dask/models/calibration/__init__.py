"""Turning scores into probabilities, and probabilities into suggested words."""

"""Calibration: turning a model's scores into probabilities, and those into suggested words."""

"""The methods, one module each, on plain arrays."""

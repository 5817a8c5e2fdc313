"""Adapters that present the files of an older store in today's format."""

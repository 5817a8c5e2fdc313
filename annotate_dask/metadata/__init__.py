"""The XMP round trip: reading photos' metadata and sidecars, and writing keywords back to them."""

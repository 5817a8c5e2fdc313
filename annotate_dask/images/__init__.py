"""The formats of image files: opening them, decoding their pixels, and identifying a picture."""

"""The export that writes a store's keywords into a photo library's sidecars and photos."""

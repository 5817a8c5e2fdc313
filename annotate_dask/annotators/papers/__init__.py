"""The papers' models, joined to a store's descriptors."""

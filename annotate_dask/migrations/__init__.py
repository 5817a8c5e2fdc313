"""Support for the models, features and sidecars that earlier releases wrote.

The rest of the package knows today's format alone. Each module here presents one kind of old data
in today's shape, and is called from the place that opens such data. The store's own files are
adapted in `annotate_storage.migrations`.
"""

"""All that exists only because of the models, features and sidecars of earlier releases.

The rest of the package knows today's format alone. Each module here presents one kind of old
thing in today's shape, and is called from the place that opens that kind of thing. The store's
own files are adapted in `annotate_storage.migrations`.
"""

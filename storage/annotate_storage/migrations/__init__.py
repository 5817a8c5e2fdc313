"""Adapters that present the files of an older store in today's format.

Format 1 is that of version 0.1.0, and format 2 that of version 0.2.0. The adapters work in
memory, so a store that is read-only opens too. The first command that writes stores the manifest
and the catalogue in today's format. Records never change, so a store of today's format may still
hold shards or an index of an older one. Those are recognised by their content.
"""

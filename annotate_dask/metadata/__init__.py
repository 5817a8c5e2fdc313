"""The XMP round trip: reading photos' metadata and sidecars, and writing keywords back to them.

Reading starts at `read`. `embedded` finds the metadata blocks in a file, `read_fields` and
`keyword_fields` interpret them, and `reconcile` weighs an image against its sidecars.

Writing starts at `sidecars` and `write_into_photo`. `keywords_to_write` chooses the keywords,
`merge` puts them into an XMP packet, and `provenance` records which of them are ours.
"""

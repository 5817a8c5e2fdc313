"""The XMP round trip: reading photos' metadata and sidecars, and writing keywords back to them.

XMP is the XML in which photo programs keep keywords, dates and ratings. A *packet* of it lies
within an image file, or in a *sidecar* file beside it. Other programs edit the same packets between
our exports, so the hard part is to replace what we wrote and nothing that a person wrote.

Reading starts at `read`. `embedded` finds the metadata blocks in a file, `read_details` and
`keyword_fields` interpret them, and `reconcile` weighs an image against its sidecars.

Writing starts at `sidecars` and `write_into_photo`. `keywords_to_write` chooses the keywords,
`merge` puts them into a packet, and `provenance` records which of them are ours.

These terms are used throughout:

- A *keyword* is a path such as ``Animals|Dog``. Programs respell keywords, so they are compared by
  their *normalised names*: see `keywords.last_name` and `keywords.names_in`.
- A *suggestion* is a predicted keyword. It is written under the branch ``annotate-dask|``.
- An *echo* is the bare name of a suggestion in the flat keyword field, which is written for
  programs that read no hierarchy.
- A *copy* is a person's keyword that an export repeated in another field or file. Programs read
  only the first field that they find, so what we write would otherwise hide that keyword.
- *Records* are our own XMP fields, which say what an export added.
- A keyword is *declined* if an export wrote it and a person then deleted it in a photo program.
"""

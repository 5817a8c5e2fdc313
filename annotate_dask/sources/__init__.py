"""The collections that users point us at: folders of photos, single images and tables.

`base` has the protocol that each kind of source follows, `registry` lists the kinds, and
`listing.read_source` is where a command starts. No other package asks what kind a source is.
"""

"""The catalogues of Lightroom Classic, digiKam and darktable, as sources.

Start at `source`. Each program has a module with its queries, and `program` says what those return.
`database` reads the file, `photo_folders` finds the photos, and `tags` chooses people's keywords.
"""

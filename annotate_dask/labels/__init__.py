"""The words of a store, and the labels that say which picture shows which word.

`vocabulary` turns keywords into words, `table` resolves the sources' keywords and people's answers
into labels, and `training_set` selects what a model learns from.
"""

"""The annotators for the papers' models: translation, relevance, TagProp, SegProp and tokens."""

"""Read one consistent state of a store: its catalogue, labels, descriptors, scores and models.

Start at `snapshot.Snapshot`. `collection.Collection` adds the scores that search and review need,
and `predictor.Predictor` turns scores into suggested words and regions.
"""

"""Searching a collection in one call."""

from annotate_dask.search.ranking import Ranking


def rank(collection, query, limit, similarity=None):
    return Ranking(collection, query, similarity=similarity).hits(limit)

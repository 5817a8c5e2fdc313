"""Searching a collection in one call."""

from annotate_dask.search.ranking import Ranking


def rank(collection, query, limit, likeness=None):
    return Ranking(collection, query, likeness=likeness).hits(limit)

"""Telling whether a store of format 2 lacks a text-image network because a download failed.

Today's manifest records that as `awaits_language`, but that of format 2 does not.
"""

from annotate_dask.features import registry
from annotate_storage import Store
from annotate_storage.feature_list import FeatureList
from annotate_storage.runs import latest_runs
from annotate_storage.schema import Manifest

#: A part of the note that version 0.2.0 left in the record of such a store's first run.
_NO_LANGUAGE = "weights could not be downloaded"


def awaits_language(store: Store, manifest: Manifest) -> bool:
    """Tell whether the store is still waiting for the download of its text-image network.

    If the manifest does not record that, it is worked out from the notes of past runs.
    """
    if manifest.awaits_language is not None or manifest.feature_set != registry.WITHOUT_LANGUAGE:
        return bool(manifest.awaits_language)
    # A store that has had language since has dropped it on purpose.
    if registry.has_language(FeatureList(tuple(store.children(registry.FOLDER)))):
        return False
    return any(_NO_LANGUAGE in note for run in latest_runs(store) for note in run.notes)

"""Export the store's vocabulary as a keyword list, which Lightroom and Bridge can import."""

from annotate_dask.errors import InputError
from annotate_dask.export.request import ExportRequest
from annotate_dask.metadata.keyword_list import write_keyword_list


def export_keyword_list(request: ExportRequest) -> None:
    """Write every word under its parents, with its synonyms. `--words` reads the file back."""
    if request.source or request.only is not None:
        raise InputError("a keyword list has the words of the whole store, and no images to choose")
    words = request.snapshot.labels().vocabulary.as_list()
    with request.open_file() as file:
        file.write(write_keyword_list(words).encode())
    if request.out:
        n = len(words.keywords)
        request.say(f"Wrote {n:,} word{'s' * (n != 1)} to {request.out}")

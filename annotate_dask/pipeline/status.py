"""What a store holds."""

from __future__ import annotations

from typing import Any

from annotate_storage import Store
from annotate_storage.catalogue import Catalogue, among
from annotate_storage.versions import read_card


def status(store: Store) -> dict[str, Any]:
    manifest = store.manifest()
    catalogue = Catalogue.read(store, manifest)
    files = catalogue.files.drop_duplicates("url", keep="last")
    readable, skipped = files[files.picture.notna()], files[files.picture.isna()]
    cards = {name: read_card(store, version) for name, version in manifest.models.items()}
    default = cards.get(manifest.default_model or "")
    return {
        "store": store.location,
        "format": manifest.format,
        "features": manifest.feature_set,
        "settings": manifest.settings,
        "sources": {s: int(n) for s, n in catalogue.readable.groupby("source").size().items()},
        "images": len(readable),
        "labelled": int(among(readable.picture, catalogue.labels.picture).sum()),
        "indexed": catalogue.readable.url[catalogue.readable.indexed].nunique()
        if manifest.index
        else 0,
        "vocabulary": default.vocabulary if default else [],
        "words": [word.model_dump() for word in default.words] if default else [],
        "default_model": manifest.default_model,
        "models": {
            name: {
                "version": card.version,
                "images": card.images,
                "map": card.mean_average_precision,
            }
            for name, card in cards.items()
        },
        "skipped": [{"image": file.image, "reason": file.problem} for file in skipped.itertuples()],
        "last_run": store.read_run(manifest.last_run).model_dump() if manifest.last_run else None,
    }

"""Measuring, on a collection's own pictures, the constants of a network that has no fitted ones.

Every network has its own scale of cosines. Each constant that has such a scale is a multiple of
something that can be measured without labels, such as the spread of the cosines between patches.
The multiples are those at which the default networks do best. The other constants apply to
embeddings that are centred and scaled for each collection, and so hold for any network.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import TypeVar

import numpy as np
from scipy.special import logsumexp

from annotate_dask.errors import UnreadableImage
from annotate_dask.features.fitted_constants import (
    DINOV2_SMALL,
    DINOV2_SMALL_SCALES,
    SIGLIP2_BASE,
    SIGLIP2_BASE_SCALES,
    BackboneConstants,
    LanguageScales,
    PatchScales,
)
from annotate_dask.features.language_features import language_columns
from annotate_dask.features.network import Network, NetworkFeatures, Tokens
from annotate_dask.features.patch_features import image_descriptors
from annotate_dask.features.text_encoder import USUAL_TEXTS, TextEncoder
from annotate_dask.models.constants import Line
from annotate_dask.numerics.arrays import Float32s, Pixels, unit_rows
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.sources.pictures import decode_file
from annotate_dask.sources.registry import reading_together

S = TypeVar("S", PatchScales, LanguageScales)

#: The number of pictures that are measured in each part of the sample.
PICTURES_PER_PART = 2
#: A picture is compared with a view of it that lacks this share of its height and of its width.
CROPPED_SHARE = 0.15
#: A scale is held within this factor of the default network's, in case the pictures are all blank.
LARGEST_RATIO = 20
#: Pairs of words that mean the same.
SYNONYMS = (
    *(("sofa", "couch"), ("car", "automobile"), ("sea", "ocean"), ("bicycle", "bike")),
    *(("stone", "rock"), ("aeroplane", "aircraft"), ("forest", "woods"), ("child", "kid")),
    *(("shop", "store"), ("road", "street"), ("rabbit", "bunny"), ("autumn", "fall")),
)
#: The language constants that are cosines between two texts.
_BETWEEN_TEXTS = (
    *("same_meaning_cosine", "same_thing_cosine", "related_cosine", "synonym_cosine"),
    *("first_name_cosine", "workflow_cosine"),
)


def measure_constants(
    encoder: NetworkFeatures,
    network: Network,
    texts: TextEncoder | None,
    sample: Sharded[list[str]],
) -> BackboneConstants:
    """Run a network on a few of the `sample`'s images, and return its constants."""
    parts = sample.collect("read-sample", _first_readable, encoder.decode_size)
    if not (photos := list(chain.from_iterable(parts))):
        raise UnreadableImage("no image can be decoded")
    whole, cropped = (
        network(list(map(encoder.network_input, own))) for own in (photos, map(crop, photos))
    )
    if texts:
        constants = language_constants(language_scales(whole, cropped, texts))
    else:
        constants = patch_constants(patch_scales(whole, cropped))
    return constants.model_copy(update={"measured_on": len(photos)})


def crop(rgb: Pixels) -> Pixels:
    """Cut off a picture's top and left, as the next frame of a series might."""
    return rgb[int(CROPPED_SHARE * rgb.shape[0]) :, int(CROPPED_SHARE * rgb.shape[1]) :]


def patch_scales(whole: Sequence[Tokens], cropped: Sequence[Tokens]) -> PatchScales:
    """Measure a vision network, from its tokens for some pictures and for their `crop`."""
    views = (np.array([[*image_descriptors(t).values()] for t in own]) for own in (whole, cropped))
    patches = [unit_rows(own.patches.reshape(-1, own.patches.shape[-1])) for own in whole]
    centre = np.concatenate(patches).mean(axis=0)
    spreads = [np.std(own @ own.T) for own in (unit_rows(own - centre) for own in patches)]
    return PatchScales(_crop_distance(*views), float(np.median(spreads)))


def patch_constants(scales: PatchScales) -> BackboneConstants:
    """Return the constants of a vision network that has these scales."""
    ratios = _ratios(scales, DINOV2_SMALL_SCALES)
    similarity, regions = DINOV2_SMALL.similarity, DINOV2_SMALL.regions
    assert similarity
    assert regions
    temperatures = {
        name: value * ratios.patch_spread for name, value in regions if name.endswith("temperature")
    }
    series = {"series_distance": similarity.series_distance * ratios.crop_distance}
    return BackboneConstants(
        similarity=similarity.model_copy(update=series),
        teaching=DINOV2_SMALL.teaching,
        regions=regions.model_copy(update=temperatures),
    )


def language_scales(
    whole: Sequence[Tokens], cropped: Sequence[Tokens], encoder: TextEncoder
) -> LanguageScales:
    """Measure an image-and-text network, by how everyday words match some pictures."""
    assert SIGLIP2_BASE.language
    words, usual = encoder.vectors(USUAL_TEXTS), SIGLIP2_BASE.language
    views = [unit_rows(np.array([tokens.whole for tokens in own])) for own in (whole, cropped)]
    by_picture = views[0][:, 0] @ words.T
    by_region = [unit_rows(language_columns(own)["language_regions"]) @ words.T for own in whole]
    region_spread = max(float(np.concatenate(by_region).std()), 1e-6)
    sharpness = usual.region_sharpness * SIGLIP2_BASE_SCALES.region_spread / region_spread
    best = np.array([logsumexp(sharpness * own, axis=0) for own in by_region]) / sharpness
    matches = best + usual.picture_weight * by_picture
    between_words = (unit_rows(words) @ unit_rows(words).T)[np.triu_indices(len(words), 1)]
    pairs = unit_rows(encoder.vectors([*chain(*SYNONYMS)])).reshape(len(SYNONYMS), 2, -1)
    return LanguageScales(
        crop_distance=_crop_distance(*views),
        picture_spread=float(by_picture.std()),
        region_spread=region_spread,
        match_spread=float(matches.std()),
        usual_match=float(matches.mean()),
        unrelated_cosine=float(np.quantile(between_words, 0.95)),
        synonym_cosine=float(np.median(np.vecdot(pairs[:, 0], pairs[:, 1]))),
    )


def language_constants(scales: LanguageScales) -> BackboneConstants:
    """Return the constants of an image-and-text network that has these scales."""
    assert SIGLIP2_BASE.language
    usual, reference = SIGLIP2_BASE.language, SIGLIP2_BASE_SCALES
    ratios = _ratios(scales, reference)
    unit = usual.unit * ratios.match_spread
    shift = scales.usual_match / unit - reference.usual_match / usual.unit
    picture_slope = usual.by_picture.slope * ratios.match_spread / ratios.picture_spread
    # A threshold keeps its place between unrelated words, synonyms and the very same word. Synonyms
    # that a network cannot tell from unrelated words must not bring the thresholds down to those.
    synonyms = max(scales.synonym_cosine, (2 * scales.unrelated_cosine + 1) / 3)
    known = reference.unrelated_cosine, reference.synonym_cosine, 1
    cosines = {
        name: float(np.interp(getattr(usual, name), known, (scales.unrelated_cosine, synonyms, 1)))
        for name in _BETWEEN_TEXTS
    }
    measured = {
        "unit": unit,
        "region_sharpness": usual.region_sharpness / ratios.region_spread,
        "by_name": Line(usual.by_name.slope, usual.by_name(-shift)),
        "by_picture": Line(picture_slope, usual.by_picture.intercept),
        "usual_match": usual.usual_match + shift,
        "usual_backdrop": usual.usual_backdrop * ratios.region_spread / ratios.match_spread,
        "descriptor_weight": usual.descriptor_weight / ratios.crop_distance**0.5,
    }
    return BackboneConstants(language=usual.model_copy(update=measured | cosines))


def _ratios(scales: S, reference: S) -> S:
    ratios = np.clip(np.divide(scales, reference), 1 / LARGEST_RATIO, LARGEST_RATIO)
    return type(scales)(*ratios.tolist())


def _crop_distance(whole: Float32s, cropped: Float32s) -> float:
    """Return the typical cosine distance of unit vectors (n_pictures, n_vectors, width)."""
    return float(np.median(1 - np.vecdot(whole, cropped).mean(axis=1)))


def _first_readable(urls: list[str], size: int) -> list[Pixels]:
    photos: list[Pixels] = []
    with reading_together(islice(urls, PICTURES_PER_PART)):
        for url in urls:
            with suppress(UnreadableImage):  # Describing meets the same fault, and reports it.
                photos.append(decode_file(url, size).rgb)
            if len(photos) == PICTURES_PER_PART:
                break
    return photos

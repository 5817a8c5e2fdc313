"""Both towers against transformers: on tiny random weights, and on the real ones if at hand."""

import shutil

import numpy as np
import pytest
from PIL import Image
from sentencepiece import SentencePieceProcessor
from skimage import data

from annotate_dask.errors import InputError
from annotate_dask.features.backbones import Backbone
from annotate_dask.features.language_features import N_REGIONS
from annotate_dask.features.siglip2.picture_encoder import Siglip2Features
from annotate_dask.features.siglip2.text_encoder import Siglip2TextEncoder
from annotate_dask.features.siglip2.weights import SIGLIP2
from annotate_dask.numerics.arrays import unit_rows
from annotate_dask.settings import Settings
from annotate_storage import Store
from harness import real_weights

PHOTOS = [data.chelsea(), data.astronaut(), data.coffee()[100:300]]
TEXTS = ["Cow", "ein rotes Auto im Schnee", "牛", "a man  riding 2 bicycles!", "very " * 99]


@pytest.fixture(scope="module", params=["tiny", "real"])
def weights(request, tiny):
    if request.param == "real":
        return real_weights(SIGLIP2)
    return SIGLIP2.locate(tiny["siglip2_model"])


@pytest.fixture(scope="module")
def reference(weights):
    torch = pytest.importorskip("torch")
    with torch.inference_mode():
        yield torch, pytest.importorskip("transformers").SiglipModel.from_pretrained(weights.folder)


def prepared(weights, precision="auto", describing="thorough"):
    is_real = weights.revision == SIGLIP2.default_revision
    model = SIGLIP2.default_model if is_real else str(weights.folder)
    settings = Settings(siglip2_model=model, siglip2_precision=precision, describing=describing)
    return Siglip2Features.prepare(None, settings)


@pytest.fixture(scope="module")
def shipped(weights):
    return prepared(weights)


def embed(encoder, photo):
    """The picture's unit vector, and then each patch's."""
    whole, patches = encoder.embed([photo])[0]
    return unit_rows(np.vstack([whole, *patches]))


def test_pictures_agree_with_transformers(weights, shipped, reference):
    (torch, model), exact = reference, prepared(weights, "float32")
    head, width = model.vision_model.head, model.config.vision_config.hidden_size
    for photo in PHOTOS:
        square = np.asarray(
            Image.fromarray(photo).resize((exact.side,) * 2, Image.Resampling.BILINEAR)
        )
        output = model.vision_model(torch.tensor(square / 127.5 - 1).float().permute(2, 0, 1)[None])
        values = output.last_hidden_state[0] @ head.attention.in_proj_weight[-width:].T
        values = head.attention.out_proj(values + head.attention.in_proj_bias[-width:])
        patches = values + head.mlp(head.layernorm(values))
        expected = unit_rows(torch.cat([output.pooler_output, patches]).numpy())
        np.testing.assert_allclose(embed(exact, photo), expected, atol=2e-3)
        cosines = (embed(shipped, photo) * expected).sum(axis=1)
        assert cosines[0] > 0.98
        assert cosines[1:].mean() > 0.96


def test_merging_tokens_changes_the_real_network_little():
    weights = real_weights(SIGLIP2)
    thorough, balanced = (prepared(weights, describing=own) for own in ("thorough", "balanced"))
    for photo in PHOTOS:
        merged = embed(balanced, photo)
        cosines = (merged * embed(thorough, photo)).sum(axis=1)
        assert len(np.unique(merged[1:], axis=0)) == 72
        assert cosines[0] > 0.94
        assert cosines[1:].mean() > 0.75


def test_texts_agree_with_transformers(weights, shipped, reference, tmp_path):
    (torch, model), store = reference, Store.at(tmp_path)
    length = model.config.text_config.max_position_embeddings
    if (weights.folder / "tokenizer.json").exists():
        tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(
            weights.folder
        )
        options = {"padding": "max_length", "truncation": True, "max_length": length}
        ids = tokenizer([text.lower() for text in TEXTS], **options).input_ids
    else:
        pieces = SentencePieceProcessor(str(weights.folder / "tokenizer.model"))
        ids = [
            [*pieces.encode(text.lower())[: length - 1], 1, *[0] * length][:length]
            for text in TEXTS
        ]
    expected = unit_rows(model.text_model(torch.tensor(ids)).pooler_output.numpy())
    backbone = Backbone(store, "siglip2")
    shipped.write_text_encoder(backbone.text_record)
    assert (Siglip2TextEncoder(backbone.text_record).plain_vectors(TEXTS) * expected).sum(
        axis=1
    ).min() > 0.99


@pytest.mark.parametrize(
    "photo", [data.coffee(), np.zeros((1, 900, 3), np.uint8)], ids=["photo", "flat"]
)
def test_each_patch_is_in_a_region_like_it(shipped, photo):
    columns = shipped.descriptors([shipped.segment(photo)])[0]
    regions = unit_rows(columns["language_regions"])
    assert 1 <= len(regions) <= N_REGIONS
    assert (regions[columns["language_map"]] * embed(shipped, photo)[1:]).sum(axis=1).mean() > 0.85


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.model", None, "tokenizer.model: No such file"),
        ("config.json", '{"model_type": "siglip"}', "not the configuration of a SigLIP"),
        (
            "config.json",
            '{"model_type": "siglip2", "text_config": {}, "vision_config": {}}',
            "fixed",
        ),
        ("model.safetensors", "cut short", "cannot be read"),
    ],
)
def test_a_bad_folder(tiny, tmp_path, file, content, message):
    folder = shutil.copytree(tiny["siglip2_model"], tmp_path / "weights")
    (folder / file).unlink() if content is None else (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        prepared(SIGLIP2.locate(str(folder)))

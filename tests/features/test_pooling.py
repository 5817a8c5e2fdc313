import numpy as np
from numpy.testing import assert_allclose

from annotate_dask.features.network import Tokens
from annotate_dask.features.patch_features import image_descriptors


def test_a_small_thing_counts_as_much_as_a_wide_one():
    sky, bird, *class_tokens = 5 * np.eye(6, dtype=np.float32)
    patches = np.tile(sky, (4, 5, 1))
    patches[1, 2] = bird
    descriptors = image_descriptors(Tokens(np.array(class_tokens), patches))
    assert_allclose(descriptors["contents"], (sky + bird) / np.hypot(5, 5), atol=0.01)
    assert_allclose(descriptors["look"], class_tokens[0] / 5)
    assert_allclose(descriptors["subject"], class_tokens[-1] / 5)

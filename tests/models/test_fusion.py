import numpy as np
import pytest
from scipy.special import log_expit

from annotate_dask.models.auto.fusion import Fusion, fit_fusion
from harness import CONSTANTS, examples_of, in_parts

LANGUAGE = CONSTANTS.language
RNG = np.random.default_rng(0)
#: Words 0 to 2 have telling names, 3 an idle one, 4 a misleading one, and 5 no example.
TRUTH = (np.arange(200)[:, None] % 25 == np.arange(6)) & (np.arange(6) < 5)
MATCHES = RNG.normal(0.8, 0.8, TRUTH.shape) + TRUTH * [4.5, 4.5, 3.5, 0, -3, 0]
BY_EXAMPLES = log_expit(
    LANGUAGE.no_opinion + (5 * TRUTH + RNG.normal(size=TRUTH.shape)) * TRUTH.any(axis=0)
)


def fit(truth=TRUTH, n_parts=1):
    listed = np.column_stack([truth, np.ones(len(truth))]).astype(int)
    examples = examples_of(listed)
    labels = type(examples.labels)(
        examples.labels.present[:, :-1], examples.labels.complete, examples.labels.rejected[:, :-1]
    )
    wholes = MATCHES, BY_EXAMPLES, type(examples)(labels, examples.keys, examples.groups)
    fusion, held_out = fit_fusion(
        *(in_parts(n_parts, 200, whole.__getitem__) for whole in wholes), LANGUAGE
    )
    return fusion, np.concatenate(held_out.gather())


@pytest.mark.parametrize("n_parts", [1, 5])
def test_only_telling_names_count(n_parts):
    fusion, held_out = fit(n_parts=n_parts)
    assert fusion.trusts.round().tolist() == [1, 1, 1, 0, 0, 1]
    changes = np.abs(held_out - BY_EXAMPLES).mean(axis=0)
    assert changes[3:5].max() < 0.1 < 0.5 < changes[:3].min()


def test_a_word_without_examples_scores_as_in_a_store_without_any():
    alone = Fusion.of_names(6).log_scores(MATCHES, None, LANGUAGE)
    np.testing.assert_allclose(alone, log_expit(LANGUAGE.by_name(MATCHES)))
    np.testing.assert_allclose(
        fit()[0].log_scores(MATCHES, BY_EXAMPLES, LANGUAGE)[:, 5], alone[:, 5]
    )


def test_an_only_example_does_not_vouch_for_its_own_score():
    truth = TRUTH & (np.arange(200) < 25)[:, None]
    fusion, held_out = fit(truth)
    assert held_out[0, 0] < fusion.log_scores(MATCHES, BY_EXAMPLES, LANGUAGE)[0, 0]

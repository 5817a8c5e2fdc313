import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MultiLabelBinarizer

from annotate_dask import RSTM, RelevanceModel, TagProp, TranslationModel
from annotate_dask.models.keyword_metrics import count_top_words
from harness import blob_images, read_rows, shared_data

X, Y = blob_images()
X_NEW, Y_NEW = blob_images(seed=1)
ESTIMATORS = [TranslationModel(), TranslationModel("backward"), RSTM(), RelevanceModel(), TagProp()]


@pytest.fixture(params=ESTIMATORS, ids=repr)
def estimator(request):
    return clone(request.param)


def test_it_learns_with_no_arguments(estimator):
    scores = estimator.fit(X, Y).predict_proba(X_NEW)
    assert scores.shape == Y_NEW.shape
    assert 0 <= scores.min() <= scores.max() <= 1
    assert estimator.score(X_NEW, Y_NEW) > 2.5 * Y_NEW.mean()
    assert (estimator.predict(X_NEW).sum(axis=1) == 5).all()


def test_sparse_input_pickling_and_unlabelled_rows_change_nothing(estimator):
    expected = clone(estimator).fit(X, Y).predict_proba(X_NEW)
    estimator.fit(sparse.coo_matrix(np.vstack([X, X_NEW])), sparse.csr_array(np.vstack([Y, 0 * Y])))
    restored = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_allclose(restored.predict_proba(sparse.csr_array(X_NEW)), expected, atol=1e-6)


@pytest.mark.parametrize("n_images", [1, 2, 20])
def test_tiny_collections_unseen_words_and_empty_images(estimator, n_images):
    words = np.column_stack([Y[:n_images], np.zeros(n_images)])
    scores = estimator.fit(X[:n_images], words).predict_proba(np.vstack([X_NEW[:3], 0 * X[:1]]))
    assert np.isfinite(scores).all()


def test_bad_input_is_refused(estimator):
    with pytest.raises(NotFittedError):
        estimator.predict_proba(X)
    with pytest.raises(ValueError, match="only 1"):
        estimator.fit(X, 2 * Y)
    with pytest.raises(ValueError, match="no keyword"):
        estimator.fit(X, 0 * Y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        estimator.fit(X, Y[1:])
    with pytest.raises(ValueError, match="features"):
        estimator.fit(X, Y).predict_proba(X[:, 1:])


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(MaxAbsScaler(), TagProp())
    search = GridSearchCV(pipeline, {"tagprop__n_neighbors": [1, 30]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"tagprop__n_neighbors": 30}


def test_each_works_in_a_grid_search_on_sparse_input(estimator):
    pipeline = Pipeline([("scale", MaxAbsScaler()), ("model", estimator)])
    if "n_iter" in estimator.get_params():
        pipeline.set_params(model__n_iter=3)
    search = GridSearchCV(pipeline, {"scale": [MaxAbsScaler()]}, cv=2, error_score="raise")
    search.fit(sparse.csr_array(X), sparse.csr_array(Y))
    assert search.best_score_ > 2 * Y.mean()
    assert search.predict_proba(sparse.csr_array(X_NEW)).shape == Y_NEW.shape


def test_scikit_learns_own_scorers_apply():
    scores = cross_validate(
        RSTM(1, n_iter=3), X, Y, cv=2, scoring=["roc_auc", "f1_micro"], error_score="raise"
    )
    assert scores["test_roc_auc"].min() > 0.8
    assert scores["test_f1_micro"].min() > 0.5


def test_tagprop_weighs_the_descriptors_in_the_order_given():
    noise = np.random.default_rng(0).normal(size=(len(X), 8))
    model = TagProp(descriptors=[(X.shape[1], "chi2"), (8, "l2")]).fit(np.hstack([X, noise]), Y)
    assert model.weights_[0] > 5 * model.weights_[1]


def test_rstm_on_the_papers_own_blobs():
    train, test = (read_rows(shared_data("corel5k-blobs") / f"{n}.csv") for n in ("train", "test"))
    blobs, words = (
        MultiLabelBinarizer().fit_transform(
            [list(filter(None, row[column].split(separator))) for row in train + test]
        )
        for column, separator in (("blobs", " "), ("keywords", ";"))
    )
    n = len(train)
    words = words[:, words[:n].any(axis=0)]
    plain, symmetric = (
        count_top_words(model.fit(blobs[:n], words[:n]).predict_proba(blobs[n:]), words[n:] > 0)
        for model in (TranslationModel(), RSTM())
    )
    assert symmetric.n_plus >= 82
    assert symmetric.means()[1] >= 1.5 * plain.means()[1]

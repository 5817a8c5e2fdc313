"""What each ingredient of `auto`'s keywords gives, on training images only.

It uses the store that `auto_tables.py` leaves. Keywords are scored out of fold.
"""

import numpy as np
from scipy.special import expit

import bench
from annotate_dask.annotators.auto import image_vectors
from annotate_dask.models.auto.keyword_ridge import fit_keyword_ridge
from annotate_dask.models.auto.word_order import word_order
from annotate_dask.models.calibration.probabilities import fit_calibration
from annotate_dask.models.keyword_metrics import KeywordFigures
from annotate_dask.numerics.sharded import Sharded

# N+ and BEP depend on the number of images, so they are means over subsets of a test set's size.
SUBSET = 500


def out_of_fold(vectors, examples):
    """Each image's probabilities, and the order of its words."""
    ridge, held_out = fit_keyword_ridge(Sharded([vectors]), Sharded([examples]), seed=0)
    calibration = fit_calibration(held_out, Sharded([examples]))
    probabilities = expit(calibration.log_odds(held_out.gather()[0]))
    return probabilities, word_order(
        probabilities, ridge.frequencies, calibration.average_precisions
    )


def keywords():
    batch, examples, _ = bench.training_set("corel5k-dinov2")
    vectors, truth = image_vectors(batch), examples.labels.dense()[0]
    answers = {"auto": out_of_fold(vectors, examples)}
    answers["the last class token alone"] = out_of_fold(np.split(vectors, 3, axis=1)[0], examples)
    answers["words in order of probability"] = (answers["auto"][0],) * 2
    subsets = np.array_split(np.random.default_rng(0).permutation(len(truth)), len(truth) // SUBSET)
    rows = []
    for name, (scores, order) in answers.items():
        figures = [KeywordFigures.of(scores[s], truth[s], order[s]).summary() for s in subsets]
        f1, n_plus, bep, mean_ap = (
            np.mean([f[k] for f in figures]) for k in ("f1", "n_plus", "bep", "map")
        )
        rows.append([name, f1, round(n_plus), bep, mean_ap])
    bench.print_table("Keywords, Corel5k", ["Variant", "F1", "N+", "BEP", "mAP"], rows)


if __name__ == "__main__":
    keywords()

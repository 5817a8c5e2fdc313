"""What the setting `one_of` does for defects, and for many classes with few examples each.

Parts: [tiles] [classes]

The classes stand in for individuals. They are Corel5k's themed discs, with numbers for names.
"""

import sys
from pathlib import Path

import numpy as np

import bench
from annotate_dask.export.results import Results
from annotate_dask.models.calibration.suggestion_limits import Choice
from bench import print_table
from trials import Trial

N_DRAWS = 3


def suggestions(trial, group):
    """Each image's suggested words, without and with the group. It needs no training."""
    snapshot = trial.open().snapshot
    grouped = snapshot.replace(settings=snapshot.manifest.settings | {"one_of": [group]})
    return [
        {
            result.url: {k.keyword for k in result.keywords if k.origin == "suggested"}
            for result in Results(own, Choice())
        }
        for own in (snapshot, grouped)
    ]


def figures(suggested, truth):
    """The pictures with a word, with several, and wholly right; and precision and recall."""
    given = [suggested[image] for image in truth]
    n_right = sum(len(own & true) for own, true in zip(given, truth.values(), strict=True))
    return [
        sum(len(own) > 0 for own in given),
        sum(len(own) > 1 for own in given),
        sum(own == true for own, true in zip(given, truth.values(), strict=True)),
        n_right / max(sum(map(len, given)), 1),
        n_right / sum(map(len, truth.values())),
    ]


def tiles(flows):
    trial = Trial(flows, "tiles")
    trial.learn("train", trial.train, blank_keywords="none")
    flows.tag(trial.folder / "test.csv", trial.name)
    both = suggestions(trial, sorted(set().union(*trial.train.values())))
    rows = [
        [name, *figures(own, trial.test)] for name, own in zip(("no", "yes"), both, strict=True)
    ]
    headings = "With a defect", "With two or more", "Wholly right", "Precision", "Recall"
    print_table(f"tile-defects: {len(trial.test)} test photos", ["`one_of`", *headings], rows)


def classes(flows):
    rows = []
    for n_classes, n_examples in ((17, 2), (17, 5), (50, 3)):
        draws = [_draw(flows, n_classes, n_examples, seed) for seed in range(N_DRAWS)]
        without, grouped = np.mean(draws, axis=0)
        rows.append([n_classes, n_examples, *without, *grouped])
    each = "Named", "Precision", "Strangers named"
    headings = ["Classes", "Examples", *each, *(f"{name}, `one_of`" for name in each)]
    print_table(f"Corel5k's discs, mean of {N_DRAWS} draws", headings, rows)


def _draw(flows, n_classes, n_examples, seed):
    """Learn some discs from a few photos each. Photos of the other discs are strangers."""
    trial, rng = Trial(flows, "corel5k"), np.random.default_rng(seed)
    disc_of = {image: Path(image).parent.name for image in trial.truth}
    discs = rng.permutation(sorted(set(disc_of.values())))[:n_classes]
    names = {disc: f"item {number}" for number, disc in enumerate(discs)}
    examples = {
        image: {name}
        for disc, name in names.items()
        for image in rng.permutation([i for i in trial.train if disc_of[i] == disc])[:n_examples]
    }
    trial.learn("train", examples)
    flows.tag(trial.folder / "test.csv", trial.name)
    known = {i: {names[disc_of[i]]} for i in trial.test if disc_of[i] in names}
    strangers = [image for image in trial.test if image not in known]
    return [
        [
            figures(own, known)[0] / len(known),
            figures(own, known)[3],
            np.mean([bool(own[image]) for image in strangers]) if strangers else np.nan,
        ]
        for own in suggestions(trial, list(names.values()))
    ]


if __name__ == "__main__":
    with bench.flows() as flows:
        for part in sys.argv[1:] or ("tiles", "classes"):
            globals()[part](flows)

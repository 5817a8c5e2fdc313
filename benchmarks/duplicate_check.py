"""`annotate duplicates` on Corel5k's training photos, with smaller and larger copies planted.

It also draws a random sample of the other groups, into ANNOTATE_BENCH.
"""

import time
from itertools import cycle

import numpy as np
from PIL import Image

import bench
from annotate_dask.search.contact_sheets import draw_groups
from annotate_dask.search.duplicates import find_duplicates
from trials import Trial

N_COPIES, N_DRAWN = 100, 30
CHANGES = [(0.33, 70), (0.5, 50), (0.75, 75), (1, 30), (2, 60)]

if __name__ == "__main__":
    rng, copies = np.random.default_rng(1), {}
    (folder := bench.WORK / "copies").mkdir(parents=True, exist_ok=True)
    with bench.flows() as flows:
        trial = Trial(flows, "corel5k")
        originals = rng.choice(list(trial.train), N_COPIES, replace=False)
        for number, (original, (scale, quality)) in enumerate(zip(originals, cycle(CHANGES))):
            with Image.open(original) as image:
                size = [round(scale * side) for side in image.size]
                image.resize(size).save(path := folder / f"{number}.jpg", quality=quality)
            copies[str(path)] = original, (scale, quality)
        trial.learn("run", dict.fromkeys([*trial.train, *copies], ()))
    snapshot, started = trial.open().snapshot, time.monotonic()
    groups = find_duplicates(snapshot)
    print(f"{len(groups)} groups in {time.monotonic() - started:.0f} s")
    group_of = {path: number for number, group in enumerate(groups) for path in group.paths}
    found = [
        (change, group_of.get(copy, -1) == group_of.get(original))
        for copy, (original, change) in copies.items()
    ]
    rows = [
        [*map(str, own), np.mean([hit for change, hit in found if change == own])]
        for own in CHANGES
    ]
    bench.print_table("Planted copies", ["Scale", "Quality", "Found"], rows)
    others = [group for group in groups if copies.keys().isdisjoint(group.paths)]
    print(
        {
            kind: sum(group.kind == kind for group in others)
            for kind in ("exact", "resized", "burst")
        }
    )
    print("The largest has", max(len(group.paths) for group in others))
    drawn = [others[n] for n in rng.permutation(len(others))[:N_DRAWN]]
    draw_groups(snapshot, drawn, 200).save(bench.WORK / "duplicates.png")

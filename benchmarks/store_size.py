"""By how much a store grows with each further photo of coco-sample, everything included.

One store has the 291 training photos, and another all 468. All have keywords, which is the costlier
case, since the model then keeps a vector for each.
"""

import bench

if __name__ == "__main__":
    sources = {
        "coco-sample-train": bench.DATA / "coco-sample/train.csv",
        "coco-sample-all": bench.all_of("coco-sample"),
    }
    for name, source in sources.items():
        if not (bench.WORK / name).exists():
            bench.annotate("run", source, "--store", bench.WORK / name)
    small, large = (bench.WORK / name for name in sources)
    n_small, n_large = (len(bench.read_rows(source)) for source in sources.values())
    rows = []
    for folder in [*sorted(path.name for path in large.iterdir() if path.is_dir()), ""]:
        before, after = (bench.bytes_in(store / folder) for store in (small, large))
        each = (after - before) / (n_large - n_small)
        rows.append([folder or "All", f"{after / 1e6:.1f}", f"{each / 1e3:.1f}"])
    headings = ["Folder", f"MB for {n_large} photos", "kB for each further photo"]
    bench.print_table("The size of a store", headings, rows)

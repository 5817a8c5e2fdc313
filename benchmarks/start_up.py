"""`status` and a search for a known word on 468 photos, against another checkout's.

    git worktree add ../released 6700f38
    python benchmarks/start_up.py ../released [OPTIONS OF RUN]

Each checkout makes a store of its own, once. It needs an idle machine.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import bench
import photo_folder

ROUNDS = 9
COMMANDS = {"status": ["status"], "search dog": ["search", "dog"]}


def annotate(checkout, *arguments):
    """The seconds that a command takes with this checkout's code."""
    paths = os.pathsep.join(str(checkout / part) for part in ("", "app", "flows", "storage"))
    command = [sys.executable, "-P", "-m", "annotate_app", *map(str, arguments)]
    environment, start = os.environ | {"PYTHONPATH": paths}, time.perf_counter()
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main(baseline, *options):
    work = bench.WORK / "start-up"
    stores = {Path(baseline).resolve(): work / "theirs", Path(__file__).parents[1]: work / "ours"}
    photos = work / "photos" if work.exists() else photo_folder.make(work / "photos")
    for checkout, store in stores.items():
        if not store.exists():
            annotate(checkout, "run", photos, "--store", store, *options)
    rows = []
    for name, command in COMMANDS.items():
        turns = [
            [annotate(checkout, *command, "--store", store) for checkout, store in stores.items()]
            for _ in range(ROUNDS)
        ]
        theirs, ours = np.median(turns, axis=0)
        rows.append([name, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}"])
    bench.print_table("Start-up, in seconds", ["Command", "The baseline", "Now", "Ratio"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])

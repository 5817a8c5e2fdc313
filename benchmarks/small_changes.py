"""Whole commands after a small change, beside those of release 0.2.0, each with its defaults.

Parts: [coco] [100000]

The number is the size of one of `million.py`'s made-up archives. This needs a clone, which has that
release in its history, the package beautifulsoup4, which it used, and an idle machine.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import bench
from bench import DATA, WORK
from made_up import Archive, stand_ins

RELEASE = "6700f38"


class Version:
    def __init__(self, store, root):
        self.store = store
        paths = os.pathsep.join(str(root / part) for part in ("", "app", "flows", "storage"))
        self._options = {"cwd": WORK, "env": os.environ | {"PYTHONPATH": paths}, "text": True}

    def _command(self, *arguments):
        return [sys.executable, "-m", "annotate_app", *arguments, "--store", self.store]

    def seconds(self, *arguments, saying=""):
        """On the clock, and of processor time."""
        start, before = time.perf_counter(), os.times()
        done = subprocess.run(self._command(*arguments), capture_output=True, **self._options)
        assert done.returncode == 0, done.stderr
        assert saying in done.stdout + done.stderr
        return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])

    def decide(self, word):
        command = self._command("serve", "--port", "0")
        with subprocess.Popen(command, stderr=subprocess.PIPE, **self._options) as server:
            try:
                client = bench.api_client(server, timeout=120)
                hit = client.get("questions", params={"word": word}).json()["pictures"][0]
                decision = {"picture": hit["picture"], "keyword": word, "present": True}
                client.post("decisions", json={"decisions": [decision]}).raise_for_status()
            finally:
                server.terminate()

    def round(self, source, word):
        times = self.seconds("status"), self.seconds("run", source)
        self.decide(word)
        return *times, self.seconds("run", source, saying="Trained")


def collection(part):
    """Its source, the options of its first run, one of its words, and the number of rounds."""
    if part == "coco":
        train, test = (bench.read_rows(DATA / f"coco-sample/{t}.csv") for t in ("train", "test"))
        rows = train + [row | {"keywords": ""} for row in test]
        return bench.write_rows(WORK / "small.csv", rows), [], "car", 3
    archive = Archive(WORK / f"made-up-{part}", 1000)
    archive.fill(int(part))
    options = [f"--set={name}={value}" for name, value in stand_ins().items()]
    return archive.root, options, archive.words[0], 1


if __name__ == "__main__":
    here, released = Path(__file__).resolve().parents[1], WORK / RELEASE
    if not released.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", here, released], check=True)
        subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=released, check=True)
    for part in sys.argv[1:] or ("coco", "100000"):
        source, options, word, n_rounds = collection(part)
        old = Version(WORK / f"small-changes-{part}-released", released)
        new = Version(WORK / bench.fresh(f"small-changes-{part}"), here)
        old.seconds("run", source, *options)
        shutil.copytree(old.store, new.store, copy_function=os.link)
        new.seconds("run", source)
        rounds = [[one.round(source, word) for one in (new, old)] for _ in range(n_rounds)]
        names = "`status`", "`run`, with nothing new", "`run`, after one decision"
        rows = [
            [name, f"{a[0]:.1f}", f"{b[0]:.1f}", *(f"{ratio:.2f}" for ratio in a / b)]
            for name, a, b in zip(names, *np.median(rounds, axis=0), strict=True)
        ]
        headings = "Command", "Now", "0.2.0", "Ratio", "Ratio of processor time"
        bench.print_table(f"{part}: median seconds", headings, rows)

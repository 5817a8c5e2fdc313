"""Whole commands on MSRC-21's 591 photos, beside those of release 0.1.0, each with its defaults.

It needs a clone, which has that release in its history, and an idle machine.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import bench
from bench import DATA, WORK

RELEASE, ROUNDS = "b8d76a4", 3


class Version:
    def __init__(self, name, root):
        self.store = WORK / f"small-changes-{name}"
        paths = os.pathsep.join(str(root / part) for part in ("", "app", "flows", "storage"))
        self._options = {"cwd": WORK, "env": os.environ | {"PYTHONPATH": paths}, "text": True}

    def _command(self, *arguments):
        return [sys.executable, "-m", "annotate_app", *arguments, "--store", self.store]

    def seconds(self, *arguments, saying=""):
        start = time.perf_counter()
        done = subprocess.run(self._command(*arguments), capture_output=True, **self._options)
        assert done.returncode == 0, done.stderr
        assert saying in done.stdout + done.stderr
        return time.perf_counter() - start

    def decide(self):
        command = self._command("serve", "--port", "0")
        with subprocess.Popen(command, stderr=subprocess.PIPE, **self._options) as server:
            try:
                client = bench.api_client(server, timeout=60)
                hit = client.get("questions", params={"word": "cow"}).json()["pictures"][0]
                decision = {"picture": hit["picture"], "keyword": "cow", "present": True}
                client.post("decisions", json={"decisions": [decision]}).raise_for_status()
            finally:
                server.terminate()

    def round(self, table):
        times = self.seconds("status"), self.seconds("run", table)
        self.decide()
        return *times, self.seconds("run", table, saying="Trained")


if __name__ == "__main__":
    here, released = Path(__file__).resolve().parents[1], WORK / RELEASE
    if not released.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", here, released], check=True)
        subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=released, check=True)
    train, test = (bench.read_rows(DATA / f"msrc21/{name}.csv") for name in ("train", "test"))
    table = bench.write_rows(WORK / "small.csv", train + [row | {"keywords": ""} for row in test])
    versions = Version("now", here), Version("released", released)
    for version in versions:
        version.seconds("run", table)
    now, then = np.median([[v.round(table) for v in versions] for _ in range(ROUNDS)], axis=0)
    names = "`status`", "`run`, with nothing new", "`run`, after one decision"
    rows = [
        [n, f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}"]
        for n, a, b in zip(names, now, then, strict=True)
    ]
    bench.print_table("Median seconds", ["Command", "Now", "0.1.0", "Ratio"], rows)

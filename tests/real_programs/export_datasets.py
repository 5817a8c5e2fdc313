"""Take boxes in from each format, export them in all, and check that they are unchanged."""

import sys
from pathlib import Path

from typer.testing import CliRunner

import harness
import tiny_networks
from annotate_app.cli import app
from boxed_photos import BOXES, READERS, WRITERS


def main(folder):
    (networks := folder / "networks").mkdir()
    settings = tiny_networks.write(networks)
    for name, write in WRITERS.items():
        store, exports = folder / name / "store", folder / name / "exports"
        harness.run(write(folder / name / "source"), store, (), features="dinov2", **settings)
        for kind, (out, read) in (READERS | {"yolo-seg": ("yolo-seg", None)}).items():
            options = ["--store", str(store), "--format", kind, "--out", str(exports / out)]
            assert (
                not CliRunner().invoke(app, ["export", *options], catch_exceptions=False).exit_code
            )
            if read:
                assert {photo: boxes for photo, (_, boxes) in read(exports / out).items()} == BOXES
                print(f"{name} to {kind}: the boxes are unchanged")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

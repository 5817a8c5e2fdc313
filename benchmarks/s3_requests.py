"""The requests that a source and a store on S3 get, counted in front of SeaweedFS (`weed`).

The training photos of `coco-sample` go into a bucket, and the real commands and networks use it.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import bench

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import buckets
import servers
from photo_files import bag, xmp

DATA, PHOTOS, STORE = bench.DATA / "coco-sample", "s3://bucket/photos", "s3://bucket/store"
ANNOTATE, IDLE_SECONDS = (sys.executable, "-m", "annotate_app"), 60


@contextmanager
def reported(bucket, what, scale=1):
    with bucket.counting() as traffic:
        yield
    photos = [request for request in traffic.requests if request.endswith(".jpg")]
    n_requests, megabytes = scale * len(traffic.requests), scale * traffic.n_bytes / 1e6
    print(f"{what}: {n_requests:,} requests, {len(photos)} for photos, {megabytes:.2f} MB")


def annotate(*arguments):
    subprocess.run([*ANNOTATE, *arguments, "--store", STORE], check=True, capture_output=True)


def measure_page(bucket, api):
    def get(path, **parameters):
        return api.get(path, params=parameters).raise_for_status()

    get("/search", q="person on a red bus")
    with reported(bucket, "A warm search"):
        get("/search", q="dog -cat")
    with reported(bucket, "A warm search for new free text"):
        get("/search", q="a kite on the beach")
    pictures = [hit["picture"] for hit in get("/search", q="person", limit=60).json()]
    with reported(bucket, "60 thumbnails"):
        shown = sum(len(get(f"/pictures/{picture}/thumbnail").content) for picture in pictures)
    print(f"  They show {shown / 1e6:.2f} MB.")
    for what, picture in zip(("A first decision", "A decision"), pictures, strict=False):
        decisions = [{"picture": picture, "keyword": "dog", "present": False}]
        with reported(bucket, what):
            api.post("/decisions", json={"decisions": decisions}).raise_for_status()
    with reported(bucket, "An idle tab, scaled to an hour", 3600 // IDLE_SECONDS):
        end = time.monotonic() + IDLE_SECONDS
        while time.monotonic() < end:
            get("/pulse")
            time.sleep(1)


def main():
    with tempfile.TemporaryDirectory() as folder, buckets.bucket(folder) as bucket:
        os.environ["ANNOTATE_CACHE_DIR"] = f"{folder}/cache"
        with open(DATA / "train.csv", encoding="utf-8") as table:
            for row in csv.DictReader(table):
                url, words = f"{PHOTOS}/{Path(row['image']).name}", row["keywords"].split(";")
                bucket.fs.put_file(DATA / row["image"], url)
                bucket.fs.pipe_file(f"{url}.xmp", xmp(bag("dc:subject", *words)))
        for what in ("A first run", "An idle night"):
            with reported(bucket, what):
                annotate("run", PHOTOS, "--workers", "2")
        for what in ("Free text from the command line", "The same again"):
            with reported(bucket, what):
                annotate("search", "people flying kites")
        serve = *ANNOTATE, "serve", "--store", STORE, "--port", 0
        with servers.running(*serve, stderr=subprocess.PIPE) as server:
            measure_page(bucket, bench.api_client(server, 120))


if __name__ == "__main__":
    main()

"""Ten clients search 50,000 images, without a pause, on loopback.

Each asks for a page of 60 hits for one to three random words, sometimes with an exclusion. The
baseline is the same server's time for a static file.

The images are Corel5k's and copies of them, added to the store that `paper_tables.py corel5k`
leaves. A copy is not described again, but has its own row in the index, and costs a search as much.
"""

import http.client
import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

import numpy as np

import bench
from annotate_dask.access import new_token

N_IMAGES, CLIENTS, SECONDS = 50_000, 10, 20
TOKEN = new_token()
STORE = bench.WORK / "corel5k-classic-copies"


def build_store():
    tables = (bench.DATA / f"corel5k/{name}.csv" for name in ("train", "test"))
    photos = [row["image"] for table in tables for row in bench.read_rows(table)]
    (folder := bench.WORK / "copies").mkdir(exist_ok=True)
    for number in range(N_IMAGES):
        shutil.copyfile(photos[number % len(photos)], folder / f"{number}.jpg")
    shutil.copytree(bench.WORK / "corel5k-classic", STORE)
    tag = "tag", folder, "--store", STORE, "--top", "1", "--out", bench.WORK / "copies.jsonl"
    subprocess.run([sys.executable, "-m", "annotate_app", *tag], check=True)


def get(connection, path):
    connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
    response = connection.getresponse()
    return response.status, response.read()


def client(port, make_path, seed):
    rng, answers, end = random.Random(seed), [], time.perf_counter() + SECONDS
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while (start := time.perf_counter()) < end:
            status, _ = get(connection, make_path(rng))
            answers.append((1000 * (time.perf_counter() - start), status))
    return answers


def load(name, port, make_path):
    with ThreadPoolExecutor(CLIENTS) as pool:
        answers = pool.map(lambda seed: client(port, make_path, seed), range(CLIENTS))
    ms, statuses = np.concatenate(list(answers)).T
    percentiles = (f"{value:.0f}" for value in np.percentile(ms, [50, 95, 99]))
    return [name, len(ms), int((statuses != 200).sum()), *percentiles]


def measure(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        words = [word["keyword"] for word in json.loads(get(connection, "/api/words")[1])]
        images = json.loads(get(connection, "/api/overview")[1])["images"]

    def search(rng):
        terms = rng.sample(words, rng.randint(1, 3))
        terms[-1] = "-" * (len(terms) > 1 and rng.random() < 0.3) + terms[-1]
        return f"/api/search?{urlencode({'q': ' '.join(terms), 'limit': 60})}"

    bench.print_table(
        f"{CLIENTS} clients for {SECONDS} s, on {images:,} images",
        ["Request", "Answers", "Errors", "Median, ms", "95%", "99%"],
        [load("Search", port, search), load("A static file", port, lambda _: "/static/icon.svg")],
    )


if __name__ == "__main__":
    if not STORE.exists():
        build_store()
    command = [sys.executable, "-m", "annotate_app", "serve", "--store", STORE, "--port", "0"]
    environment = os.environ | {"ANNOTATE_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            measure(int(re.search(r":(\d+)/", server.stderr.readline())[1]))
        finally:
            server.terminate()

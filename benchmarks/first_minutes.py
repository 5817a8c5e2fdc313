"""`annotate open` on 468 new photos, against `annotate run`. It needs an idle machine.

The weights must have been downloaded, and converted by some earlier run. Give `run` or `open` to
measure only that one.
"""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil
from PIL import Image, ImageOps

import bench
import photo_folder

WORK = bench.WORK / "first-minutes"
ANNOTATE = [sys.executable, "-m", "annotate_app"]
IDLE_SECONDS = 30


def until(condition, start):
    """The seconds from `start` until the condition holds."""
    while time.perf_counter() - start < 900:
        with suppress(httpx.HTTPError):
            if condition():
                return time.perf_counter() - start
        time.sleep(0.5)
    raise TimeoutError


def time_run(photos, store):
    start = time.perf_counter()
    subprocess.run([*ANNOTATE, "run", photos, "--store", store], check=True)
    return time.perf_counter() - start


def time_open(photos, store):
    command, start = (
        [*ANNOTATE, "open", photos, "--store", store, "--no-browser"],
        time.perf_counter(),
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            return follow(server, bench.api_client(server, 60), photos, start)
        finally:
            server.send_signal(signal.SIGINT)
            print(server.stderr.read(), file=sys.stderr)


def follow(server, api, photos, start):
    def get(path, **parameters):
        return api.get(path, params=parameters).raise_for_status().json()

    def has_ended():
        state = get("pulse")["run"]["state"]
        assert state != "failed"
        return state == "done"

    def finds(query, name=""):
        return any(name in hit["image"] for hit in get("search", q=query, limit=50))

    seconds = {"The page is up": until(lambda: get("overview"), start)}
    until(lambda: get("overview")["images"], start)
    seconds["A search finds photos"] = until(lambda: finds("an animal outdoors"), start)
    seconds["`open` has finished"] = until(has_ended, start)

    before, dropped = get("overview")["images"], time.perf_counter()
    with Image.open(get("search", q="zebra")[0]["path"]) as photo:
        ImageOps.mirror(photo).save(photos / "dropped.jpg")
    until(lambda: get("overview")["images"] > before, dropped)
    seconds["A dropped photo is found"] = until(lambda: finds("zebra", "dropped"), dropped)

    until(has_ended, start)
    get("words")
    process = psutil.Process(server.pid)
    used = sum(process.cpu_times())
    for _ in range(IDLE_SECONDS):  # An open page asks this once a second, and nothing else.
        get("pulse")
        time.sleep(1)
    return seconds, (sum(process.cpu_times()) - used) / IDLE_SECONDS


def main(commands):
    shutil.rmtree(WORK, ignore_errors=True)
    photos, seconds = photo_folder.make(WORK / "Pictures"), {}
    if "run" in commands:
        seconds["`run` has finished"] = time_run(photos, WORK / "run")
    if "open" in commands:
        of_open, idle = time_open(photos, WORK / "open")
        seconds |= of_open
        print(f"\nAn idle page costs the server {idle:.2%} of a core.")
    rows = [[name, f"{value:.1f}"] for name, value in seconds.items()]
    bench.print_table("The first minutes", ["", "Seconds"], rows)
    if len(commands) == 2:
        ratio = seconds["`open` has finished"] / seconds["`run` has finished"]
        print(f"\n`open` takes {ratio:.2f} times as long as `run`.")


if __name__ == "__main__":
    main(sys.argv[1:] or ["run", "open"])

"""What freezing a release's stores takes, whatever their format. It runs with that release."""

import getpass
import json
import os
import re
import shutil
import socket
import sys
import tarfile
import tempfile
from pathlib import Path

import httpx
import numpy as np
import pyarrow.parquet as pq
import zarr
from PIL import Image

import harness
import servers
from annotate_dask.demo.canvas import WORDS
from annotate_dask.demo.scenes import draw_scene
from photo_files import bag, xmp
from released import questions, surface
from released.archive import ARCHIVE, SIZES, WRITTEN_IN, data_of, rename_folder

ROOT = Path.cwd()
SIZE = 128, 96
NEW_YEAR_2020 = 1_577_836_800
# These keep the archive small.
FEW = {"segment_neighbours": 8, "blobs": 40, "tokens": 60}
HIERARCHY = {
    **{word: f"Nature|{word}" for word in ("sea", "mountain", "tree")},
    **{word: f"Built|{word}" for word in ("house", "road")},
}

TRAINED_DECISIONS = [
    [(image, "holiday", True) for image in ("01.jpg", "06.jpg", "12.jpg", "31.gif")],
    [("15.jpg", "holiday", False), ("32.avif", "holiday", False), ("32.avif", "sky", True)],
    [("06.jpg", "boat", True), ("09.jpg", "sun", True), ("18.jpg", "road", True)],
    [("18.jpg", "road", None), ("01.jpg", "sky", False)],
    # The same pictures as before, so that two trainings share their bulky neighbour tables.
    [("02.jpg", "holiday", False), ("04.jpg", "holiday", True)],
]
UNTRAINED_DECISIONS = [
    [("09.jpg", "Fähre", True), ("32.avif", "Fähre", True), ("03.jpg", "Fähre", False)],
    # The sidecars still say that the first two were confirmed.
    [("09.jpg", "sun", None), ("06.jpg", "boat", False), ("31.gif", "sand", True)],
]


def draw_strangers():
    assert not any(ROOT.iterdir()), "start in an empty folder"
    for number in (1, 2):
        draw(ROOT / f"new/{number}.jpg", 100 + number)
        draw(ROOT / f"guests/{number}.jpg", 200 + number)


def run(source, store, models, features="classic", **settings):
    return harness.run(source, store, models, features=features, **SIZES, **FEW, **settings).run


def draw(path, seed, *, embed=False):
    """Returns the scene's words, with one that is wrong in every seventh scene."""
    rgb, labels = draw_scene(np.random.default_rng([0, seed]))
    words = [WORDS[label - 1] for label in np.unique(labels[labels > 0])]
    if seed % 7 == 0:
        words = sorted(set(words) ^ {"sky"})
    options = {}
    if embed:
        nested = [HIERARCHY.get(word, word) for word in words] + ["People|someone"] * (
            seed % 5 == 0
        )
        nested = [keyword.replace("sea", "ocean") if seed % 2 else keyword for keyword in nested]
        flat = [keyword.rpartition("|")[2] for keyword in nested] + ["to print"] * (seed % 4 == 0)
        options["xmp"] = xmp(bag("dc:subject", *flat), bag("lr:hierarchicalSubject", *nested))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).resize(SIZE, Image.Resampling.LANCZOS).save(path, **options)
    date(path)
    return words


def draw_other_files(folder):
    for seed, name in enumerate(("31.gif", "32.avif", "33 été.png"), start=31):
        draw(folder / name, seed)
    write(folder / "copy of 02.jpg", (folder.parent / "day/02.jpg").read_bytes())
    write(folder / "broken.jpg", b"This is no picture.")


def write(path, data):
    path.write_bytes(data)
    date(path)


def date(path, day=0):
    """Whole seconds outlast any archive and file system."""
    os.utime(path, (NEW_YEAR_2020 + 86_400 * day,) * 2)


def decide(store, batches):
    with (
        servers.serving(store) as server,
        httpx.Client(base_url=f"{server.url}/api", timeout=120, trust_env=False) as client,
    ):
        ids = questions.picture_ids(client.get("pictures?limit=100").json())
        for batch in batches:
            decisions = [{"picture": ids[i], "keyword": k, "present": p} for i, k, p in batch]
            client.post("decisions", json={"decisions": decisions}).raise_for_status()


def export_sidecars(album, store):
    """Between two exports, someone deletes one suggestion in their photo program."""
    questions.annotate(store, "export", "--format", "xmp")
    sidecar = album / "day/03.jpg.xmp"
    field = r"(<lr:hierarchicalSubject.*?)<rdf:li>annotate-dask\|[^<]*</rdf:li>"
    sidecar.write_text(re.sub(field, r"\1", sidecar.read_text(), count=1, flags=re.DOTALL))
    questions.annotate(store, "export", "--format", "xmp")
    assert "Declined" in sidecar.read_text()
    assert "Confirmed" in (album / "day/06.jpg.xmp").read_text()
    for path in album.rglob("*.xmp"):
        date(path, day=1)


def check_anonymous(root):
    """Nothing may name this machine, its user or its folders, not even compressed."""
    places = Path(__file__).parents[2], Path(sys.prefix), Path(tempfile.gettempdir())
    folders = [f"/{place.parts[1]}/" for place in places]
    names = "|".join(map(re.escape, (socket.gethostname(), getpass.getuser())))
    private = re.compile("|".join([*map(re.escape, folders), rf"\b({names})\b"]))
    for path in filter(Path.is_file, root.rglob("*")):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            data = f"{table.to_pydict()}{table.schema.metadata}".encode()
        elif path.name == "zarr.json" and json.loads(data)["node_type"] == "array":
            data += b"\0" + zarr.open_array(path.parent, mode="r")[...].tobytes()
        # Short runs of letters turn up in any numbers.
        text = b"\n".join(re.findall(rb"[ -~]{20,}", data)).decode()
        assert not (found := private.search(text)), f"{path} names {found[0]}"


def pack(format):
    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

    data_of(format).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT, Path(folder, "copy"))
        check_anonymous(rename_folder(copy, f"{ROOT}/", f"{WRITTEN_IN}/"))
        with tarfile.open(data_of(format) / ARCHIVE, "w:xz", preset=9) as archive:
            for path in sorted(copy.iterdir()):
                archive.add(path, path.name, filter=without_owner)


def describe_surface(store, models, features):
    with servers.serving(store) as server:
        routes = surface.routes(server.url)
    return {
        "commands": surface.commands(),
        "names": {"--model": list(models), "--features": list(features)},
        "settings": surface.settings(),
        "routes": routes,
        "python": surface.python_names(),
    }


def record(format, name, groups):
    """One line for each answer, with four decimals."""

    def line(question, answer):
        rounded = json.loads(json.dumps(answer), parse_float=lambda text: round(float(text), 4))
        text = json.dumps(rounded, ensure_ascii=False, separators=(",", ":"))
        return f"  {json.dumps(question)}: {text}"

    blocks = (
        f" {json.dumps(group)}: {{\n" + ",\n".join(line(*pair) for pair in answers.items()) + "\n }"
        for group, answers in groups.items()
    )
    path = data_of(format) / f"{name}.json"
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")

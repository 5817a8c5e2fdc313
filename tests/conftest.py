import gc
import os
import shutil
from functools import partial

import pytest
from filelock import FileLock
from PIL import Image
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

import harness
import servers
import tiny_networks
from annotate_app.cli import app
from annotate_dask.cluster import connection
from annotate_dask.cluster.memory import collect_garbage_seldom
from annotate_dask.demo import draw_collection
from photo_files import bag, xmp

# Tests run side by side, where idle threads that spin would take most of the time.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
threadpool_limits(1)
collect_garbage_seldom()
# Another process may have the usual port, and Tornado leaves a refused socket open.
connection.DASHBOARD_PORT = 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share costly fixtures go to one process: those of a file, or of a folder."""
    # With the slow ones first, the processes finish together.
    items.sort(key=lambda item: item.path.parent.name not in ("flows", "pipeline", "web"))
    # One compiles the kernels for all, while the other runs tests that need none.
    items.sort(key=lambda item: item.path.parent.name != "images")
    items.sort(key=lambda item: item.path.stem not in ("test_dinov2", "test_siglip2"))
    items.sort(key=lambda item: item.path.stem != "test_contract")
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in ("flows", "web") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Each training ends with a full collection, which would walk all that the tests import."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_configuration_folder(tmp_path_factory):
    """The tests' passwords and cached files must not end up among the developer's own."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("configuration"))
    os.environ["ANNOTATE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """A folder that the first process to need it fills for all."""
    own = tmp_path_factory.getbasetemp()

    def made_once(name, fill):
        folder = (own if worker_id == "master" else own.parent) / name
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                folder.mkdir()
                fill(folder)
        return folder

    return made_once


@pytest.fixture(scope="session")
def scenes(made_once):
    """The demo's collection, and `few.csv`: twenty photos, two of which are hard cases."""

    def draw(folder):
        draw_collection(folder)
        Image.new("RGB", (64, 48), (120, 170, 230)).save(folder / "flat.png")
        rows = [row for row in harness.read_rows(folder / "photos.csv") if row["keywords"]][:19]
        rows[0]["keywords"] += ";only once"
        harness.write_rows(folder / "few.csv", [*rows, {"image": "flat.png", "keywords": "sky"}])

    return made_once("scenes", draw)


@pytest.fixture(scope="session")
def trained(made_once, scenes, tmp_path_factory):
    """A store that has run on the whole collection. Tests that write use `store`."""
    train = partial(harness.run, scenes / "photos.csv", models=["segprop", "tagprop", "rstm"])
    return shutil.copytree(made_once("trained", train), tmp_path_factory.mktemp("own") / "store")


@pytest.fixture
def store(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "store")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The settings for the default features on small networks of random weights."""
    return tiny_networks.write(tmp_path_factory.mktemp("networks"))


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    return servers.own_environment(tmp_path_factory.mktemp("prefect"))


@pytest.fixture
def served_folder(scenes, tmp_path):
    """Its folder `photos` has a.jpg, b.jpg and c.jpg. The first two have keywords in sidecars."""
    photos = tmp_path / "served/photos"
    photos.mkdir(parents=True)
    for name, image in zip("abc", sorted((scenes / "images").iterdir()), strict=False):
        shutil.copyfile(image, photos / f"{name}.jpg")
    for name, word in (("a", "sea"), ("b", "cow")):
        (photos / f"{name}.jpg.xmp").write_bytes(xmp(bag("dc:subject", word)))
    return photos.parent


@pytest.fixture
def export():
    def export(store, name, *options):
        arguments = ["export", "--store", store, "--format", name, *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return export

import gc
import os
import shutil

import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

import harness
import servers
import tiny_networks
from annotate_dask.cluster import connection
from annotate_dask.cluster.memory import collect_garbage_seldom
from annotate_dask.demo import draw_collection

# Tests run side by side, where idle threads that spin would take most of the time.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
threadpool_limits(1)
collect_garbage_seldom()
# The other process may have the usual port, and Tornado leaves a refused socket open.
connection.DASHBOARD_PORT = 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share costly fixtures go to one process: those of a file, or of a folder."""
    # With the slow ones first, the processes finish together.
    items.sort(key=lambda item: item.path.parent.name not in ("deployment", "pipeline", "web"))
    # One compiles the kernels for all, while the other runs tests that need none.
    items.sort(key=lambda item: item.path.parent.name != "images")
    items.sort(key=lambda item: item.path.stem not in ("test_dinov2", "test_siglip2"))
    items.sort(key=lambda item: item.path.stem != "test_contract")
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in ("deployment", "web") else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Each training ends with a full collection, which would walk all that the tests import."""
    gc.freeze()


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """The demo's collection, and `few.csv`: twenty photos, two of which are hard cases."""
    folder = tmp_path_factory.mktemp("scenes")
    draw_collection(folder)
    Image.new("RGB", (64, 48), (120, 170, 230)).save(folder / "flat.png")
    rows = [row for row in harness.read_rows(folder / "photos.csv") if row["keywords"]][:19]
    rows[0]["keywords"] += ";only once"
    harness.write_rows(folder / "few.csv", [*rows, {"image": "flat.png", "keywords": "sky"}])
    return folder


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """A store that has run on the whole collection. Tests that write use `store`."""
    location = tmp_path_factory.mktemp("trained") / "store"
    harness.run(scenes / "photos.csv", location, models=["segprop", "tagprop", "rstm"])
    return location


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

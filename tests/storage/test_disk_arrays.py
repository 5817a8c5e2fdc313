import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from annotate_storage import Store
from annotate_storage.disk_arrays import DiskArray
from annotate_storage.records import Record
from annotate_storage.store import Damaged

MATRIX = np.random.default_rng(0).integers(-127, 127, (5000, 768), np.int8)


def written(location, plain=("matrix",)):
    record = Record(Store(location), "vectors/part")
    record.write({"matrix": MATRIX}, {}, plain=plain)
    return record


@pytest.mark.parametrize(
    ("is_local", "plain"), [(True, ["matrix"]), (True, []), (False, ["matrix"])]
)
def test_rows_come_from_disk_and_leave_nothing_in_memory(tmp_path, is_local, plain):
    record = written(tmp_path.as_posix() if is_local else f"memory://{tmp_path.name}", plain)
    DiskArray(record, "matrix")  # What zarr imports is not to be counted.
    tracemalloc.start()
    array = DiskArray(record, "matrix")
    for rows in (np.array([4999, 0, 7, 7]), np.arange(0, 5000, 2)):
        np.testing.assert_array_equal(array[rows], MATRIX[rows])
    np.testing.assert_array_equal(np.vstack([own.copy() for own in array.blocks()]), MATRIX)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    record.remove()
    assert held < MATRIX.nbytes / 4


@pytest.mark.parametrize("harm", ["changed", "cut short", "removed"])
def test_damage_after_the_first_use_is_an_error(tmp_path, harm):
    array = DiskArray(record := written(tmp_path.as_posix()), "matrix")
    data = (file := Path(record.plain_file("matrix"))).read_bytes()
    file.unlink()
    if harm != "removed":
        file.write_bytes(data[:1000] if harm == "cut short" else b"!!" + data[2:])
    with pytest.raises(Damaged, match="vectors/part/matrix"):
        array[np.array([0])]

"""Everything that the files of a store hold, read without the product's help."""

import pyarrow.parquet as pq
import zarr


def all_bytes(folder):
    """Each file's name and content, with tables and arrays decompressed."""
    pieces = []
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        pieces += [str(path.relative_to(folder)).encode(), path.read_bytes()]
        if path.suffix == ".parquet":
            pieces.append(repr(pq.read_table(path).to_pylist()).encode())
        elif path.name == "zarr.json" and any(path.parent.glob("c.*")):
            pieces.append(zarr.open_array(path.parent, mode="r")[...].tobytes())
    return b"\0".join(pieces)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

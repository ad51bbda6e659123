"""Matrices in HDF5, as 10x and anndata lay them out."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers
from gfdb.core.errors import FormatError, GfdbError
from gfdb.core.executor import prefetch
from gfdb.core.memory import require_memory, scratch
from gfdb.core.names import name_order
from gfdb.core.schemas import BLOB, TEXT
from gfdb.core.sparse import RepeatedCellError, rearranged_as_read
from gfdb.core.table import Table
from gfdb.formats.anndata_objects import from_anndata, imported_anndata, spelled
from gfdb.formats.files import on_disk, shown
from gfdb.formats.hdf5_numbers import Numbers
from gfdb.formats.limits import check_expansion
from gfdb.formats.matrix_parts import FileMatrix, Names, Reading, repeated_cell
from gfdb.kernels.arrays import Array, Floats

NUMBERS_PER_READ = 1 << 18
LEAST_CELL_BYTES = 4


def read_hdf5(path: Path, reading: Reading) -> FileMatrix:
    with _opened(path) as file:
        if "obs" not in file:
            return _read_10x(file, shown(path), reading)
        reading.only("h5ad", "layer")
        return _read_h5ad(file, path, reading.layer or "X")


def read_observations(path: Path) -> Table:
    """The sample sheet in an h5ad file."""
    with _opened(path) as file, imported_anndata() as anndata:
        frame = anndata.io.read_elem(file["obs"])
        sheet = pa.Table.from_pandas(frame.rename_axis("item").reset_index())
        return Table.of(sheet, label=shown(path))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with on_disk(path) as local, h5py.File(local, "r", rdcc_nbytes=0) as file:
            _check_claims(file, shown(path))
            yield file
    except GfdbError, MemoryError:
        raise
    except Exception as error:  # h5py and anndata raise whatever a damaged file leads to
        raise FormatError(
            f"{shown(path)} is not a sound 10x HDF5 or h5ad file ({error}). "
            "If it is compressed, unpack it; if it is truncated, copy it again."
        ) from None


def _check_claims(file: Any, label: str) -> None:
    """A dataset may claim any shape without storing a byte, and may lie in any other file."""
    import h5py

    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    size = 0
    for name, link in links.items():
        is_outside = isinstance(link, h5py.ExternalLink)
        if isinstance(link, h5py.HardLink) and isinstance(dataset := file[name], h5py.Dataset):
            is_outside = dataset.is_virtual or dataset.external
            cells = max(math.prod(dataset.shape or ()), math.prod(dataset.chunks or ()))
            size += cells * max(dataset.dtype.itemsize, LEAST_CELL_BYTES)
            steps = dataset.id.get_create_plist()
            filters = [steps.get_filter(at)[0] for at in range(steps.get_nfilters())]
            if len(set(filters)) < len(filters):
                raise FormatError(f"{label}: {name} is compressed twice, and so without limit.")
        if is_outside:
            raise FormatError(f"{label}: {name} lies in another file. Save the matrix as one file.")
    check_expansion(size, file.id.get_filesize(), label, is_loaded=True)


def _read_10x(file: Any, label: str, reading: Reading) -> FileMatrix:
    """Before version 3, Cell Ranger wrote a group for each genome."""
    from scipy.sparse import hstack

    reading.only("10x HDF5", "names", "feature_type")
    is_old = "matrix" not in file
    groups = [file[name] for name in (file if is_old else ["matrix"])]
    ids, symbols = ("genes", "gene_names") if is_old else ("features/id", "features/name")

    barcodes = _texts(groups[0]["barcodes"])
    parts = [
        _read_rows(
            group,
            barcodes,
            _texts(group[symbols if reading.names == "symbol" else ids]),
            label,
            None if is_old else _texts(group["features/feature_type"]),
        )
        for group in groups
    ]
    if not parts[1:]:
        return parts[0]
    features = Names(pa.concat_arrays([part.features.names for part in parts]), lambda _: label)
    return FileMatrix(parts[0].samples, features, hstack([part.values for part in parts], "csr"))


def _read_h5ad(file: Any, path: Path, layer: str) -> FileMatrix:
    """Sparse rows are read by themselves; for other layouts, anndata reads the whole file."""
    group = file.get({"X": "X", "raw": "raw/X"}.get(layer, f"layers/{layer}"))
    with imported_anndata() as anndata:
        if group is None or group.attrs.get("encoding-type") != "csr_matrix":
            cells = math.prod(getattr(group, "shape", ()))
            require_memory(16 * cells, f"reading {cells:,} values", "Save them as sparse rows.")
            return from_anndata(anndata.read_h5ad(path), shown(path), layer)
        frames = file["obs"], file["raw/var" if layer == "raw" else "var"]
        samples, features = (_names(frame[frame.attrs["_index"]], anndata) for frame in frames)
    return _read_rows(group, samples, features, shown(path))


def _names(index: Any, anndata: Any) -> pa.Array:
    """Plain text is read without pandas, which is slow to give its strings back."""
    encoding = index.attrs.get("encoding-type")
    if encoding == "nullable-string-array" and not index["mask"][:].any():
        return _texts(index["values"])
    return _texts(index) if encoding == "string-array" else spelled(anndata.io.read_elem(index))


def _texts(dataset: Any) -> pa.Array:
    return pa.array(dataset[:].tolist(), BLOB).cast(TEXT)


def _read_rows(
    group: Any, samples: pa.Array, features: pa.Array, label: str, types: pa.Array | None = None
) -> FileMatrix:
    """Compressed sparse rows, which are checked and put in order a block at a time."""
    starts, size = group["indptr"][:].astype(np.int64), len(group["data"])
    require_memory(12 * size, f"reading {size:,} values", "Split the file.")
    if (
        starts.shape != (len(samples) + 1,)
        or not size == group["indices"].size == group["data"].size
    ):
        raise ValueError("the names and the values do not agree in number")
    if starts[0] or starts[-1] > size or (starts[1:] < starts[:-1]).any():
        raise ValueError("the starts of its rows are out of order")
    orders = [prefetch(map(name_order, [names])) for names in (samples, features)]
    indices, data = Numbers(group["indices"]), Numbers(group["data"])

    def read(start: int, stop: int) -> tuple[Array, Floats]:
        values = scratch("hdf5_values", stop - start, np.float64)
        values[:] = data.read(start, stop)
        columns = indices.read(start, stop)
        if len(columns) and not (columns.min() >= 0 and columns.max() < len(features)):
            raise ValueError(f"its indices must be from 0 to {len(features) - 1:,}")
        return columns.astype(np.int32, copy=False), values

    down, across = map(next, orders)
    step = max(NUMBERS_PER_READ, indices.least_read, data.least_read)
    try:
        values = rearranged_as_read(starts, read, step, down, across)
    except RepeatedCellError as error:
        raise repeated_cell(label, samples[error.args[0]]) from None
    return FileMatrix(
        Names(samples.take(from_numbers(down)), lambda _: label),
        Names(features.take(from_numbers(across)), lambda _: label),
        values,
        None if types is None else types.take(from_numbers(across)),
        is_in_order=True,
    )

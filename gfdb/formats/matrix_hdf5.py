"""Matrices in HDF5, as 10x and anndata lay them out; and AnnData objects."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.errors import FormatError, GfdbError, OptionError, listing
from gfdb.core.executor import for_each
from gfdb.core.labels import load_labels
from gfdb.core.matrices import Matrix
from gfdb.core.memory import require_memory
from gfdb.core.names import places_of
from gfdb.core.schemas import TEXT
from gfdb.core.sparse import csr
from gfdb.core.table import Table
from gfdb.formats.files import on_disk, shown
from gfdb.formats.matrix_parts import FileMatrix, Names, Reading
from gfdb.kernels.arrays import Array

NUMBERS_PER_READ = 1 << 18


def read_hdf5(path: Path, reading: Reading) -> FileMatrix:
    with _opened(path) as file:
        if "obs" not in file:
            return _read_10x(file, shown(path), reading)
        reading.only("h5ad", "layer")
        return _read_h5ad(file, path, reading.layer or "X")


def read_observations(path: Path) -> Table:
    """The sample sheet in an h5ad file."""
    with _opened(path) as file, _anndata() as anndata:
        frame = anndata.io.read_elem(file["obs"])
        sheet = pa.Table.from_pandas(frame.rename_axis("item").reset_index())
        return Table.of(sheet, label=shown(path))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with on_disk(path) as local, h5py.File(local, "r") as file:
            yield file
    except (GfdbError, MemoryError):
        raise
    except Exception as error:  # h5py and anndata raise whatever a damaged file leads to
        raise FormatError(
            f"{shown(path)} is not a sound 10x HDF5 or h5ad file ({error}). "
            "If it is compressed, unpack it; if it is truncated, copy it again."
        ) from None


def _read_10x(file: Any, label: str, reading: Reading) -> FileMatrix:
    """Before version 3, Cell Ranger wrote a group for each genome."""
    from scipy.sparse import hstack

    reading.only("10x HDF5", "names", "feature_type")
    is_old = "matrix" not in file
    groups = [file[name] for name in (file if is_old else ["matrix"])]
    ids, symbols = ("genes", "gene_names") if is_old else ("features/id", "features/name")

    def texts(name: str, groups: list[Any]) -> pa.Array:
        return pa.array([text for group in groups for text in group[name].asstr("utf-8")[:]], TEXT)

    def counts(group: Any) -> Any:
        return _sparse(group, len(group["barcodes"]), len(group[ids]))

    features = texts(symbols if reading.names == "symbol" else ids, groups)
    values = hstack(list(map(counts, groups)), "csr") if groups[1:] else counts(groups[0])
    return FileMatrix(
        Names(texts("barcodes", groups[:1]), lambda _: label),
        Names(features, lambda _: label),
        values,
        None if is_old else texts("features/feature_type", groups),
    )


def _read_h5ad(file: Any, path: Path, layer: str) -> FileMatrix:
    """Sparse rows are read by themselves; for other layouts, anndata reads the whole file."""
    group = file.get({"X": "X", "raw": "raw/X"}.get(layer, f"layers/{layer}"))
    with _anndata() as anndata:
        if group is None or group.attrs.get("encoding-type") != "csr_matrix":
            return from_anndata(anndata.read_h5ad(path), shown(path), layer)
        frames = file["obs"], file["raw/var" if layer == "raw" else "var"]
        indexes = [anndata.io.read_elem(frame[frame.attrs["_index"]]) for frame in frames]
    samples, features = (_names(index, shown(path)) for index in indexes)
    return FileMatrix(samples, features, _sparse(group, *map(len, indexes)))


def _names(index: Any, label: str) -> Names:
    return Names(pa.array(list(map(str, index)), TEXT), lambda _: label)


def _sparse(group: Any, height: int, width: int) -> Any:
    starts, size = group["indptr"][:], len(group["data"])
    require_memory(12 * size, f"reading {size:,} values", "Split the file.")
    if len(starts) != height + 1:
        raise ValueError("the names and the values do not agree in number")
    columns, values = _numbers(group["indices"], np.int32), _numbers(group["data"], np.float64)
    return _checked(csr(starts, columns, values, width))


def _numbers(dataset: Any, dtype: Any) -> Array:
    """HDF5 inflates chunks slowly and on one thread, so that is done here."""
    from zlib_ng import zlib_ng

    size, stored = len(dataset), dataset.dtype
    step = dataset.chunks[0] if dataset.chunks else NUMBERS_PER_READ
    starts, numbers = range(0, size, step), np.empty(size, dtype)
    filters = dataset.id.get_create_plist().get_nfilters()
    is_shuffled = dataset.shuffle
    is_deflated = dataset.compression == "gzip" and filters == 1 + is_shuffled
    is_direct = is_deflated and dataset.id.get_num_chunks() == len(starts)

    def read(start: int) -> None:
        skipped_filters, packed = dataset.id.read_direct_chunk((start,)) if is_direct else (1, b"")
        if skipped_filters:
            numbers[start : start + step] = dataset[start : start + step]
            return
        data = np.frombuffer(zlib_ng.decompress(packed, bufsize=step * stored.itemsize), np.uint8)
        if is_shuffled:  # the first bytes of all the numbers come first
            data = np.stack(tuple(data.reshape(stored.itemsize, step)), axis=1)
        numbers[start : start + step] = data.view(stored).reshape(step)[: size - start]

    for_each(read, starts)
    return numbers


def _checked(sparse: Any) -> Any:
    """scipy and the kernels trust the indices."""
    sparse.check_format(full_check=True)
    return sparse


@contextmanager
def _anndata() -> Iterator[Any]:
    try:
        import anndata
    except ImportError:
        raise GfdbError("h5ad needs an extra package: pip install 'gfdb[anndata]'") from None
    with warnings.catch_warnings(action="ignore"):  # of old layouts, and of repeated names
        yield anndata


def from_anndata(data: Any, label: str, layer: str = "X") -> FileMatrix:
    from scipy.sparse import csr_array, issparse

    layers = {"X": data.X, **data.layers, "raw": data.raw and data.raw.X}
    if (values := layers.get(layer)) is None:
        known = listing(name for name, values in layers.items() if values is not None)
        raise OptionError(f"{label} has no layer {layer}, only: {known or 'none'}.")
    if issparse(values):
        values = csr_array(_checked(values), dtype=np.float64)
    else:
        values = np.asarray(values, np.float64)
    features = (data.raw if layer == "raw" else data).var_names
    return FileMatrix(_names(data.obs_names, label), _names(features, label), values)


def as_anndata(matrix: Matrix) -> Any:
    """It shares the matrix's values."""
    with _anndata() as anndata:
        from scipy.sparse import csr_matrix  # which scanpy takes everywhere, unlike csr_array

        data = anndata.AnnData(csr_matrix(matrix.values) if matrix.is_sparse else matrix.values)
        data.obs_names, data.var_names = matrix.items.to_pylist(), matrix.features.to_pylist()
        return data


def annotated_anndata(
    matrix: Matrix, obs: Table | None, var: Table | None, obsm: Mapping[str, Matrix]
) -> Any:
    """With values of its own, since scanpy changes them in place."""
    data = as_anndata(matrix).copy()
    for table, names, frame in (obs, matrix.items, data.obs), (var, matrix.features, data.var):
        for column in load_labels(table, names, None) if table else ():
            values = column.values.cast(TEXT) if column.name == "cluster" else column.values
            plain = values.dictionary_encode() if values.type == TEXT else values
            frame[column.name] = plain.to_pandas().array
    for name, points in obsm.items():
        places = places_of(matrix.items, points.items, f"the embedding {name} has no row for")
        data.obsm[name] = points.dense()[places]
    return data

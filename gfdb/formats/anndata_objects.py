"""Between matrices and AnnData objects."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.errors import GfdbError, OptionError, TableError, listing
from gfdb.core.labels import load_labels
from gfdb.core.libraries import without_warnings
from gfdb.core.matrices import Matrix
from gfdb.core.names import places_of, shown_names
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.matrix_parts import FileMatrix, Names


def spelled(index: Any) -> pa.Array:
    return pa.array(list(map(str, index)), TEXT)


@contextmanager
def imported_anndata() -> Iterator[Any]:
    try:
        import anndata
    except ImportError:
        raise GfdbError("h5ad needs an extra package: pip install 'gfdb[anndata]'") from None
    with without_warnings():  # of old layouts, and of repeated names
        yield anndata


def from_anndata(data: Any, label: str, layer: str = "X") -> FileMatrix:
    from scipy.sparse import csr_array, issparse

    named = {name: values for name, values in data.layers.items() if name}  # X is among them
    layers = {"X": data.X, **named, "raw": data.raw and data.raw.X}
    if (values := layers.get(layer)) is None:
        known = listing(name for name, values in layers.items() if values is not None)
        raise OptionError(f"{label} has no layer {layer}, only: {known or 'none'}.")
    if issparse(values):
        values.check_format(full_check=True)  # scipy and the kernels trust the indices
        values = csr_array(values, dtype=np.float64)
    else:
        values = np.asarray(values, np.float64)
    features = (data.raw if layer == "raw" else data).var_names
    samples, features = (Names(spelled(one), lambda _: label) for one in (data.obs_names, features))
    return FileMatrix(samples, features, values)


def as_anndata(matrix: Matrix) -> Any:
    """It shares the matrix's values."""
    for names in matrix.items, matrix.features:
        if len(unfit := names.filter(pc.match_substring(names, "\0"))):
            raise TableError(f"h5ad cannot hold names with NUL: {shown_names(unfit)}. Rename them.")
    with imported_anndata() as anndata:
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

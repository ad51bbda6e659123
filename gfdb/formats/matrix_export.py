"""Matrices as Matrix Market files in the 10x layout, and as h5ad."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.forks import require_polars
from gfdb.core.matrices import CELLS_PER_BATCH, Matrix
from gfdb.core.names import shown_names
from gfdb.formats.files import stem

Pack = Callable[[Any], Any]


def list_prefix(path: Path) -> str:
    """How the names of the lists beside a matrix start: `a_matrix.mtx` and `a.mtx` give `a_`."""
    name = stem(path)
    return name.removesuffix("matrix") if name.endswith("matrix") else f"{name}_"


def list_paths(path: Path) -> list[Path]:
    """Where a matrix's features and barcodes go, compressed as it is."""
    suffix = ".tsv" + path.name.removeprefix(stem(path))[len(".mtx") :]
    return [path.with_name(list_prefix(path) + name + suffix) for name in ("features", "barcodes")]


def write_matrix_market(matrix: Matrix, paths: list[Path], pack: Pack) -> None:
    """`paths` are for the features, the barcodes and the values."""
    for names in matrix.features, matrix.items:
        if len(unfit := names.filter(pc.match_substring_regex(names, r"^\s|[\t\n\r]|\s$|^$"))):
            raise TableError(
                f"MTX cannot hold empty names, tabs, line breaks or outer spaces: "
                f"{shown_names(unfit)}. Rename them."
            )
    features = (f"{name}\t{name}\tGene Expression\n" for name in matrix.features.to_pylist())
    paths[0].write_bytes(pack("".join(features).encode()))
    paths[1].write_bytes(pack("".join(f"{name}\n" for name in matrix.items.to_pylist()).encode()))
    with paths[2].open("xb") as file:
        file.writelines(_entries(matrix.sparse(), pack))


def _entries(sparse: Any, pack: Pack) -> Iterator[Any]:
    import polars as pl

    require_polars("writing Matrix Market", ", or write Parquet")
    starts = range(0, sparse.nnz, CELLS_PER_BATCH)
    blocks = (sparse.data[start : start + CELLS_PER_BATCH] for start in starts)
    are_whole = all(((np.rint(block) == block) & (abs(block) < 2**31)).all() for block in blocks)

    def lines(start: int) -> Any:
        cells = np.arange(start, min(start + CELLS_PER_BATCH, sparse.nnz))
        columns = {
            "feature": sparse.indices[cells] + 1,
            "sample": np.searchsorted(sparse.indptr, cells, "right"),
            "value": sparse.data[cells].astype(np.int64 if are_whole else np.float64),
        }
        text = io.BytesIO()
        pl.DataFrame(columns).write_csv(text, include_header=False, separator=" ")
        return pack(text.getvalue())

    yield pack(
        f"%%MatrixMarket matrix coordinate {'integer' if are_whole else 'real'} general\n%\n"
        f"{sparse.shape[1]} {sparse.shape[0]} {sparse.nnz}\n".encode()
    )
    yield from parallel_map(lines, starts)

"""Matrices from text tables, Matrix Market, 10x HDF5 and h5ad files."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import FormatError, OptionError, excerpt, listing, log
from gfdb.core.matrices import Columns, Matrix, Rows, load_matrix, matrix_table, unread_matrix
from gfdb.core.names import coded, name_order, refuse_repeats, shown_names
from gfdb.core.parameters import Paths
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.files import CSV, H5AD, HDF5, MTX, TSV, Format, sample_names, shown
from gfdb.formats.inputs import open_files, resolve_paths
from gfdb.formats.matrix_parts import FileMatrix, Names, Reading, repeated_cell
from gfdb.formats.matrix_plan import is_wide_text
from gfdb.formats.matrix_text import read_wide_text

_USUAL_FILE_NAME = re.compile(r"[._-]?(?:(?:filtered|raw)_\w+_bc_)?matri(?:x|ces)(?:_h5)?$")


@operation(lazy=True)
def read_matrix(
    source: Paths,
    *,
    rows: Rows = None,
    columns: Columns = None,
    duplicates: Literal["refuse", "sum", "suffix"] = "refuse",
    header: bool | None = None,
    decimal: Literal["point", "comma"] | None = None,
    names: Literal["id", "symbol"] | None = None,
    feature_type: str | None = None,
    layer: str | None = None,
) -> Table:
    """Read CSV, TSV, Matrix Market, 10x HDF5 or h5ad files as a matrix.

    The rows of a text table are features, unless its first heading says otherwise. Columns of
    annotation, and the summary rows of counting tools, are set aside. Several files give their
    samples side by side.

    Args:
        source: Files, globs, folders, or `-` for standard input; plain or compressed.
        duplicates: What to do where a name repeats; `suffix` numbers the later ones, as `TWIN-1`.
        header: Whether a text table's first row names its columns, if that row is all numbers.
        decimal: A text table's decimal mark, if `1,234` could be read either way.
        names: Whether the features of 10x files are named by id, the default, or by symbol.
        feature_type: Keep only one type of a 10x file's features, such as `Gene Expression`.
        layer: The layer of an h5ad file to read instead of `X`, or `raw`.

    Example:
        read_matrix('cells')
    """
    reading = Reading(rows, columns, duplicates, header, decimal, names, feature_type, layer)
    format, files = resolve_paths(source, ["matrix"])
    label = listing(source, 2)
    if format.kind == "matrix" or (format in (CSV, TSV) and is_wide_text(files[0])):
        return matrix_table(_read(format, files, reading, label), label)
    reading.only("long or Parquet", "rows", "columns")
    return matrix_table(load_matrix(open_files(format, files, label), rows, columns), label)


def open_matrix(format: Format, files: Sequence[Path], label: str) -> Table:
    """The files are read once an operation has said which rows and columns it means."""
    return unread_matrix(lambda *layout: _read(format, files, Reading(*layout), label), label)


def _read(format: Format, files: Sequence[Path], reading: Reading, label: str) -> Matrix:
    parts = []
    for file, name in zip(files, _file_names(files), strict=True):
        found = _read_file(format, file, name, reading)
        if files[1:] and format.kind:  # every 10x run draws on the same barcodes
            cells = pa.array([f"{name}_{cell}" for cell in found.samples.names.to_pylist()], TEXT)
            found = found._replace(samples=found.samples._replace(names=cells))
        parts.append(_in_order(_distinct(_of_type(found, reading), reading), shown(file)))
    return _side_by_side(parts, reading, label) if parts[1:] else parts[0]


def _read_file(format: Format, file: Path, name: str, reading: Reading) -> FileMatrix:
    if format == MTX:
        from gfdb.formats.matrix_market import read_matrix_market

        return read_matrix_market(file, reading)
    if format in (HDF5, H5AD):
        from gfdb.formats.matrix_hdf5 import read_hdf5

        return read_hdf5(file, reading)
    return read_wide_text(file, name, reading)


def _file_names(files: Sequence[Path]) -> list[str]:
    """What tells the files apart; `a/filtered_feature_bc_matrix/matrix.mtx` is `a`."""
    names = [_USUAL_FILE_NAME.sub("", name) for name in sample_names(list(files))]
    if all(names) and len(set(names)) == len(names):
        return [name.removesuffix(".counts") for name in names]
    for folders in zip(*(file.parents for file in files), strict=False):
        if len(set(names := [folder.name for folder in folders])) == len(files):
            return names
    return sample_names(list(files))


def _of_type(found: FileMatrix, reading: Reading) -> FileMatrix:
    types = [] if found.feature_types is None else found.feature_types.unique().to_pylist()
    if reading.feature_type is None:
        if types[1:]:
            log.info(f"the features are of the types {listing(types)}; feature_type chooses one.")
        return found
    if reading.feature_type not in types:
        raise OptionError(
            f"there is no feature_type {reading.feature_type!r}, only: {listing(types) or 'none'}."
        )
    kept = np.flatnonzero(pc.equal(found.feature_types, reading.feature_type))
    names, place = found.features
    features = Names(names.take(from_numbers(kept)), lambda at: place(kept[at]))
    return FileMatrix(found.samples, features, found.values[:, kept])


def _distinct(found: FileMatrix, reading: Reading) -> FileMatrix:
    """The matrix with each name once."""
    samples, values = _without_repeats(found.samples, found.values, "sample", reading.duplicates)
    features, turned = _without_repeats(found.features, values.T, "feature", reading.duplicates)
    is_same = samples is found.samples and features is found.features
    return found if is_same else FileMatrix(samples, features, turned.T)


def _without_repeats(side: Names, values: Any, what: str, duplicates: str) -> tuple[Names, Any]:
    """`values` has a row for each name."""
    if len(side.names.unique()) == len(side.names):
        return side, values
    if duplicates == "suffix":
        return side._replace(names=_suffixed(side.names.to_pylist())), values
    names, codes = coded(side.names)
    if duplicates == "sum":
        from scipy.sparse import csr_array

        sums = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values
        return side._replace(names=names), sums
    again = int(np.setdiff1d(np.arange(len(codes)), np.unique(codes, return_index=True)[1])[0])
    others = names.filter(pa.array(np.bincount(codes) > 1))
    raise FormatError(
        f"{side.place(again)}: the {what} {excerpt(side.names[again].as_py())} is there twice"
        + (f" (repeated are {shown_names(others)})" if others[1:] else "")
        + ". Give read_matrix the option duplicates='sum' or duplicates='suffix'."
    )


def _suffixed(names: list[str]) -> pa.Array:
    taken, repeats = set(names), Counter[str]()
    for at, name in enumerate(names):
        if repeats[name]:
            free = (n for n in itertools.count(repeats[name]) if f"{name}-{n}" not in taken)
            repeats[name] = next(free)
            names[at] = f"{name}-{repeats[name]}"
            taken.add(names[at])
        repeats[name] += 1
    return pa.array(names, TEXT)


def _in_order(found: FileMatrix, label: str, may_reuse: bool = True) -> Matrix:
    if found.is_in_order:
        return Matrix(found.samples.names, found.features.names, found.values, label)
    down, across = name_order(found.samples.names), name_order(found.features.names)
    samples = found.samples.names.take(from_numbers(down))
    features = found.features.names.take(from_numbers(across))
    if isinstance(found.values, np.ndarray):
        return Matrix(samples, features, found.values[np.ix_(down, across)], label)
    from gfdb.core.sparse import RepeatedCellError, rearranged

    try:
        values = rearranged(found.values.tocsr(), down, across, may_reuse)
    except RepeatedCellError as error:
        raise repeated_cell(label, found.samples.names[error.args[0]]) from None
    return Matrix(samples, features, values, label)


def _side_by_side(parts: list[Matrix], reading: Reading, label: str) -> Matrix:
    first = parts[0]
    for part in parts[1:]:
        for one, other in (first, part), (part, first):
            if len(own := one.features.filter(pc.invert(pc.is_in(one.features, other.features)))):
                raise FormatError(
                    f"{other.label} lacks features that {one.label} has: {shown_names(own)}. "
                    "If those are zeros, read each file by itself and use UNION ALL."
                )
    if any(part.is_sparse for part in parts):
        from scipy.sparse import vstack

        values = vstack([part.sparse() for part in parts], "csr")
    else:
        values = np.vstack([part.values for part in parts])
    owners = np.repeat([part.label for part in parts], [len(part.items) for part in parts])
    samples = Names(pa.concat_arrays([part.items for part in parts]), lambda at: owners[at])
    whole = FileMatrix(samples, Names(first.features, lambda _: label), values)
    return _in_order(_distinct(whole, reading), label)


def anndata_table(data: Any, label: str) -> Table:
    from gfdb.formats.anndata_objects import from_anndata

    samples, features, values, *_ = from_anndata(data.to_memory() if data.isbacked else data, label)
    return matrix_table(named_matrix(samples.names, features.names, values, label), label)


def named_matrix(samples: pa.Array, features: pa.Array, values: Any, label: str) -> Matrix:
    """A matrix from names in any order, none of which may repeat."""
    refuse_repeats(samples, label, "sample")
    refuse_repeats(features, label, "feature")
    found = FileMatrix(Names(samples, str), Names(features, str), values)
    return _in_order(found, label, may_reuse=False)

"""Names of samples, features, taxa and nodes, as numbers for kernels and back again."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers, read_only
from gfdb.core.errors import TableError, excerpt, listing
from gfdb.core.executor import parallel_map
from gfdb.core.memory import empty
from gfdb.core.schemas import TEXT, VIEWS
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Floats, Ints

LEAST_ROWS_FOR_KERNEL = 1 << 15  # fewer are not worth loading numba for
ROW_NAMES = "row"  # for the column that R and pandas leave without a heading


def _heading(words: str) -> re.Pattern[str]:
    """Headings such as `gene`, `Geneid`, `ensembl_gene_id` and `#OTU ID`."""
    other = r"[\W_]|ids?|names?|symbols?|ref|stable|external|hgnc|mgi|set"
    return re.compile(rf"(?:{other})*(?:(?:{words})s?(?:{other})*)+", re.IGNORECASE)


FEATURE_HEADING = _heading(
    "gene|feature|probe|transcript|protein|ensembl|entrez|target|tracking|symbol|otu|asv|peak|id_ref"
)
SAMPLE_HEADING = _heading("sample|item|cell|barcode|subject|patient")
ANY_HEADING = re.compile(rf"{ROW_NAMES}|rownames|index|names?|ids?|x?|unnamed: 0", re.IGNORECASE)


class Coded(NamedTuple):
    """A column in which row `i` is `names[codes[i]]`."""

    names: pa.Array
    codes: Array


def name_order(names: pa.Array) -> Ints:
    """The order that items are kept in, so that the order of rows changes no result.

    It is alphabetical, except that numbers at the end count by value: `cell9` before `cell10`.
    """
    keys = {"stem": pc.utf8_rtrim(names, "0123456789"), "size": pc.binary_length(names)}
    table = pa.table(keys | {"name": names})
    order = pc.sort_indices(table, [(key, "ascending") for key in table.column_names])
    return np.asarray(order).astype(np.int64)


def coded(column: pa.Array) -> Coded:
    """The distinct names of a text column without NULLs, in order, and each row's among them."""
    encoded = column.dictionary_encode()
    order = name_order(encoded.dictionary)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return Coded(encoded.dictionary.take(from_numbers(order)), ranks[np.asarray(encoded.indices)])


def refuse_repeats(names: pa.Array, label: str, what: str, remedy: str = "Rename one.") -> None:
    counts = names.value_counts()
    repeats = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if len(repeats):
        raise TableError(f"{label} has a repeated {what}: {shown_names(repeats)}. {remedy}")


def shown_names(names: pa.Array, most: int = 6) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return listing(map(excerpt, names[:most].to_pylist()), most) + more


def places_of(wanted: pa.Array, names: pa.Array, complaint: str) -> Ints:
    """Where each of `wanted` is among `names`. Those that are not are listed after `complaint`."""
    places = pc.index_in(wanted, names)
    if places.null_count:
        raise TableError(f"{complaint} {shown_names(wanted.filter(places.is_null()).unique())}.")
    return np.asarray(places).astype(np.int64)


def numbered(count: int, prefix: str = "") -> pa.Array:
    """The names 1, 2, 3 and so on, each after the prefix."""
    return pc.binary_replace_slice(from_numbers(np.arange(1, count + 1)).cast(TEXT), 0, 0, prefix)


class Speller:
    """Makes columns of names from their codes: string views that share one copy of the text."""

    def __init__(self, names: pa.Array) -> None:
        self._views = names.cast(VIEWS)

    def __call__(self, codes: Array) -> pa.Array:
        return _take_views(self._views, codes)


def _view_words(column: pa.Array) -> Array:
    words = np.frombuffer(column.buffers()[1], np.int64, 2 * len(column), 16 * column.offset)
    return words.reshape(-1, 2)


def _take_views(column: pa.Array, rows: Array) -> pa.Array:
    if not len(rows):
        return column[:0]
    buffers = [None, pa.py_buffer(_view_words(column).take(rows, 0)), *column.buffers()[2:]]
    return pa.Array.from_buffers(VIEWS, len(rows), buffers)


class Triples:
    """A table of two names and a number a row: a matrix, distances or edges. NULL becomes NaN."""

    def __init__(
        self, table: Table, kind: str, columns: Sequence[str], are_alike: bool = False
    ) -> None:
        """If the two name columns `are_alike`, they get one list of names."""
        table.require(kind, *columns)
        if columns[0] not in table.columns:
            table = table.require(kind, *columns)

        def encode(batch: pa.RecordBatch) -> tuple[Coded, Coded, Floats]:
            values = batch[2].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            return side(batch, columns[0]), side(batch, columns[1]), values

        def side(batch: pa.RecordBatch, name: str) -> Coded:
            if batch[name].null_count or (found := _roughly_coded(batch[name])).names.null_count:
                raise TableError(f"{table.label}: column {name} has NULLs; filter them out.")
            return found

        batches = table.batches(columns, keep_views=True, keep_dictionaries=True)
        self._parts = list(parallel_map(encode, batches))
        self.count = sum(len(part[2]) for part in self._parts)
        first = [part[0].names for part in self._parts]
        second = [part[1].names for part in self._parts]
        if are_alike:
            self.first_names, codes = _merged(first + second)
            self.second_names, self._codes = self.first_names, (codes, codes[len(first) :])
        else:
            (self.first_names, left), (self.second_names, right) = _merged(first), _merged(second)
            self._codes = left, right

    def parts(self) -> Iterator[tuple[Array, Array, Floats]]:
        """Some rows at a time: int32 codes of both names, and the numbers. Can be called once."""

        def recode(at: int) -> tuple[Array, Array, Floats]:
            first, second, values = parts.pop(at)
            return _recoded(first, self._codes[0][at]), _recoded(second, self._codes[1][at]), values

        parts = dict(enumerate(self._parts))
        self._parts = []
        return parallel_map(recode, range(len(parts)))

    def whole(self) -> tuple[Array, Array, Floats]:
        """Like `parts`, in one piece."""
        types = np.int32, np.int32, np.float64
        arrays: list[Array] = [np.empty(self.count, dtype) for dtype in types]
        start = 0
        for part in self.parts():
            for array, values in zip(arrays, part, strict=True):
                array[start : start + len(values)] = values
            start += len(part[0])
        return arrays[0], arrays[1], arrays[2]


def _recoded(column: Coded, codes: Array) -> Array:
    """Arrow takes by narrow numbers three times as fast as numpy, which widens them first."""
    return np.asarray(pc.take(from_numbers(codes), from_numbers(column.codes), boundscheck=False))


def _roughly_coded(column: pa.Array) -> Coded:
    """Names in no order, which may repeat."""
    if pa.types.is_dictionary(column.type):
        names, codes = column.dictionary.cast(TEXT), np.asarray(column.indices)
        is_used = np.zeros(len(names), np.bool_)
        is_used[codes] = True
        if not is_used.all():
            names, codes = names.filter(is_used), (np.cumsum(is_used) - 1).take(codes)
    elif column.type == VIEWS and len(column) >= LEAST_ROWS_FOR_KERNEL:
        names, codes = _coded_views(column)
    else:
        encoded = column.cast(TEXT).dictionary_encode()
        names, codes = encoded.dictionary, np.asarray(encoded.indices)
    return Coded(names, codes.astype(np.min_scalar_type(len(names))))


def _coded_views(column: pa.Array) -> Coded:
    from gfdb.kernels.names import number_views

    texts = column.buffers()[2:]
    addresses = np.array([text.address if text else 0 for text in texts], np.int64)
    # Where rows share their text, as a `Speller`'s do, the views alone tell them apart.
    by_text = sum(text.size for text in texts if text) > len(column)
    codes, firsts = empty(len(column), np.int32), empty(len(column), np.int64)
    count = number_views(read_only(_view_words(column)), addresses, by_text, codes, firsts)
    return Coded(_take_views(column, firsts[:count]).cast(TEXT), codes)


def _merged(lists: list[pa.Array]) -> tuple[pa.Array, list[Array]]:
    """All the names in order, and for each list where its names are among them."""
    names, codes = coded(pa.chunked_array(lists, TEXT).combine_chunks())
    return names, np.split(codes, np.cumsum([len(one) for one in lists], dtype=np.int64))

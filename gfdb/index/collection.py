"""Many sequences as one text, and the way back from a place in it to a name and a position."""

import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, copy_slices, lengths_of, read_only, row_at
from gfdb.core.errors import TableError, excerpt
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.index.results import pick
from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.index.layout import find_rows

END_MARK = ord("$")  # how the 0 that ends a sequence is shown
LONGEST_OWN_NAME = 100


class Layout(NamedTuple):
    """Sequence `i` lies from `starts[i]` on, and the 0 that ends it just before `starts[i + 1]`."""

    samples: pa.Array
    names: pa.Array
    starts: Ints

    def rows_at(self, places: Array) -> Ints:
        rows = np.empty(len(places), np.int64)
        find_rows(self.starts, read_only(places.astype(np.int64, copy=False)), rows)
        return rows

    def describe(self, places: Array) -> tuple[pa.Array, pa.Array, Ints]:
        """The sample, the name and the position from 1."""
        rows = self.rows_at(places)
        positions = self.starts.take(rows)
        np.subtract(places + 1, positions, out=positions)
        return pick(self.samples, rows), pick(self.names, rows), positions


class Collection(NamedTuple):
    layout: Layout
    text: Bytes


def collect(sequences: Table, *, unique: bool = True) -> Collection:
    """A table's sequences in the order of sample and name, which must be `unique` together."""
    rows = named(sequences).collect()
    rows = rows.sort_by([(column, "ascending") for column in rows.column_names])
    samples, names, letters = (column.combine_chunks() for column in rows.columns)
    if unique:
        repeats = ~(differs_from_previous(samples) | differs_from_previous(names))
        for row in np.flatnonzero(repeats)[:1]:
            raise TableError(
                f"{sequences.label}: several sequences of sample {excerpt(samples[row].as_py())} "
                f"are named {excerpt(names[row].as_py())}, and here a name must identify one. "
                "Rename them."
            )
    text, starts = join(letters, sequences.label)
    return Collection(Layout(samples, names, starts), text)


def named(sequences: Table) -> Table:
    """The columns sample, name and sequence. Without a name, a sequence is its own."""
    name = "name" if "name" in sequences.columns else "sequence"
    wanted = dict.fromkeys(["sample", name, "sequence"])
    schema = pa.schema({"sample": TEXT, "name": TEXT, "sequence": TEXT})

    def label(batch: pa.RecordBatch) -> pa.RecordBatch:
        names, letters = batch[name], batch["sequence"]
        # A name is repeated in every row of a result, which a long one would make quadratic.
        if lengths_of(as_text(names)).max() > LONGEST_OWN_NAME:
            pairs = zip(names.to_pylist(), letters.to_pylist(), strict=True)
            names = pa.array([_shortened(a) if a == b else a for a, b in pairs], TEXT)
        return pa.record_batch([batch["sample"], names, letters], schema)

    return sequences.require("sequences", *wanted).select(*wanted).map(schema, label)


def _shortened(letters: str) -> str:
    if len(letters) <= LONGEST_OWN_NAME:
        return letters
    return f"{letters[:20]}...{zlib.crc32(letters.encode()):08x}"


def join(letters: pa.Array, label: str) -> tuple[Bytes, Ints]:
    """The rows end to end with a 0 after each, and their offsets."""
    check_letters(letters, label)
    rows = as_text(letters)
    if (marks := rows.data == END_MARK).any():
        value = excerpt(letters[row_at(rows, int(marks.argmax()))].as_py())
        raise TableError(f"{label}: {value} has a $, the mark that gfdb adds as the end; drop it.")
    starts = rows.offsets + np.arange(len(rows.offsets))
    text = np.zeros(starts[-1], np.uint8)
    copy_slices(rows.data, rows.offsets[:-1], lengths_of(rows), text, starts)
    return text, starts


def check_letters(letters: pa.Array, label: str) -> None:
    rows = as_text(letters)
    if (signed := rows.data.view(np.int8)).min(initial=1) <= 0:
        place = int((signed <= 0).argmax())
        row = row_at(rows, place)
        value = letters[row].as_py()
        raise TableError(
            f"{label}: {excerpt(value)} has {value[place - rows.offsets[row]]!r}, "
            "and an index takes only ASCII letters other than NUL."
        )


def with_end_marks(text: Bytes) -> Bytes:
    return np.where(text == 0, np.uint8(END_MARK), text)


def without_end_marks(letters: Bytes) -> Bytes:
    return np.where(letters == END_MARK, np.uint8(0), letters)


def differs_from_previous(column: pa.Array) -> Array:
    codes: Array = column.dictionary_encode().indices.to_numpy()
    return np.diff(codes, prepend=-1).astype(bool)

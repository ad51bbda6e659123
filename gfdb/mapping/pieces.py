"""A sample's reads, lane by lane, in pieces of a size to map at once."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, is_constant, read_only
from gfdb.core.engine import query
from gfdb.core.errors import TableError, excerpt
from gfdb.core.memory import empty
from gfdb.core.table import Table
from gfdb.kernels.arrays import Flags, Ints
from gfdb.kernels.mapping.chaining import READ_BITS
from gfdb.kernels.mapping.places import OTHER_IN_READ, Strands, encode, turn_codes
from gfdb.kernels.mapping.seeds import PADDING
from gfdb.store.fragments import fragments
from gfdb.store.ordering import same_as_next

PIECE_LETTERS = 2_000_000
LONG_READ = 500
_DEFAULTS = {
    "sample": "'sample'",
    "lane": "'1'",
    "fragment": "row_number() OVER (PARTITION BY {group} ORDER BY {order})",
    "mate": "0::TINYINT",
    "name": "'read' || fragment",
    "comment": "NULL::VARCHAR",
    "quality": "NULL::VARCHAR",
}


class Piece(NamedTuple):
    rows: pa.RecordBatch
    has_mate: Flags  # whether the next row is its second mate

    @property
    def lengths(self) -> Ints:
        return np.diff(as_text(self.rows["sequence"]).offsets)

    def strands(self) -> Strands:
        letters, offsets = as_text(self.rows["sequence"])
        if (longest := self.lengths.max()) >> READ_BITS:
            name = excerpt(self.rows["name"][int(self.lengths.argmax())].as_py())
            raise TableError(
                f"read {name} has {longest:,} bases, and the limit is {(1 << READ_BITS) - 1:,}. "
                "Cut it into parts."
            )
        codes = empty(2 * len(letters) + PADDING, np.uint8)
        encode(letters, OTHER_IN_READ, codes)
        turn_codes(codes[: len(letters)], codes[len(letters) :])
        codes[-PADDING:] = OTHER_IN_READ
        return Strands(read_only(codes), offsets, as_text(self.rows["name"]))


def is_long(piece: Piece) -> bool:
    """Whether most bases are in long, single reads."""
    lengths = piece.lengths
    return bool(not piece.has_mate.any() and 2 * lengths[lengths > LONG_READ].sum() > lengths.sum())


def with_reads_columns(reads: Table) -> Table:
    """A table of sequences, or a user's own, with the other columns of reads filled in."""
    reads = reads.require("reads", "sequence").with_text("quality")
    if "mate" in reads.columns:
        reads = reads.require("reads", "fragment")
    if missing := [name for name in _DEFAULTS if name not in reads.columns]:
        group = ", ".join(name for name in ("sample", "lane") if name in reads.columns) or "NULL"
        order = "name, sequence" if "name" in reads.columns else "sequence"
        added = ", ".join(f"{_DEFAULTS[name]} AS {name}" for name in missing)
        filled = query(
            f"SELECT *, {added.format(group=group, order=order)} FROM reads", reads=reads
        )
        reads = replace(filled, label=reads.label)
    return reads.require("reads", "sample", "lane", "fragment", "mate", "name", "comment")


def lanes_of(reads: Table) -> Iterator[Iterator[Piece]]:
    """Each lane's pieces. Their bounds depend only on the reads, not on how those were batched."""
    by_lane = itertools.groupby(_one_lane_each(reads), lambda piece: piece.rows["lane"][0].as_py())
    return (resized(pieces, PIECE_LETTERS) for _, pieces in by_lane)


def _one_lane_each(reads: Table) -> Iterator[Piece]:
    for rows, first_mates in fragments(reads):
        has_mate = np.zeros(len(rows), np.bool_)
        has_mate[first_mates] = True
        lanes = rows[:1] if is_constant(rows["lane"]) else rows
        cuts = np.flatnonzero(~same_as_next(lanes, ["lane"])) + 1
        for start, stop in itertools.pairwise([0, *cuts, len(rows)]):
            yield Piece(rows[start:stop], has_mate[start:stop])


def resized(pieces: Iterable[Piece], letters: int) -> Iterator[Piece]:
    """Join and cut pieces, so that each has about this many letters and no pair is parted."""
    waiting: list[Piece] = []
    room = letters
    for piece in pieces:
        # A read counts for more than its letters, so that empty ones fill a piece too.
        sizes = np.cumsum(piece.lengths + 16)
        start = taken = 0
        while (stop := int(np.searchsorted(sizes, taken + room)) + 1) <= len(sizes):
            stop += int(piece.has_mate[stop - 1])
            yield _joined([*waiting, Piece(piece.rows[start:stop], piece.has_mate[start:stop])])
            waiting, room, start, taken = [], letters, stop, sizes[stop - 1]
        if start < len(sizes):
            waiting.append(Piece(piece.rows[start:], piece.has_mate[start:]))
            room -= sizes[-1] - taken
    if waiting:
        yield _joined(waiting)


def _joined(pieces: list[Piece]) -> Piece:
    rows, has_mate = zip(*pieces, strict=True)
    return Piece(pa.concat_batches(rows) if rows[1:] else rows[0], np.concatenate(has_mate))

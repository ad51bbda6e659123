"""A reference as the mapper holds it: its bases as codes, and the index of their seeds."""

import re
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
from zlib_ng import zlib_ng

from gfdb.core.columns import as_text, from_numbers, from_text, offsets_of, read_only
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.executor import for_each, parallel_map
from gfdb.core.parameters import Takes, Within
from gfdb.core.schemas import BLOB, kinds
from gfdb.core.table import Sequences, Table
from gfdb.index.alphabets import is_dna
from gfdb.index.results import spread
from gfdb.index.suffix_sorting import check_room
from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.gather import merge_chunks
from gfdb.kernels.mapping import seeds
from gfdb.kernels.mapping.chaining import POSITION_BITS
from gfdb.kernels.mapping.places import OTHER_IN_REFERENCE, Genome, encode
from gfdb.kernels.mapping.seeds import PADDING, SHELF_BITS, Index
from gfdb.store.samples import check_unique

SeedIndex = Annotated[Table, Takes(("seed_index",))]
SeedLength = Annotated[int, Within(13, 23)]

_NUMBER = re.compile(r"\d+")
SHELVES = 1 << SHELF_BITS
PIECE_LETTERS = 1 << 19
BYTES_PER_LETTER = 4  # the codes, and the entries twice while they are sorted


class Reference(NamedTuple):
    names: pa.Array
    genome: Genome
    seeds: Index

    @property
    def lengths(self) -> dict[str, int]:
        return dict(zip(self.names.to_pylist(), np.diff(self.genome.starts).tolist(), strict=True))


@operation()
def index_reference(reference: Sequences, *, k: SeedLength | None = None) -> Table:
    """Build the index of seeds that `map_reads` and `quantify` use, to store it and use it again.

    They take it as `index`, beside the reference, and refuse it if either has changed.

    Args:
        reference: DNA or RNA sequences with distinct names.
        k: The seeds' length: by default 15, 17 above 20 Mb, and 19 above 300 Mb.

    Example:
        index_reference(genome)
    """
    _, genome = _collect(reference)
    k = k or _usual_k(genome)
    entries, offsets = _sorted_entries(genome, k)
    shelves = from_text(entries.astype("<i8", copy=False).view(np.uint8), 8 * offsets, type=BLOB)
    constants = k, _fingerprint(genome), _checksum(entries, offsets, k)
    columns = [np.arange(SHELVES) + 1, shelves, *(np.full(SHELVES, one) for one in constants)]
    return Table.of(columns, kinds()["seed_index"].schema)


def open_reference(sequences: Table, stored: Table | None) -> Reference:
    names, genome = _collect(sequences)
    if stored is None:
        k = _usual_k(genome)
        entries, offsets = _sorted_entries(genome, k)
    else:
        k, entries, offsets = _load(stored, genome, sequences.label)
    bits = max(int(offsets[-1]).bit_length() - SHELF_BITS - 1, 1)  # two or three entries a bucket
    buckets = np.full((SHELVES << bits) + 1, offsets[-1])

    def fill(shelf: int) -> None:
        own = entries[offsets[shelf] : offsets[shelf + 1]]
        seeds.fill_buckets(own, offsets[shelf], bits, buckets[shelf << bits : shelf + 1 << bits])

    for_each(fill, range(SHELVES))
    index = Index(k, _place_bits(genome), SHELF_BITS + bits, read_only(buckets), read_only(entries))
    return Reference(names, genome, index)


def encoded(letters: Bytes, other: int, codes: Bytes) -> None:
    """Write the codes of letters, on all threads."""
    cuts = [slice(at, at + PIECE_LETTERS) for at in range(0, len(letters), PIECE_LETTERS)]
    for_each(lambda part: encode(letters[part], other, codes[part]), cuts)


def _collect(sequences: Table) -> tuple[pa.Array, Genome]:
    """In the order of their names, so that the order of the rows changes nothing."""
    rows = sequences.require("sequences", "name", "sequence").select("name", "sequence").collect()
    check_unique(Table.of(rows, label=sequences.label), "name")
    names = rows["name"].combine_chunks()
    order = np.array(sorted(range(len(rows)), key=_natural_keys(names).__getitem__), np.int64)
    texts = [as_text(chunk) for chunk in rows["sequence"].chunks]
    lengths = np.concatenate([np.empty(0, np.int64), *(np.diff(text.offsets) for text in texts)])
    starts = offsets_of(lengths[order])
    if not starts[-1]:
        raise TableError(f"{sequences.label} holds no bases to map to.")
    if starts[-1] >> POSITION_BITS:
        raise TableError(f"{sequences.label} has more than 2^{POSITION_BITS} bases.")
    check_room(int(starts[-1]), BYTES_PER_LETTER)
    codes = np.full(starts[-1] + PADDING, OTHER_IN_REFERENCE, np.uint8)
    places = iter(starts[np.argsort(order)].tolist())
    for data, offsets in texts:
        for start, stop, place in zip(offsets, offsets[1:], places, strict=False):
            write = encoded if stop - start > PIECE_LETTERS else encode
            write(data[start:stop], OTHER_IN_REFERENCE, codes[place:])
    if (
        is_dna(np.concatenate([text.data[:: len(text.data) // 4096 + 1] for text in texts]))
        is False
    ):
        raise TableError(f"{sequences.label} is not DNA; for proteins, use search.")
    return names.take(from_numbers(order)), Genome(read_only(codes), read_only(starts))


def _natural_keys(names: pa.Array) -> list[tuple[str, str]]:
    """So that chr2 comes before chr10."""
    return [(_NUMBER.sub(lambda n: n[0].zfill(20), name), name) for name in names.to_pylist()]


def _usual_k(genome: Genome) -> int:
    """Long enough that few seeds match by chance."""
    return 15 + 2 * int(np.searchsorted([20e6, 300e6], genome.starts[-1]))


def _place_bits(genome: Genome) -> int:
    return int(genome.starts[-1]).bit_length() + 1


def _sorted_entries(genome: Genome, k: int) -> tuple[Ints, Ints]:
    """The entries with padding after them, and the offsets of the shelves."""
    chroms, numbers = spread(-(-np.diff(genome.starts) // PIECE_LETTERS))
    starts = genome.starts[chroms] + numbers * PIECE_LETTERS
    stops = np.minimum(starts + PIECE_LETTERS + k - 1, genome.starts[chroms + 1])
    cuts = np.flatnonzero(np.diff(starts // PIECE_LETTERS)) + 1
    tasks = np.split(np.stack([starts, stops], axis=1), cuts)
    bits = _place_bits(genome)
    chunks = list(
        parallel_map(lambda spans: seeds.make_entries(genome.codes, spans, k, bits), tasks)
    )
    addresses = np.array([entries.ctypes.data for entries, _ in chunks])
    bounds = np.array([offsets for _, offsets in chunks])
    offsets = bounds.sum(axis=0)
    entries = np.zeros(offsets[-1] + PADDING, np.int64)

    def gather(shelf: int) -> None:
        own = np.ascontiguousarray(bounds[:, shelf : shelf + 2])
        merge_chunks(addresses, own, 8, entries.view(np.uint8), offsets[shelf : shelf + 1].copy())
        entries[offsets[shelf] : offsets[shelf + 1]].sort()

    for_each(gather, range(SHELVES))
    return entries, offsets


def _load(table: Table, genome: Genome, reference: str) -> tuple[int, Ints, Ints]:
    """The checksum finds accidents. The other checks keep the kernels in bounds, whatever comes."""
    names = kinds()["seed_index"].schema.names
    rows = table.require("seed_index", *names).select(*names).collect().sort_by("shelf")
    damaged = TableError(
        f"{table.label} is a damaged index: rows were changed or left out. "
        "Build it again with index_reference."
    )
    if len(rows) != SHELVES:
        raise damaged
    data, bounds = as_text(rows["seeds"].combine_chunks())
    k, fingerprint, checksum = (rows[name][0].as_py() for name in names[2:])
    if fingerprint != _fingerprint(genome):
        raise TableError(
            f"{table.label} is the index of another reference than {reference}. "
            "Build it again with index_reference."
        )
    if (bounds % 8).any() or not 13 <= k <= 23:
        raise damaged
    entries, offsets = np.append(data.view("<i8"), np.zeros(PADDING, np.int64)), bounds // 8
    last = (entries & (1 << _place_bits(genome)) - 1).max() >> 1
    if checksum != _checksum(entries, offsets, k) or (last and last + k > genome.starts[-1]):
        raise damaged
    return k, entries, offsets


def _fingerprint(genome: Genome) -> int:
    return zlib_ng.crc32(genome.starts.astype("<i8").data, zlib_ng.crc32(genome.codes.data))


def _checksum(entries: Ints, offsets: Ints, k: int) -> int:
    own = entries[: offsets[-1]].astype("<i8", copy=False)
    return zlib_ng.crc32(offsets.astype("<i8").data, zlib_ng.crc32(own.data, k))

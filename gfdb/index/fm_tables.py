"""The FM-index: built from sequences, stored as a table, and checked when it is read back."""

import zlib
from typing import NamedTuple, cast, get_args

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_text, lengths_of, offsets_of, read_only, repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError
from gfdb.core.schemas import BLOB, kinds
from gfdb.core.table import Queries, Table
from gfdb.index.alphabets import BASES_OR_N, UPPER_CASE, Alphabet, alphabet_of, translated
from gfdb.index.burrows_wheeler import letters_before
from gfdb.index.collection import (
    Layout,
    collect,
    differs_from_previous,
    with_end_marks,
    without_end_marks,
)
from gfdb.index.results import as_batch, pick, spread
from gfdb.index.suffix_sorting import check_room, gathered, sort_suffixes
from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.index.backward_search import SAMPLE_STEP, Tables, tally_codes

BLOCK_LETTERS = SAMPLE_STEP << 12
RANK = np.dtype("<i8")


class Stored(NamedTuple):
    """All that is needed to search; `sampled_ranks` are those of `_sampled_places`."""

    layout: Layout
    alphabet: Alphabet
    transform: Bytes
    sampled_ranks: Ints


class FmIndex(NamedTuple):
    layout: Layout
    alphabet: Alphabet
    codes: Bytes  # of every byte; 0 for those that the text lacks
    tables: Tables


@operation()
def fm_index(sequences: Queries, *, alphabet: Alphabet | None = None) -> Table:
    """Build the index that `locate` and `count_occurrences` search, to store it and use it again.

    They take the table in place of the sequences. Its rows may come in any order, but none may be
    changed or left out.

    Args:
        sequences: DNA, protein or any ASCII text without `$`.
        alphabet: By default `dna` if 90% of the letters are ACGTUN.

    Example:
        fm_index(genome)
    """
    layout, alphabet, transform, sampled_ranks = _build(sequences, alphabet)
    owners, numbers = spread(-(-np.diff(layout.starts) // BLOCK_LETTERS))
    offsets = np.append(layout.starts[owners] + numbers * BLOCK_LETTERS, len(transform))
    rank_offsets = offsets_of(_samples_in(np.diff(offsets))) * RANK.itemsize
    texts = [
        pick(layout.samples, owners),
        pick(layout.names, owners),
        repeated(alphabet, len(owners)),
        from_text(with_end_marks(transform), offsets),
        from_text(sampled_ranks.astype(RANK).view(np.uint8), rank_offsets, type=BLOB),
    ]
    columns = [np.arange(len(owners)) + 1, *texts, np.full(len(owners), _checksum(texts))]
    return Table.of(as_batch(kinds()["fm_index"].schema, columns))


def open_index(table: Table, alphabet: Alphabet | None) -> FmIndex:
    """From sequences, or from a stored index."""
    is_stored = "sequence" not in table.columns and {"bwt_letters", "block"} & set(table.columns)
    layout, used, transform, sampled_ranks = _load(table) if is_stored else _build(table, alphabet)
    if alphabet not in (None, used):
        raise OptionError(f"{table.label} was built with the alphabet {used}, not {alphabet}.")
    present = np.zeros(256, bool)
    present[transform] = True
    present[0] = False
    codes = (present.cumsum() * present).astype(np.uint8)
    letters = int(codes.max()) + 1
    check_room(len(transform), 4 + letters // 4)
    coded = read_only(translated(transform, codes))
    tallies = np.zeros((len(coded) // 64 + 1, letters, 2), np.int64)
    tally_codes(coded, read_only(sampled_ranks), tallies)
    positions = _sampled_places(layout)[np.argsort(sampled_ranks)]
    return FmIndex(layout, used, codes, Tables(coded, tallies, positions))


def damaged(label: str, fault: str) -> TableError:
    return TableError(f"{label} is a damaged index: {fault}. Build it again with fm_index.")


def _build(sequences: Table, alphabet: Alphabet | None) -> Stored:
    layout, text = collect(sequences)
    alphabet = alphabet or alphabet_of(text)
    text = translated(text, BASES_OR_N if alphabet == "dna" else UPPER_CASE)
    order = sort_suffixes(text)
    is_sampled = np.zeros(len(text), np.uint8)
    is_sampled[_sampled_places(layout)] = 1
    ranks = np.flatnonzero(gathered(is_sampled, order).view(bool))
    return Stored(layout, alphabet, letters_before(text, order), ranks[np.argsort(order[ranks])])


def _load(table: Table) -> Stored:
    """The checksum finds accidents. The other checks keep the kernels in bounds, whatever comes."""
    names = kinds()["fm_index"].schema.names
    rows = table.require("fm_index", *names).select(*names).collect().sort_by("block")
    if not len(rows):
        raise TableError(f"{table.label} holds no block of an index.")
    blocks, *texts, checksums = (column.combine_chunks() for column in rows.columns)
    if not np.array_equal(blocks.to_numpy(), np.arange(len(rows)) + 1):
        raise damaged(table.label, "blocks are missing or repeated")
    if (checksums.to_numpy() != _checksum(texts)).any():
        raise damaged(table.label, "its rows were changed or left out, and fail the checksum")

    samples, chroms, alphabets, letters, ranks = texts
    firsts = np.flatnonzero(differs_from_previous(samples) | differs_from_previous(chroms))
    transform, offsets = as_text(letters)
    starts = np.append(offsets[firsts], offsets[-1])
    rank_bytes = as_text(ranks).data
    if (
        alphabets[0].as_py() not in get_args(Alphabet)
        or lengths_of(as_text(letters)).min() == 0
        or len(rank_bytes) != _samples_in(np.diff(starts)).sum() * RANK.itemsize
    ):
        raise damaged(table.label, "its columns do not fit together")
    sampled_ranks = rank_bytes.view(RANK).astype(np.int64)
    ranked = np.sort(sampled_ranks)
    if ranked[0] < 0 or ranked[-1] >= len(transform) or not np.diff(ranked).all():
        raise damaged(table.label, "its ranks are repeated or out of range")
    layout = Layout(pick(samples, firsts), pick(chroms, firsts), starts)
    alphabet = cast(Alphabet, alphabets[0].as_py())
    return Stored(layout, alphabet, without_end_marks(transform), sampled_ranks)


def _samples_in(lengths: Ints) -> Ints:
    return -(-lengths // SAMPLE_STEP)


def _sampled_places(layout: Layout) -> Ints:
    rows, numbers = spread(_samples_in(np.diff(layout.starts)))
    return np.asarray(layout.starts[rows] + numbers * SAMPLE_STEP)


def _checksum(columns: list[pa.Array]) -> int:
    checksum = 0
    for data, offsets in map(as_text, columns):
        checksum = zlib.crc32(offsets.astype(RANK).data, zlib.crc32(data.data, checksum))
    return checksum

"""Distances that take two whole sequences at a time: compression, edits and alignment."""

import lzma
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.alignment.aligner import Aligner
from gfdb.alignment.alphabets import Alphabet
from gfdb.alignment.columns import STATES
from gfdb.alignment.scalars import edit_distance
from gfdb.alignment.scoring import choose_scoring
from gfdb.core.columns import as_text, from_numbers, lengths_of
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.kmer_codes import key_dtype
from gfdb.core.memory import MEGABYTE, require_memory
from gfdb.core.pairs import empty_pairs, row_starts
from gfdb.core.progress import tracked
from gfdb.kernels.alignment import pairwise
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.kmer_tables.rolling import build_set, count_members, roll_kmers
from gfdb.sequence.bases import revcomp

STRAND_K, LEAST_VOTES = 16, 8
LARGEST_WINDOW = 1536 * MEGABYTE  # LZMA's
WINDOW_BYTES_PER_LETTER = 12
MOST_CELLS = 10**12  # in one alignment: minutes of work
LETTERS_AT_A_TIME = 1 << 16
PAIRS_ALIGNED_AT_A_TIME = 1 << 14


def on_one_strand(items: list[pa.Array]) -> list[pa.Array]:
    """DNA, with each sequence turned if it clearly runs against the longest item."""

    def kmers(sequences: pa.Array) -> tuple[Array, Ints]:
        text = as_text(sequences)
        found = np.empty(len(text.data), key_dtype(1))
        bounds = roll_kmers(text, STRAND_K, False, found, None)
        return found[: bounds[-1]], bounds

    members = kmers(max(items, key=lambda rows: len(as_text(rows).data)))[0]
    slots = build_set(members)

    def turned(sequences: pa.Array) -> pa.Array:
        others = revcomp(sequences)
        along, against = (count_members(slots, members, *kmers(s)) for s in (sequences, others))
        is_turned = against >= 2 * along + LEAST_VOTES
        return pc.if_else(pa.array(is_turned), others, sequences).sort()

    return list(parallel_map(turned, items)) if len(members) else items


def _pairs(count: int, step: int) -> Iterator[Ints]:
    """Rows of two items each, in condensed order, `step` at a time."""
    starts = row_starts(count)
    for start in range(0, starts[-1], step):
        at = np.arange(start, min(start + step, starts[-1]))
        first = np.searchsorted(starts, at, "right") - 1
        yield np.stack([first, at - starts[first] + first + 1], axis=1)


def _measured(
    count: int,
    step: int,
    measure: Callable[[Ints], Array],
    each: Callable[..., Iterator[Array]] = parallel_map,
) -> Floats:
    condensed = empty_pairs(count)
    starts = range(0, len(condensed), step)
    results = each(measure, _pairs(count, step))
    for start, values in zip(tracked(starts, "comparing", len(starts)), results, strict=True):
        condensed[start : start + step] = values
    return condensed


def compression_distances(items: list[pa.Array], label: str) -> Floats:
    """Each pair is joined in the order of its letters, so that names change nothing."""
    texts = [as_text(rows).data.tobytes() for rows in items]
    longest = max(map(len, texts))
    if 2 * longest > LARGEST_WINDOW:
        raise TableError(f"{label} has an item of {longest:,} letters, too long for ncd. Use mash.")
    require_memory(2 * longest * WINDOW_BYTES_PER_LETTER, "compressing two items", "Use mash.")
    sizes = list(parallel_map(compressed_size, texts))

    def measure(pairs: Ints) -> Array:
        both = [compressed_size(b"".join(sorted([texts[a], texts[b]]))) for a, b in pairs]
        apart = np.take(sizes, pairs)
        return np.asarray(np.maximum(both - apart.min(axis=1), 0) / apart.max(axis=1))

    return _measured(len(texts), LETTERS_AT_A_TIME // longest + 1, measure)


def compressed_size(text: bytes) -> int:
    """Raw LZMA with a window that holds the whole text, and letters coded without a context."""
    settings = {"dict_size": max(len(text), 4096), "lc": 0, "lp": 0, "pb": 0, "nice_len": 273}
    return len(lzma.compress(text, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1} | settings]))


def edit_distances(sequences: pa.Array) -> Floats:
    def measure(pairs: Ints) -> Array:
        return np.asarray(edit_distance(*(sequences.take(from_numbers(side)) for side in pairs.T)))

    longest = int(lengths_of(as_text(sequences)).max())
    return _measured(len(sequences), LETTERS_AT_A_TIME // longest + 1, measure)


def alignment_distances(sequences: pa.Array, alphabet: Alphabet) -> Floats:
    """The share of mismatches among the letters that a global alignment pairs."""
    scoring = choose_scoring(None, None, None, None, "BLOSUM62" if alphabet == "protein" else None)
    # As gaps, the letters that are not known count neither way.
    sequences = pc.replace_substring_regex(sequences, f"[^{STATES[alphabet]}]", "")
    lengths = lengths_of(as_text(sequences))
    if int(np.sort(lengths)[-2:].prod()) > MOST_CELLS:
        raise TableError(f"sequences of {lengths.max():,} letters are too long to align. Use mash.")
    letters, aligner = scoring.letters(sequences), Aligner(scoring, "global")
    ranks = np.asarray(pc.rank(sequences))

    def measure(pairs: Ints) -> Array:
        # Which of equally good alignments is found depends on which sequence is the query.
        pairs = np.where((ranks[pairs[:, 0]] > ranks[pairs[:, 1]])[:, None], pairs[:, ::-1], pairs)
        results = aligner.align(letters, letters, pairs).results
        paired = lengths[pairs].sum(axis=1) - results[:, pairwise.LENGTH]
        return np.asarray(1 - results[:, pairwise.MATCHES] / np.maximum(paired, 1))

    return _measured(len(sequences), PAIRS_ALIGNED_AT_A_TIME, measure, map)

"""Finds anchors: stretches without gaps that queries and targets share, around a common word.

Both sides are laid out as codes with MARGIN separators around every sequence. A code's high bits
are a class of like letters, and its low three bits tell the letters of a class apart.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Flags, Ints, as_int
from gfdb.kernels.bits import count_ones, prefetch
from gfdb.kernels.growing import grown
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load
from gfdb.kernels.sorting import counts_to_starts

MARGIN = 64
SEPARATOR = 127
CLASS_SHIFT = 3
WINDOW, WINDOW_BEFORE = 48, 20  # the letters around a word that are compared before extending it
NO_WORD = -1
LOOK_AHEAD = 16
QUERY_POSITION, TARGET_POSITION, ANCHOR_LENGTH, ANCHOR_SCORE = range(4)


class Seeding(NamedTuple):
    scores: Array  # of two codes
    least_alike: int  # in the window: equal letters plus letters of one class
    drop: int  # how far an extension may fall below its best
    least_score: int


class WordIndex(NamedTuple):
    """The query positions that seed with word `w` are `positions[starts[w]:starts[w + 1]]`."""

    starts: Array
    positions: Array


@kernel
def spaced_words(codes: Bytes, digits: Array, radix: int, shape: Ints, words: Array) -> None:
    """The word of the letters at offsets `shape` from each position. No letter has digit -1."""
    words[:] = 0
    for offset in shape:
        letters = codes[offset:]
        for at in range(len(words)):
            digit = digits[letters[at]]
            words[at] = NO_WORD if (digit | words[at]) < 0 else words[at] * radix + digit


@kernel
def mark_repetitive(words: Array, kinds: int, window: int, most_pairs: int, marked: Flags) -> None:
    """Mark every window in which more than `most_pairs` pairs of words are equal."""
    counts = np.zeros(kinds + 1, np.int64)  # the last is for NO_WORD
    pairs = done = 0
    for at in range(len(words)):
        pairs += counts[words[at]] * (words[at] != NO_WORD)
        counts[words[at]] += 1
        if at >= window:
            counts[words[at - window]] -= 1
            pairs -= counts[words[at - window]] * (words[at - window] != NO_WORD)
        if pairs > most_pairs:
            marked[max(at - window + 1, done) : at + 1] = True
            done = at + 1


@kernel
def index_words(words: Array, kinds: int, halves: Array, ranked: Ints, least: int) -> WordIndex:
    """Index each position under its word or, given scores between `halves`, all like words.

    Like words score at least `least` with it, or as much as it does with itself. `ranked` lists,
    for each half, all halves from the best down.
    """
    starts = np.zeros(kinds + 2, np.uint32)
    _enter_words(words, halves, ranked, least, starts[1:], starts[:0])
    counts_to_starts(starts[1:], kinds + 1)
    positions = np.empty(starts[-1] + 1, np.uint32)
    _enter_words(words, halves, ranked, least, starts[1:], positions)
    return WordIndex(starts, positions)


@subroutine
def _enter_words(
    words: Array, halves: Array, ranked: Ints, least: int, places: Array, positions: Array
) -> None:
    """Count the entries in `places`, or with room in `positions` write them there."""
    size = len(halves)
    for at in range(len(words)):
        if words[at] == NO_WORD:
            continue
        if not size:
            _enter(as_int(words[at]), at, places, positions)
            continue
        front, back = divmod(words[at], size)
        wanted = min(least, halves[front, front] + halves[back, back])
        for first in ranked[front]:
            rest = wanted - halves[front, first]
            if halves[back, back] < rest:
                break
            for second in ranked[back]:
                if halves[back, second] < rest:
                    break
                _enter(first * size + second, at, places, positions)


@inline
def _enter(word: int, at: int, places: Array, positions: Array) -> None:
    if len(positions):
        positions[places[np.uint64(word)]] = at
    places[np.uint64(word)] += 1


@kernel
def find_anchors(
    queries: Bytes, index: WordIndex, targets: Bytes, first: int, words: Array, seeding: Seeding
) -> Ints:
    """The anchors seeded by `words`, those of the targets from position `first` on."""
    anchors, count = np.empty((1024, 4), np.int64), as_int(0)
    # On each diagonal, by the last extension.
    reached = np.zeros(len(queries) + len(words), np.int32)
    at = as_int(0)
    while at < len(words):
        at, count = _scan(
            queries, index, targets, first, words, seeding, at, reached, anchors, count
        )
        if at < len(words):
            hits = index.starts[words[at] + 1] - index.starts[words[at]]
            anchors = grown(anchors, count, len(anchors) + hits)
    return anchors[:count]


@subroutine
def _scan(
    queries: Bytes,
    index: WordIndex,
    targets: Bytes,
    first: int,
    words: Array,
    seeding: Seeding,
    start: int,
    reached: Array,
    anchors: Ints,
    count: int,
) -> tuple[int, int]:
    """Scan from word `start` until `anchors` might overflow. Returns where, and the count."""
    starts, positions = index
    for at in range(start, len(words)):
        if at + 2 * LOOK_AHEAD < len(words):
            prefetch(starts, words[at + 2 * LOOK_AHEAD])
            prefetch(positions, starts[words[at + LOOK_AHEAD]])
        if words[at] == NO_WORD:
            continue
        entries = positions[starts[words[at]] : starts[words[at] + 1]]
        if count + len(entries) > len(anchors):
            return at, count
        for position in entries:
            if (
                _alike(queries, position - WINDOW_BEFORE, targets, first + at - WINDOW_BEFORE)
                < seeding.least_alike
            ):
                continue
            diagonal = at - position + len(queries)
            if reached[diagonal] > at:
                continue
            before, left_score = _extend(
                queries, position - 1, targets, first + at - 1, as_int(-1), seeding
            )
            after, right_score = _extend(
                queries, as_int(position), targets, first + at, as_int(1), seeding
            )
            reached[diagonal] = at + after
            anchors[count, QUERY_POSITION], anchors[count, TARGET_POSITION] = (
                position - before,
                first + at - before,
            )
            anchors[count, ANCHOR_LENGTH], anchors[count, ANCHOR_SCORE] = (
                before + after,
                left_score + right_score,
            )
            count += left_score + right_score >= seeding.least_score
    return len(words), count


@inline
def _alike(queries: Bytes, query: int, targets: Bytes, target: int) -> int:
    alike = 0
    for offset in range(0, WINDOW, VECTOR_BYTES):
        different = load(queries, query + offset) ^ load(targets, target + offset)
        wanted = (1 << WINDOW - offset) - 1
        alike += count_ones(bitmask(different == 0) & wanted)
        alike += count_ones(bitmask(different < 1 << CLASS_SHIFT) & wanted)
    return alike


@inline
def _extend(
    queries: Bytes, query: int, targets: Bytes, target: int, step: int, seeding: Seeding
) -> tuple[int, int]:
    """The length and score of the best run in one direction. A separator scores below any drop."""
    best = best_length = score = length = 0
    while score > best - seeding.drop:
        score += seeding.scores[
            queries[np.uint64(query + step * length)], targets[np.uint64(target + step * length)]
        ]
        length += 1
        best_length = length if score > best else best_length
        best = max(best, score)
    return best_length, best


@kernel
def link_anchors(anchors: Ints, owners: Ints, reach: int, drift: int) -> Ints:
    """Label each anchor with its chain: the number of the chain's first anchor.

    Anchors are sorted by `owners` and then by target position. One follows another of its owner
    that ends at most `reach` before it, on a diagonal at most `drift` away.
    """
    chains = np.arange(len(anchors))
    open_ends, waiting = np.empty(len(anchors), np.int64), 0
    for anchor in range(len(anchors)):
        start = anchors[anchor, TARGET_POSITION]
        diagonal = start - anchors[anchor, QUERY_POSITION]
        kept, nearest = 0, drift + 1
        for other in open_ends[:waiting]:
            stop = anchors[other, TARGET_POSITION] + anchors[other, ANCHOR_LENGTH]
            if owners[other] == owners[anchor] and stop + reach >= start:
                open_ends[kept], kept = other, kept + 1
                shift = abs(
                    anchors[other, TARGET_POSITION] - anchors[other, QUERY_POSITION] - diagonal
                )
                if shift < nearest:
                    chains[anchor], nearest = chains[other], shift
        open_ends[kept], waiting = anchor, kept + 1
    return chains

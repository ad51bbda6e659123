"""Progressive multiple alignment, as in MAFFT's FFT-NS-2.

Groups are aligned as two sequences whose letters are their distinct columns, so that the pairwise
kernels do the work.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gfdb.alignment.aligner import Aligner
from gfdb.alignment.alphabets import Alphabet, guess_alphabet
from gfdb.alignment.scoring import Scoring, named_matrix
from gfdb.core.columns import as_text, from_rows, read_only, replace_column
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.names import numbered
from gfdb.core.pairs import Distances
from gfdb.core.progress import tracked
from gfdb.core.table import Sequences, Table
from gfdb.kernels.alignment import pairwise
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.arrays import Array, Bytes, Floats, Ints
from gfdb.phylogeny.linkage import linkage_matrix

MOST_SEQUENCES = 10_000  # the guide tree needs every distance
MOST_SCORES = 1 << 27  # in one profile: kinds of column on one side, times columns on the other
GAP = ord("-")
SCALE = 16  # scores are whole numbers, and those of mixed columns are fractions


class Model(NamedTuple):
    letters: str
    scores: Floats
    gap_open: float
    gap_extend: float
    word_length: int
    levels: int  # a column's shares are rounded to this many, so that columns repeat

    @property
    def codes(self) -> Ints:
        """Each byte's letter; gaps and unknown letters come after the last."""
        codes = np.full(256, len(self.letters))
        for case in self.letters, self.letters.lower():
            codes[list(case.encode())] = range(len(case))
        codes[list(b"Uu")] = codes[ord("T" if len(self.letters) == 4 else "C")]
        return codes


def _model(alphabet: Alphabet | None) -> Model:
    """Both score unrelated letters near zero, or free end gaps would pull sequences apart."""
    if alphabet == "protein":
        letters, scores = named_matrix("BLOSUM62")
        return Model(letters[:20], scores[:20, :20].astype(float) + 1, 11, 0.5, 3, 64)
    is_transition = np.eye(4)[[2, 3, 0, 1]]
    return Model("ACGT", 5 * np.eye(4) + 1.5 * is_transition - 2, 10, 0.5, 6, 12)


class Group(NamedTuple):
    """Aligned sequences: `places[i]` has the column of each letter of sequence `members[i]`."""

    members: list[int]
    places: list[Ints]
    shares: Floats  # for each column, of each letter; with gaps they sum to less than 1


@operation()
def align_multiple(sequences: Sequences, *, alphabet: Alphabet | None = None) -> Table:
    """Align all sequences with each other; `sequence` comes back with `-` for gaps.

    Sequences are joined along a tree of shared words, and then again along a tree of that first
    alignment's identities. They must be on one strand, and are at most 10,000.

    Args:
        sequences: DNA or protein; any gaps are first removed. Extra columns are kept.
        alphabet: By default, told from the letters.

    Example:
        align_multiple(genes)
    """
    rows = sequences.require("sequences", "sequence").collect()
    if len(rows) > MOST_SEQUENCES:
        raise TableError(
            f"{sequences.label} has {len(rows):,} sequences; the limit is {MOST_SEQUENCES:,}."
        )
    bare = pc.replace_substring_regex(rows["sequence"], "[-.]", "").combine_chunks()
    if as_text(bare).data.max(initial=0) > 127:
        raise TableError(f"{sequences.label}: column sequence has letters that are not ASCII.")
    # Each distinct sequence once and in order, so that the order of the rows does not matter.
    distinct = bare.unique().sort()
    data, offsets = as_text(distinct)
    letters = np.split(data, offsets[1:-1])
    aligned = np.empty((0, 0), np.uint8)
    if len(rows):
        model = _model(alphabet or guess_alphabet(distinct))
        aligned = _progressive(letters, _word_distances(letters, model), model)
        if len(letters) > 2:
            aligned = _progressive(letters, _column_distances(aligned, model), model)
    return Table.of(
        replace_column(rows, "sequence", from_rows(aligned).take(pc.index_in(bare, distinct)))
    )


def _word_distances(sequences: list[Bytes], model: Model) -> Floats:
    """One less the cosine between the counts of words."""
    size = len(model.letters) + 1
    counts = np.zeros((len(sequences), min(size**model.word_length, 1 << 14)), np.float32)
    for row, letters in enumerate(sequences):
        if len(letters) >= model.word_length:
            words = np.convolve(model.codes[letters], size ** np.arange(model.word_length), "valid")
            counts[row] = np.bincount(words, minlength=counts.shape[1])
    products = (counts @ counts.T).astype(float)  # whole numbers, whatever order they are added in
    norms = np.sqrt(products.diagonal().clip(min=1))
    return np.asarray(1 - products / np.outer(norms, norms))


def _column_distances(aligned: Bytes, model: Model) -> Floats:
    """The share of different letters among the columns that two sequences both have."""
    codes = model.codes.astype(np.uint8)[aligned]

    def in_common(marks: Array) -> Floats:
        ones = marks.astype(np.float32)
        return (ones @ ones.T).astype(float)

    same = sum(in_common(codes == letter) for letter in range(len(model.letters)))
    # A pair that barely overlaps is not near, however well that part fits.
    return np.asarray(1 - same / (in_common(codes < len(model.letters)) + 10))


def _progressive(sequences: list[Bytes], distances: Floats, model: Model) -> Bytes:
    one_hot, codes = np.eye(len(model.letters) + 1)[:, :-1], model.codes
    groups: dict[int, Group] = {}

    def group(item: int) -> Group:
        if item in groups:
            return groups.pop(item)
        return Group([item], [np.arange(len(sequences[item]))], one_hot[codes[sequences[item]]])

    # Merges of one depth do not depend on each other, and so run side by side.
    count, merges = len(sequences), np.empty((0, 2), int)
    if count > 1:
        pairs = Distances(numbered(count), distances[np.triu_indices(count, 1)].astype(float))
        merges = linkage_matrix(pairs, "average", overwrite=True)[:, :2].astype(int)
    depths, rounds = np.zeros(2 * count, int), dict[int, dict[int, Ints]]()
    for node, merge in enumerate(merges, count):
        depths[node] = depths[merge].max() + 1
        rounds.setdefault(depths[node], {})[node] = merge
    for _, due in tracked(sorted(rounds.items()), "aligning groups", len(rounds)):
        joined = parallel_map(lambda two: _join(group(two[0]), group(two[1]), model), due.values())
        groups.update(zip(due, list(joined), strict=True))
    whole = group(2 * count - 2)
    aligned = np.full((len(sequences), len(whole.shares)), GAP, np.uint8)
    for member, places in zip(whole.members, whole.places, strict=True):
        aligned[member, places] = sequences[member]
    return aligned


def _join(first: Group, second: Group, model: Model) -> Group:
    moves = _align_columns(first.shares, second.shares, model)
    kept = np.flatnonzero(moves != ord("D")), np.flatnonzero(moves != ord("I"))
    # The root of a group's size, so that a crowd of near copies does not drown the others.
    weights = np.sqrt([len(first.members), len(second.members)])
    shares, places = np.zeros((len(moves), len(model.letters))), []
    for side, columns, weight in zip((first, second), kept, weights / weights.sum(), strict=True):
        shares[columns] += weight * side.shares
        places += [columns[old] for old in side.places]
    return Group(first.members + second.members, places, shares)


def _align_columns(first: Floats, second: Floats, model: Model) -> Bytes:
    """M, I or D for each column of the joined alignment."""
    (left, left_kinds), (right, right_kinds) = (
        _as_letters(side, model) for side in (first, second)
    )
    if len(first) * len(right_kinds) > MOST_SCORES:
        raise TableError(
            f"alignments of {len(first):,} columns this varied are over the limit; align parts."
        )
    scores = np.rint(SCALE * left_kinds @ model.scores @ right_kinds.T / model.levels**2).astype(
        np.int64
    )
    scoring = Scoring(
        left.codes, round(SCALE * model.gap_open), round(SCALE * model.gap_extend), matrix=scores
    )
    aligned = Aligner(scoring, "overlap").align(left, right, np.zeros((1, 2), np.int64))
    ends, cigar = aligned.results[0], aligned.cigars[0].as_py()
    runs = [
        (ends[pairwise.QUERY_START], "I"),
        (ends[pairwise.TARGET_START], "D"),
        *re.findall(r"(\d+)(\D)", cigar),
        (len(first) - ends[pairwise.QUERY_STOP], "I"),
        (len(second) - ends[pairwise.TARGET_STOP], "D"),
    ]
    return np.frombuffer("".join(int(count) * kind for count, kind in runs).encode(), np.uint8)


def _as_letters(shares: Floats, model: Model) -> tuple[Letters, Floats]:
    """Columns as a sequence over their distinct kinds, and those kinds in `levels`."""
    rounded = np.rint(np.vstack([shares, np.zeros(shares.shape[1])]) * model.levels).astype(
        np.uint8
    )
    _, firsts, codes = np.unique(
        rounded.view(f"V{shares.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    arrays = (
        codes[:-1].astype(np.int32),
        np.array([0, len(shares)]),
        np.arange(len(firsts), dtype=np.int32),
    )
    return Letters(*map(read_only, arrays)), rounded[firsts].astype(float)

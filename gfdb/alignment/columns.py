"""A multiple alignment as a matrix of letters, from a sequences table."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.alignment.alphabets import Alphabet
from gfdb.core.columns import as_text, from_numbers, from_rows, lengths_of, read_only, row_at
from gfdb.core.errors import TableError, excerpt
from gfdb.core.names import Coded, coded, refuse_repeats
from gfdb.core.parameters import About
from gfdb.core.schemas import BLOB
from gfdb.core.table import Table
from gfdb.index.alphabets import LETTERS_JUDGED, is_dna, translated
from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.sequence.genetic_codes import BASE_SETS, BASES
from gfdb.store.samples import named_apart

Item = Literal["sample", "sequence"]
Taxa = Annotated[
    Item,
    About("Whether a taxon is a sample or a sequence; by default a sample if there are several."),
]

GAP, GAP_LETTERS = ord("-"), "-.~"
STATES = {"dna": "ACGT", "protein": "ACDEFGHIKLMNPQRSTVWY"}
# Each ambiguity code, with the states that it stands for.
CODES = {
    "dna": {
        code: "".join(base for bit, base in enumerate(BASES) if BASE_SETS[ord(code)] >> bit & 1)
        for code in "RYKMSWBDHVN"
    },
    "protein": {"B": "DN", "Z": "EQ", "J": "IL", "X": STATES["protein"]},
}
_SYNONYMS = {"dna": (b".~UX?", b"--TNN"), "protein": (b".~UO?*", b"--CKXX")}


class Patterns(NamedTuple):
    """Column `i` of an alignment is `letters[:, of_column[i]]`; `weights` count each one's uses."""

    letters: Bytes
    weights: Ints
    of_column: Ints


@dataclass(frozen=True)
class MultipleAlignment:
    """A row of `letters` for each of `names`, which are in `name_order`.

    The letters are the alphabet's STATES and CODES, and `-`.
    """

    names: pa.Array
    letters: Bytes
    alphabet: Alphabet
    label: str = "the alignment"

    def states(self, with_gap: bool = False) -> str:
        return STATES[self.alphabet] + "-" * with_gap

    def state_sets(self, with_gap: bool = False) -> Array:
        """For each byte, a uint32 with bit `i` set if it may be `states(with_gap)[i]`.

        A gap that is no state may be any.
        """
        states = self.states(with_gap)
        meanings = {"-": states} | {state: state for state in states} | CODES[self.alphabet]
        sets = np.zeros(256, np.uint32)
        for letter, members in meanings.items():
            sets[ord(letter)] = sum(1 << states.index(member) for member in members)
        return read_only(sets)

    def patterns(self) -> Patterns:
        """The distinct columns, in the order in which they first appear."""
        encoded = from_rows(self.letters.T, BLOB).dictionary_encode()
        of_column = np.asarray(encoded.indices).astype(np.int64)
        distinct = as_text(encoded.dictionary).data.reshape(-1, len(self.names))
        return Patterns(read_only(distinct.T), np.bincount(of_column), of_column)


def load_alignment(
    table: Table,
    alphabet: Alphabet | None = None,
    by: Item | None = None,
    leaves: pa.Array | None = None,
) -> MultipleAlignment:
    """By sample, each one's sequences are joined in the order of their names.

    A tree's `leaves` may call sequences by their whole headers.
    """
    name = "sample" if "sample" in table.columns and "name" not in table.columns else "name"
    wanted = dict.fromkeys(["sample", name, "sequence"])
    comment = {"comment"} & {*table.columns}
    rows = table.require("sequences", *wanted).select(*wanted, *comment).collect()
    if not len(rows):
        raise TableError(f"{table.label} holds no sequences.")
    samples = coded(rows["sample"].combine_chunks())
    by_sample = len(samples.names) > 1 if by is None else by == "sample"
    if not by_sample:
        rows = named_apart(Table.of(rows, label=table.label), leaves).collect()
    own = coded(rows[name].combine_chunks())
    if by_sample:
        names, order = samples.names, _order_by_sample(samples, own, table.label)
    else:
        refuse_repeats(own.names.take(own.codes), table.label, "name")
        names, order = own.names, np.argsort(own.codes)
    sequences = rows["sequence"].take(from_numbers(order)).combine_chunks()
    text = as_text(sequences)
    parts = len(rows) // len(names)

    def describe(row: int) -> str:
        part = f" ({excerpt(own.names[own.codes[order[row]]].as_py())})" if parts > 1 else ""
        return excerpt(names[row // parts].as_py()) + part

    alphabet = alphabet or _alphabet_of(text.data)
    letters = translated(text.data, _plain_letters(alphabet))
    if not letters.all():
        row = row_at(text, at := int(letters.argmin()))
        place = int(at - text.offsets[row])
        raise TableError(
            f"{table.label}: {describe(row)} has {sequences[row].as_py()[place]!r} at position "
            f"{place + 1}, which is no {'DNA' if alphabet == 'dna' else alphabet} letter. "
            "Replace it with X, or say which alphabet it is."
        )
    for part, lengths in enumerate(lengths_of(text).reshape(-1, parts).T):
        usual = int(np.argsort(lengths, kind="stable")[len(lengths) // 2])
        for odd in np.flatnonzero(lengths != lengths[usual])[:1]:
            raise TableError(
                f"{table.label} is no alignment: {describe(odd * parts + part)} has "
                f"{lengths[odd]:,} letters and {describe(usual * parts + part)} has "
                f"{lengths[usual]:,}. Align the sequences first, as with align_multiple."
            )
    if not len(letters):
        raise TableError(f"{table.label} holds no letters.")
    matrix = read_only(letters.reshape(len(names), -1))
    alignment = MultipleAlignment(names, matrix, alphabet, table.label)
    _refuse_dots_for_matches(alignment, text.data.reshape(matrix.shape))
    return alignment


def _order_by_sample(samples: Coded, own: Coded, label: str) -> Ints:
    order = np.lexsort((own.codes, samples.codes))
    if len(order) == len(samples.names):
        return order
    cells = samples.codes[order].astype(np.int64) * len(own.names) + own.codes[order]
    # The first cell that is there twice, or not at all.
    at = int(np.append(cells != np.arange(len(cells)), True).argmax())
    is_repeat = at < len(cells) and cells[at] < at
    if is_repeat or at < len(samples.names) * len(own.names):
        sample, name = divmod(at - int(is_repeat), len(own.names))
        raise TableError(
            f"{label}: sample {excerpt(samples.names[sample].as_py())} has "
            f"{'a repeated name:' if is_repeat else 'no sequence'} "
            f"{excerpt(own.names[name].as_py())}. Samples are compared by joining sequences of "
            "the same names; to compare the sequences themselves, set by to sequence."
        )
    return order


def _alphabet_of(text: Bytes) -> Alphabet:
    """Columns of variable sites can hold more ambiguity codes than other DNA does."""
    letters = _plain_letters("dna").take(text[:: len(text) // LETTERS_JUDGED + 1])
    counts = np.bincount(letters[letters != GAP], minlength=256)
    are_bases = not counts[0] and 2 * counts[list(b"ACGTN")].sum() >= counts.sum()
    return "dna" if are_bases or is_dna(text) else "protein"


def _plain_letters(alphabet: Alphabet) -> Bytes:
    """What each byte stands for, or 0."""
    plain = ("-" + STATES[alphabet] + "".join(CODES[alphabet])).encode()
    given, meant = (plain + letters for letters in _SYNONYMS[alphabet])
    table = np.zeros(256, np.uint8)
    table[list(given)] = table[list(given.lower())] = list(meant)
    return read_only(table)


def _refuse_dots_for_matches(alignment: MultipleAlignment, given: Bytes) -> None:
    """A dot is a gap, but some editors write one wherever a letter is the first sequence's."""
    has_dots = (given == ord(".")).any(axis=1)
    if has_dots.all() or not has_dots.any():
        return
    sets = alignment.state_sets()
    states = np.where(sets & (sets - 1), 0, sets)[alignment.letters]
    is_matched = (states & np.bitwise_or.reduce(states[has_dots])).any(axis=1)
    for row in np.flatnonzero(~has_dots & ~is_matched & states.any(axis=1))[:1]:
        raise TableError(
            f"{alignment.label} has dots that may stand for the letters of "
            f"{excerpt(alignment.names[row].as_py())}. If so, save the letters in full; if they "
            "are gaps, replace them with -."
        )

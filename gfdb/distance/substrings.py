"""The average common substring (Ulitsky, Burstein, Tuller and Chor 2006)."""

import itertools

import numpy as np
import pyarrow as pa

from gfdb.alignment.alphabets import Alphabet
from gfdb.core.executor import parallel_map
from gfdb.core.progress import tracked
from gfdb.distance.metrics import all_pairs
from gfdb.index.alphabets import comparable, letter_table, other_strand, translated
from gfdb.index.collection import join
from gfdb.index.suffix_sorting import gathered, lcp_array, sort_suffixes
from gfdb.kernels.arrays import Bytes, Floats, Ints
from gfdb.kernels.distance.substrings import total_matches

GROUP_LETTERS = 1 << 25  # two groups of items share one suffix array
_RESIDUES = b"ACDEFGHIKLMNOPQRSTUVWY"


def plain_text(sequences: pa.Array, alphabet: Alphabet, both_strands: bool, label: str) -> Bytes:
    """The sequences end to end, with 0 after each and for any letter that is not known."""
    text = join(sequences, label)[0]
    if alphabet == "protein":
        return translated(text, letter_table(_RESIDUES, _RESIDUES))
    text = comparable(text, "dna")
    return np.concatenate([text, other_strand(text)]) if both_strands else text


def run_lengths(text: Bytes) -> Ints:
    """The number of letters before each 0."""
    return np.diff(np.flatnonzero(text == 0), prepend=-1) - 1


def substring_distances(texts: list[Bytes], strands: int, corrected: bool) -> Floats:
    """The mean of both directions' `1 / ACS`, or of `ln(n) / ACS` less that of a text itself."""
    runs = [run_lengths(text) for text in texts]
    lengths = np.array([max(own.sum(), 1) for own in runs], float)
    totals = _all_matches(texts)
    np.fill_diagonal(totals, [(own * (own + 1) // 2).sum() for own in runs])
    values = lengths[:, None] / np.maximum(totals, strands)
    if corrected:
        values *= np.log(np.maximum(lengths / strands, 2))
        values -= values.diagonal()[:, None].copy()
    return all_pairs(len(texts), lambda a, b: np.maximum(values[a, b] + values[b, a].T, 0) / 2)


def _all_matches(texts: list[Bytes]) -> Ints:
    """For each row's text, the sum of its matching statistics in each column's."""
    numbers = np.cumsum([len(text) for text in texts]) // GROUP_LETTERS
    groups = np.split(np.arange(len(texts)), np.flatnonzero(np.diff(numbers)) + 1)
    unions = [np.concatenate(two) for two in itertools.combinations(groups, 2)] or groups
    totals = np.zeros((len(texts), len(texts)), np.int64)
    for members in tracked(unions, "matching", len(unions)):
        totals[np.ix_(members, members)] = _matches([texts[member] for member in members])
    return totals


def _matches(texts: list[Bytes]) -> Ints:
    text, count = np.concatenate(texts), len(texts)
    order = sort_suffixes(text)
    lcp = lcp_array(text, order)
    owners = gathered(np.repeat(np.arange(count, dtype=np.int32), [*map(len, texts)]), order)
    columns = parallel_map(lambda target: total_matches(owners, lcp, target, count), range(count))
    return np.stack(list(columns), axis=1)

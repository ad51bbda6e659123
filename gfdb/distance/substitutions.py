"""Distances from a multiple alignment: the share of sites that differ, and its corrections."""

import numpy as np

from gfdb.alignment.columns import MultipleAlignment
from gfdb.core.columns import read_only
from gfdb.core.errors import OptionError, TableError, log
from gfdb.core.pairs import Distances
from gfdb.distance.metrics import all_pairs
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.distance.substitutions import count_differences


def substitution_distances(
    alignment: MultipleAlignment, method: str, weights: Ints | None = None
) -> Distances:
    """`p`, `jc69` or `k80`, over the columns in which neither of a pair has a gap or a code.

    `weights` say how often each column counts. They make a replicate, which is never refused.
    """
    if method == "k80" and alignment.alphabet != "dna":
        raise OptionError(f"k80 is for DNA, and {alignment.label} holds proteins. Use jc69 or p.")
    planes, states = _planes(alignment, weights), len(alignment.states())
    # A logarithm's argument that is over 0 is at least this.
    least = 1 / ((states - 1) * alignment.letters.shape[1] + 1)
    saturated: set[bool] = set()

    def corrected(left: Floats) -> Floats:
        saturated.add(bool((left < least).any()))
        return np.asarray(np.log(1 / np.maximum(left, least)))

    def between(first: slice, second: slice) -> Floats:
        sites, differences, transversions = count_differences(planes[first], planes[second])
        values = np.divide(differences, sites, out=np.ones_like(sites), where=sites > 0)
        if method == "jc69":
            values = (1 - 1 / states) * corrected(1 - values / (1 - 1 / states))
        elif method == "k80":
            across = transversions / np.maximum(sites, 1)
            values = corrected(1 - 2 * values + across) / 2 + corrected(1 - 2 * across) / 4
        return np.where((sites > 0) | (weights is not None), values, np.nan)

    distances = Distances(alignment.names, all_pairs(len(planes), between), alignment.label)
    if (unknown := np.isnan(distances.condensed)).any():
        raise TableError(
            f"{alignment.label}: {distances.pair(int(unknown.argmax()))} have no column in which "
            "both have a letter, and so no distance. Drop one of them."
        )
    if True in saturated and weights is None:
        log.warning(
            f"some sequences, such as {distances.pair(int(distances.condensed.argmax()))}, differ "
            f"as much as unrelated ones. {method} is undefined there, and gives its largest value."
        )
    return distances


def _planes(alignment: MultipleAlignment, weights: Ints | None) -> Array:
    """As `count_differences` takes them. Among ACGT, a transversion changes the code's low bit."""
    states = alignment.states().encode()
    table = np.zeros(256, np.uint8)
    table[list(states)] = 2 * np.arange(len(states)) + 1
    letters = alignment.letters if weights is None else np.repeat(alignment.letters, weights, 1)
    codes = np.pad(table.take(letters), [(0, 0), (0, -letters.shape[1] % 64)])
    bits = range(int(table.max()).bit_length())
    return read_only(np.stack([np.packbits(codes & 1 << bit, 1) for bit in bits], 1).view(np.int64))

"""Shares ambiguous fragments among transcripts by expectation-maximisation."""

import numpy as np

from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.jit import kernel

LEAST_ROUNDS, MOST_ROUNDS = 50, 10_000
SETTLED = 1e-3  # the most that a count, plus one, may change by in the last round, as a share


@kernel
def share_out(
    sure: Floats, offsets: Ints, transcripts: Ints, weights: Floats, sizes: Floats
) -> Floats:
    """Each transcript's count, given those that are `sure`.

    Class `c` has `sizes[c]` fragments, and the entries from `offsets[c]` to `offsets[c + 1]`: a
    transcript, and the chance that a fragment of it looks like these.
    """
    counts, new = np.ones(len(sure)), np.empty(len(sure))
    for done in range(MOST_ROUNDS):
        for transcript in range(len(sure)):
            new[transcript] = sure[transcript]
        for group in range(len(sizes)):
            total = 0.0
            for entry in range(offsets[group], offsets[group + 1]):
                total += weights[entry] * counts[transcripts[entry]]
            for entry in range(offsets[group], offsets[group + 1]):
                share = weights[entry] * counts[transcripts[entry]] / total
                new[transcripts[entry]] += sizes[group] * share
        is_settled = done >= LEAST_ROUNDS
        for transcript in range(len(sure)):
            is_settled &= abs(new[transcript] - counts[transcript]) < SETTLED * (
                new[transcript] + 1
            )
        counts, new = new, counts
        if is_settled:
            break
    return counts

"""Karlin-Altschul statistics of local alignment scores, with BLAST's parameters."""

import math
from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Floats, Ints


class Statistics(NamedTuple):
    """`alpha` and `beta` give the length of a chance alignment."""

    scale: float  # lambda
    k: float
    alpha: float
    beta: float
    step: int = 1  # the formula holds only for scores that are multiples of this

    def spaces(self, query_lengths: Ints, letters: int, sequences: int) -> Floats:
        """Each query's search space, less the ends in which no alignment can start."""
        lengths, edge = query_lengths.astype(float), np.zeros(len(query_lengths))
        most = np.minimum(lengths - 1 / self.k, (letters - 1 / self.k) / max(sequences, 1)).clip(
            min=0
        )
        for _ in range(6):
            spaces = ((lengths - edge) * (letters - sequences * edge)).clip(min=1)
            edge = (self.alpha / self.scale * np.log(self.k * spaces) + self.beta).clip(0, most)
        return np.asarray(spaces)

    def bits(self, scores: Ints) -> Floats:
        return (self.scale * scores - math.log(self.k)) / math.log(2)

    def evalues(self, scores: Ints, spaces: Floats) -> Floats:
        return np.asarray(spaces * np.exp2(-self.bits(scores - scores % self.step)))

    def least_scores(self, evalue: float, spaces: Floats) -> Ints:
        """The lowest score, above zero, whose E-value is within `evalue`."""
        exact = (np.log(self.k * spaces) - math.log(evalue)) / self.scale
        return np.asarray(np.ceil(exact / self.step).clip(min=1).astype(np.int64) * self.step)


BLOSUM62_11_1 = Statistics(0.267, 0.041, 1.9, -30)
DNA_2_3_5_2 = Statistics(0.625, 0.41, 0.8, -2, step=2)

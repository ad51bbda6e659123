"""Distances of bootstrap replicates: from resampled columns, or from resampled k-mers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gfdb.alignment.columns import Item, load_alignment
from gfdb.core.executor import parallel_map
from gfdb.core.pairs import Distances
from gfdb.core.table import Table
from gfdb.distance.sequences import WORD_METHODS, refuse_unused, require_letters, usual_size
from gfdb.distance.shared_words import WordSets
from gfdb.distance.sketches import Options
from gfdb.distance.substitutions import substitution_distances


class Resampled(NamedTuple):
    whole: Callable[[], Distances]  # of all the data
    replicates: Iterator[Distances]


def resampled_distances(
    sequences: Table,
    method: str,
    k: int | None,
    by: Item | None,
    replicates: int,
    seed: int,
) -> Resampled:
    """The input is read and checked at once. Other options are `sequence_distances`' defaults."""
    generators = (np.random.default_rng([seed, number]) for number in range(replicates))
    if method in WORD_METHODS:
        sets = WordSets.load(sequences, Options(k, by, usual_size(sequences, method))).without()
        drawn = parallel_map(lambda random: sets.resampled(random).distances(method), generators)
        return Resampled(lambda: sets.distances(method), drawn)
    refuse_unused(method, {"k": k})
    require_letters(sequences, method)
    alignment = load_alignment(sequences, by=by)
    width = alignment.letters.shape[1]

    def replicate(random: np.random.Generator) -> Distances:
        weights = np.bincount(random.integers(width, size=width), minlength=width)
        return substitution_distances(alignment, method, weights)

    drawn = parallel_map(replicate, generators)
    return Resampled(lambda: substitution_distances(alignment, method), drawn)

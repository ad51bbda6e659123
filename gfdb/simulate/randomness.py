"""Random letters and edits, from generators that depend on names and never on row order."""

import hashlib
from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints

BASES = np.frombuffer(b"ACGT", np.uint8)
_CODES = np.zeros(256, np.uint8)
_CODES[list(b"CcGgTtUu")] = 1, 1, 2, 2, 3, 3, 3, 3


def generator(seed: int, *names: object) -> np.random.Generator:
    digest = hashlib.sha256(repr(names).encode()).digest()
    return np.random.default_rng([seed, *digest[:16]])


def random_bases(random: np.random.Generator, count: int, gc: float = 0.5) -> Bytes:
    draws = random.random(count, np.float32)
    codes = (draws >= (1 - gc) / 2).view(np.uint8) + (draws >= 0.5) + (draws >= (1 + gc) / 2)
    return np.asarray(BASES[codes])


def other_bases(random: np.random.Generator, letters: Bytes) -> Bytes:
    return np.asarray(BASES[(_CODES[letters] + random.integers(1, 4, len(letters))) % 4])


def random_places(random: np.random.Generator, size: int, rate: float) -> Ints:
    """Each of `size` places with the chance `rate`, in order."""
    return np.sort(random.choice(size, random.binomial(size, rate), replace=False, shuffle=False))


class Edits(NamedTuple):
    """At each place, the letter is kept, or substituted; then letters are deleted or inserted."""

    places: Ints
    changes: Ints  # 0 for a substitution, +n for an insertion after the place, -n for a deletion

    @property
    def inserted(self) -> int:
        return int(np.maximum(self.changes, 0).sum())


def draw_edits(
    random: np.random.Generator, size: int, substitutions: float, indels: float, longest: int
) -> Edits:
    places = random_places(random, size, substitutions + indels)
    is_indel = random.random(len(places)) * (substitutions + indels) < indels
    sizes = np.minimum(random.geometric(0.5, len(places)), longest)
    changes = is_indel * sizes * random.choice([-1, 1], len(places))
    reach = places + np.maximum(-changes, 0)
    is_clear = (places > np.maximum.accumulate(np.append(-1, reach))[:-1]) & (reach < size)
    return Edits(places[is_clear], changes[is_clear])


def apply_edits(random: np.random.Generator, letters: Bytes, edits: Edits) -> Bytes:
    """No edit may lie within another's deletion."""
    places, changes = edits
    result = letters.copy()
    result[places[changes == 0]] = other_bases(random, letters[places[changes == 0]])
    return splice(result, edits, random_bases(random, edits.inserted))


def splice(letters: Array, edits: Edits, inserted: Array) -> Array:
    """Make the deletions, and the insertions from the letters given."""
    places, changes = edits
    removed = np.maximum(-changes, 0)
    gaps = np.repeat(places + 1 - (np.cumsum(removed) - removed), np.maximum(changes, 0))
    return np.insert(np.delete(letters, spans(places + 1, removed)), gaps, inserted)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Every place of some stretches, one after another."""
    shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return np.asarray(np.arange(len(shifts)) + shifts)

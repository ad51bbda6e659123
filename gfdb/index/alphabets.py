"""Which letters count as equal. Case never counts."""

from typing import Literal

import numpy as np

from gfdb.core.columns import read_only
from gfdb.index.suffix_sorting import gathered
from gfdb.kernels.arrays import Bytes

Alphabet = Literal["dna", "text"]

LEAST_DNA_SHARE = 0.9
LETTERS_JUDGED = 1 << 20


def letter_table(letters: bytes, values: bytes, otherwise: int = 0) -> Bytes:
    """A value for every byte, with those of `letters` in either case. 0 stays 0."""
    table = np.full(256, otherwise, np.uint8)
    table[list(letters)] = table[list(letters.lower())] = list(values)
    table[0] = 0
    return read_only(table)


UPPER_CASE = np.frombuffer(bytes(range(256)).upper(), np.uint8)
# As 0, any other letter matches nothing; as N, it still stands in its sequence.
BASES = letter_table(b"ACGTU", b"ACGTT")
BASES_OR_N = letter_table(b"ACGTU", b"ACGTT", ord("N"))
PAIRED_BASES = letter_table(b"ACGTU", b"TGCAA")


def translated(text: Bytes, table: Bytes) -> Bytes:
    return gathered(table, text)


def is_dna(text: Bytes) -> bool | None:
    """Whether nearly all letters are ACGTUN, judged by an even spread; none if there are none."""
    counts = np.bincount(UPPER_CASE[text[:: len(text) // LETTERS_JUDGED + 1]], minlength=256)
    counts[list(b"\0X-.")] = 0  # ends, masks and gaps tell nothing
    bases, letters = counts[list(b"ACGTUN")].sum(), counts.sum()
    return bool(bases >= LEAST_DNA_SHARE * letters) if letters else None


def alphabet_of(*texts: Bytes) -> Alphabet:
    return "text" if False in map(is_dna, texts) else "dna"


def comparable(text: Bytes, alphabet: Alphabet) -> Bytes:
    """The text with equal letters as equal bytes, and 0 for those that match nothing."""
    return translated(text, BASES if alphabet == "dna" else UPPER_CASE)


def other_strand(text: Bytes) -> Bytes:
    """The reverse complement of all but the last 0, and then that."""
    return np.roll(translated(text[::-1], PAIRED_BASES), -1)

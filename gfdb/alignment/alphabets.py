"""Whether sequences are DNA or protein."""

from typing import Literal

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text

Alphabet = Literal["dna", "protein"]

LEAST_BASE_SHARE = 0.9
SAMPLED_LETTERS = 1 << 20


def guess_alphabet(sequences: pa.Array) -> Alphabet | None:
    """DNA if nine letters in ten are ACGTUN; none if there are no letters to tell by."""
    data = as_text(sequences).data
    counts = np.bincount(data[:: len(data) // SAMPLED_LETTERS + 1] & 0xDF, minlength=256)
    letters = counts[ord("A") : ord("Z") + 1].sum()
    if not letters:
        return None
    return "dna" if counts[list(b"ACGTUN")].sum() >= LEAST_BASE_SHARE * letters else "protein"

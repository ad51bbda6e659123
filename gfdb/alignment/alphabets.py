"""Whether sequences are DNA or protein."""

from typing import Literal

import pyarrow as pa

from gfdb.core.columns import as_text
from gfdb.index.alphabets import is_dna

Alphabet = Literal["dna", "protein"]


def guess_alphabet(sequences: pa.Array) -> Alphabet | None:
    """None if there are no letters to tell by."""
    verdict = is_dna(as_text(sequences).data)
    return None if verdict is None else "dna" if verdict else "protein"

"""Whether two reads are mates, by name."""

import numpy as np

from gfdb.kernels.arrays import Bytes, Flags, Ints
from gfdb.kernels.jit import inline, kernel


@inline
def _stem_length(text: Bytes, start: int, length: int) -> int:
    """A name's length without a trailing `/1`, `/2`, `.1` or `.2`."""
    last = start + length - 1
    marked = length >= 2 and text[last - 1] in (ord("/"), ord("."))
    return length - 2 if marked and text[last] in (ord("1"), ord("2")) else length


@kernel
def match_names(text: Bytes, names: Ints, mate_text: Bytes, mates: Ints, matches: Flags) -> None:
    """Compare names pair by pair; `names` and `mates` are a row of starts and one of lengths."""
    for pair in range(len(matches)):
        name, mate = names[0, pair], mates[0, pair]
        length = _stem_length(text, name, names[1, pair])
        same = length == _stem_length(mate_text, mate, mates[1, pair])
        differences = 0
        for index in range(np.uint64(length if same else 0)):
            differences |= text[np.uint64(name) + index] ^ mate_text[np.uint64(mate) + index]
        matches[pair] = same and differences == 0

"""What either mapper finds for a piece of reads, and the stretches that they hand the aligner."""

from typing import NamedTuple

import numpy as np

from gfdb.alignment.aligner import Aligned, Aligner
from gfdb.core.columns import as_text, read_only, slices
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.arrays import Array, Bytes, Ints, Text
from gfdb.kernels.mapping.places import Strands
from gfdb.kernels.sam_flags import REVERSE
from gfdb.mapping.head_start import wait_for_aligner

AS_THEY_ARE = read_only(np.arange(256, dtype=np.int32))  # the letters are codes already


class Placed(NamedTuple):
    """`kernels.mapping.places.PLACE` records in the order of the reads, and their CIGARs."""

    places: Array
    cigars: Text


def read_starts(reads: Strands, places: Array) -> tuple[Ints, Ints]:
    """Where each place's read starts among the codes, on its strand, and its length."""
    starts, stops = reads.offsets[places["read"]], reads.offsets[places["read"] + 1]
    return np.where(places["flag"] & REVERSE, 2 * reads.offsets[-1] - stops, starts), stops - starts


def stretches(codes: Bytes, starts: Ints, lengths: Ints) -> Letters:
    return Letters(*as_text(slices(codes, starts, lengths)), AS_THEY_ARE)


def align_in_turn(aligner: Aligner, queries: Letters, targets: Letters) -> Aligned:
    """The first query with the first target, and so on."""
    pairs = np.repeat(np.arange(len(queries.offsets) - 1), 2).reshape(-1, 2)
    wait_for_aligner()
    return aligner.align(queries, targets, pairs)

"""The text of SAM records."""

import numpy as np

from gfdb.kernels.alignment.traceback import LONGEST_RUN, write_run
from gfdb.kernels.arrays import Array, Ints, Text, as_int
from gfdb.kernels.bits import move
from gfdb.kernels.jit import kernel
from gfdb.kernels.mapping.places import NO_CIGAR
from gfdb.kernels.sam_flags import SUPPLEMENTARY, UNMAPPED


@kernel
def clipped_cigars(places: Array, lengths: Ints, cigars: Text) -> Text:
    """Each place's whole CIGAR; `lengths` are those of their reads."""
    room = 3 * LONGEST_RUN * len(places)
    for place in places:
        if place.cigar != NO_CIGAR:
            room += cigars.offsets[place.cigar + 1] - cigars.offsets[place.cigar]
    text, offsets = np.empty(room, np.uint8), np.zeros(len(places) + 1, np.int64)
    size = as_int(0)
    for row in range(len(places)):
        place = places[row]
        if not place.flag & UNMAPPED:
            clip = ord("H") if place.flag & SUPPLEMENTARY else ord("S")
            size = write_run(text, size, as_int(place.read_start), clip)
            if place.cigar == NO_CIGAR:
                size = write_run(text, size, as_int(place.columns), ord("M"))
            else:
                start, stop = cigars.offsets[place.cigar], cigars.offsets[place.cigar + 1]
                move(text, size, cigars.data, start, stop - start)
                size += stop - start
            size = write_run(text, size, lengths[row] - place.read_stop, clip)
        offsets[row + 1] = size
    return Text(text[:size], offsets)

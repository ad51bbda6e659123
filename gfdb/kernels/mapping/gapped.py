"""Takes the aligner's results over into short reads' places."""

from gfdb.kernels.alignment.pairwise import (
    BEST_SCORE,
    LENGTH,
    MATCHES,
    QUERY_START,
    QUERY_STOP,
    TARGET_START,
    TARGET_STOP,
)
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import kernel
from gfdb.kernels.mapping.gapless import CLIP


@kernel
def adopt_alignments(
    places: Array, offsets: Ints, rows: Ints, lefts: Ints, results: Ints, first_cigar: int
) -> None:
    """`results` are of the places `rows`, in windows that start at `lefts`.

    A place stays without gaps if they gain nothing, or lead to where another place already is.
    """
    for job in range(len(rows)):
        place, result = places[rows[job]], results[job]
        start, stop = lefts[job] + result[TARGET_START], lefts[job] + result[TARGET_STOP]
        is_new = result[BEST_SCORE] - 2 * CLIP > place.score
        for row in range(offsets[place.read], offsets[place.read + 1]):
            other = places[row]
            if is_new and row != rows[job] and other.flag == place.flag:
                starts_alike = other.start - other.read_start == start - result[QUERY_START]
                stops_alike = other.stop - other.read_stop == stop - result[QUERY_STOP]
                is_better = other.score >= result[BEST_SCORE] - 2 * CLIP
                is_new = not ((starts_alike or stops_alike) and is_better)
        if is_new:
            place.start, place.stop, place.score = start, stop, result[BEST_SCORE] - 2 * CLIP
            place.read_start, place.read_stop = result[QUERY_START], result[QUERY_STOP]
            place.columns, place.edits = result[LENGTH], result[LENGTH] - result[MATCHES]
            place.cigar = first_cigar + job

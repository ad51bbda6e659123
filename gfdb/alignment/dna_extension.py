"""The second stage of a DNA search: from chains of anchors to gapped alignments."""

import numpy as np
import pyarrow as pa

from gfdb.alignment.aligner import Aligned, Aligner
from gfdb.alignment.anchors import Anchors
from gfdb.alignment.hits import TRIAL_SHARE, Hits, bands_around, portions, windows
from gfdb.alignment.scoring import Scoring
from gfdb.core.schemas import TEXT
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.alignment.pairwise import (
    QUERY_START,
    QUERY_STOP,
    RESULT_COLUMNS,
    TARGET_START,
    TARGET_STOP,
)
from gfdb.kernels.alignment.seeds import link_anchors
from gfdb.kernels.arrays import Ints

CHAIN_REACH, CHAIN_DRIFT = 300, 48
FIRST_MARGIN = 200  # how far beyond a chain's anchors its alignment is first looked for
NEAR_EDGE = 100  # an alignment that ends this near the edge of its box may go on outside


def extend_dna(
    queries: Letters, targets: Letters, anchors: Anchors, scoring: Scoring, least: Ints
) -> Hits:
    """Align a box around each chain of anchors, and again around the anchors that this leaves.

    `bounds` holds, for each anchor, the starts and stops in query and target that its box must
    keep within; they keep it clear of the alignments that were found before.
    """
    sizes = np.diff(queries.offsets)[anchors.query], np.diff(targets.offsets)[anchors.target]
    bounds = np.stack([0 * sizes[0], sizes[0], 0 * sizes[1], sizes[1]], axis=1)
    owners = anchors.query * len(targets.offsets) + anchors.target
    found = []
    while len(owners):
        order = np.lexsort((anchors.query_start, anchors.target_start, owners))
        anchors, bounds, owners = anchors.take(order), bounds[order], owners[order]
        places = np.stack([anchors.query_start, anchors.target_start, anchors.length], axis=1)
        firsts, chains = np.unique(
            link_anchors(places, owners, CHAIN_REACH, CHAIN_DRIFT), return_inverse=True
        )
        hits = _align_chains(
            queries, targets, anchors, chains, firsts, bounds[firsts], scoring, least
        )
        is_good = hits.aligned.scores >= least[hits.pairs[:, 0]]
        found.append(hits.take(np.flatnonzero(is_good)))
        # An anchor that lies before or after its chain's alignment may belong to another.
        start, stop = hits.aligned.results[chains][:, [TARGET_START, TARGET_STOP]].T
        middles = anchors.target_start + anchors.length // 2
        is_before, is_after = middles < start, middles >= stop
        bounds[is_before, 3], bounds[is_after, 2] = start[is_before], stop[is_after]
        left = np.flatnonzero(is_good[chains] & (is_before | is_after))
        anchors, bounds, owners = anchors.take(left), bounds[left], (2 * chains + is_after)[left]
    return _distinct(Hits.joined(found))


def _align_chains(
    queries: Letters,
    targets: Letters,
    anchors: Anchors,
    chains: Ints,
    firsts: Ints,
    bounds: Ints,
    scoring: Scoring,
    least: Ints,
) -> Hits:
    """One alignment for each chain; a poor one has only its score."""

    def extreme(pick: np.ufunc, values: Ints) -> Ints:
        result = values[firsts]
        pick.at(result, chains, values)
        return result

    lowest, highest = extreme(np.minimum, anchors.diagonal), extreme(np.maximum, anchors.diagonal)
    start, stop = (
        extreme(np.minimum, anchors.query_start),
        extreme(np.maximum, anchors.query_start + anchors.length),
    )
    pairs = np.stack([anchors.query[firsts], anchors.target[firsts]], axis=1)
    is_sure = extreme(np.maximum, anchors.score) >= least[pairs[:, 0]]
    bands = bands_around(lowest, highest, CHAIN_DRIFT)
    results, cigars = (
        np.zeros((len(firsts), RESULT_COLUMNS), np.int64),
        np.full(len(firsts), "", object),
    )
    pending, margin = np.arange(len(firsts)), FIRST_MARGIN
    while len(pending):
        # A box reaches past the query's ends by its band, so that the corners are within it.
        tops = np.maximum(start - margin, bounds[:, 0] - bands)
        heights = np.minimum(stop + margin, bounds[:, 1] + bands) - tops
        lefts = tops + (lowest + highest) // 2
        for band in np.unique(bands[pending]).tolist():
            aligner = Aligner(scoring, "local", band)
            for rows in portions(pending[bands[pending] == band], heights):
                down = windows(queries, pairs[rows, 0], tops[rows], heights[rows], bounds[rows, :2])
                across = windows(
                    targets, pairs[rows, 1], lefts[rows], heights[rows], bounds[rows, 2:]
                )
                boxes = np.repeat(np.arange(len(rows)), 2).reshape(-1, 2)
                doubted = ~is_sure[rows]
                is_sure[rows[doubted]] = (
                    aligner.scores(down, across, boxes[doubted])
                    >= TRIAL_SHARE * least[pairs[rows[doubted], 0]]
                )
                aligned, rows = (
                    aligner.align(down, across, boxes[is_sure[rows]]),
                    rows[is_sure[rows]],
                )
                aligned.results[:, [QUERY_START, QUERY_STOP]] += tops[rows, None]
                aligned.results[:, [TARGET_START, TARGET_STOP]] += lefts[rows, None]
                results[rows], cigars[rows] = aligned.results, aligned.cigars.to_pylist()
        may_rise = (results[:, QUERY_START] < tops + NEAR_EDGE) & (tops > bounds[:, 0] - bands)
        may_fall = (results[:, QUERY_STOP] > tops + heights - NEAR_EDGE) & (
            tops + heights < bounds[:, 1] + bands
        )
        pending, margin = pending[((may_rise | may_fall) & is_sure)[pending]], 4 * margin
    return Hits(pairs, Aligned(results, pa.array(cigars, TEXT)))


def _distinct(hits: Hits) -> Hits:
    """Of the alignments of a pair that share a start or an end, the best."""
    for corner in [QUERY_START, TARGET_START], [QUERY_STOP, TARGET_STOP]:
        keys = np.hstack([hits.pairs, hits.aligned.results[:, corner]])
        order = np.lexsort((-hits.aligned.scores, *keys.T))
        hits = hits.take(order[np.diff(keys[order], axis=0, prepend=-1).any(axis=1)])
    return hits

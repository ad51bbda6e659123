"""The second stage of a protein search: from each pair's anchors to one gapped alignment."""

import numpy as np

from gfdb.alignment.aligner import Aligner
from gfdb.alignment.anchors import Anchors
from gfdb.alignment.hits import TRIAL_SHARE, Hits, bands_around, portions, windows
from gfdb.alignment.scoring import Scoring
from gfdb.core.columns import run_starts
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.alignment.pairwise import TARGET_START, TARGET_STOP
from gfdb.kernels.arrays import Ints

TRIAL_BAND = 24
TRIAL_STEP, TRIAL_MARGIN = 128, 72  # the query is tried in overlapping stretches
LEAST_TRUSTED = 55  # weaker anchors are mostly chance, and would only widen the band
SPARE_DIAGONALS = 56  # beside the anchors'; BLAST's extension crosses no longer gap either


def extend_proteins(
    queries: Letters, targets: Letters, anchors: Anchors, scoring: Scoring, least: Ints
) -> Hits:
    """Align each pair whose best anchor, or the band around it, looks good enough."""
    owners = anchors.query * len(targets.offsets) + anchors.target
    order = np.argsort(owners, kind="stable")
    anchors, firsts = anchors.take(order), run_starts(owners[order])
    ranks = np.maximum.reduceat(anchors.score * len(order) + np.arange(len(order)), firsts)
    best = anchors.take(ranks % max(len(order), 1))
    fallback = np.repeat(best.diagonal, np.diff(firsts, append=len(order)))
    diagonals = np.where(anchors.score >= LEAST_TRUSTED, anchors.diagonal, fallback)
    lowest, highest = np.minimum.reduceat(diagonals, firsts), np.maximum.reduceat(diagonals, firsts)

    needed = TRIAL_SHARE * least[best.query]
    is_good = best.score >= needed
    for rows in portions(np.flatnonzero(~is_good), np.full(len(needed), 2 * TRIAL_STEP)):
        is_good[rows] = _trial_scores(queries, targets, best.take(rows), scoring) >= needed[rows]

    pairs = np.stack([best.query, best.target], axis=1)
    bands, middles = bands_around(lowest, highest, SPARE_DIAGONALS), (lowest + highest) // 2
    heights, widths = np.diff(queries.offsets)[best.query], np.diff(targets.offsets)[best.target]
    is_short = 3 * bands > np.minimum(heights, widths)
    whole = pairs[is_good & is_short]
    found = [Hits(whole, Aligner(scoring, "local").align(queries, targets, whole))]
    for band in np.unique(bands[is_good & ~is_short]).tolist():
        for rows in portions(np.flatnonzero(is_good & ~is_short & (bands == band)), heights):
            found.append(_align_bands(queries, targets, pairs[rows], middles[rows], band, scoring))
    hits = Hits.joined(found)
    return hits.take(np.flatnonzero(hits.aligned.scores >= least[hits.pairs[:, 0]]))


def _trial_scores(queries: Letters, targets: Letters, anchors: Anchors, scoring: Scoring) -> Ints:
    """Anchors share stretches of the query, since lanes with one query are much faster."""
    steps = (anchors.query_start + anchors.length // 2) // TRIAL_STEP
    tops = steps * TRIAL_STEP - TRIAL_MARGIN
    heights = np.full(len(tops), TRIAL_STEP + 2 * TRIAL_MARGIN)
    pairs = np.stack([anchors.query, anchors.target], axis=1)
    boxes = _boxes(queries, targets, pairs, tops, heights, anchors.diagonal, 0)
    return Aligner(scoring, "local", TRIAL_BAND).scores(*boxes)


def _align_bands(
    queries: Letters, targets: Letters, pairs: Ints, diagonals: Ints, band: int, scoring: Scoring
) -> Hits:
    tops, heights = np.zeros_like(diagonals), np.diff(queries.offsets)[pairs[:, 0]]
    boxes = _boxes(queries, targets, pairs, tops, heights, diagonals, band)
    aligned = Aligner(scoring, "local", band, shift=band).align(*boxes)
    aligned.results[:, [TARGET_START, TARGET_STOP]] += diagonals[:, None] - band
    return Hits(pairs, aligned)


def _boxes(
    queries: Letters,
    targets: Letters,
    pairs: Ints,
    tops: Ints,
    heights: Ints,
    diagonals: Ints,
    margin: int,
) -> tuple[Letters, Letters, Ints]:
    """Boxes along some diagonals: their distinct query stretches, their targets, and the pairs."""
    query, target = pairs.T
    places = queries.offsets[query] + tops + query * (1 << 32)
    _, firsts, shared = np.unique(places, return_index=True, return_inverse=True)
    down = windows(queries, query[firsts], tops[firsts], heights[firsts], filler=ord("X"))
    across = windows(targets, target, tops + diagonals - margin, heights + 2 * margin)
    return down, across, np.stack([shared, np.arange(len(shared))], axis=1)

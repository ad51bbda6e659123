"""Overlaps of long, noisy reads, from the mapper's chains of seeds (after Li 2016)."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from gfdb.assembly.read_sets import Overlaps, ReadSet, pair_keys
from gfdb.core.columns import offsets_of, run_starts
from gfdb.core.executor import parallel_map
from gfdb.core.names import numbered
from gfdb.core.progress import tracked
from gfdb.core.table import Table
from gfdb.core.tasks import once
from gfdb.core.workers import in_runs
from gfdb.kernels.arrays import Flags, Ints
from gfdb.kernels.mapping.chaining import find_chains
from gfdb.kernels.sam_flags import REVERSE
from gfdb.mapping.reference import Reference, index_reference, open_reference

Span = tuple[int, int]  # of the reads

TASK_LETTERS = 1 << 18
SMALL_SET, LARGE_SET = 10e6, 1e9  # letters; seeds are as short as chance matches allow
DRIFT, LEAST_DRIFT = 0.15, 100  # how far indels may shift two chains of one overlap
OVERHANG, LONGEST_OVERHANG = 0.25, 1500  # the ends of an overlap may lack seeds
MARGIN = 100  # overlaps must pass a place by this much to vouch for it
SEED_REACH = 10  # even equal reads may have no seed this near their ends
DEPTH_PER_WITNESS, MOST_WITNESSES = 5, 3


def long_matches(reads: ReadSet, least: int) -> Overlaps:
    """The best match of each pair of reads, whether or not it runs to their ends."""
    offsets = offsets_of(reads.lengths)
    indexed = once(partial(_indexed, reads), is_kept=False)

    def search(spans: Sequence[Span]) -> Iterator[Overlaps]:
        return parallel_map(partial(_matches_of, reads, indexed(), least), spans)

    spans = list(pairwise([*run_starts(offsets[:-1] // TASK_LETTERS).tolist(), len(reads.lengths)]))
    parts = tracked(in_runs(search, spans, "searching reads"), "finding overlaps", len(spans))
    found = Overlaps(*map(np.concatenate, zip(*parts, strict=True)))
    a, b = found.a >> 1, found.b >> 1
    return found.best_of(pair_keys(np.minimum(a, b), np.maximum(a, b)))


def _indexed(reads: ReadSet) -> Reference:
    rows = Table.of({"name": numbered(len(reads.lengths)), "sequence": reads.sequences})
    k = 13 + 2 * int(np.searchsorted([SMALL_SET, LARGE_SET], reads.lengths.sum()))
    return open_reference(rows, index_reference(rows, k=k))


def _matches_of(reads: ReadSet, indexed: Reference, least: int, span: Span) -> Overlaps:
    chains, _ = find_chains(indexed.seeds, indexed.genome, reads.strands(*span))
    chains = chains[chains["read"] + span[0] != chains["chrom"]]
    origins = indexed.genome.starts[chains["chrom"]]
    found = Overlaps(
        2 * (chains["read"] + span[0]) + (chains["flag"] & REVERSE > 0),
        2 * chains["chrom"],
        chains["read_start"],
        chains["read_stop"],
        chains["start"] - origins,
        chains["stop"] - origins,
        chains["score"],
    )
    found = _bridged(found)
    return Overlaps(*(column.astype(np.int32) for column in found.take(found.length >= least)))


def _bridged(chains: Overlaps) -> Overlaps:
    """Join chains that are in step across a stretch too noisy for seeds."""
    chains = chains.take(np.lexsort((chains.a_start, chains.b, chains.a)))
    down, across = chains.a_start[1:] - chains.a_stop[:-1], chains.b_start[1:] - chains.b_stop[:-1]
    goes_on = (np.diff(chains.a) == 0) & (np.diff(chains.b) == 0) & (np.minimum(down, across) > 0)
    goes_on &= abs(down - across) <= LEAST_DRIFT + DRIFT * down
    firsts = np.flatnonzero(np.append(True, ~goes_on)[: len(chains.a)])
    return chains.take(firsts)._replace(
        a_stop=np.maximum.reduceat(chains.a_stop, firsts),
        b_stop=np.maximum.reduceat(chains.b_stop, firsts),
        matches=np.add.reduceat(chains.matches, firsts),
    )


def trusted_spans(reads: ReadSet, matches: Overlaps) -> tuple[Ints, Ints]:
    """Each node's longest stretch that other reads vouch for: no adapter, junk or chimeric join."""
    lengths = reads.nodes.lengths
    sides = matches.joined(matches.swapped())
    sides = sides.unless(sides.a & 1 > 0, sides.turned(lengths))
    depth = (sides.a_stop - sides.a_start).sum(dtype=np.int64) / reads.lengths.sum()
    if not (needed := min(int(depth / DEPTH_PER_WITNESS), MOST_WITNESSES)):
        return np.zeros_like(lengths), lengths
    sides = sides.take(sides.length > 2 * MARGIN)
    starts, stops = sides.a_start + MARGIN, sides.a_stop - MARGIN
    events = np.sort(np.append(pair_keys(sides.a, starts) * 2 + 1, pair_keys(sides.a, stops) * 2))
    is_enough = np.cumsum(2 * (events & 1) - 1) >= needed
    opened, closed = (events[np.diff(is_enough, prepend=False)] >> 1).reshape(-1, 2).T
    order = np.lexsort((opened - closed, opened >> 32))
    best = order[run_starts(opened[order] >> 32)]
    nodes, (firsts, lasts) = opened[best] >> 32, np.zeros((2, len(lengths)), np.int64)
    firsts[nodes] = opened[best] - (nodes << 32) - MARGIN
    lasts[nodes] = closed[best] - (nodes << 32) + MARGIN
    firsts[firsts < SEED_REACH] = 0
    lasts = np.where((lasts > 0) & (lengths - lasts < SEED_REACH), lengths, lasts)
    firsts[1::2], lasts[1::2] = reads.lengths - lasts[::2], reads.lengths - firsts[::2]
    return firsts, lasts


def proper_overlaps(
    matches: Overlaps, starts: Ints, stops: Ints, least: int
) -> tuple[Overlaps, Flags]:
    """The matches that run to the ends of the nodes' spans, and whether each contains its `b`.

    In each, `b` begins within `a`.
    """
    befores = np.stack([matches.a_start - starts[matches.a], matches.b_start - starts[matches.b]])
    afters = np.stack([stops[matches.a] - matches.a_stop, stops[matches.b] - matches.b_stop])
    hangs = np.stack([befores.min(axis=0), afters.min(axis=0)])
    lengths = matches.length + hangs.clip(max=0).sum(axis=0)
    allowed = np.minimum(OVERHANG * lengths, LONGEST_OVERHANG)
    is_proper = (lengths >= least) & (hangs.clip(min=0).sum(axis=0) <= allowed)
    lead, tail = befores[0] - befores[1], afters[0] - afters[1]
    is_swapped = (lead < 0) | ((lead == 0) & (tail < 0))
    overlaps = matches.unless(is_swapped, matches.swapped())
    return overlaps.take(is_proper), (np.where(is_swapped, -tail, tail) >= 0)[is_proper]

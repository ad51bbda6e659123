"""From one graph to the next: across the gaps that thin coverage leaves, and to a longer k.

Whole segments are carried over. Only the k-mers of reads at dead ends and junctions are counted.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.assembly.cleaning import SHORT
from gfdb.assembly.compaction import compact_kmers, link_segments
from gfdb.assembly.graph import Graph
from gfdb.assembly.read_runs import Runs, Shares, Threader, as_single_reads
from gfdb.core.memory import default_budget
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kmer_tables.counting import Counting, count_sequences

Stretches = tuple[pa.Array, Any, Any]  # of some reads, and the two terms of a ratio about them

ECHO = 0.1  # a short segment with less of the depth of another in the same read is its errors


def fill_gaps(graph: Graph, reads: Shares) -> Graph:
    """Add the k-mers, however rare, with which reads go on from dead ends."""
    k, is_dead = graph.k, graph.out_degrees == 0

    def beyond_dead_ends(runs: Runs) -> Stretches:
        """Also counts the bases of the reads that meet the graph, and their k-mers in it."""
        is_first, is_last = (np.diff(runs.read, **{end: -1}) != 0 for end in ("prepend", "append"))
        stops, kmers = runs.start + runs.length, graph.kmers[runs.side >> 1]
        depths = graph.depths[runs.side >> 1]
        deepest = np.maximum.reduceat(depths, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
        is_sound = (kmers > SHORT * k) | (depths >= ECHO * deepest)
        leaves = is_sound & is_dead[runs.side] & (runs.offset + runs.length == kmers)
        enters = is_sound & is_dead[runs.side ^ 1] & (runs.offset == 0)
        lengths = np.diff(runs.reads.offsets)[runs.read]
        # From a dead end to the next run, or from the last run to a dead end; only once if both.
        next_starts = np.where(is_last, lengths, np.roll(runs.start, -1) + k - 1)
        enters &= is_first | ~np.roll(leaves, 1)
        last_stops = np.where(is_first, 0, np.roll(stops, 1))
        after = runs.stretches(runs.read[leaves], stops[leaves], next_starts[leaves])
        before = runs.stretches(runs.read[enters], last_stops[enters], runs.start[enters] + k - 1)
        return pa.concat_arrays([after, before]), lengths[is_first].sum(), runs.length.sum()

    threader = Threader(graph)
    stretches = list(threader.over(beyond_dead_ends, reads))
    graph = replace(graph, bases_per_count=_ratio(stretches))
    found = _compacted(stretches, k)
    # Past a wrong letter, a read's k-mers were not looked up, and may be known after all.
    known = threader.map(
        lambda runs: np.isin(np.arange(len(runs.has_mate)), runs.read),
        as_single_reads(found.sequences),
    )
    return _united(graph, found.only(~np.concatenate([np.empty(0, np.bool_), *known])))


def lengthen(graph: Graph, reads: Shares, k: int) -> Graph:
    """The graph of the longer k-mers that the reads spell along this one."""
    more = k - graph.k

    def across_junctions(runs: Runs) -> Stretches:
        """Also counts the new and the old k-mers of the reads."""
        goes_on = runs.goes_on
        is_first, is_last = np.append(True, ~goes_on), np.append(~goes_on, True)
        is_first, is_last = is_first[: len(runs.read)], is_last[: len(runs.read)]
        stops = runs.start + runs.length
        # A stretch ends in a run that is long enough to hold new k-mers, as those are not wanted.
        is_long = runs.length > more
        opens, closes = (is_first | is_long) & ~is_last, (is_last | is_long) & ~is_first
        starts = np.maximum(stops - more, runs.start)[opens]
        ends = np.minimum(runs.start + more, stops)[closes] + graph.k - 1
        new = (stops[is_last] - runs.start[is_first] - more).clip(min=0).sum()
        return runs.stretches(runs.read[opens], starts, ends), new, runs.length.sum()

    threader = Threader(graph)
    found = list(threader.over(across_junctions, reads))
    kept = _ratio(found)
    # Where the graph has only one way on, that must not depend on a read being there.
    found += threader.map(across_junctions, as_single_reads(graph.in_context(more)))
    carried = graph.only(graph.lengths >= k)
    carried = replace(
        carried, depths=carried.depths * kept, bases_per_count=graph.bases_per_count / kept
    )
    return _united(carried, _compacted(found, k))


def _ratio(found: list[Stretches]) -> float:
    """1 if there is nothing to go by."""
    return sum(one[1] for one in found) / max(sum(one[2] for one in found), 1) or 1.0


def _compacted(found: list[Stretches], k: int) -> Graph:
    letters = pa.concat_arrays([pa.array([], TEXT), *(one[0] for one in found)])
    counting = Counting(k, True, 1, default_budget())
    return compact_kmers(count_sequences(Table.of({"sequence": letters}), counting), k)


def _united(old: Graph, new: Graph) -> Graph:
    sequences = pa.concat_arrays([old.sequences, new.sequences])
    graph = link_segments(sequences, np.append(old.depths, new.depths), new.k)
    return replace(graph, bases_per_count=old.bases_per_count).joined()

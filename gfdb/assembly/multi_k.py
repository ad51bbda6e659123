"""From one graph to the next: across the gaps that thin coverage leaves, and to a longer k.

Whole segments are carried over. Only the k-mers of reads at dead ends and junctions are counted.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gfdb.assembly.compaction import compact_kmers, link_segments
from gfdb.assembly.graph import Graph
from gfdb.assembly.read_runs import Runs, Threader, as_single_reads
from gfdb.core.memory import default_budget
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kmer_tables.counting import Counting, count_sequences


def fill_gaps(graph: Graph, reads: Table) -> Graph:
    """Add the k-mers, however rare, with which reads go on from dead ends."""
    k, is_dead = graph.k, graph.out_degrees == 0

    def beyond_dead_ends(runs: Runs) -> pa.Array:
        is_first, is_last = (np.diff(runs.read, **{end: -1}) != 0 for end in ("prepend", "append"))
        stops = runs.start + runs.length
        leaves = is_dead[runs.side] & (runs.offset + runs.length == graph.kmers[runs.side >> 1])
        enters = is_dead[runs.side ^ 1] & (runs.offset == 0)
        lengths = np.diff(runs.reads.offsets)[runs.read]
        # From a dead end to the next run, or from the last run to a dead end; only once if both.
        next_starts = np.where(is_last, lengths, np.roll(runs.start, -1) + k - 1)
        enters &= is_first | ~np.roll(leaves, 1)
        last_stops = np.where(is_first, 0, np.roll(stops, 1))
        return pa.concat_arrays(
            [
                runs.stretches(runs.read[leaves], stops[leaves], next_starts[leaves]),
                runs.stretches(runs.read[enters], last_stops[enters], runs.start[enters] + k - 1),
            ]
        )

    threader = Threader(graph)
    found = _compacted(list(threader.map(beyond_dead_ends, reads.batches())), k)
    # Past a wrong letter, a read's k-mers were not looked up, and may be known after all.
    known = threader.map(
        lambda runs: np.isin(np.arange(len(runs.has_mate)), runs.read),
        as_single_reads(found.sequences),
    )
    return _united(graph, found.only(~np.concatenate([np.empty(0, np.bool_), *known])))


def lengthen(graph: Graph, reads: Table, k: int) -> Graph:
    """The graph of the longer k-mers that the reads spell along this one."""
    more = k - graph.k

    def across_junctions(runs: Runs) -> tuple[pa.Array, int, int]:
        """Also counts the old and the new k-mers of the reads."""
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
        return runs.stretches(runs.read[opens], starts, ends), runs.length.sum(), new

    threader = Threader(graph)
    found = list(threader.map(across_junctions, reads.batches()))
    kept = sum(new for _, _, new in found) / max(sum(old for _, old, _ in found), 1)
    # Where the graph has only one way on, that must not depend on a read being there.
    found += threader.map(across_junctions, as_single_reads(graph.in_context(more)))
    carried = graph.only(graph.lengths >= k)
    carried = replace(carried, depths=carried.depths * (kept or 1))
    return _united(carried, _compacted([letters for letters, _, _ in found], k))


def _compacted(stretches: list[pa.Array], k: int) -> Graph:
    table = Table.of({"sequence": pa.concat_arrays([pa.array([], TEXT), *stretches])})
    return compact_kmers(count_sequences(table, Counting(k, True, 1, default_budget())), k)


def _united(old: Graph, new: Graph) -> Graph:
    sequences = pa.concat_arrays([old.sequences, new.sequences])
    return link_segments(sequences, np.append(old.depths, new.depths), new.k).joined()

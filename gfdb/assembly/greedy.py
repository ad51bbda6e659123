"""Greedy assembly: join the longest overlap until none is left."""

import numpy as np

from gfdb.assembly.contigs import Contigs
from gfdb.assembly.layout import NO_CONTIGS
from gfdb.assembly.string_graph import StringGraph
from gfdb.core.table import Table
from gfdb.kernels.assembly.layout import NONE, join_in_turn

SURE_OVERLAP = 30  # a shorter one between a contig's own ends may be chance


def greedy_contigs(reads: Table, min_overlap: int | None) -> Contigs:
    """One sample's contigs. A read that joins no other is a contig of its own."""
    if (graph := StringGraph.of(reads, min_overlap)) is None:
        return NO_CONTIGS
    edges, nodes = graph.edges, np.arange(len(graph.starts))
    # Among equals, reads join as they are written before one is turned.
    edges = edges.take(np.lexsort(((edges.a ^ edges.b) & 1, -edges.matches, -edges.length)))
    following = np.full(len(nodes), NONE)
    join_in_turn(edges.a.astype(np.int64), edges.b.astype(np.int64), nodes ^ 1, following)

    closes = (following[edges.a] == NONE) & (following[edges.b ^ 1] == NONE)
    closes &= edges.length >= SURE_OVERLAP
    following[edges.a[closes]] = edges.b[closes]
    return graph.contigs(following, graph.is_kept)

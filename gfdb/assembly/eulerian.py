"""A sequence from its k-mer spectrum, as in sequencing by hybridisation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.assembly.de_bruijn import de_bruijn_graph
from gfdb.assembly.read_sets import pair_keys
from gfdb.core.columns import as_text, offsets_of
from gfdb.core.declaration import operation
from gfdb.core.errors import listing
from gfdb.core.schemas import TEXT
from gfdb.core.table import Kmers, Sample, Table
from gfdb.index.suffix_sorting import check_room
from gfdb.kernels.arrays import Ints
from gfdb.kernels.assembly.euler import count_components, walk_edges
from gfdb.sequence.bases import revcomp
from gfdb.store.samples import for_each_sample, samples_of

WALKS = pa.schema({"sample": TEXT, "sequence": TEXT, "is_unique": pa.bool_(), "reason": TEXT})
BYTES_PER_STEP = 48
NEAREST_VISITS = 4  # if no stretch up to these can be inverted, the walk only repeats itself there


class Graph(NamedTuple):
    """Nodes are numbered in the order of their `names`, and edges in that of their nodes."""

    names: pa.Array
    sources: Ints
    targets: Ints
    uses: Ints
    turned: Ints | None  # each node's reverse complement, if there are both strands


@operation()
def eulerian_walk(kmers: Kmers, *, use_counts: bool = True) -> Table:
    """Rebuild each sample's sequence from its k-mers, by a walk along every edge of their graph.

    `is_unique` says whether no other sequence has the same k-mers; for canonical ones, other than
    its reverse complement. Where there is no walk, it and `sequence` are NULL. `reason` says why
    there is none, or several. For reads, use `assemble`.

    Args:
        kmers: The k-mers of one sequence for each sample.
        use_counts: Use each k-mer as often as its count says, rather than once.

    Example:
        eulerian_walk(kmers, use_counts=False)
    """

    def walk(sample: Sample) -> Iterator[dict[str, Any]]:
        edges = sample.table.collect()
        edges = edges.filter(pc.greater(edges["weight"], 0))
        if len(edges):
            yield {
                "sample": sample.name,
                **_walk(_graph(edges, "kmer" in kmers.columns, use_counts)),
            }

    samples = samples_of(de_bruijn_graph(kmers), ["a", "b", "weight"])
    return Table.of(pa.Table.from_pylist(list(for_each_sample(walk, samples, "walking")), WALKS))


def _graph(edges: pa.Table, both_strands: bool, use_counts: bool) -> Graph:
    ends = pa.chunked_array([*edges["a"].chunks, *edges["b"].chunks]).combine_chunks()
    encoded = ends.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    names = encoded.dictionary.take(order)
    sources, targets = np.argsort(order)[encoded.indices.to_numpy()].reshape(2, -1)
    turned, weights = None, edges["weight"].to_numpy()
    if both_strands:
        turned = pc.index_in(revcomp(names), names).to_numpy().astype(np.int64)
    if not use_counts:
        weights = np.ones(len(edges)) + (turned is not None and turned[sources] == targets)
    check_room(int(weights.sum()), BYTES_PER_STEP)
    rows = np.argsort(pair_keys(sources, targets))
    return Graph(names, sources[rows], targets[rows], weights[rows].astype(np.int64), turned)


def _walk(graph: Graph) -> dict[str, Any]:
    names, sources, targets, uses, turned = graph
    nodes = np.arange(len(names))
    leaving = np.bincount(sources, uses, len(nodes)).astype(np.int64)
    surplus = leaving - np.bincount(targets, uses, len(nodes)).astype(np.int64)
    links, mirrors, strands = (sources, targets), np.empty(0, np.int64), 1
    if turned is not None:
        # A walk through a node that is its own reverse complement spends two of its edges.
        surplus += (turned == nodes) * (leaving & 1)
        links = np.append(sources, nodes), np.append(targets, turned)
        mirrors, strands = np.argsort(pair_keys(turned[targets], turned[sources])), 2

    faults = []
    if (components := count_components(*links, nodes.copy())) > 1:
        faults.append(f"the graph has {components:,} components")
    if surplus.clip(min=0).sum() > strands:
        unbalanced = np.flatnonzero(surplus)
        some = listing(names.take(unbalanced[:3]).to_pylist())
        faults.append(f"{len(unbalanced):,} nodes are unbalanced, such as {some}")
    if faults:
        return {"reason": "; ".join(faults)}

    walk = np.full(uses.sum() // strands + 1, surplus.argmax())
    offsets = offsets_of(np.bincount(sources, minlength=len(nodes)))
    walk_edges(offsets.copy(), offsets, targets, mirrors, uses.copy(), walk)
    letters = as_text(names).data.reshape(len(nodes), -1)
    sequence = np.append(letters[walk[0]], letters[walk[1:], -1]).tobytes().decode()
    reason = next(_doubts(walk, graph), None)
    return {"sequence": sequence, "is_unique": reason is None, "reason": reason}


def _doubts(walk: Ints, graph: Graph) -> Iterator[str]:
    """The ways to make another sequence of the walk; there are no others (Pevzner 1995)."""
    names, turned = graph.names, graph.turned
    others = walk != walk[0] if turned is None else (walk != walk[0]) & (walk != turned[walk[0]])
    if walk[0] == walk[-1] and others.any():
        yield "the walk is a cycle, and can start anywhere"
    visits = np.argsort(walk, kind="stable")
    bounds = offsets_of(np.bincount(walk, minlength=len(names)))
    last_visits = visits[bounds[walk + 1] - 1]

    def visits_to(node: int) -> Ints:
        return visits[bounds[node] : bounds[node + 1]]

    # A later way out of a node can be taken first, if the rest of the walk meets the skipped loop.
    for node in np.flatnonzero(np.diff(bounds) > 1).tolist():
        exits = visits_to(node)[visits_to(node) < len(walk) - 1]
        if len(changes := np.flatnonzero(np.diff(walk[exits + 1]))):
            later = exits[changes[0] + 1]
            if last_visits[exits[0] : later + 1].max() > later:
                yield f"the stretches between repeats of {names[node].as_py()} can change places"
    if turned is None:
        return
    mirrors, last = turned[walk], len(walk) - 1
    flanks = np.append(walk == mirrors[::-1], False).argmin()  # turning all between turns the walk
    checked: dict[int, int] = {}  # by `first + final`, from where a stretch is its own other strand
    for node in np.flatnonzero((np.diff(bounds) > 0) & (np.diff(bounds)[turned] > 0)).tolist():
        finals = visits_to(turned[node])
        for first in visits_to(node).tolist():
            for final in finals[finals.searchsorted(first) :][:NEAREST_VISITS].tolist():
                centre = first + final
                inner = checked.get(centre, centre // 2 + 1)
                if first >= inner or (centre == last and first <= flanks):
                    continue
                if (walk[first:inner] != mirrors[centre - np.arange(first, inner)]).any():
                    yield f"the stretch after {names[node].as_py()} can be inverted"
                    return
                checked[centre] = first

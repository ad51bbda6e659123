"""A de Bruijn graph as tables: its unitigs and their links, and the same simplified."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.assembly import cleaning
from gfdb.assembly.compaction import compact_kmers, link_segments
from gfdb.assembly.graph import Graph
from gfdb.core.columns import as_text, from_numbers, from_text, lengths_of, repeated, row_at
from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.errors import TableError, excerpt, listing, log
from gfdb.core.kmer_codes import DEFAULT_K, LONGEST_K
from gfdb.core.memory import default_budget
from gfdb.core.names import numbered
from gfdb.core.parameters import Count, Takes, Within
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Sample, Table
from gfdb.formats.gfa import Segments, Unitigs
from gfdb.index.alphabets import BASES, translated
from gfdb.index.results import strands
from gfdb.kernels.arrays import Ints
from gfdb.kmer_tables.checked import check_kmers, has_kmers
from gfdb.kmer_tables.counting import Counted, Counting, count_sequences
from gfdb.kmer_tables.spectrum import find_valley
from gfdb.store.samples import check_unique, for_each_sample, samples_of

KmersOrReads = Annotated[Table, Takes(("kmers", "reads", "sequences"), letters=True)]
UnitigTable = Annotated[Table, Takes(("unitigs",))]
Links = Annotated[Table, Takes(("links",))]

UNITIGS, LINKS = kinds()["unitigs"].schema, kinds()["links"].schema
REMOVED = pa.schema({"sample": TEXT, "step": TEXT, "unitigs": pa.int64(), "kmers": pa.int64()})
HIGHEST_CUT_OFF = 0.3  # of the typical depth, where the spectrum has no clear valley


class Simplified(NamedTuple):
    unitigs: Table
    links: Table
    removed: Table


@operation()
def unitigs(
    kmers: KmersOrReads,
    *,
    k: Annotated[int, Within(2, LONGEST_K)] | None = None,
    min_count: Count = 1,
) -> Unitigs:
    """Compact each sample's de Bruijn graph: join the k-mers of every path without a branch.

    Each k-mer lies in exactly one unitig. A cycle is opened before its first k-mer in the table's
    order, and linked to itself. `-o graph.gfa` writes both results as one GFA file.

    Args:
        kmers: A k-mer table, canonical or stranded; or reads or sequences, to count first.
        k: The k-mers' length, if they are to be counted; by default 31.
        min_count: Leave out the k-mers that are rarer than this.

    Example:
        unitigs(kmers, min_count=2)
    """
    if is_counted := has_kmers(kmers) or "sequence" not in kmers.columns:
        rows, k, canonical = check_kmers(kmers, "sample", "count", k=k)
        samples = samples_of(rows, ["kmer", "count"])
    else:
        k, canonical = k or DEFAULT_K, True
        samples = samples_of(kmers.require("reads", "sequence"), ["sequence"])
    if k < 2:
        raise TableError(f"{kmers.label} has k = 1, and k-mers overlap only from k = 2.")

    def solid_kmers(table: Table) -> Iterator[Counted]:
        if not is_counted:
            return count_sequences(table, Counting(k, True, min_count, default_budget()))
        batches = (b.filter(b["count"].to_numpy() >= min_count) for b in table.batches())
        return ((batch["kmer"], batch["count"]) for batch in batches)

    def compact(sample: Sample) -> Iterator[tuple[pa.RecordBatch, ...]]:
        graph = compact_kmers(solid_kmers(sample.table), k, canonical)
        if not len(graph):
            log.warning(f"sample {sample.name} has no {k}-mer with a count of {min_count} or more.")
        yield _rows(sample.name, graph)

    return Unitigs(*_tables(list(for_each_sample(compact, samples, "compacting")), UNITIGS, LINKS))


@operation()
def simplify_graph(
    unitigs: UnitigTable,
    *,
    links: Links | None = None,
    min_depth: Annotated[float, Within(0)] | None = None,
    spurs: bool = True,
    bubbles: bool = True,
    weak_branches: bool = True,
) -> Simplified:
    """Remove the unitigs that errors and second alleles make, and join what is left.

    After the cut-off, the steps repeat until none finds more. `removed` has each step's unitigs and
    k-mers. The unitigs are named anew.

    Args:
        unitigs: A unitigs table, whole or filtered, or a GFA file.
        links: Its links, if some have been cut. By default those of the GFA file, or else all
            ends that share k - 1 bases.
        min_depth: Remove shallower unitigs; by default, those below the spectrum's valley.
        spurs: Remove dead ends of up to 3k k-mers beside a better branch.
        bubbles: Of two paths that are nine tenths alike, remove the shallower.
        weak_branches: Remove branches of up to 3k k-mers with far less depth than their neighbour.

    Example:
        simplify_graph(graph)
    """
    present = [name for name in ("depth", "canonical") if name in unitigs.columns]
    columns = ["name", "sequence", "k", *present]
    samples = samples_of(unitigs.require("unitigs", *columns), columns)
    given = _given_links(unitigs, links, [sample.name for sample in samples])
    wanted = {"spurs": spurs, "weak_branches": weak_branches, "bubbles": bubbles}
    steps = {name: getattr(cleaning, name) for name, is_wanted in wanted.items() if is_wanted}

    def simplify(sample: Sample) -> Iterator[tuple[pa.RecordBatch, ...]]:
        names, graph = _graph_of(sample.table.select(*columns))
        if given is not None:
            graph = _relinked(graph, names, given.filter(pc.field("sample") == sample.name))
        is_shallow = graph.depths < (_cut_off(graph) if min_depth is None else min_depth)
        simple, segments, kmers = cleaning.cleaned(graph.only(~is_shallow).joined(), steps)
        segments["min_depth"] = int(is_shallow.sum())
        kmers["min_depth"] = int(graph.kmers[is_shallow].sum())
        report = [
            (sample.name, step, segments[step], kmers[step]) for step in ("min_depth", *steps)
        ]
        yield *_rows(sample.name, simple), pa.record_batch(list(zip(*report, strict=True)), REMOVED)

    found = list(for_each_sample(simplify, samples, "simplifying"))
    return Simplified(*_tables(found, UNITIGS, LINKS, REMOVED))


@operation()
def unitig_links(unitigs: UnitigTable) -> Table:
    """Link the unitigs of a table, whole or filtered, wherever their ends share k - 1 bases.

    Args:
        unitigs: A unitigs table.

    Example:
        unitig_links(graph)
    """
    columns = ["sample", "name", "sequence", "k", *["canonical"] * ("canonical" in unitigs.columns)]
    graph = unitigs.require("unitigs", *columns).select(*columns)
    if "canonical" not in columns:
        graph = query("SELECT *, true AS canonical FROM graph", graph=graph)
    return query("FROM unitig_links(graph)", graph=graph)


def _given_links(unitigs: Table, links: Table | None, samples: list[str]) -> pa.Table | None:
    if isinstance(source := links or unitigs, Segments):
        links = source.links
    if links is None:
        return None
    rows = links.require("links", *LINKS.names[:5]).select(*LINKS.names[:5]).collect()
    linked = sorted(rows["sample"].unique().to_pylist())
    if linked and samples and set(linked).isdisjoint(samples):
        raise TableError(
            f"{links.label} has links of sample {listing(linked)}, but {unitigs.label} has "
            f"{listing(samples)}. Give both the same column sample."
        )
    return rows


def _cut_off(graph: Graph) -> float:
    if not len(graph):
        return 0
    spectrum = np.bincount(np.rint(graph.depths).clip(max=1e5).astype(int), graph.kmers)
    return min(find_valley(spectrum.astype(float)) - 0.5, HIGHEST_CUT_OFF * graph.typical_depth)


def _tables(rows: list[tuple[pa.RecordBatch, ...]], *schemas: pa.Schema) -> list[Table]:
    return [
        Table.of(pa.Table.from_batches([own[at] for own in rows], schema))
        for at, schema in enumerate(schemas)
    ]


def _rows(sample: str, graph: Graph) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    names, count = numbered(len(graph), "unitig"), len(graph)
    constants = np.full(count, graph.k), pa.repeat(graph.canonical, count)
    own = [repeated(sample, count), names, graph.sequences, graph.depths, *constants]
    tails, heads = graph.links()
    is_shown = tails <= heads ^ 1 if graph.canonical else tails & 1 == 0
    ends = [
        column
        for sides in (tails[is_shown], heads[is_shown])
        for column in (names.take(from_numbers(sides >> 1)), strands(sides & 1 == 1))
    ]
    links = [repeated(sample, len(ends[0])), *ends, np.full(len(ends[0]), graph.k - 1)]
    return pa.record_batch(own, UNITIGS), pa.record_batch(links, LINKS)


def _graph_of(unitigs: Table) -> tuple[pa.Array, Graph]:
    """In the order of the sequences, so that ties do not depend on the rows' order."""
    rows = unitigs.collect().sort_by([("sequence", "ascending"), ("name", "ascending")])
    check_unique(Table.of(rows, label=unitigs.label), "name")
    names, ks = rows["name"].combine_chunks(), rows["k"].unique().to_pylist()
    if len(ks) > 1 or ks[0] not in range(2, LONGEST_K + 1):
        raise TableError(
            f"{unitigs.label}: column k must be one value from 2 to {LONGEST_K} in a sample, "
            f"not {listing(ks)}. In a de Bruijn graph, all links overlap by k - 1."
        )
    given = as_text(rows["sequence"].combine_chunks())
    letters = translated(given.data, BASES)
    short = np.flatnonzero(lengths_of(given) < ks[0])
    for row in [*short[:1], *(row_at(given, at) for at in np.flatnonzero(letters == 0)[:1])]:
        raise TableError(
            f"{unitigs.label}: unitig {excerpt(names[row].as_py())} must be k = {ks[0]} or more of "
            "the bases ACGT."
        )
    depths = rows["depth"].to_numpy() if "depth" in unitigs.columns else np.ones(len(rows))
    canonical = "canonical" not in unitigs.columns or rows["canonical"].to_numpy().any()
    depths = np.nan_to_num(depths, nan=1).clip(min=0)
    return names, link_segments(from_text(letters, given.offsets), depths, ks[0], bool(canonical))


def _relinked(graph: Graph, names: pa.Array, links: pa.Table) -> Graph:
    """Part the vertices as the links do. Those of unitigs that were filtered out are ignored."""

    def sides(end: str) -> Ints:
        rows = pc.index_in(links[end], names).fill_null(-1).to_numpy().astype(np.int64)
        return np.asarray(2 * rows + pc.equal(links[f"{end}_strand"], "-").to_numpy())

    pairs = np.stack([sides("a"), sides("b")], axis=1)
    pairs = pairs[(pairs >= 0).all(axis=1)]
    tails, heads = np.unique(np.vstack([pairs, pairs[:, ::-1] ^ 1]), axis=0).T
    # A vertex is named after the lowest side that starts there.
    sources = np.arange(2 * len(graph))
    targets = sources + len(sources)
    np.minimum.at(targets, tails, heads)
    np.minimum.at(sources, heads, targets[tails])
    relinked = replace(graph, sources=sources, targets=targets)
    is_unfit = (graph.targets[tails] != graph.sources[heads]) | (targets[tails] != sources[heads])
    is_unfit |= relinked.out_degrees[tails] != np.bincount(tails, minlength=1)[tails]
    for at in np.flatnonzero(is_unfit)[:1]:
        raise TableError(
            f"the links around unitig {excerpt(names[tails[at] >> 1].as_py())} are no de Bruijn "
            "graph's. Linked ends must share k - 1 bases, and two that lead to one unitig must "
            "have all their links in common."
        )
    return relinked

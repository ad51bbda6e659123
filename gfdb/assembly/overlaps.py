"""The overlap graph as a table."""

import numpy as np
import pyarrow as pa

from gfdb.assembly.long_overlaps import long_matches, proper_overlaps
from gfdb.assembly.read_sets import Overlaps, ReadSet, pair_keys
from gfdb.assembly.short_overlaps import short_overlaps
from gfdb.core.columns import as_text, from_numbers, repeated
from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Batches, Queries, Sample, Table
from gfdb.index.collection import named
from gfdb.index.results import MOST_MATCHES, check_matches, in_pieces, pick, strands
from gfdb.kernels.arrays import Array, Ints
from gfdb.store.samples import for_each_sample, samples_of

_SIDE = {"strand": TEXT, "start": pa.int64(), "stop": pa.int64()}
OVERLAPS = pa.schema(
    [
        ("sample", TEXT),
        *kinds()["edges"].schema,
        *((f"{side}_{name}", type) for side in "ab" for name, type in _SIDE.items()),
        ("matches", pa.int64()),
        ("contained", pa.bool_()),
    ]
)


@operation()
def find_overlaps(
    reads: Queries,
    *,
    min_overlap: Count | None = None,
    both_strands: bool = True,
    max_matches: Count = MOST_MATCHES,
) -> Table:
    """Find the reads of each sample that overlap, as edges from `a` to `b`.

    The end of `a` matches the beginning of `b`, each on its strand, or else `b` is `contained` in
    `a`. `weight` is the overlap's length, and positions are on the reads as given. Short reads may
    differ at one base in 20, without gaps. Long reads are matched by chains of seeds, so their
    positions are those of the outer seeds, and `matches` is the chain's score.

    Args:
        reads: Reads, any sequences, or strings of bases. Mates get `/1` and `/2` after their
            names, and a name that still repeats gets `#2`, `#3` and so on.
        min_overlap: By default a third of a usual read, and at most 40; for long reads, 1,000.
        both_strands: Whether a read may overlap the reverse complement of another.
        max_matches: Refuse to list more overlaps than this for a sample.

    Example:
        find_overlaps(reads, min_overlap=100)
    """
    if {"name", "mate"} <= set(reads.columns):
        reads = reads.require("reads", "sample", "name", "mate", "sequence")
        label = "name || if(mate > 0, '/' || mate, '') AS name"
        reads = query(f"SELECT sample, {label}, sequence FROM reads", reads=reads)

    def rows(sample: Sample) -> Batches:
        names, sequences = _named_apart(sample.table)
        if not len(as_text(sequences).data):
            return
        held = ReadSet.of(sequences)
        found, is_inside = _overlaps(
            held, min_overlap or held.usual_overlap, both_strands, max_matches
        )

        def columns(part: slice) -> list[pa.Array | Array]:
            some, lengths = found.take(part), held.nodes.lengths
            return [
                repeated(sample.name, len(some.a)),
                pick(names, some.a >> 1),
                pick(names, some.b >> 1),
                from_numbers(some.length.astype(np.float64)),
                *_as_given(some.a, some.a_start, some.a_stop, lengths),
                *_as_given(some.b, some.b_start, some.b_stop, lengths),
                some.matches,
                pa.array(is_inside[part]),
            ]

        yield from in_pieces(OVERLAPS, len(found.a), columns).batches()

    samples = samples_of(named(reads), ["name", "sequence"])
    return Table.stream(OVERLAPS, lambda: for_each_sample(rows, samples, "finding overlaps"))


def _named_apart(reads: Table) -> tuple[pa.Array, pa.Array]:
    sql = """
        SELECT name || if(copy > 1, '#' || copy, ''), sequence
        FROM (SELECT *, row_number() OVER (PARTITION BY name ORDER BY sequence) AS copy FROM reads)
        ORDER BY name, copy
    """
    names, sequences = query(sql, reads=reads).collect().columns
    return names.combine_chunks(), sequences.combine_chunks()


def _overlaps(reads: ReadSet, least: int, both_strands: bool, most: int) -> tuple[Overlaps, Array]:
    """Each once, with `a` on its forward strand where it can be; and whether it contains `b`."""
    lengths = reads.nodes.lengths
    if reads.is_long:
        matches = long_matches(reads, least)
    else:
        matches = short_overlaps(reads, np.flatnonzero(reads.lengths >= least), least, most=most)
    if not both_strands:
        matches = matches.take((matches.a ^ matches.b) & 1 == 0)
    found, is_inside = proper_overlaps(matches, np.zeros_like(lengths), lengths, least)

    inside, edges = found.take(is_inside), found.take(~is_inside).once()
    is_twin = (lengths[inside.a] == lengths[inside.b]) & (inside.a > inside.b)
    inside = inside.unless(is_twin & (not reads.is_long), inside.swapped())
    inside = inside.unless(inside.a & 1 > 0, inside.turned(lengths))
    inside = inside.best_of(pair_keys(inside.a, inside.b >> 1))
    edges = edges.unless(edges.a & edges.b & 1 > 0, edges.turned(lengths).swapped())

    found = inside.joined(edges)
    check_matches(len(found.a), most, "raise min_overlap")
    order = np.argsort(pair_keys(found.a, found.b), kind="stable")
    return found.take(order), order < len(inside.a)


def _as_given(nodes: Array, starts: Array, stops: Array, lengths: Ints) -> list[pa.Array | Array]:
    is_reverse = nodes & 1 > 0
    firsts = np.where(is_reverse, lengths[nodes] - stops, starts) + 1
    return [strands(is_reverse), firsts, firsts + stops - starts - 1]

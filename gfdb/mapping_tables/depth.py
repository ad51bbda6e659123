"""How many reads cover each position, sequence, window or feature."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_floats, from_numbers, offsets_of, repeated
from gfdb.core.declaration import operation, scalar
from gfdb.core.engine import evaluate
from gfdb.core.errors import OptionError
from gfdb.core.parameters import Count, Natural
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Features, Mappings, Sequences, Table
from gfdb.kernels.arrays import Array, Ints
from gfdb.mapping_tables.genome import Genome
from gfdb.mapping_tables.intervals import check_shared_names, spans_of
from gfdb.mapping_tables.piles import Filters, Pile, for_each_pile

_SPAN = {"chrom": TEXT, "start": pa.int64(), "stop": pa.int64()}
_MEASURES = {"covered": pa.int64(), "breadth": pa.float64(), "mean_depth": pa.float64()}


@operation()
def depth(
    mappings: Mappings,
    reference: Sequences | None = None,
    *,
    min_mapq: Natural = 0,
    merge_mates: bool = True,
) -> Table:
    """Count the reads that have a base at each position, zeros included.

    It equals `samtools depth -aa -s`: secondary, duplicate and failed records do not count, nor
    do deletions and introns.

    Args:
        mappings: A mappings table, in any order.
        reference: The sequences that were mapped to; needed only where the SAM header is gone.
        min_mapq: The least mapping quality.
        merge_mates: Count a position once where the mates of a pair overlap.

    Example:
        depth(mappings, reference=genome)
    """
    schema = kinds()["depth"].schema

    def rows(pile: Pile) -> Iterator[pa.RecordBatch]:
        def window(places: range, depths: Array) -> pa.RecordBatch:
            where = pile.genome.locate(np.arange(places.start, places.stop))
            values = from_numbers(depths.astype(np.int64))
            return pa.record_batch([repeated(pile.name, len(places)), *where, values], schema)

        return pile.depths(window)

    return for_each_pile(schema, rows, mappings, reference, Filters(min_mapq, merge_mates))


@operation()
def coverage(
    mappings: Mappings,
    reference: Sequences | None = None,
    features: Features | None = None,
    *,
    window_size: Count | None = None,
    min_depth: Count = 1,
    min_mapq: Natural = 0,
    merge_mates: bool = True,
) -> Table:
    """Give the breadth and mean depth of each reference sequence, window or feature.

    Depth is as in `depth`. `covered` counts the positions with at least `min_depth`, and `breadth`
    is their share. Any part of a feature that lies outside the reference has depth 0.

    Args:
        mappings: A mappings table, in any order.
        reference: The sequences that were mapped to; needed only where the SAM header is gone.
        features: Stretches to measure instead of whole sequences. Their columns are kept.
        window_size: Measure windows of this many bases instead.
        min_depth: The depth at which a position is covered.
        min_mapq: The least mapping quality.
        merge_mates: Count a position once where the mates of a pair overlap.

    Example:
        coverage(mappings, reference=genome, window_size=5000)
    """
    if features and window_size:
        raise OptionError("coverage takes features or window_size, not both.")
    given = None
    if features:
        features = features.require("features", *_SPAN)
        kept = [name for name in features.columns if name not in {"sample", *_MEASURES}]
        given = pa.record_batch(
            [column.combine_chunks() for column in features.select(*kept).collect().columns], kept
        )
    stretch_fields = _SPAN.items() if given is None else given.schema
    schema = pa.schema([("sample", TEXT), *stretch_fields, *_MEASURES.items()])

    def rows(pile: Pile) -> Iterator[pa.RecordBatch]:
        stretches = _tiles(pile.genome, window_size) if given is None else given
        if not len(stretches):
            return
        if features:
            names = set(stretches["chrom"].unique().to_pylist())
            check_shared_names(names, features.label, set(pile.genome.lengths), mappings.label)
        starts, ends = spans_of(stretches, features.label if features else "")
        chroms = pile.genome.numbers(stretches["chrom"])
        origins = pile.genome.offsets.take(chroms, mode="clip")
        sizes = pile.genome.offsets.take(chroms + 1, mode="clip") - origins
        borders = np.concatenate([origins + np.minimum(side, sizes) for side in (starts, ends)])
        before, until = np.hsplit(_sums_before(pile, borders, min_depth), 2)
        covered, bases = until - before
        lengths = np.where(ends > starts, ends - starts, np.nan)
        measures = (
            from_numbers(covered),
            from_floats(covered / lengths),
            from_floats(bases / lengths),
        )
        names = repeated(pile.name, len(stretches))
        yield pa.record_batch([names, *stretches.columns, *measures], schema)

    return for_each_pile(schema, rows, mappings, reference, Filters(min_mapq, merge_mates))


def _tiles(genome: Genome, window: int | None) -> pa.RecordBatch:
    lengths = np.diff(genome.offsets)
    step = min(window or genome.size, genome.size) or 1
    counts = -(-lengths // step)
    chroms = np.repeat(np.arange(len(lengths)), counts)
    starts = (np.arange(len(chroms)) - offsets_of(counts)[chroms]) * step
    stops = np.minimum(starts + step, lengths[chroms])
    columns = genome.names.take(from_numbers(chroms)), from_numbers(starts + 1), from_numbers(stops)
    return pa.record_batch(list(columns), list(_SPAN))


def _sums_before(pile: Pile, places: Ints, min_depth: int) -> Array:
    """Two rows: how many positions before each place are covered, and the sum of their depths."""
    order = np.argsort(places)
    rising = places[order]

    def window(span: range, depths: Array) -> tuple[Ints, Array, Array]:
        first, last = np.searchsorted(rising, [span.start, span.stop], "right")
        sums = np.stack([np.cumsum(depths >= min_depth), np.cumsum(depths, dtype=np.int64)])
        return order[first:last], sums[:, rising[first:last] - span.start - 1], sums[:, -1:]

    result, carried = np.zeros((2, len(places)), np.int64), np.zeros((2, 1), np.int64)
    for owners, sums, totals in pile.depths(window):
        result[:, owners] = carried + sums
        carried += totals
    return result


@scalar({pa.float64(): pa.float64()}, is_macro=True)
def expected_breadth(depth: pa.Array) -> pa.Array:
    """The share of a genome that reads from random places cover: `1 - exp(-depth)`.

    Args:
        depth: The mean depth.

    Example:
        expected_breadth(3)
    """
    return evaluate("expected_breadth(depth)", {"depth": depth})


@scalar({pa.float64(): pa.float64()}, is_macro=True)
def kmer_depth(depth: pa.Array, read_length: pa.Array, k: pa.Array) -> pa.Array:
    """How often a k-mer is read: `depth * (read_length - k + 1) / read_length`.

    Args:
        depth: The mean depth of bases.
        read_length: The reads' length.
        k: The k-mers' length.

    Example:
        kmer_depth(30, 150, 31)
    """
    return evaluate("kmer_depth(depth, n, k)", {"depth": depth, "n": read_length, "k": k})

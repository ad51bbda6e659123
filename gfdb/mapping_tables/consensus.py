"""The sequence that most of a sample's reads agree on."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_text, repeated
from gfdb.core.declaration import operation
from gfdb.core.parameters import Count, Natural
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Mappings, Sequences, Table
from gfdb.kernels.arrays import Bytes, Ints, Text
from gfdb.kernels.mapping_tables.pileup import LETTERS, NO_BASE
from gfdb.mapping_tables.alleles import Alleles, base_counts, deletion_counts, indels
from gfdb.mapping_tables.piles import Filters, Pile, Window, for_each_pile
from gfdb.mapping_tables.pileup import Phred


@operation()
def consensus(
    mappings: Mappings,
    reference: Sequences,
    *,
    min_depth: Count = 10,
    min_base_quality: Phred = 13,
    min_mapq: Natural = 0,
    merge_mates: bool = True,
) -> Table:
    """Give each sample's own version of the reference sequences, with N where the depth is low.

    Each position gets its commonest base, or N in a tie. An indel is made where more than half of
    the reads that span it have it. The same records count as in `depth`.

    Args:
        mappings: A mappings table, in any order.
        reference: The sequences that were mapped to.
        min_depth: The least number of reads with a base or a deletion at a position; high, since a
            letter carries no quality.
        min_base_quality: The least Phred score of a base.
        min_mapq: The least mapping quality.
        merge_mates: Where the mates of a pair overlap, count only the one that starts first.

    Example:
        consensus(mappings, genome, min_depth=5)
    """
    schema = kinds()["sequences"].schema

    def rows(pile: Pile) -> Iterator[pa.RecordBatch]:
        genome, known = pile.genome, pile.genome.letters
        assert known is not None
        letters = np.empty(genome.size, np.uint8)

        def window(some: Window) -> Alleles:
            counts = base_counts(some)
            deleted = deletion_counts(some)
            most, bases = counts.max(axis=0), counts.sum(axis=0)
            is_tie = (counts == most).sum(axis=0) > 1
            called = LETTERS[np.where(is_tie, NO_BASE, counts.argmax(axis=0))]
            # A deletion may be made further left than the reads have it, and leave these bases.
            called = np.where(deleted > bases, some.reference, called)
            is_deep = bases + deleted >= min_depth
            letters[some.places.start : some.places.stop] = np.where(is_deep, called, ord("N"))
            gaps = indels(some, known)
            is_made = (2 * gaps.reads > gaps.depths) & is_deep[gaps.places - some.places.start]
            return gaps.take(is_made)

        if found := list(pile.bases(window, with_indels=True)):
            gaps = Alleles(*map(np.concatenate, zip(*found, strict=True)))
            sequences, count = _with_indels(letters, genome.offsets, gaps), len(genome.names)
            columns = repeated(pile.name, count), genome.names, pa.nulls(count, TEXT)
            yield pa.record_batch([*columns, from_text(*sequences)], schema)

    filters = Filters(min_mapq, merge_mates, min_base_quality)
    return for_each_pile(schema, rows, mappings, reference, filters)


def _with_indels(letters: Bytes, offsets: Ints, gaps: Alleles) -> Text:
    """Of indels that overlap, the first is made; at one place, the one with the most reads."""
    gaps = gaps.take(np.lexsort((-gaps.reads, gaps.places)))
    pieces: list[Bytes] = []
    growth, done = np.zeros(len(offsets), np.int64), 0
    for place, removed, allele in zip(gaps.places, gaps.removed, gaps.letters, strict=True):
        if place >= done:
            pieces += letters[done : place + 1], np.frombuffer(allele[1:], np.uint8)
            growth[np.searchsorted(offsets, place, "right")] += len(allele) - 1 - removed
            done = place + 1 + removed
    return Text(np.concatenate([*pieces, letters[done:]]), offsets + np.cumsum(growth))

"""The bases that reads have at each position."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, from_text
from gfdb.core.declaration import operation
from gfdb.core.memory import empty
from gfdb.core.parameters import Natural, Within
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Mappings, Sequences, Table
from gfdb.kernels.mapping_tables.pileup import pileup_rows
from gfdb.mapping_tables.genome import constant
from gfdb.mapping_tables.piles import Filters, Pile, Window, for_each_pile

Phred = Annotated[int, Within(0, 93)]
_STRANDS = np.frombuffer(b"+-", np.uint8)


@operation()
def pileup(
    mappings: Mappings,
    reference: Sequences | None = None,
    *,
    min_base_quality: Phred = 13,
    min_mapq: Natural = 0,
    merge_mates: bool = True,
) -> Table:
    """Count the A, C, G, T, insertions and deletions at each position, on each strand.

    The same records count as in `depth`. A position and strand where nothing counts has no row.
    With `merge_mates=false` it equals `samtools mpileup -A -B -x -d 0`.

    Args:
        mappings: A mappings table, in any order.
        reference: The sequences that were mapped to. Without them, `ref` is NULL and the SAM
            header is needed.
        min_base_quality: The least Phred score of a base.
        min_mapq: The least mapping quality.
        merge_mates: Where the mates of a pair overlap, count only the one that starts first.

    Example:
        pileup(mappings, reference=genome)
    """
    schema = kinds()["pileup"].schema

    def rows(pile: Pile) -> Iterator[pa.RecordBatch | None]:
        def window(some: Window) -> pa.RecordBatch | None:
            # An odd number of cache lines, so that the columns do not evict each other.
            columns = empty(8 * (2 * len(some.places) + 8), np.int64).reshape(8, -1)
            if not (count := pileup_rows(some.counts, len(some.places), columns)):
                return None
            offsets, strands, *counts = columns[:, :count]
            each = np.arange(count + 1)
            ref = from_text(some.reference[offsets], each) if reference else pa.nulls(count, TEXT)
            keys = constant(pile.name, count), *pile.genome.locate(offsets + some.places.start)
            strand = from_text(_STRANDS[strands], each)
            return pa.record_batch([*keys, ref, strand, *map(from_numbers, counts)], schema)

        return pile.bases(window, with_indels=False)

    filters = Filters(min_mapq, merge_mates, min_base_quality)
    return for_each_pile(schema, rows, mappings, reference, filters)

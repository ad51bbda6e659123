"""The bases that reads have at each position."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, from_rows, repeated
from gfdb.core.declaration import operation
from gfdb.core.memory import empty
from gfdb.core.parameters import Natural, Within
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Mappings, Sequences, Table
from gfdb.kernels.mapping_tables.pileup import pileup_rows
from gfdb.mapping_tables.piles import Filters, Pile, Window, for_each_pile

Phred = Annotated[int, Within(0, 93)]
COUNT_COLUMNS = 12


@operation()
def pileup(
    mappings: Mappings,
    reference: Sequences | None = None,
    *,
    min_base_quality: Phred = 13,
    min_mapq: Natural = 0,
    merge_mates: bool = True,
) -> Table:
    """Count the A, C, G, T, insertions and deletions at each position, and by strand.

    `A` counts both strands, and `A_reverse` the reverse one alone. The same records count as in
    `depth`, and a position where nothing counts has no row. With `merge_mates=false` it equals
    `samtools mpileup -A -B -x -d 0`.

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
            size = len(some.places)
            offsets, columns = empty(size, np.int64), empty(COUNT_COLUMNS * size, np.int64)
            counts = columns.reshape(COUNT_COLUMNS, size)
            if not (count := pileup_rows(some.counts, offsets, counts)):
                return None
            offsets = offsets[:count]
            ref = from_rows(some.reference[offsets, None]) if reference else pa.nulls(count, TEXT)
            keys = repeated(pile.name, count), *pile.genome.locate(offsets + some.places.start)
            return pa.record_batch([*keys, ref, *map(from_numbers, counts[:, :count])], schema)

        return pile.bases(window, with_indels=False)

    filters = Filters(min_mapq, merge_mates, min_base_quality)
    return for_each_pile(schema, rows, mappings, reference, filters)

"""What every assembler gives for a sample, and the rows that it makes."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers, repeated
from gfdb.core.names import numbered
from gfdb.core.schemas import TEXT, kinds
from gfdb.kernels.arrays import Flags, Floats
from gfdb.sequence.bases import revcomp

CONTIGS = pa.schema(
    [*kinds()["sequences"].schema, ("depth", pa.float64()), ("circular", pa.bool_())]
)


class Contigs(NamedTuple):
    sequences: pa.Array
    depths: Floats  # in bases
    is_circular: Flags  # the last base is followed by the first, with no overlap

    def rows(self, sample: str) -> pa.RecordBatch:
        """Longest first, each on the strand that sorts first. The comments are for FASTA files."""
        letters = pc.min_element_wise(self.sequences, revcomp(self.sequences))
        keys = pa.table({"length": pc.binary_length(letters), "letters": letters})
        order = pc.sort_indices(keys, [("length", "descending"), ("letters", "ascending")])
        count = len(order)
        notes = zip(self.depths.tolist(), self.is_circular.tolist(), strict=True)
        comments = [f"depth={depth:.1f}" + " circular=true" * is_ring for depth, is_ring in notes]
        columns = [
            pa.array(comments, TEXT),
            letters,
            from_numbers(self.depths),
            pa.array(self.is_circular, pa.bool_()),
        ]
        labels = repeated(sample, count), numbered(count, "contig")
        return pa.record_batch([*labels, *(column.take(order) for column in columns)], CONTIGS)

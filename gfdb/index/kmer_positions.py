"""Where each k-mer lies."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, lengths_of, slices
from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map
from gfdb.core.kmer_codes import DEFAULT_K, keys_to_column, kmer_type
from gfdb.core.schemas import TEXT
from gfdb.core.table import Queries, Table
from gfdb.index.collection import named
from gfdb.index.results import ROWS_PER_PIECE, as_batch, pick, spread, strands
from gfdb.kernels.arrays import Ints
from gfdb.kmer_tables.counting import KmerLength
from gfdb.kmer_tables.extraction import extract

Windows = tuple[pa.RecordBatch, Ints, Ints, pa.Array]  # and each one's row, offset and letters


@operation()
def kmer_index(sequences: Queries, *, k: KmerLength = DEFAULT_K, canonical: bool = True) -> Table:
    """List every k-mer with its place, so that a join with a k-mer table says where each lies.

    `position` is its first base on the forward strand. `strand` is `-` where the sequence has the
    reverse complement of `kmer`. k-mers with a letter other than ACGTU are left out.

    Args:
        sequences: DNA or RNA.
        k: The k-mers' length.
        canonical: If false, the column is `stranded_kmer`, the k-mer as written.

    Example:
        kmer_index(genome, k=31)
    """
    rows = named(sequences)
    schema = pa.schema(
        {"kmer" if canonical else "stranded_kmer": kmer_type(k)}
        | {"sample": TEXT, "chrom": TEXT, "position": pa.int64(), "strand": TEXT}
    )

    def cut(windows: Windows) -> pa.RecordBatch:
        batch, owners, skipped, letters = windows
        keys, offsets, positions = extract(letters, k, canonical, with_positions=True)
        assert positions is not None
        is_reverse = (keys["key"] != extract(letters, k, False, True).keys["key"]).any(axis=1)
        owners, skipped = (np.repeat(one, np.diff(offsets)) for one in (owners, skipped))
        place = [pick(batch["sample"], owners), pick(batch["name"], owners), skipped + positions]
        return as_batch(schema, [keys_to_column(keys["key"], k), *place, strands(is_reverse)])

    return Table.stream(schema, lambda: parallel_map(cut, _windows(rows, k)))


def _windows(rows: Table, k: int) -> Iterator[Windows]:
    """Overlapping stretches that hold each k-mer once, so that long sequences are shared out."""
    for batch in rows.batches():
        text = as_text(batch["sequence"])
        owners, numbers = spread(-(-lengths_of(text) // ROWS_PER_PIECE))
        skipped = numbers * ROWS_PER_PIECE
        starts = text.offsets[owners] + skipped
        lengths = np.minimum(text.offsets[owners + 1] - starts, ROWS_PER_PIECE + k - 1)
        cuts = np.flatnonzero(np.diff(starts // ROWS_PER_PIECE)) + 1
        for part in np.split(np.arange(len(starts)), cuts):
            yield batch, owners[part], skipped[part], slices(text.data, starts[part], lengths[part])

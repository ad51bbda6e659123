"""The de Bruijn graph as a table of edges."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.kmer_codes import kmer_letters
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Kmers, Table
from gfdb.kmer_tables.checked import check_kmers
from gfdb.sequence.bases import revcomp

GRAPH = pa.schema([("sample", TEXT), *kinds()["edges"].schema])


@operation()
def de_bruijn_graph(kmers: Kmers) -> Table:
    """Give each k-mer as an edge from its first k - 1 bases to its last, weighted by its count.

    A canonical k-mer gives an edge on each strand; one that is its own reverse complement gives one
    edge of twice the weight. A stranded k-mer gives one edge.

    Args:
        kmers: A k-mer table.

    Example:
        de_bruijn_graph(kmers)
    """
    given = check_kmers(kmers, "sample", "count")
    if given.k < 2:
        raise TableError(f"{kmers.label} has k = 1, and a graph needs a k of 2 or more.")

    def edges(batch: pa.RecordBatch) -> pa.RecordBatch:
        samples, letters = batch["sample"], kmer_letters(batch["kmer"])
        weights = batch["count"].to_numpy().astype(np.float64)
        if given.canonical:
            turned = revcomp(letters)
            differs = pc.not_equal(letters, turned).to_numpy(zero_copy_only=False)
            order = np.arange(2 * len(batch)).reshape(2, -1).T
            order = order[np.column_stack([np.ones_like(differs), differs])]
            letters = pa.concat_arrays([letters, turned]).take(order)
            samples = samples.take(order % len(batch))
            weights = (weights * (2 - differs))[order % len(batch)]
        a = pc.binary_replace_slice(letters, given.k - 1, given.k, "")
        b = pc.binary_replace_slice(letters, 0, 1, "")
        return pa.record_batch([samples, a, b, from_numbers(weights)], GRAPH)

    return given.rows.map(GRAPH, edges)

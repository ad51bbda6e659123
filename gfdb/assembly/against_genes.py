"""Contigs against genes that the organism is known to have."""

import pyarrow as pa
import pyarrow.compute as pc

from gfdb.alignment.alphabets import guess_alphabet
from gfdb.alignment.search import search
from gfdb.core.engine import query
from gfdb.core.names import numbered
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.sequence.bases import translate_dna

GENES = pa.schema(
    {"sample": TEXT, "gene": TEXT, "found": pa.bool_(), "copies": pa.int64()}
    | {"aligned_fraction": pa.float64(), "identity": pa.float64()}
)
EVALUE = 1e-10
WHOLE = 0.9  # of a gene's length, in one alignment
SHORTEST_FRAME = 20  # amino acids between stops


def against_genes(sample: str, contigs: pa.Array, genes: pa.Table) -> pa.Table:
    """A row for each gene, about its best hit. `genes` has a name and a sequence for each."""
    letters = genes["sequence"].combine_chunks()
    alphabet = guess_alphabet(letters) or "dna"
    targets = contigs if alphabet == "dna" else _open_frames(contigs)
    asked = Table.of({"name": numbered(len(letters)), "sequence": letters})
    known = Table.of({"name": numbered(len(targets)), "sequence": targets})
    sql = f"""
        WITH shares AS (
            SELECT *, (query_stop - query_start + 1) / length(rtrim(sequence, '*')) AS share
            FROM genes LEFT JOIN hits ON number = query
        )
        SELECT any_value(name), coalesce(max(share) >= {WHOLE}, false),
            count(*) FILTER (share >= {WHOLE}), least(coalesce(max(share), 0), 1),
            arg_max(identity, (share >= {WHOLE}, score, identity))
        FROM shares GROUP BY number ORDER BY ALL
    """
    numbered_genes = Table.of(genes.append_column("number", numbered(len(letters))))
    hits = search(asked, known, evalue=EVALUE, alphabet=alphabet)
    rows = query(sql, genes=numbered_genes, hits=hits).collect()
    return pa.table([pa.repeat(sample, len(rows)), *rows.columns], GENES.names).cast(GENES)


def _open_frames(contigs: pa.Array) -> pa.Array:
    frames = [translate_dna(contigs, frame=frame) for frame in (1, 2, 3, -1, -2, -3)]
    stretches = pc.split_pattern(pa.concat_arrays(frames), "*").flatten()
    return stretches.filter(pc.greater_equal(pc.binary_length(stretches), SHORTEST_FRAME))

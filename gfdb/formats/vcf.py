"""Variants as VCF 4.2: a line per allele, and a column per sample."""

import re
from collections.abc import Iterator

import pyarrow.compute as pc

from gfdb.core.columns import as_text
from gfdb.core.engine import query, query_rows
from gfdb.core.errors import TableError, excerpt
from gfdb.core.table import Table
from gfdb.core.version import __version__
from gfdb.store.spill import rereadable

_MEASURES = {"depth": "BIGINT", "alt_depth": "BIGINT", "qual": "DOUBLE", "genotype": "VARCHAR"}
_CONTIG_NAME = re.compile(r"(?![#[])[^\s\x00-\x1f,<>]+")
_HEADER = f"""##fileformat=VCFv4.2
##source=gfdb {__version__}
##INFO=<ID=DP,Number=1,Type=Integer,Description="Depth of the samples that have the allele">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Reads without the allele, and with it">
##FORMAT=<ID=AF,Number=A,Type=Float,Description="Share of the reads that have the allele">
"""
_COLUMNS = "CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"
_FAULTS = """
    SELECT chrom, position, sample FROM calls GROUP BY sample, chrom, position, ref, alt
    HAVING count(*) > 1 OR position < 1 OR NOT regexp_full_match(ref, '[A-Za-z]+')
        OR NOT regexp_full_match(alt, '[A-Za-z*]+')
        OR NOT bool_and(regexp_full_match(coalesce(genotype, '.'), '[01.]([/|][01.])*'))
    LIMIT 1
"""
_LINES = """
    WITH sites AS (
        SELECT chrom, position, ref, alt, max(qual) AS qual, sum(depth) AS depth,
            map(list(sample), list(concat_ws(':',
                coalesce(genotype, '.'),
                coalesce(depth::VARCHAR, '.'),
                coalesce((depth - alt_depth) || ',' || alt_depth, '.'),
                coalesce(printf('%.4g', alt_depth / nullif(depth, 0)), '.')
            ))) AS cells
        FROM calls GROUP BY ALL
    )
    SELECT concat_ws(chr(9), chrom, position, '.', ref, alt, coalesce(qual::VARCHAR, '.'), '.',
        coalesce('DP=' || depth, '.'), 'GT:DP:AD:AF',
        array_to_string([coalesce(cells[name], '.') FOR name IN names], chr(9))
    ) || chr(10)
    FROM sites, (SELECT list(DISTINCT sample ORDER BY sample) AS names FROM calls)
    ORDER BY chrom, position, ref, alt
"""


def vcf_text(variants: Table) -> Iterator[bytes]:
    """A whole file, piece by piece. A sample without a row for an allele is missing there."""
    present = [name for name in _MEASURES if name in variants.columns]
    columns = ["sample", "chrom", "position", "ref", "alt", *present]
    given = variants.require("variants", *columns[:5]).select(*columns)
    measures = (
        f"{name if name in present else 'NULL'}::{type} AS {name}"
        for name, type in _MEASURES.items()
    )
    selected = f"SELECT sample, chrom, position, ref, alt, {', '.join(measures)} FROM given"
    calls = rereadable(query(selected, given=given))
    for row in query_rows(_FAULTS, calls=calls):
        raise TableError(
            f"{variants.label}: the variant of sample {row['sample']} at {row['chrom']}:"
            f"{row['position']} is repeated, or VCF cannot hold its position, alleles or genotype."
        )
    held = calls.select("sample", "chrom").collect()
    samples, chroms = (sorted(pc.unique(column).to_pylist()) for column in held.columns)
    unfit = [name for name in samples if not name or not name.isprintable()]
    for name in (unfit + [name for name in chroms if not _CONTIG_NAME.fullmatch(name)])[:1]:
        raise TableError(f"{variants.label}: VCF cannot hold the name {excerpt(name)}. Rename it.")
    contigs = "".join(f"##contig=<ID={name}>\n" for name in chroms)
    titles = "\t".join([*_COLUMNS, *samples] if samples else _COLUMNS[:-1])
    yield f"{_HEADER}{contigs}#{titles}\n".encode()
    for batch in query(_LINES, calls=calls).batches():
        yield as_text(batch[0]).data.tobytes()

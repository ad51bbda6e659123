"""Summaries of mappings, per sample."""

from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.table import Mappings, Table


@operation()
def mapping_stats(mappings: Mappings) -> Table:
    """Count each sample's mapped, paired and duplicate reads, as `samtools flagstat` does.

    `records`, `secondary`, `supplementary`, `qc_failed` and the columns that end in `_records`
    count rows. The others count reads, by their primary records. Failed reads are included.

    Args:
        mappings: A mappings table.

    Example:
        mapping_stats(mappings)
    """
    columns = "sample", "flag", "chrom", "mate_chrom", "mapq"
    rows = mappings.require("mappings", *columns).select(*columns)
    return query("FROM mapping_stats(given)", given=rows)


@operation()
def insert_sizes(mappings: Mappings) -> Table:
    """Give how many pairs of each sample have each insert size, and how many of them are proper.

    A pair counts by its first mate, if both lie on one sequence and it is not a duplicate.

    Args:
        mappings: A mappings table.

    Example:
        insert_sizes(mappings)
    """
    columns = "sample", "flag", "template_length"
    rows = mappings.require("mappings", *columns).select(*columns)
    return query("FROM insert_sizes(given)", given=rows)

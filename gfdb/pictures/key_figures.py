"""The few numbers that sum up a table, by what it holds."""

from dataclasses import replace

from gfdb.core.engine import query
from gfdb.core.table import Table
from gfdb.pictures.rows import sample_sql

_OF_ROWS = {
    "variants": "{sample}, count(*) AS variants, count_if(strlen(ref) = strlen(alt)) AS "
    "substitutions, count_if(strlen(ref) <> strlen(alt)) AS indels",
    "depth": "{sample}, count(*) AS positions, avg(depth) AS mean_depth, "
    "avg((depth > 0)::INT) AS breadth",
    "matrix": "count(DISTINCT sample) AS samples, count(DISTINCT feature) AS features, "
    "count_if(value <> 0) AS nonzero, count(*) - count(value) AS missing, sum(value) AS total",
    "clusters": "count(*) AS items, count(DISTINCT cluster) AS clusters, "
    "count(*) - count(cluster) AS unassigned",
    "distances": "count(*) AS pairs, min(distance) AS least, avg(distance) AS mean, "
    "max(distance) AS greatest",
    "alignments": "count(*) AS alignments, count(DISTINCT query) AS queries, "
    "count(DISTINCT target) AS targets",
    "tree": "count(*) - count(parent) AS trees, count(*) - count(DISTINCT parent) AS leaves",
    "embedding": "count(*) AS items",
    "features": "type, count(*) AS features, avg(stop - start + 1) AS mean_length",
}
_OF_MAPPINGS = "sample", "reads", "mapped", "mapped_fraction", "properly_paired", "duplicates"
_OF_SEQUENCES = "sample", "contigs", "bases", "max_length", "n50", "gc"
_OF_NETWORKS = "nodes", "edges", "mean_degree", "max_degree", "components", "transitivity"


def key_figures(subject: str, table: Table) -> Table | None:
    """A row for each sample, where there are samples."""
    if subject == "reads":
        from gfdb.sequence.statistics import read_stats

        return read_stats(table)
    if subject == "mappings":
        from gfdb.mapping_tables.statistics import mapping_stats

        return mapping_stats(table).select(*_OF_MAPPINGS)
    if subject == "spectrum":
        sums = "k, sum(kmers) AS distinct_kmers, sum(count * kmers) AS all_kmers, "
        sums += "sum(kmers * (count = 1)::INT) / sum(kmers) AS share_seen_once"
        return _summed(f"{{sample}}, {sums}", table)
    if subject in ("sequences", "unitigs"):
        from gfdb.assembly.statistics import assembly_stats

        return assembly_stats(table).select(*_OF_SEQUENCES).rename({"contigs": "sequences"})
    if subject == "edges":
        from gfdb.network.statistics import network_stats

        figures = network_stats(table, sources=0)
        return figures.select(*{"sample"} & {*figures.columns}, *_OF_NETWORKS)
    return _summed(_OF_ROWS[subject], table) if subject in _OF_ROWS else None


def _summed(columns: str, table: Table) -> Table:
    sql = f"SELECT {columns.format(sample=sample_sql(table))} FROM given GROUP BY ALL ORDER BY ALL"
    return replace(query(sql, given=table), label=table.label)

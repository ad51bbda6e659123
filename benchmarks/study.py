"""The demo's tables and files at any size, so that each docstring's example runs on them.

Every table has rows in proportion to the size. Each is made when it is first asked for.
"""

import math
import re
from pathlib import Path

import gfdb
from benchmarks.harness import WORK

TABLES = {
    "genome": """FROM simulate_genome(length := 5000 * {size}, repeats := {size},
        repeat_length := 300, seed := 7)""",
    "isolates": """FROM mutate((SELECT unnest(['north', 'south']) AS sample, name, sequence
        FROM genome))""",
    "genes": """SELECT 'gene' || n AS name, found[1:400] AS sequence FROM (
        SELECT regexp_extract_all(sequence, '.{{1000}}') AS pieces FROM genome),
        unnest(pieces) WITH ORDINALITY AS numbered(found, n)""",
    "reads": "FROM simulate_reads(isolates, depth := 15)",
    "kmers": "FROM count_kmers(reads, k := 31)",
    "mappings": "FROM map_reads(reads, genome)",
    "graph": "FROM unitigs(kmers, min_count := 2)",
    "contigs": "FROM assemble(reads)",
    "alignments": "FROM search(genes, isolates, evalue := 1e-10)",
    "features": """SELECT 'chr1' AS chrom, 250 * n + shift AS start, 250 * n + shift + span AS stop,
        '+' AS strand, type, type || n || part AS name,
        if(part = '', 'ID=gene', 'Parent=gene') || n AS attributes
        FROM range(1, 19 * {size}) AS numbers(n), (VALUES ('gene', '', 0, 200),
        ('exon', 'a', 0, 80), ('exon', 'b', 120, 80)) AS parts(type, part, shift, span)
        ORDER BY start, stop DESC""",
    "sheet": """SELECT 'cell' || n AS sample, ['B', 'NK', 'T'][1 + n % 3] AS type,
        'day' || 1 + n % 2 AS batch, 20 + n % 3 * 5 + n % 7 AS size
        FROM range(1, 100 * {size} + 1) AS numbers(n)""",
    "counts": """SELECT 'cell' || n AS sample, 'gene' || g AS feature,
        (1 + hash(g || ' ' || n) % if(g % 3 = n % 3, 40, 8))::DOUBLE AS value
        FROM range(1, 100 * {size} + 1) AS cells(n), range(1, 301) AS numbers(g)
        WHERE hash(n || ' ' || g) % 100 < if(g % 3 = n % 3, 60, 15) ORDER BY n, g""",
    # Three round groups, which spread so that each point keeps as many neighbours.
    "points": """SELECT 'cell' || n AS item,
        (n % 3 * 300 + radius * cos(angle)) * sqrt({size}) AS axis_1,
        (n % 3 % 2 * 300 + radius * sin(angle)) * sqrt({size}) AS axis_2
        FROM (SELECT n, 50 * sqrt(-2 * ln((1 + hash(n || 'r') % 1e6) / 1e6)) AS radius,
            hash(n || 'a') % 1e6 AS angle FROM range(1, 100 * {size} + 1) AS numbers(n))""",
    "components": "FROM pca(counts, components := 3)",
    "components_loadings": "FROM pca(counts, components := 3, output := 'loadings')",
    "clusters": "FROM kmeans(points, k := 3)",
    "modules": "SELECT 'gene' || g AS item, 1 + g % 3 AS cluster FROM range(1, 301) AS numbers(g)",
    "notes": """SELECT sample, string_agg('w' || 9999 // (1 + hash(sample || n) % 9999), ' ')
        AS text FROM sheet, range(30) AS numbers(n) GROUP BY sample ORDER BY sample""",
    # Most links join near numbers, which makes cliques; one in ten goes anywhere.
    "edges": """SELECT 'cell' || m AS a, 'cell' || n AS b, (1 + m * n % 4) / 4 AS weight FROM (
        SELECT DISTINCT m, m + 1 + (hash(m || ' ' || k) % if(k = 0, 100 * {size}, 15))::INT AS n
        FROM range(1, 100 * {size}) AS ones(m), range(10) AS links(k))
        WHERE n <= 100 * {size} ORDER BY m, n""",
    "tree": "FROM simulate_tree(leaves := 20 * {size}, height := 0.2, seed := 3)",
    "taxa": "FROM evolve_sequences(tree, length := 1000)",
    "pairs": "FROM tree_distances(simulate_tree(leaves := {side}, clock_deviation := 0.3))",
    # Ten versions of one tree, in each of which two leaves have changed places.
    "replicates": """SELECT node, parent, CASE name WHEN 't1' THEN 't' || n WHEN 't' || n THEN 't1'
        ELSE name END AS name, length, n::TEXT AS "tree" FROM tree, range(2, 12) AS numbers(n)""",
    # A column for each parameter of the scalars; one that starts with a scalar's name is its own.
    "arguments": """SELECT sequence, quality, flag, sequence AS a, sequence AS query,
        sequence[:60] || 'A' || sequence[62:] AS b, sequence[20:] AS target,
        sequence[:31] AS bases, kmer(sequence[:31]) AS kmer, bwt(sequence) AS transform,
        sequence[:63] AS long_kmer_bases,
        'NM:i:' || edits || chr(9) || 'XS:i:' || score AS tags, start % 41::DOUBLE AS score,
        start % 50::DOUBLE AS depth, 100 + start % 200 AS read_length
        FROM mappings WHERE sequence NOT LIKE '%N%'""",
}
# Each file or folder: the table that it holds, and the path to write.
FILES = {
    "genome.fa": ("genome", "genome.fa"),
    "run": ("reads", "run/{sample}_R{mate}.fastq.gz"),
    "genes.gff3": ("features", "genes.gff3"),
    "north.gfa": ("graph", "{sample}.gfa"),
    "cells": ("counts", "cells/matrix.mtx.gz"),
    "tree.nwk": ("tree", "tree.nwk"),
    "reads.bam": ("reads", "reads.bam"),
    "taxa.phy": ("pairs", "taxa.phy"),
}
_SOURCES = re.compile(r"(?:FROM |\(|, )([a-z_]+)\b(?! :=|\()")


class Study:
    def __init__(self, size: int, work: Path = WORK) -> None:
        self.size, self.folder = size, work / f"study-{size}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.database = gfdb.connect(self.folder / "study")

    def table(self, name: str) -> Path:
        if name not in self.database:
            query = TABLES[name].format(size=self.size, side=round(100 * math.sqrt(self.size)))
            for source in TABLES.keys() & set(_SOURCES.findall(query)) - {name}:
                self.table(source)
            self.database.sql(f"CREATE TABLE {name} AS {query}")
        return self.database.path / name

    def file(self, name: str) -> Path:
        table, pattern = FILES[name]
        if not (self.folder / name).exists():
            gfdb.convert(self.table(table), self.folder / pattern)
        return self.folder / name

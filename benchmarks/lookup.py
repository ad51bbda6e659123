"""One k-mer among 50 million, against a scan that cannot skip row groups."""

import statistics
from collections.abc import Iterator
from functools import partial

import gfdb
from benchmarks.harness import Measured, race, speed, timed
from benchmarks.inputs import large_genome, made

LOOKUPS = 21


def rows() -> Iterator[str]:
    db = gfdb.connect(made("lookup", lambda db: gfdb.count_kmers(large_genome(), out=db / "kmers")))
    [(letters,)] = gfdb.sql("SELECT sequence[:5000] FROM genome", genome=large_genome()).fetchall()
    wanted = [letters[start : start + 31] for start in range(0, 100 * LOOKUPS, 100)]

    def find_each(column: str) -> Measured:
        queries = [f"SELECT count FROM kmers WHERE {column} = kmer('{one}')" for one in wanted]
        seconds = [timed(lambda q=q: db.sql(q).fetchall()[0]).seconds for q in queries]
        return Measured(statistics.median(seconds))

    pruned, scan = race(partial(find_each, "kmer"), partial(find_each, "xor(kmer, count - count)"))
    yield speed("Look up one k-mer among 50M", pruned, "a full scan", scan, 30)

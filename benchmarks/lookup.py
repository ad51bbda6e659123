"""One k-mer among 50 million, against a scan that cannot skip row groups."""

from collections.abc import Iterator
from functools import partial

import gfdb
from benchmarks.harness import race, speed, timed
from benchmarks.inputs import large_genome, made


def rows() -> Iterator[str]:
    db = gfdb.connect(made("lookup", lambda db: gfdb.count_kmers(large_genome(), out=db / "kmers")))
    [(bases,)] = gfdb.sql(
        "SELECT sequence[1000:1030] FROM genome", genome=large_genome()
    ).fetchall()

    def find(column: str) -> None:
        found = db.sql(f"SELECT count FROM kmers WHERE {column} = kmer('{bases}')").fetchall()
        assert len(found) == 1

    pruned, scan = race(
        *(partial(timed, partial(find, column)) for column in ("kmer", "xor(kmer, count - count)")),
        repeats=9,
    )
    yield speed("Look up one k-mer among 50M", pruned, "a full scan", scan, 30)

"""Scalar functions on 2 million reads, in SQL and in polars, against the same in plain SQL."""

from collections.abc import Iterator
from functools import partial

import polars as pl

import gfdb
from benchmarks.harness import Measured, race, speed, timed
from benchmarks.inputs import illumina_pairs, large_genome

READS, PLAIN_READS = 2_000_000, 100_000
_SCORES = "list_transform(string_split(quality, ''), lambda c: ascii(c) - 33)"
_CHANCES = f"list_transform({_SCORES}, lambda q: 10 ^ (-q / 10))"

# Each function's column, a way to sum up its result, its twin in plain SQL, and its target.
SCALARS = {
    "revcomp": ("sequence", "strlen({})", "reverse(translate(sequence, 'ACGT', 'TGCA'))", 29),
    "gc_content": (
        "sequence",
        "{}",
        "length(replace(replace(sequence, 'A', ''), 'T', '')) / length(sequence)",
        15,
    ),
    "transcribe": ("sequence", "strlen({})", "replace(sequence, 'T', 'U')", None),
    "translate_dna": ("sequence", "strlen({})", None, None),
    "kmers": ("sequence", "{}[1] % 1000", None, None),
    "mean_quality": ("quality", "{}", f"-10 * log10(list_avg({_CHANCES}))", None),
    "expected_errors": ("quality", "{}", f"list_sum({_CHANCES})", None),
    "phred_scores": ("quality", "{}[1]", _SCORES, None),
    "error_probability": ("score", "{}", "10 ^ (-score / 10)", None),
}


def rows() -> Iterator[str]:
    # The targets are the ratios that Arrow functions with plain loops reach.
    reads = gfdb.read_fastq(illumina_pairs(large_genome())).head(READS).collect()
    reads = reads.with_columns(score=gfdb.mean_quality(pl.col("quality")))
    gfdb.sql(
        "CREATE OR REPLACE TEMP TABLE reads AS SELECT sequence, quality, score FROM f", f=reads
    )
    gfdb.sql(f"CREATE OR REPLACE TEMP TABLE few AS FROM reads LIMIT {PLAIN_READS}")
    gfdb.sql("SET threads = 1")
    for name, (column, summary, twin, target) in SCALARS.items():
        call = summary.format(f"{name}({column})")
        in_polars = reads.lazy().select(getattr(gfdb, name)(pl.col(column)).count())
        sql, polars = race(
            partial(timed, partial(_total, call, "reads")), partial(timed, in_polars.collect)
        )
        if twin:
            if summary == "strlen({})":
                assert _total(f"({name}({column}) <> {twin})::INT", "few") == 0, f"{name} disagrees"
            twin = summary.format(f"({twin})")
            assert abs(_total(call, "few") / _total(twin, "few") - 1) < 1e-9, f"{name} disagrees"
            (plain,) = race(partial(timed, partial(_total, twin, "few")))
            scaled = Measured(plain.seconds * READS / PLAIN_READS)
            yield speed(f"{name}, SQL on one thread", sql, "plain SQL", scaled, target)
        yield speed(f"{name}, polars", polars, "gfdb's SQL on one thread", sql, None)
    gfdb.sql("RESET threads")


def _total(expression: str, table: str) -> float:
    return float(gfdb.sql(f"SELECT sum({expression}) FROM {table}").fetchall()[0][0])

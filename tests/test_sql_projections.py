"""Queries that only pick columns and call scalars, against DuckDB's own result for each."""

import decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import gfdb
from gfdb.core.catalog import scalars
from gfdb.frontends.examples import Example, TableName
from gfdb.frontends.sql import projections
from gfdb.frontends.sql.relations import BypassingRelation


@pytest.fixture
def db(here):
    random, rows = np.random.default_rng(0), 3000
    letters = ["".join(random.choice(list("ACGTn"), n)) for n in random.integers(0, 30, rows)]
    db = gfdb.connect("db")
    db["t"] = pa.table(
        {
            "Name": [f"r{row}" for row in range(rows)],
            "sequence": [None if len(one) == 7 else one for one in letters],
            "score": pa.array(random.integers(0, 40, rows), pa.int8()),
            "k": random.integers(2, 5, rows),
            "price": [decimal.Decimal("1.5")] * rows,
            "null": ["x"] * rows,
            "É": ["y"] * rows,
        }
    )
    return db


def assert_as_in_duckdb(relation):
    own, theirs = relation.pl(), duckdb.DuckDBPyRelation.pl(relation)
    assert own.schema == theirs.schema
    assert own.equals(theirs)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT revcomp(sequence) FROM t",
        'select *, GC_CONTENT(Sequence) as "g c", name, from main.T;',
        "FROM t SELECT revcomp(sequence) AS sequence, transcribe(sequence), 'x' AS tag",
        "SELECT translate_dna(revcomp(sequence), frame := -2), kmers(sequence, 3) FROM t",
        "SELECT kmers(sequence, K => $k, canonical := false) FROM t",
        "SELECT edit_distance(sequence, 'it''s'), edit_distance($probe, sequence) FROM t",
        "SELECT revcomp('AAC') FROM t",
        'SELECT revcomp(sequence) AS a, name AS "A", k AS a_1, k AS a FROM t',
        "SELECT error_probability(score), error_probability(k) FROM t",
        "SELECT kmer_text(kmer), count FROM count_kmers((FROM t WHERE sequence > ''), k := 3)",
        "SELECT revcomp(sequence) FROM frame",
        "SELECT revcomp(sequence) FROM empty",
    ],
)
def test_plain_queries_bypass_duckdb(db, query):
    frame = db["t"].collect()
    relation = db.sql(query, {"k": 4, "probe": "GAT"}, frame=frame, empty=frame.clear())
    assert isinstance(relation, BypassingRelation)
    assert_as_in_duckdb(relation)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT revcomp(sequence) FROM t WHERE score > 3",
        "SELECT revcomp(sequence) FROM t LIMIT 2",
        "FROM t SELECT revcomp(sequence) ORDER BY 1",
        "SELECT DISTINCT name, revcomp(sequence) FROM t",
        "SELECT * EXCLUDE (name), revcomp(sequence) FROM t",
        "SELECT revcomp(sequence), null FROM t",
        "SELECT revcomp(null) FROM t",
        "SELECT revcomp(sequence) AS r, gc_content(r) FROM t",
        "SELECT revcomp(sequence), name IS DISTINCT FROM 'a' FROM t",
        "SELECT revcomp(name) FROM t AS other(id, name)",
        "SELECT revcomp(lower(sequence)) FROM t",
        "SELECT kmers(sequence, k := k) FROM t",
        "SELECT kmers(sequence, k := '3') FROM t",
        "SELECT error_probability(price) FROM t",
        "SELECT revcomp(a) FROM twins",
        f"SELECT edit_distance(sequence, '{'A' * 1000}') FROM t",
        'SELECT revcomp(name) AS "é", "é" FROM t',
        "CREATE TEMP TABLE t AS SELECT 'AAC' AS sequence; SELECT revcomp(sequence) FROM t",
        "CREATE TEMP MACRO revcomp(x) AS 'mine'; SELECT revcomp(sequence) FROM t",
        "SET threads = 1; SELECT revcomp(sequence) FROM t",
    ],
)
def test_other_queries_are_left_to_duckdb(db, query):
    relation = db.sql(query, twins={"a": ["AC"], "A": ["GG"]})
    assert not isinstance(relation, BypassingRelation)


@pytest.mark.parametrize("name", [name for name, e in scalars().items() if not e.load().is_macro])
def test_every_scalar_can(name):
    declaration, values, options = Example.of(scalars()[name].load())
    columns = {f"c{at}": [value, None] for at, value in enumerate(values)}
    call = Example(declaration, list(map(TableName, columns)), options).sql
    relation = gfdb.sql(f"{call} FROM t", t=columns)
    assert isinstance(relation, BypassingRelation)
    assert_as_in_duckdb(relation)


def test_a_relation_follows_its_table_when_that_is_replaced(db):
    relation = db.sql("SELECT revcomp(sequence) AS sequence FROM t")
    db.sql("CREATE OR REPLACE TABLE t AS SELECT 'TTT' AS sequence")
    assert relation.pl().rows() == relation.fetchall() == [("AAA",)]
    assert gfdb.read_stats(relation)["bases"].to_list() == [3]


def test_a_cte_hides_the_table_of_its_name(db):
    query = """WITH t AS (SELECT 'AAAC' AS sequence)
        SELECT bases FROM read_stats((SELECT revcomp(sequence) AS sequence FROM t))"""
    assert db.sql(query).fetchall() == [(4,)]


def test_files_tables_and_operations_get_the_rows(db, shell, monkeypatch):
    query = "SELECT name, revcomp(sequence) AS sequence FROM t"
    expected = db.sql(f"{query} WHERE true").pl()
    calls, apply = [], projections.apply_scalar
    monkeypatch.setattr(projections, "apply_scalar", lambda *a: calls.append(a) or apply(*a))
    shell("sql", "--db", "db", query, "-o", "shell.parquet")
    db.sql(f"CREATE TABLE made AS {query}; COPY ({query}) TO 'copied.parquet'")
    db["assigned"] = db.sql(query)
    for path in "shell.parquet", "copied.parquet", "db/made", "db/assigned":
        assert pl.read_parquet(path).equals(expected)
    assert sum(len(columns[0]) for _, columns, _ in calls) == 4 * len(expected)


def test_a_scalar_refuses_in_its_own_words(db):
    with pytest.raises(gfdb.GfdbError) as own:
        db.sql("SELECT hamming_distance(sequence, 'A') FROM t").pl()
    assert "length" in str(own.value)

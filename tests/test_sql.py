import gc
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import gfdb
from gfdb.core.columns import from_text
from tests.naive import files_in, sequences, write_fastq


@pytest.fixture
def db(here):
    db = gfdb.connect("db")
    db["seqs"] = sequences("AAAAC", "GGG", sample=["x", "y"])
    return db


# Each counts the 3-mers of both samples: AAA twice, AAC and CCC.
@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(count) FROM count_kmers(seqs, k := 3)",
        "select SUM(count_kmers.count) from COUNT_KMERS(Seqs, K => 1 + 2) where true",
        """SELECT sum(c.count) FROM count_kmers(main."seqs", k = 3) c""",
        "SELECT sum(count) FROM count_kmers('db/seqs', k := 3, threads := 1)",
        "SELECT sum(count) FROM count_kmers(['db/' || 'seqs'], k := 3)",
        "SELECT sum(count) FROM count_kmers(read_parquet('db/seqs/*'), k := 3)",
        "SELECT sum(count) FROM count_kmers((SELECT sequence FROM 'db/seqs'), k := (SELECT 3))",
        "SELECT sum(count * kmers) FROM kmer_spectrum(count_kmers(seqs, k := 3))",
        "WITH a AS (FROM seqs), b(s, k, n) AS MATERIALIZED (FROM count_kmers(a, k := 3)) SELECT sum(n) FROM b",
        "WITH seqs AS (SELECT 'AAAAAA' AS sequence) SELECT sum(count) FROM count_kmers(seqs, k := 3)",
        "WITH a AS (FROM seqs LIMIT 0) FROM (WITH a AS (FROM seqs) SELECT sum(count) FROM count_kmers(a, k := 3))",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) "
        "SELECT sum(count) FROM count_kmers(seqs, k := (SELECT max(n) FROM r))",
        "SELECT sum(b.count) FROM count_kmers(seqs, k := 3) a JOIN count_kmers(seqs, k := 3) AS b USING (kmer)",
        "SELECT sum(count) FROM (SELECT 1), (count_kmers(seqs, k := 3) JOIN seqs USING (sample))",
        "SELECT (SELECT sum(count) FROM count_kmers(seqs, k := 3))",
        "SELECT sum(x) + sum(y) FROM (PIVOT count_kmers(seqs, k := 3) ON sample USING sum(count))",
        "CREATE TEMP VIEW v AS FROM count_kmers(seqs, k := 3); SELECT sum(count * kmers) FROM kmer_spectrum(v)",
        "/* é FROM count_kmers( */ SELECT sum(count) -- FROM screen(\nFROM count_kmers(seqs /* , ) */, k := 3) -- end",
        "SELECT sum(count) FROM count_kmers((SELECT revcomp(sequence) AS sequence FROM seqs), k := 3);",
        "SELECT count(*) FROM simulate_genome(repeats := 2, repeat_copies := 2, output := 'repeats')",
    ],
)
def test_calls(db, query, shell):
    assert db.sql(query).fetchall() == [(4,)]
    assert shell("sql", "--db", "db", query).out.split()[-1] == "4"


@pytest.mark.parametrize(
    ("query", "params"),
    [
        (
            "SELECT ?, count(*) FROM count_kmers((FROM seqs WHERE sample = ?), k := ?)",
            ["it's", "x", 3],
        ),
        (
            "SELECT $3, count(*) FROM count_kmers((FROM seqs WHERE sample = $1), k := $2)",
            ["x", 3, "it's"],
        ),
        (
            "SELECT $text, count(*) FROM count_kmers($path, k := $k, min_count := $k)",
            {"text": "it's", "path": "db/seqs", "k": 2},
        ),
    ],
)
def test_parameters(db, query, params):
    assert db.sql(query, params).fetchall() == [("it's", 2)]


@pytest.mark.parametrize(
    "query", ["FROM {};", "select * from {} -- all", "FROM {} AS c", "FROM {} LIMIT 9", "(FROM {})"]
)
def test_the_relation_of_a_call_is_a_whole_relation(db, query):
    relation = db.sql(query.format("count_kmers(seqs, k := 3)"))
    expected = gfdb.count_kmers("db/seqs", k=3)
    assert relation.pl().equals(expected)
    assert relation.pl(lazy=True).collect().equals(expected)
    assert relation.filter("count > 1").pl().equals(expected.filter(pl.col("count") > 1))
    assert relation.union(relation).fetchall() == expected.rows() * 2
    assert relation.columns == expected.columns
    assert relation.kmer.fetchall() == expected.select("kmer").rows()
    assert relation.join(db.sql("FROM read_stats(seqs)"), "sample").shape[0] == 3
    assert gfdb.kmer_spectrum(relation).equals(gfdb.kmer_spectrum(expected))


def test_text_and_other_uses_of_a_name_are_left_alone(db):
    text = "é FROM count_kmers(seqs); ?"
    assert db.sql(f"SELECT '{text}', $${text}$$").fetchall() == [(text, text)]
    db.sql("CREATE TEMP TABLE screen(a INT); INSERT INTO screen(a) VALUES (1)")
    assert db.sql("WITH mutate(b) AS (FROM screen) FROM mutate AS screen(c)").fetchall() == [(1,)]


def test_create_and_drop_act_on_the_folder(db):
    db.sql("CREATE TABLE kmers AS FROM count_kmers(seqs, k := 3)")
    db.sql("CREATE TABLE IF NOT EXISTS kmers AS SELECT 1")
    with pytest.raises(gfdb.StoreError, match="CREATE OR REPLACE"):
        db.sql("CREATE TABLE KMERS AS SELECT 1")
    db.sql(
        "CREATE OR REPLACE TABLE kmers(n) AS SELECT sum(count) FROM kmers WHERE sample = ?", ["x"]
    )
    assert pl.read_parquet("db/kmers").equals(pl.DataFrame({"n": [3]}))
    shutil.move("db", "it's [moved]")
    moved = gfdb.connect("it's [moved]")
    assert moved.sql("SHOW TABLES").fetchall() == [("kmers",), ("seqs",)]
    assert moved.sql("SELECT n + 1 FROM kmers").fetchall() == [(4,)]
    moved.sql("DROP TABLE kmers; DROP TABLE IF EXISTS kmers")
    assert moved.tables() == ["seqs"]
    with pytest.raises(gfdb.GfdbError, match="no table kmers"):
        moved.sql("SELECT n FROM kmers")


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO seqs FROM seqs",
        "UPDATE seqs SET name = 'z'",
        "DELETE FROM seqs",
        "ALTER TABLE seqs RENAME TO other",
        "DROP VIEW seqs",
        "COMMENT ON TABLE seqs IS 'x'",
        "CREATE TABLE t(a INT)",
        "CREATE VIEW v AS FROM seqs",
        "CREATE MACRO m(a) AS a",
        "CREATE SCHEMA s",
        "EXPLAIN ANALYZE CREATE TABLE t AS SELECT 1",
        "BEGIN",
        'CREATE TABLE "../outside" AS SELECT 1',
        "CREATE OR REPLACE TABLE seqs AS SELECT error('no')",
    ],
)
def test_effects_that_would_be_lost_are_refused(db, statement):
    before = files_in(".")
    with pytest.raises(gfdb.GfdbError):
        db.sql(statement)
    assert files_in(".") == before


def test_without_a_database_only_temporary_tables_are_made():
    with pytest.raises(gfdb.SqlError, match="lost on exit"):
        gfdb.sql("CREATE TABLE t AS SELECT 1")
    assert gfdb.sql(
        "CREATE TEMP TABLE t AS SELECT 1 AS a; UPDATE t SET a = 2; FROM t"
    ).fetchall() == [(2,)]
    gfdb.sql("DROP TABLE t")


def test_only_queries_have_results(db, shell):
    script = "SET threads = 1; CREATE TEMP TABLE t AS SELECT 1 AS Count; INSERT INTO t VALUES (2)"
    assert db.sql(script) is None
    assert db.sql("INSERT INTO t VALUES (3) RETURNING *").fetchall() == [(3,)]
    assert shell("sql", f"{script}; FROM t").out == "Count\n1\n2\n"
    assert "needs a query" in shell("sql", script, "-o", "t.csv").err


def test_copy(db):
    db.sql("COPY (FROM count_kmers(seqs, k := 4)) TO 'k.tsv'; COPY seqs TO ?", ["s.fa"])
    assert Path("k.tsv").read_text() == "sample\tkmer\tcount\nx\tAAAA\t1\nx\tAAAC\t1\n"
    assert Path("s.fa").read_text() == ">s0\nAAAAC\n>s1\nGGG\n"
    with pytest.raises(gfdb.StoreError, match="OVERWRITE"):
        db.sql("COPY (SELECT 1) TO 'k.tsv'")
    db.sql(
        "COPY (SELECT count FROM count_kmers('s.fa', k := 5)) TO 'k.tsv' (HEADER false, OVERWRITE)"
    )
    assert Path("k.tsv").read_text() == "1\n"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM count_kmer(seqs)", "Did you mean count_kmers"),
        ("SELECT revcom('A')", "Did you mean revcomp"),
        ("FROM count_kmers(seq)", "Did you mean seqs"),
        ("FROM count_kmers(seqs, min_cont := 2)", "Did you mean min_count"),
        ("FROM count_kmers(seqs, k := 128)", "k must be from 1 to 127"),
        ("FROM count_kmers(seqs, 21)", "name the options"),
        ("FROM count_kmers()", "needs reads"),
        ("FROM mutate(seqs, output := 'variant')", "Did you mean variants"),
        ("SELECT count_kmers('db/seqs')", "belongs after FROM"),
        ("SELECT ?", "no value"),
        ("SELEC 1", "syntax error"),
    ],
)
def test_mistakes_are_explained(db, query, message):
    with pytest.raises(gfdb.GfdbError, match=message):
        db.sql(query)


def test_a_reader_streams_and_its_errors_keep_their_words(here, shell):
    path = write_fastq("a.fq", range(200_000))
    path.write_text(path.read_text() * 3 + "@broken\n")
    assert shell("sql", "SELECT name FROM read_fastq('a.fq') LIMIT 2").out == "name\n0\n1\n"
    ran = shell("sql", "SELECT count(*) FROM 'a.fq'")
    assert ran.err.startswith("gfdb: error: a.fq, line 2400001: the file is truncated")


def test_several_databases_and_threads(db, shell):
    gfdb.connect("old")["seqs"] = sequences("TTTT")
    script = "CREATE TABLE old.merged AS SELECT sequence FROM seqs UNION FROM (SELECT sequence FROM old.seqs)"
    assert shell("sql", "--db", "db", "--db", "old=old", script).status == 0
    assert (
        shell("read-stats", "old.merged", "--db", "old=old")
        .out.splitlines()[1]
        .startswith("sample\t3\t12")
    )
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(
            lambda k: db.sql("SELECT sum(count) FROM count_kmers(seqs, k := ?)", [k]).fetchall(),
            [1, 2, 3] * 3,
        )
    assert list(totals) == [[(8,)], [(6,)], [(4,)]] * 3


def test_a_file_that_is_replaced_at_once_is_read_anew(db):
    for number in range(10, 40):
        gfdb.convert(pl.DataFrame({"n": [number]}), "db/t.parquet", overwrite=True)
        assert db.sql(f"SELECT n FROM t WHERE n = {number}").fetchall() == [(number,)]


@pytest.mark.parametrize(
    "query",
    [
        "FROM t",
        "SELECT revcomp(sequence) FROM t",
        "FROM count_kmers(t, k := 3)",
        "SELECT count(*) FROM count_kmers((FROM t WHERE true), k := 3)",
        "CREATE OR REPLACE TEMP TABLE kept AS SELECT sequence AS function FROM t",
        "CREATE OR REPLACE TEMP VIEW kept AS FROM t; DROP VIEW kept",
    ],
)
def test_rows_that_nothing_can_read_are_freed(db, query, request):
    gc.disable()  # it counts objects, and so may leave a few large ones for long
    request.addfinalizer(gc.enable)
    letters = np.frombuffer(b"ACGTA" * 9, np.uint8).copy()
    given = weakref.ref(letters)
    rows = pa.table({"sequence": from_text(letters, np.array([0, len(letters)]))})
    if (relation := db.sql(query, t=rows)) is not None:
        assert relation.fetchall()
    del letters, rows, relation
    db.sql("SELECT 1")
    db.sql("SELECT 1")  # for a view that only another one read
    assert given() is None


@pytest.mark.parametrize("rest", ["", "WHERE true"])
def test_rows_last_while_anything_can_read_them(db, rest):
    query = f"FROM count_kmers(seqs, k := 3) {rest}"
    derived, lazy = db.sql(query).limit(9), db.sql(query).pl(lazy=True)
    db.sql(query).create_view("_gfdb_mine")
    db.sql(f"CREATE TEMP VIEW v AS {query}; CREATE TEMP MACRO m() AS TABLE {query}")
    db.sql(f"PREPARE p AS {query}")
    gc.collect()
    for reading in "FROM _gfdb_mine", "FROM v", "FROM m()", "EXECUTE p":
        assert len(db.sql(reading).fetchall()) == 3
    assert len(derived.fetchall()) == len(lazy.collect()) == 3


def test_queries_can_be_made_while_another_is_read(db):
    call = db.sql("FROM read_stats(seqs)")
    for _ in db.sql("FROM t, range(300000)", t={"a": [1]}).to_arrow_reader(100000):
        assert "bases" in call.columns
        assert db.sql("SELECT 1 AS one").columns == ["one"]


def test_a_wide_result_is_a_whole_relation(db):
    matrix = pl.DataFrame({"sample": ["x"]} | {f"g{at:03}": [at + 0.5] for at in range(200)})
    relation = db.sql("FROM wide_matrix(matrix)", matrix=matrix)
    db.sql("SELECT 1")
    assert relation.pl().equals(matrix)
    assert relation.select("g199").fetchall() == [(199.5,)]


def test_keyword_tables_last_for_one_call(db):
    first, second = (db.sql("SELECT seqs.sequence FROM seqs", seqs=sequences(s)) for s in "AC")
    assert (first.fetchall(), second.fetchall()) == ([("A",)], [("C",)])
    assert db.sql("SELECT bases FROM read_stats(seqs)", seqs=sequences("ACG")).fetchall() == [(3,)]
    assert db.sql("SELECT count(*) FROM seqs").fetchall() == [(2,)]


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("SELECT kmer_text(arg_max(kmer, count)) FROM count_kmers(seqs, k := 3)", "AAA"),
        ("SELECT kmer_text(unnest(kmers('GGG', 3)))", "CCC"),
        ("SELECT error_probability(min(n)) FROM range(10, 12) AS t(n)", "0.1"),
        ("SELECT trim('a' FROM 'a.fa') || trim(BOTH 'b' FROM 'db')", ".fd"),
        ("SELECT sum(9223372036854775807) FROM range(2)", "18446744073709551614"),
        ("""SELECT sample FROM read_stats((SELECT 'A' AS sequence, 'z' AS "Sample"))""", "z"),
    ],
)
def test_ordinary_sql_around_gfdb_functions(db, shell, query, value):
    assert shell("sql", "--db", "db", query).out.split()[-1] == value


def test_copy_never_writes_another_format_than_the_suffix_says(db):
    db.sql("COPY seqs TO 's.fa.gz' (COMPRESSION gzip); COPY seqs TO 'db/again'")
    assert gfdb.read_fasta("s.fa.gz").collect().height == db["again"].collect().height == 2
    with pytest.raises(gfdb.SqlError, match="no option but"):
        db.sql("COPY seqs TO 't.fa' (HEADER false)")
    with pytest.raises(gfdb.StoreError, match="holds other tables"):
        gfdb.convert(sequences("A"), "db", overwrite=True)

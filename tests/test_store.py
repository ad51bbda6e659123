import datetime
import decimal
import json
import shutil
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gfdb
from gfdb.core.table import Table
from gfdb.store import folder, spill
from gfdb.store.verify import find_faults
from tests.naive import files_in, random_dna, sequences

both_shapes = pytest.mark.parametrize("out", ["table", "table.parquet"])


def test_any_columns_are_stored_for_other_tools(here):
    rows = 300_000
    columns = {
        "sample": ["a"] * rows,
        "sequence": [None, "", random_dna(50)] * (rows // 3),
        "kmer": pa.array(range(rows), pa.uint32()),
        "count": [1.5, None] * (rows // 2),
        "name": [[1, 2], [], None] * (rows // 3),
        "a.b c": [{"x": 1, "y": ["z"]}] * rows,
        "flag": [True, False, None] * (rows // 3),
        "day": [datetime.date(2020, 1, 2)] * rows,
        "price": [decimal.Decimal("1.25")] * rows,
        "unique": [str(number) * 3 for number in range(rows)],
        "small": pa.array([1] * rows, pa.int8()),
    }
    expected = pl.DataFrame(pa.table(columns))
    assert gfdb.convert(pa.table(columns), "t.parquet").collect().equals(expected)
    assert duckdb.read_parquet("t.parquet").pl().equals(expected)
    assert pl.DataFrame(pq.read_table("t.parquet", page_checksum_verification=True)).equals(
        expected
    )


def test_the_footer_has_kind_version_and_provenance(demo):
    footer = pl.read_parquet_metadata(next(Path("study/kmers").iterdir()))
    assert (footer["gfdb.kind"], footer["gfdb.format_version"]) == ("kmers", "1")
    assert json.loads(footer["gfdb.provenance"]) == {
        "operation": "count_kmers",
        "options": {"k": 31, "min_count": 1, "canonical": True, "memory": None},
        "inputs": {"reads": "study/reads"},
        "gfdb_version": gfdb.__version__,
    }


def test_provenance_keeps_no_password_or_signature(here):
    query = "CREATE TABLE t AS SELECT len(['https://me:secret@lab.invalid/a?sig=secret&b=1', ?])"
    gfdb.connect("db").sql(query, ["postgres://me:secret@lab.invalid/b"])
    [part] = Path("db/t").iterdir()
    options = json.loads(pl.read_parquet_metadata(part)["gfdb.provenance"])["options"]
    assert list(options.values())[1] == "postgres://lab.invalid/b"
    assert "'https://lab.invalid/a'" in options["query"]


def test_a_newer_format_is_refused(here):
    pl.DataFrame({"a": [1]}).write_parquet("t.parquet", metadata={"gfdb.format_version": "99"})
    with pytest.raises(gfdb.StoreError, match="format version 99"):
        gfdb.convert("t.parquet", "t.tsv")


@pytest.mark.parametrize("out", ["table", "table.parquet", "table.tsv", "{sample}.tsv"])
@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_an_output_is_replaced_only_on_request_and_only_whole(here, out, failure):
    table = sequences("ACGT", sample="s").to_arrow()

    def failing():
        yield from table.to_batches()
        raise failure

    gfdb.convert(table, out)
    before = files_in(here)
    with pytest.raises(gfdb.StoreError, match="--overwrite"):
        gfdb.convert(table, out)
    with pytest.raises((gfdb.StoreError, KeyboardInterrupt)):
        gfdb.convert(Table.stream(table.schema, failing), out, overwrite=True)
    assert files_in(here) == before


@both_shapes
def test_a_table_can_replace_its_own_input(here, out):
    gfdb.convert(sequences("AAAA"), out)
    assert gfdb.count_kmers(out, k=3, out=out, overwrite=True).collect()["count"].to_list() == [2]
    assert len(files_in(here)) == 1


def test_only_own_parts_are_removed(here):
    db = gfdb.connect("db")
    db["t"] = sequences("A")
    Path("db/t/notes.txt").write_text("mine")
    db["t"] = sequences("C")
    assert db["t"].collect()["sequence"].to_list() == ["C"]
    del db["t"]
    assert files_in("db") == {"t/notes.txt": b"mine"}


def test_only_whole_commits_are_read(here, shell):
    gfdb.convert(sequences("A"), "t")
    gfdb.convert(sequences("C"), "new.parquet")
    parts = [folder.Part(2, "0" * 8, 2, key, 1).name for key in "ab"]
    read = lambda: shell("sql", "SELECT sequence FROM 't'")  # noqa: E731
    shutil.copy("new.parquet", f"t/{parts[0]}")
    assert read().out.split() == ["sequence", "A"]
    assert "not part of the table" in shell("verify", "t").out
    shutil.copy("new.parquet", f"t/{parts[1]}")
    assert read().out.split() == ["sequence", "C", "C"]
    for path in Path("t").iterdir():
        if path.name != parts[0]:
            path.unlink()
    assert "missing parts" in read().err


def test_what_a_killed_run_left_is_cleared(here):
    Path(".gfdb-staging-dead").mkdir()
    Path(".gfdb-staging-dead/table").write_text("half")
    gfdb.convert(sequences("A"), "t.parquet")
    assert [path.name for path in here.iterdir()] == ["t.parquet"]


@both_shapes
def test_a_reader_that_is_overtaken_fails_clearly(here, out):
    old = gfdb.convert(sequences("AAAA"), out)
    gfdb.convert(sequences("CCCC"), out, overwrite=True)
    with pytest.raises(gfdb.StoreError, match="replaced"):
        gfdb.read_stats(old)


def test_verify_finds_a_flipped_bit_and_a_cut_file(here, shell):
    gfdb.count_kmers(sequences(random_dna(5000)), out="t.parquet")
    data = bytearray(Path("t.parquet").read_bytes())
    assert shell("verify", "t.parquet")[:2] == (0, "t.parquet: ok\n")
    data[len(data) // 2] ^= 1
    for damaged, cause in (data, "checksum"), (data[:-20], "damaged"):
        Path("t.parquet").write_bytes(damaged)
        ran = shell("verify", "t.parquet")
        assert (ran.status, cause in ran.out) == (1, True)


def test_verify_finds_a_flipped_bit_in_any_byte(here):
    gfdb.convert(pl.DataFrame({"word": ["one", "two"]}), "t.parquet")
    data = Path("t.parquet").read_bytes()
    pq.write_table(pq.read_table("t.parquet"), "copy.parquet")
    assert find_faults(Path("t.parquet")) == find_faults(Path("copy.parquet")) == []
    size = data.index(b"%016x" % len(data))  # with another size, it is another file's checksum
    for at in {*range(len(data))} - {*range(size, size + 16)}:
        Path("t.parquet").write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        assert find_faults(Path("t.parquet")), at


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        ("FROM kmers UNION ALL (FROM kmers LIMIT 1)", "key (sample, kmer) is repeated"),
        ("FROM kmers UNION ALL SELECT 'x', kmer('ACG'), 1", "2 different values of kmer_length"),
        ("SELECT * REPLACE (-1 AS count) FROM kmers LIMIT 3", "3 rows break the rule count >= 0"),
        (
            "SELECT * REPLACE ('I' AS quality) FROM reads LIMIT 2",
            "strlen(sequence) = strlen(quality)",
        ),
        ("SELECT * REPLACE (NULL::TEXT AS lane) FROM reads LIMIT 2", "lane IS NOT NULL"),
    ],
)
def test_verify_finds_broken_rules(demo, tmp_path, shell, query, fault):
    assert shell("sql", "--db", "study", query, "-o", tmp_path / "t").status == 0
    assert fault in shell("verify", tmp_path / "t").out


def test_verify_finds_rows_out_of_their_stated_order(here, shell):
    rows = gfdb.count_kmers(sequences("ACGGT"), k=3).reverse().to_arrow()
    gfdb.convert(Table.of(rows, is_sorted=True), "t")
    assert "not sorted by kmer" in shell("verify", "t").out


def test_partitioned_folders_of_other_tools_keep_their_columns(here):
    table = sequences("AAAA", "CC", sample=["a b", "c"])
    duckdb.from_arrow(table.to_arrow()).write_parquet("hive", partition_by=["sample"])
    assert gfdb.read_stats("hive")["sample", "bases"].rows() == [("a b", 4), ("c", 2)]


def test_intermediate_tables_spill(demo, monkeypatch):
    shuffled = pl.read_parquet("study/reads").sample(fraction=1, shuffle=True, seed=0)
    monkeypatch.setattr(spill, "default_budget", lambda: 0)
    assert gfdb.count_kmers(shuffled).equals(pl.read_parquet("study/kmers"))

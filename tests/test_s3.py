"""Inputs, outputs and databases in S3, against the same on disk."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import gfdb
from gfdb.core.paths import as_path, storage
from gfdb.frontends.frames import from_frame
from gfdb.store import folder, staging
from gfdb.store.provenance import Provenance
from gfdb.store.tables import store_table
from tests.naive import sequences


def keys(address):
    return sorted(str(path).removeprefix(f"{address}/") for path in as_path(address).descendants())


def letters(address):
    return gfdb.sql(f"SELECT sequence FROM '{address}'").pl()["sequence"].to_list()


def test_a_study_from_a_run_to_queries(demo, bucket, shell):
    storage().put("run", f"{bucket}/run 1#", recursive=True)
    storage().pipe(f"{bucket}/run 1#/.hidden/old.fastq", b"broken")
    db = f"{bucket}/study"
    assert shell("convert", f"{bucket}/run 1#/", "-o", f"{db}/reads").err.count("converted") == 2
    assert shell("convert", f"{bucket}/run 1#", "-o", f"{db}/reads").err.count("unchanged") == 2
    assert shell("count-kmers", "reads", "--db", db, "-o", f"{db}/kmers.parquet").status == 0
    remote, local = gfdb.connect(db), gfdb.connect("study")
    for name in "reads", "kmers":
        assert remote[name].collect().equals(local[name].collect())
    query = "SELECT sample, count(*) FROM private_kmers(kmers) GROUP BY ALL ORDER BY ALL"
    assert shell("sql", "--db", db, query) == shell("sql", "--db", "study", query)
    remote.sql("CREATE TABLE firsts AS FROM reads WHERE mate = 1")
    assert remote.tables() == ["firsts", "kmers", "reads"]
    assert shell("verify", db).out.count(": ok") == 3
    assert "count_kmers" in shell("tables", db).out + shell("describe", f"{db}/kmers.parquet").out
    remote.sql("DROP TABLE firsts; DROP TABLE kmers")
    assert [key[:16] for key in keys(db)] == ["reads/part-north", "reads/part-south"]
    assert len(gfdb.read_fastq(f"{bucket}/run 1#/n*.gz").collect()["sample"].unique()) == 1


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ("mappings", "x.bam"),
        ("counts", "x/matrix.mtx.gz"),
        ("counts", "x.h5ad"),
        ("features", "x.gff3"),
        ("tree", "x.nwk"),
        ("sheet", "x.csv.zst"),
        ("isolates", "x.fa.bz2"),
    ],
)
def test_exports_come_back_as_from_disk(demo, bucket, tmp_path, table, name):
    backs = []
    for place in bucket, tmp_path:
        gfdb.convert(f"study/{table}", f"{place}/{name}")
        backs.append(gfdb.convert(f"{place}/{name}", tmp_path / f"back{len(backs)}.parquet"))
    assert backs[0].collect().equals(backs[1].collect())
    on_disk = (path for path in tmp_path.rglob("*") if path.is_file() and "back" not in path.name)
    assert keys(bucket) == sorted(str(path.relative_to(tmp_path)) for path in on_disk)


def test_a_sample_sheet_and_a_split_output(demo, bucket):
    gfdb.convert("study/reads", f"{bucket}/run/{{sample}}_R{{mate}}.fq.gz")
    sheet = f"sample,fastq_1,fastq_2\nx,north_R1.fq.gz,{bucket}/run/north_R2.fq.gz\n"
    storage().pipe(f"{bucket}/run/sheet.csv", sheet.encode())
    reads = gfdb.read_fastq(sheet=f"{bucket}/run/sheet.csv").collect()
    north = gfdb.read_fastq("run/north*").collect()
    assert reads["sequence"].equals(north["sequence"])


def test_listings_of_more_than_a_thousand_objects(here, bucket):
    from moto.s3.models import s3_backends

    server, name = s3_backends["123456789012"]["aws"], bucket.removeprefix("s3://")
    gfdb.convert(sequences("ACGT"), "part.parquet")
    for number in range(1010):
        part = folder.Part(1, "0" * 8, 1010, f"{number:04}", 1)
        server.put_object(name, f"table/{part.name}", Path("part.parquet").read_bytes())
        server.put_object(name, f"run/{number:04}.txt", b"")
    server.put_object(name, "run/last.fa", b">last\nAC\n")
    assert len(folder.committed_parts(as_path(f"{bucket}/table"))) == 1010
    assert gfdb.read_fasta(f"{bucket}/run").collect()["name"].to_list() == ["last"]


@pytest.mark.parametrize("name", ["table", "table.parquet"])
def test_a_replacement_is_whole_and_overtakes_a_reader_clearly(bucket, name):
    out = f"{bucket}/{name}"
    old = gfdb.convert(sequences("AAAA"), out)
    with pytest.raises(gfdb.StoreError, match="--overwrite"):
        gfdb.convert(sequences("CCCC"), out)
    gfdb.convert(sequences("CCCC"), out, overwrite=True)
    assert (letters(out), len(keys(bucket))) == (["CCCC"], 1)
    with pytest.raises(gfdb.StoreError, match="replaced"):
        gfdb.read_stats(old)


def test_a_commit_that_stops_between_parts_leaves_the_old_table(here, bucket, monkeypatch):
    out = f"{bucket}/table"
    for name in "ab":
        Path(f"{name}.fa").write_text(">x\nCCCC\n")
    gfdb.convert(sequences("AAAA"), out)

    def move_one(staged, target):
        if len(keys(out)) == 2:
            raise KeyboardInterrupt
        staging.move(staged, target)

    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        killed.setattr(folder, "move", move_one)
        killed.setattr(folder, "_remove", lambda *_: None)
        gfdb.convert("*.fa", out, overwrite=True)
    assert (letters(out), len(keys(out))) == (["AAAA"], 2)
    gfdb.convert("*.fa", out, overwrite=True)
    assert (letters(out), len(keys(out))) == (["CCCC"] * 2, 2)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["table", "table.parquet"])
def test_two_writers_without_a_lock(bucket, monkeypatch, name, overwrite):
    out, together, move = f"{bucket}/{name}", threading.Barrier(2), staging.move

    def move_together(*arguments):
        together.wait(60)  # both have found the name free
        move(*arguments)

    def write(bases):
        with contextlib.suppress(gfdb.StoreError):
            table = from_frame(sequences(bases), "table")
            store_table(table, as_path(out), Provenance("test"), overwrite)
            return bases

    monkeypatch.setattr(folder, "move", move_together)
    monkeypatch.setattr(staging, "move", move_together)
    with ThreadPoolExecutor(2) as pool:
        won = list(filter(None, pool.map(write, ["AAAA", "CCCC"])))
    assert len(won) == 2 if overwrite else len(won) < 2
    assert len(keys(bucket)) == bool(won)
    assert not won or letters(out)[0] in won


def test_a_first_writer_does_not_give_way_to_one_that_withdraws(bucket, monkeypatch):
    out, late = f"{bucket}/table", as_path(f"{bucket}/table/part-0-e1-ffffffff-of1-r1.parquet")

    def sync(path):
        if path == late.parent:  # the first writer has seen no other
            storage().pipe(str(late), b"")

    monkeypatch.setattr(folder, "sync", sync)
    store_table(from_frame(sequences("AAAA"), "table"), as_path(out), Provenance("test"), False)
    late.unlink()
    assert letters(out) == ["AAAA"]


def test_duckdb_writes_folders_and_keys_may_have_two_slashes(bucket, shell):
    storage().pipe(f"{bucket}/run//a.fa", b">x\nAC\n")
    copy = f"COPY (FROM '{bucket}/run') TO '{bucket}/by' (FORMAT parquet, PARTITION_BY name)"
    assert shell("sql", copy).status == 0
    assert letters(f"{bucket}/by") == ["AC"]


def test_no_secret_is_stored_or_shown(here, bucket, shell, monkeypatch):
    gfdb.convert(sequences("ACGT"), f"{bucket}/x.fa")
    gfdb.count_kmers(f"{bucket}/x.fa", k=3, out="k.parquet")
    footer = str(pl.read_parquet_metadata("k.parquet"))
    assert f"{bucket}/x.fa" in footer
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://me:test-secret@127.0.0.1:{port}")
        unreachable = shell("read-stats", f"{bucket}/x.fa").err
    assert "cannot use s3://" in unreachable
    messages = [footer, unreachable]
    for address in "s3://id:test-se/cret@b/x.fa", "s3://b/x.fa?X-Amz-Signature=test-secret":
        query = ["sql", f"FROM read_csv('{address}')"]
        for command in ["read-stats", address], ["convert", "k.parquet", "-o", address], query:
            messages.append(shell(*command).err)
            assert "usual AWS settings" in messages[-1]
    assert not [message for message in messages if "test-" in message]


def test_what_is_missing_is_named(here, bucket, shell, monkeypatch):
    assert "no file or folder" in shell("read-stats", f"{bucket}/none.fq").err
    assert "no bucket nowhere" in shell("simulate-genome", "-o", "s3://nowhere/x.fa").err
    assert shell("sql", "FROM 's3://nowhere/x.csv'").err.startswith("gfdb: error: there is no bu")
    assert "cannot open gs://" in shell("simulate-genome", "-o", "gs://b/x.fa").err
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "Unable to locate credentials" in shell("tables", bucket).err
    assert not list(here.iterdir())

"""Work on a real Dask cluster, against the same work done here."""

import contextlib
import os
import pickle
import shutil
import signal
import socket
import weakref
from functools import partial
from pathlib import Path

import cloudpickle
import polars as pl
import pysam
import pytest
from distributed import Client, LocalCluster, Status
from xopen import xopen

import gfdb
from gfdb.assembly import assembler, fragment_paths, long_overlaps, read_runs, short_overlaps
from gfdb.core import tasks, workers
from gfdb.formats import blocks
from gfdb.formats.inputs import open_paths
from gfdb.kernels.assembly import overlaps
from gfdb.kernels.kmer_tables import rolling
from gfdb.kernels.mapping import chaining
from gfdb.store import parquet_writer, parts
from tests.naive import files_in


@contextlib.contextmanager
def two_workers(threads):
    options = {"n_workers": 2, "threads_per_worker": threads, "host": "127.0.0.1"}
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(**options, **quiet) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two worker processes, in a folder of their own."""
    with two_workers(threads=1) as client:
        client.run(os.chdir, tmp_path_factory.mktemp("elsewhere"))
        yield client


@pytest.fixture
def study(demo_folder, here):
    for name in "run", "study", "genome.fa":
        Path(name).symlink_to(demo_folder / name)


@pytest.fixture
def writers(client):
    """Gives the workers that have written a part since it was last asked."""

    def count(dask_worker):
        def counted(*arguments):
            dask_worker.written += 1
            return parquet_writer.write_parquet(*arguments)

        before, dask_worker.written = getattr(dask_worker, "written", 0), 0
        parts.write_parquet = counted
        return before

    client.run(count)
    return lambda: sum(map(bool, client.run(count).values()))


@pytest.fixture
def small_cuts(client, monkeypatch):
    """The demo's samples are cut as large ones are."""

    def shrink(block_bytes, group_rows):
        blocks.BLOCK_BYTES, parquet_writer.ROW_GROUP_ROWS = block_bytes, group_rows

    usual = blocks.BLOCK_BYTES, parquet_writer.ROW_GROUP_ROWS
    monkeypatch.setattr(workers, "LEAST_CUT_BYTES", 1)
    for run in client.run, lambda work, *sizes: work(*sizes):
        run(shrink, 1 << 15, 1001)  # an odd number parts mates
    yield
    for run in client.run, lambda work, *sizes: work(*sizes):
        run(shrink, *usual)


CALLS = {
    "count": ("count_kmers", ["study/reads"], {"min_count": 2}),
    "count from text": ("count_kmers", ["run"], {"k": 5}),
    "count mappings": ("count_kmers", ["study/mappings"], {}),
    "map": ("map_reads", ["run", "genome.fa"], {}),
    "map sequences": ("map_reads", ["study/genes", "study/genome"], {}),
    "assemble": ("assemble", ["study/reads"], {}),
    "sketch reads": ("sketch", ["study/reads"], {"size": 500}),
    "sketch sequences": ("sketch", ["study/taxa"], {"size": 50}),
    "sketch k-mers": ("sketch", ["study/kmers"], {"size": 50}),
    "search": ("search", ["study/genes", "study/isolates"], {}),
}


@pytest.mark.parametrize("case", CALLS)
def test_results_equal_the_local_ones(study, client, writers, shell, case):
    name, tables, options = CALLS[case]
    operation = getattr(gfdb, name)
    local = operation(*tables, **options, out="local").collect()
    assert operation(*tables, **options, out="spread", scheduler=client).collect().equals(local)
    assert writers()
    footers = [pl.read_parquet_metadata(next(Path(out).iterdir())) for out in ("local", "spread")]
    assert footers[0]["gfdb.provenance"] == footers[1]["gfdb.provenance"]
    assert shell("verify", "spread").status == 0
    assert not list(Path().glob(".*"))


def test_convert_commits_by_sample_and_resumes(study, client, shell):
    Path("bad.fastq").write_text("@x\nAC\n+\nI\n")
    command = "convert", "run", "bad.fastq", "-o", "reads", "--scheduler", client.scheduler.address
    ran = shell(*command)
    assert (ran.status, ran.err.count("converted"), "bad.fastq, line 4" in ran.err) == (1, 2, True)
    Path("bad.fastq").write_text("@x\nAC\n+\nII\n")
    assert shell(*command).err.count("unchanged") == 2
    local = gfdb.convert(["run", "bad.fastq"], "local").collect()
    assert gfdb.connect(".")["reads"].collect().equals(local)


@pytest.mark.parametrize("source", ["text", "sorted", "shuffled"])
def test_one_large_sample_spreads(study, client, small_cuts, writers, shell, source):
    # Two lanes whose inserts differ, so that each cut must learn from the right one.
    for lane, insert in (1, 250), (2, 600):
        out = f"one/x_S1_L00{lane}_R{{mate}}_001.fastq.gz"
        gfdb.simulate_reads("genome.fa", depth=5 + 20 * lane, insert_size=insert, out=out)
    local = gfdb.convert("one", "local")
    assert gfdb.convert("one", "sorted", scheduler=client).collect().equals(local.collect())
    assert (writers(), len(files_in("sorted")), shell("verify", "sorted").status) == (2, 1, 0)
    reads = {"text": "one", "sorted": "sorted"}.get(source)
    reads = reads or local.collect().sample(fraction=1, shuffle=True, seed=1)
    for operation, more, options in [
        (gfdb.map_reads, ["genome.fa"], {}),
        (gfdb.count_kmers, [], {"min_count": 3}),
        (gfdb.count_kmers, [], {"k": 63, "canonical": False}),
        (gfdb.sketch, [], {"size": 300}),
    ]:
        expected = operation(reads, *more, **options)
        assert operation(reads, *more, **options, scheduler=client).equals(expected)
        assert operation is gfdb.sketch or writers() == 2
    client.run(count_indexes)
    assert gfdb.assemble(reads, scheduler=client).equals(gfdb.assemble(reads))
    assert all(client.run(count_indexes).values())


def count_indexes(dask_worker):
    """How many graphs a worker has indexed, to follow reads through, since it was last asked."""

    def counted(kmers):
        dask_worker.indexed += 1
        return rolling.build_set(kmers)

    before, dask_worker.indexed = getattr(dask_worker, "indexed", 0), 0
    read_runs.build_set = counted
    return before


@pytest.mark.parametrize("method", ["overlap", "greedy"])
@pytest.mark.parametrize("long", [True, False])
def test_one_sample_is_overlapped_and_polished_by_all(
    client, small_cuts, writers, here, long, method
):
    def count_searches(dask_worker):
        def counted(search, *arguments):
            dask_worker.searched += 1
            return search(*arguments)

        before, dask_worker.searched = getattr(dask_worker, "searched", 0), 0
        long_overlaps.find_chains = partial(counted, chaining.find_chains)
        short_overlaps.gapless_overlaps = partial(counted, overlaps.gapless_overlaps)
        return before

    genome = gfdb.simulate_genome(length=50_000)
    gfdb.simulate_reads(genome, depth=20, long=long, out="one")
    local = gfdb.assemble("one", method=method)
    assert local["sequence"].str.len_bytes().max() > 10_000
    client.run(count_searches)
    assert gfdb.assemble("one", method=method, scheduler=client).equals(local)
    assert all(client.run(count_searches).values())
    assert writers() == 2


def test_several_samples_lead_at_once_on_workers_with_threads(here, monkeypatch):
    monkeypatch.setattr(workers, "LEAST_CUT_BYTES", 1)
    for seed, sample in enumerate("ab"):
        genome = gfdb.simulate_genome(length=40_000, seed=seed)
        gfdb.simulate_reads(genome, depth=15, long=True, out=f"run/{sample}.fq")
    with two_workers(threads=2) as client:
        assert gfdb.assemble("run", scheduler=client).equals(gfdb.assemble("run"))
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 12


def test_a_leader_with_more_workers_than_reads(here, client, small_cuts):
    gfdb.convert(gfdb.simulate_genome(length=3000), "one.fa")
    contigs = gfdb.assemble("one.fa", method="greedy", scheduler=client)
    assert (
        contigs["sequence"].to_list() == gfdb.read_fasta("one.fa").collect()["sequence"].to_list()
    )


def test_workers_that_are_paused_for_memory_are_named(study, client, caplog, monkeypatch):
    def pause_for_a_second(dask_worker):
        manager = dask_worker.memory_manager
        usual, manager.memory_pause_fraction = manager.memory_pause_fraction, 1e-9
        dask_worker.status = Status.paused
        dask_worker.loop.call_later(1, setattr, manager, "memory_pause_fraction", usual)

    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.1)
    client.run(pause_for_a_second)
    assert len(gfdb.sketch("genome.fa", scheduler=client))
    assert caplog.text.count("every worker is short of memory") == 1


def test_cuts_of_fastq_fit_together_whatever_their_blocks(study, monkeypatch):
    [sample, _] = open_paths(["run"]).samples()
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 15)
    cuts, found = sample.cuts(3), []
    for cut, size in zip(cuts, [5000, 1 << 20, 70_000], strict=True):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        found.append(pl.DataFrame(cut.collect()))
    assert all(map(len, found))
    assert pl.concat(found).equals(pl.DataFrame(sample.table.collect()))


@pytest.mark.parametrize("file", ["x.bam", "x.sam", "x.cram", "pool.bam", "x.fa", "x.fa.gz"])
def test_one_large_file_is_converted_in_cuts(study, client, small_cuts, writers, shell, file):
    options = {"reference": "genome.fa"} if file == "x.cram" else {}
    if ".fa" in file:  # with empty records, and lines that only look like headers
        text = "".join(f">s{n % 50} a>b\n;>c\n" + "ACGTN\n" * (n % 7 * 9) for n in range(3000))
        with xopen(file, "w", threads=0) as stream:
            stream.write(text)
    else:
        gfdb.convert("study/mappings", "pool.bam" if file == "pool.bam" else "{sample}.bam")
        form = {"x.bam": ["-b"], "x.sam": ["-h"], "x.cram": ["-C", "-T", "copy.fa"]}.get(file)
        if form:
            shutil.copy("genome.fa", "copy.fa")
            pysam.cat("-o", "large.bam", *["north.bam"] * 6)  # of several blocks
            pysam.view(*form, "-o", file, "large.bam", catch_stdout=False)
    local = gfdb.convert(file, "local", **options).collect()
    for out in "spread", "spread.parquet":
        assert gfdb.convert(file, out, **options, scheduler=client).collect().equals(local)
        assert (writers(), shell("verify", out).status) == (2, 0)
        assert open_paths([out]).sam_headers == open_paths(["local"]).sam_headers


@pytest.mark.parametrize("out", ["m.parquet", "m.bam", "{sample}.sam", "{sample}_R{mate}.fq.gz"])
def test_workers_write_every_form_of_output(study, client, monkeypatch, out):
    gfdb.map_reads("study/reads", "genome.fa", out=f"local/{out}")
    with monkeypatch.context() as patched:
        patched.setattr("gfdb.store.parquet_reader.ParquetFile.read", None)  # no row comes here
        frame = gfdb.map_reads("study/reads", "genome.fa", out=f"spread/{out}", scheduler=client)
    assert len(frame.collect()) == len(gfdb.read_fastq("run").collect())
    if out == "m.parquet":  # its row groups may differ
        for folder in "local", "spread":
            gfdb.convert(f"{folder}/{out}", f"{folder}/m.sam")
            Path(folder, out).unlink()
    assert files_in("spread") == files_in("local")


def test_convert_exports_and_sql_stores(study, client, shell):
    cluster = "--scheduler", client.scheduler.address
    for folder, more in ("local", ()), ("spread", cluster):
        assert not shell("convert", "study/reads", "-o", f"{folder}/{{sample}}.fq", *more).status
        assert not shell("convert", "run", "-o", f"{folder}/all.tsv", *more).status
        query = """CREATE TABLE k AS FROM count_kmers((FROM 'run' WHERE mate = 1));
            FROM kmer_spectrum(count_kmers(assemble('run'))) UNION ALL FROM kmer_spectrum(k)
            ORDER BY ALL"""
        ran = shell("sql", "--db", f"db-{folder}", query, "-o", f"{folder}/spectra.tsv", *more)
        assert not ran.status, ran.err
    assert files_in("spread") == files_in("local")


def test_no_row_passes_through_sql(study, client, shell, monkeypatch):
    monkeypatch.setattr("gfdb.store.parquet_reader.ParquetFile.read", None)
    query = "CREATE TABLE k AS FROM count_kmers('genome.fa', threads := 1)"
    assert shell("sql", "--db", "db", query, "--scheduler", client.scheduler.address).status == 0


def test_a_task_carries_only_its_own_files(here):
    for name in "ab":
        Path(f"{name}.fa").write_text(">x\nAC\n")
    packed = tasks.pack(open_paths(["*.fa"]).samples()[0].table.batches, None, 1)
    assert list(pickle.loads(packed).needs) == [str(here / "a.fa")]


def test_workers_use_s3(study, client, bucket, s3_server):
    client.run(lambda: os.environ.update(s3_server))
    gfdb.convert("study/reads", f"{bucket}/run/{{sample}}_R{{mate}}.fq.gz", scheduler=client)
    reads = gfdb.convert(f"{bucket}/run", f"{bucket}/db/reads", scheduler=client)
    for out in "kmers", "kmers.parquet":
        kmers = gfdb.count_kmers(reads, out=f"{bucket}/db/{out}", scheduler=client)
        assert kmers.collect().equals(gfdb.count_kmers("run"))
    assert ".gfdb" not in str(list(gfdb.core.paths.as_path(bucket).descendants()))


def test_notices_and_refusals_come_back(study, client, caplog):
    assert gfdb.assemble(["ACGTACGT"], scheduler=client).is_empty()
    assert "gives no contig" in caplog.text
    assert gfdb.count_kmers(gfdb.read_fastq("run").head(0), scheduler=client).is_empty()
    with pytest.raises(gfdb.TableError, match="looks like protein"):
        gfdb.search(["MKVLFWPEHQRMKVLFWPEHQR"], "genome.fa", scheduler=client)


def test_a_worker_of_another_version_is_refused(study, client):
    def become(version):
        gfdb.__version__ = version

    client.run(become, "0.0.1")
    try:
        with pytest.raises(gfdb.ClusterError, match=r"tcp://.* has gfdb 0\.0\.1, and this is"):
            gfdb.convert("run", "reads", scheduler=client)
    finally:
        client.run(become, gfdb.__version__)


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path of each process")
def test_a_worker_that_cannot_see_the_files_is_refused(study, client):
    with pytest.raises(gfdb.ClusterError, match=r"tcp://.* cannot see /proc/self/cwd/run/north"):
        gfdb.count_kmers("/proc/self/cwd/run", scheduler=client)


def test_a_scheduler_that_is_not_there(study, client, shell, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot reach" in shell("sketch", "genome.fa", "--scheduler", address).err
    assert "must be an address" in shell("sketch", "genome.fa", "--scheduler", "yes").err


def test_tasks_share_a_value_while_any_has_it():
    class Index:
        pass

    for is_kept in True, False:
        sent = cloudpickle.dumps(tasks.once(Index, is_kept))
        first, second = pickle.loads(sent), pickle.loads(sent)
        index = weakref.ref(first())
        assert second() is index()
        del first, second
        assert (index() is not None) == is_kept
    tasks.forget()


def test_the_worker_that_holds_a_graph_is_killed(study, client, small_cuts):
    def die_before_the_last_pass(mark):
        def follow(*arguments):
            with contextlib.suppress(FileExistsError):
                mark.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            return fragment_paths.fragment_paths(*arguments)

        assembler.fragment_paths = follow

    gfdb.simulate_reads("genome.fa", depth=30, out="one")
    client.run(die_before_the_last_pass, Path("died").absolute())
    assert gfdb.assemble("one", scheduler=client).equals(gfdb.assemble("one"))
    assert Path("died").exists()
    client.wait_for_workers(2)
    client.run(lambda: setattr(assembler, "fragment_paths", fragment_paths.fragment_paths))
    client.run(os.chdir, "/")


def test_a_worker_is_killed_part_way(study, client, shell):
    def die_while_writing(mark):
        def write(table, path, provenance):
            try:
                mark.touch(exist_ok=False)
            except FileExistsError:
                return parquet_writer.write_parquet(table, path, provenance)
            path.write_bytes(b"PAR1 and half a page")
            return os.kill(os.getpid(), signal.SIGKILL)

        parts.write_parquet = write

    before = set(client.run(os.getpid).values())
    client.run(die_while_writing, Path("died").absolute())
    mappings = gfdb.map_reads("study/reads", "genome.fa", out="db/mappings", scheduler=client)
    assert mappings.collect().equals(gfdb.map_reads("study/reads", "genome.fa"))
    assert (shell("verify", "db").status, os.listdir("db")) == (0, ["mappings"])  # noqa: PTH208
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
    client.run(os.chdir, "/")

"""Operations from several threads and in forked processes, and Ctrl-C in the midst of them."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import threadpoolctl

import gfdb
from gfdb.core import executor, forks, progress
from gfdb.core.catalog import operations
from gfdb.core.engine import Engine, query
from gfdb.core.executor import limited, parallel_map, prefetch, thread_limit
from gfdb.core.libraries import library_threads, without_warnings
from gfdb.core.memory import scratch
from gfdb.core.table import Table
from gfdb.frontends import frames
from gfdb.frontends.examples import Example, TableName

pytestmark = [
    pytest.mark.usefixtures("demo"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
]

# One for each library, pool and kind of result. GFDB_THOROUGH takes the whole catalog.
SAMPLE = [
    *["count_kmers", "map_reads", "pileup", "private_kmers", "format_alignment", "word_counts"],
    *["pca", "gaussian_mixture", "wgcna", "distances", "leiden", "sammon"],
]
if os.environ.get("GFDB_THOROUGH"):
    SAMPLE = [name for name, entry in operations().items() if not entry.load().lazy]


def call_of(name):
    example = Example.of(operations()[name].load())

    def value(given):
        return pl.read_parquet(f"study/{given}") if isinstance(given, TableName) else given

    return name, [*map(value, example.positional)], {k: value(v) for k, v in example.named.items()}


def run(name, positional, named):
    return getattr(gfdb, name)(*positional, **named)


def is_same(result, expected):
    """To the last bit."""
    if isinstance(expected, tuple):
        return type(result) is type(expected) and all(map(is_same, result, expected, strict=True))
    return result.schema == expected.schema and result.equals(expected)


def in_a_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(60)


def blas_threads():
    return {
        one["num_threads"] for one in threadpoolctl.threadpool_info() if "blas" in one["user_api"]
    }


def test_threads_and_forked_processes_get_the_serial_results():
    calls = list(map(call_of, SAMPLE))
    expected = [run(*call) for call in calls]
    before = blas_threads()
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda call: run(*call), [c for c in calls for _ in "ab"]))
    assert blas_threads() == before
    with multiprocessing.get_context("fork").Pool(2) as pool:
        forked = pool.starmap_async(run, calls).get(250)
    for others in results[::2], results[1::2], forked:
        triples = zip(SAMPLE, others, expected, strict=True)
        assert [name for name, result, serial in triples if not is_same(result, serial)] == []


def sql_scalars_and_files(out):
    stored = gfdb.count_kmers(gfdb.read_fasta("genome.fa"), k=3, out=out, overwrite=True)
    total = gfdb.sql("SELECT sum(count), revcomp('AAC') FROM kmers", kmers=stored).fetchall()
    return total, gfdb.kmer("GATTACA"), gfdb.gc_content(pl.Series(["ACGG"] * 20_000)).sum()


def test_a_fork_while_another_thread_holds_locks_and_a_database(tmp_path):
    from numba.core.compiler_lock import global_compiler_lock

    holding, done = threading.Event(), threading.Event()
    expected = sql_scalars_and_files(tmp_path / "kmers")

    def hold():
        with thread_limit(2):
            gfdb.sql("SELECT 1").fetchall()
        with progress._lock, frames._spelling, library_threads(1):
            with global_compiler_lock:
                holding.set()
                time.sleep(0.2)
            done.wait()

    threading.Thread(target=hold).start()
    holding.wait()
    try:
        assert in_a_fork(with_every_lock, tmp_path / "kmers") == expected
    finally:
        done.set()


def with_every_lock(out):
    from numba.core.compiler_lock import global_compiler_lock

    with progress._lock, frames._spelling, global_compiler_lock, library_threads(1):
        return sql_scalars_and_files(out)


def refusals(folder):
    forks.POLARS_PATIENCE_SECONDS = 0.2
    with pytest.raises(gfdb.GfdbError, match=r"LazyFrame.*spawn"):
        gfdb.leaves(pl.scan_parquet("study/tree"))
    with pytest.raises(gfdb.GfdbError, match=r"CSV.*spawn"):
        gfdb.leaves("study/tree", out=folder / "leaves.csv")
    return list(folder.iterdir())


def test_what_needs_polars_threads_is_refused_after_a_fork(tmp_path):
    pl.scan_parquet("study/tree").collect()
    assert in_a_fork(refusals, tmp_path) == []


def test_callers_may_leave_shared_settings_in_any_order_and_on_any_thread():
    with library_threads(1):
        pass
    with threadpoolctl.threadpool_limits(3, "blas"):
        filters = list(warnings.filters)
        contexts = [library_threads(1), without_warnings(), library_threads(2), without_warnings()]
        for context in contexts:
            context.__enter__()
        seen = [blas_threads()]
        for context in contexts:
            with ThreadPoolExecutor(1) as other:
                other.submit(context.__exit__, None, None, None).result()
            seen.append(blas_threads())
        assert seen == [{1}, {2}, {2}, {3}, {3}]
        assert warnings.filters == filters


def test_scratch_is_reused_only_when_nobody_holds_it():
    held = scratch("test", 8, np.int64)[2:]
    other = scratch("test", 8, np.int64)
    assert not np.shares_memory(held, other)
    address = other.ctypes.data
    del other
    assert scratch("test", 4, np.int32).ctypes.data == address


@pytest.mark.timeout(30)
def test_the_pool_may_read_streams_that_use_the_pool(monkeypatch):
    monkeypatch.setattr(executor, "PATIENCE_SECONDS", 0.05)

    def total(_):
        return sum(limited(parallel_map(abs, prefetch(iter(range(100)))), 2))

    def through_another_thread(_):  # as polars and DuckDB read a stream
        with ThreadPoolExecutor(1) as other:
            return other.submit(thread_limited, total).result()

    def thread_limited(work):
        with thread_limit(2):
            return work(None)

    with thread_limit(2):
        for work in total, through_another_thread:
            assert list(parallel_map(work, range(4))) == [4950] * 4


def test_each_reader_of_a_query_gets_its_own_error():
    def batches():
        raise gfdb.FormatError("the cause")

    failing = Table.stream(Table.of({"n": [1]}).schema, batches)
    counted = query("SELECT sum(n) FROM failing", failing=failing)

    def error(_):
        with pytest.raises(gfdb.FormatError, match=r"^the cause$"):
            counted.collect()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(error, range(40)))


def test_ctrl_c_ends_a_command_that_hears_nothing_and_removes_its_stage(tmp_path):
    # This query spends hours before its first row, and DuckDB waits for it at exit.
    endless = "SELECT max(hash(a.range + b.range)) FROM range(10000000) a, range(10000000) b"
    command = [sys.executable, "-m", "gfdb", "sql", endless, "-o", tmp_path / "out.parquet"]
    with subprocess.Popen(
        [*command, "--threads", "1"],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while not any(tmp_path.glob(".gfdb-staging-*")) and process.poll() is None:
                time.sleep(0.02)
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert "interrupted" in process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert not any(tmp_path.iterdir())


def test_a_branch_opens_no_database_and_its_engine_knows_that_it_runs(monkeypatch):
    engine = Engine()
    monkeypatch.delattr("duckdb.connect")
    with engine.branch() as own, own._claiming():
        assert engine._running

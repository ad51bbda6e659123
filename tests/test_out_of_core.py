"""Limits on memory and cores, spills, and the folder that they go to."""

import gzip
import os
import subprocess
import sys

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import gfdb
from gfdb.core import allowance, engine, executor, memory
from gfdb.core.columns import offsets_of
from gfdb.core.table import BATCH_BYTES, Table
from gfdb.mapping_tables import shuffle
from gfdb.store import spill
from gfdb.store.partitions import Partitions

MB, GB = 1 << 20, 1 << 30


@pytest.fixture(autouse=True)
def no_other_holders(monkeypatch):
    monkeypatch.setattr(memory.Claim, "_sizes", {kind: {} for kind in memory.Claim._sizes})


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 GB and 64 cores, and a function that writes made-up control groups."""
    for name in [name for name in os.environ if name.startswith(("SLURM_", "GFDB_MEMORY"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(memory, "MACHINE_MEMORY", 64 * GB)
    monkeypatch.setattr(memory, "_limit", 64 * GB)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(allowance, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(allowance, "CONTROL_GROUPS", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        allowance.container_memory.cache_clear()
        allowance.container_cores.cache_clear()

    write({})
    yield write
    write({})


@pytest.fixture
def spills(tmp_path, monkeypatch):
    (folder := tmp_path / "spills").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


V1 = "5:cpu,cpuacct:/job/step\n4:memory:/job/step\n1:name=systemd:/other\n0::/"
UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("files", "gigabytes", "threads"),
    [
        ({}, 64, 64),
        ({"membership": "0::/", "memory.max": 32 * GB, "cpu.max": "250000 100000"}, 32, 3),
        ({"membership": "0::/", "memory.max": "max", "cpu.max": "max 100000"}, 64, 64),
        ({"membership": "0::/a/b", "a/b/memory.max": "max", "a/memory.max": 2 * GB}, 2, 6),
        ({"membership": "0::/a", "a/memory.high": 4 * GB, "b/memory.max": GB}, 4, 14),
        ({"membership": "0::/a/b", "a/cpu.max": "5000 10000", "a/b/cpu.max": "8 1"}, 64, 1),
        (
            {
                "membership": V1,
                "memory/job/step/memory.limit_in_bytes": UNLIMITED,
                "memory/job/memory.limit_in_bytes": 8 * GB,
                "memory/other/memory.limit_in_bytes": GB,
                "cpu,cpuacct/job/step/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/job/step/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/job/cpu.cfs_quota_us": 400000,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
            },
            8,
            4,
        ),
        # Docker names the group as the host does, and mounts it as the root.
        ({"membership": V1, "memory/memory.limit_in_bytes": GB}, 1, 2),
    ],
)
def test_control_groups_limit_memory_and_threads(machine, files, gigabytes, threads):
    machine(files)
    assert memory.default_budget() == gigabytes * GB // 2
    assert executor.thread_count() == threads


@pytest.mark.parametrize(
    ("variables", "gigabytes"),
    [
        ({"SLURM_MEM_PER_NODE": "2048"}, 2),
        ({"SLURM_MEM_PER_NODE": "0"}, 64),
        ({"SLURM_MEM_PER_CPU": "1024"}, 1),
        ({"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "8"}, 8),
        ({"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "4"}, 4),
        ({"GFDB_MEMORY": "3 gb", "SLURM_MEM_PER_NODE": "4096"}, 3),
        ({"GFDB_MEMORY": "1T"}, 64),
    ],
)
def test_variables_limit_memory(machine, monkeypatch, variables, gigabytes):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert memory.memory_ceiling() == gigabytes * GB


@pytest.mark.parametrize("size", ["lots", "4096", "0G"])
def test_an_unusable_limit_is_refused(monkeypatch, size):
    monkeypatch.setenv("GFDB_MEMORY", size)
    with pytest.raises(gfdb.OptionError, match="GFDB_MEMORY must be"):
        memory.default_budget()


def test_a_ceiling_binds_jobs_and_threads(machine):
    memory.limit_memory(GB)
    with executor.thread_limit(32):
        assert executor.thread_count() == 2
    with pytest.raises(gfdb.TableError, match=r"there are 1\.0 GB"):
        memory.require_memory(2 * GB, "this", "")


def test_nested_queries_share_the_budget(machine):
    memory.limit_memory(2 * GB)
    limit = "SELECT current_setting('memory_limit') AS own"
    alone = engine.query(limit)
    [both] = engine.query_rows(f"{limit}, nested.own AS within FROM nested", nested=alone)
    assert both == {"own": "768.0 MiB", "within": "256.0 MiB"}
    assert alone.collect()["own"].to_pylist() == ["768.0 MiB"]


@pytest.fixture
def spilled(monkeypatch):
    """The size of each write to a spill file."""
    sizes, append = [], spill.SpillFile.append

    def counted(file, data):
        sizes.append(len(data))
        return append(file, data)

    monkeypatch.setattr(spill.SpillFile, "append", counted)
    return sizes


def test_shelves_share_their_room_and_give_it_back(monkeypatch, spilled):
    table = Table.of({"n": np.arange(MB // 8)})
    monkeypatch.setattr(spill, "default_budget", lambda: 8 * MB)
    first = spill.spool(table)
    assert not spilled
    assert spill.spool(table).collect() == first.collect() == table.collect()
    assert len(spilled) == 1
    del first
    spill.spool(table)
    assert len(spilled) == 1


@pytest.mark.parametrize("is_crowded", [False, True])
def test_partitions_spill_sooner_beside_other_holders(spilled, is_crowded):
    other = memory.Claim("query")
    other.hold(is_crowded * memory.default_budget())
    random, parts = np.random.default_rng(0), Partitions(np.int64, 4, 100_000)
    chunks = [np.sort(random.integers(0, 3000, 500)) for _ in range(10)]
    for rows in chunks:
        parts.add(rows, offsets_of(np.bincount(rows // 1000, minlength=4)))
    assert bool(spilled) == is_crowded
    everything = np.sort(np.concatenate(chunks))
    assert (np.sort(parts.take(range(4))[0]) == everything).all()
    pieces = [piece for number in range(4) for piece in parts.pieces(number, 100)]
    assert max(map(len, pieces)) == 100
    assert (np.sort(np.concatenate(pieces)) == everything).all()


@pytest.mark.parametrize(
    "call",
    [
        "depth(mappings)",
        "pileup(mappings, genome)",
        "call_variants(mappings, genome)",
        "count_features(mappings, features)",
        "mark_duplicates((FROM mappings UNION ALL FROM mappings))",
        "kmer_spectrum(count_kmers(trim_reads(reads)))",
    ],
)
def test_spilling_changes_no_answer(demo, monkeypatch, spilled, call):
    def answer():
        return gfdb.connect("study").sql(f"FROM {call} ORDER BY ALL").pl()

    expected = answer()
    assert len(expected)
    assert not spilled
    monkeypatch.setattr(spill, "default_budget", lambda: 0)
    monkeypatch.setattr(shuffle, "MOST_HELD_BYTES", 1000)
    monkeypatch.setattr(shuffle, "RECORDS_PER_PIECE", 1000)
    assert_frame_equal(answer(), expected)
    assert spilled


def test_a_query_spills_to_the_chosen_folder_and_leaves_nothing(machine, spills):
    memory.limit_memory(128 * MB)
    count = 3_000_000
    rows = engine.query(f"SELECT range AS n FROM range({count}) ORDER BY hash(n), -n").batches()
    first = next(rows)
    assert any(spills.rglob("*.tmp"))
    numbers = np.concatenate([batch[0].to_numpy() for batch in [first, *rows]])
    assert (np.sort(numbers) == np.arange(count)).all()
    assert not any(spills.rglob("*.tmp"))


def test_long_reads_leave_a_query_in_small_batches():
    rows = engine.query("SELECT repeat('A', 2000) AS sequence FROM range(20_000)")
    sizes = [batch.nbytes for batch in rows.scan(["sequence"])]
    assert sum(sizes) > 40e6
    assert max(sizes) < 2 * BATCH_BYTES


@pytest.mark.parametrize("name", ["missing", "file"])
def test_an_unusable_folder_is_refused(demo, tmp_path, monkeypatch, name):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TMPDIR", str(tmp_path / name))
    for job in gfdb.connect("study").sql, lambda _: gfdb.count_kmers("study/reads", memory=1):
        with pytest.raises(gfdb.StoreError, match=f"temporary files in .*{name}: .* Set TMPDIR"):
            job("SELECT 1")


def test_a_failed_command_leaves_nothing(spills):
    command = [sys.executable, "-m", "gfdb", "convert", "-", "-o", spills.parent / "reads"]
    done = subprocess.run(command, input=gzip.compress(b"@a\nAC\n")[:-9], capture_output=True)
    assert done.returncode == 1
    assert b"standard input" in done.stderr
    assert not any(spills.iterdir())


def test_the_next_spill_clears_what_a_killed_run_left(spills):
    script = "from gfdb.core.temporary import *; print(temporary_folder(), flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", script], **pipes) as living,
        subprocess.Popen([sys.executable, "-c", script], **pipes) as killed,
    ):
        kept, lost = (spills / run.stdout.readline().strip() for run in (living, killed))
        (lost / "rows").touch()
        killed.kill()
        killed.wait()
        spill.SpillFile().append(b"rows")
        assert kept.exists()
        assert not lost.exists()
        living.communicate("\n")
    assert not kept.exists()

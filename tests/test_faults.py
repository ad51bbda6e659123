"""Whatever befalls a writer, a reader gets the old table or the new one."""

import contextlib
import ctypes
import errno
import fcntl
import itertools
import os
import random
import re
import resource
import select
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

import gfdb
from gfdb.store import parquet_writer
from gfdb.store.staging import locked, staging
from tests.conftest import run_shell
from tests.naive import files_in

SAMPLES, ROWS = 2, 40
both_shapes = pytest.mark.parametrize("out", ["db/table", "db/table.parquet"])
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture(autouse=True)
def versions(here, monkeypatch):
    """Two versions of a table of several parts and row groups, alike in all but their letters."""
    monkeypatch.setattr(parquet_writer, "ROW_GROUP_ROWS", ROWS // 2)
    for letter, sample in itertools.product("AC", range(SAMPLES)):
        Path(letter).mkdir(exist_ok=True)
        Path(letter, f"{sample}.fa").write_text(f">x\n{letter * 20}\n" * ROWS)


def write(version, out):
    return run_shell("convert", version, "-o", out, "--overwrite", "--threads", 1)


def version_of(sequences):
    [letters] = set(sequences)
    assert len(sequences) == SAMPLES * ROWS
    return letters[0]


def read(out):
    ran = run_shell("convert", out, "-o", "read.fa", "--overwrite", "--threads", 1)
    if ran.status:
        raise gfdb.StoreError(ran.err)
    return version_of(Path("read.fa").read_text().split()[1::2])


def assert_tidy(out):
    assert len(files_in("db")) == (1 if "." in out else SAMPLES)
    assert os.listdir("db") == [Path(out).name]  # noqa: PTH208
    assert run_shell("verify", out).status == 0


def forked(work):
    """The process's number. Its exit status is what `work` returns."""
    if not (child := os.fork()):
        status = 99
        try:
            status = work()
        finally:
            os._exit(status)
    return child


def exit_status(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@contextlib.contextmanager
def writing_for_ever(out, versions="CA", stop=signal.SIGKILL):
    ready, says_ready = os.pipe()

    def work():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.write(says_ready, b".")
        return next(ran.status for v in itertools.cycle(versions) if (ran := write(v, out)).status)

    child = forked(work)
    os.read(ready, 1)
    try:
        yield
    finally:
        os.close(says_ready)
        os.kill(child, stop)
        # Python drops a Ctrl-C that lands in a finalizer; the real command has a watcher for that.
        while not select.select([ready], [], [], 2)[0]:
            os.kill(child, stop)
        status = exit_status(child)
        os.close(ready)
    assert status in ((-stop,) if stop == signal.SIGKILL else (130, 99))


@both_shapes
@pytest.mark.parametrize(("stop", "moments"), [(signal.SIGKILL, 50), (signal.SIGINT, 5)])
def test_a_writer_is_stopped_at_random_moments(out, stop, moments):
    write("A", out)
    start, chance = time.perf_counter(), random.Random(0)
    write("A", out)
    seconds = time.perf_counter() - start
    for _ in range(moments):
        with writing_for_ever(out, stop=stop):
            time.sleep(chance.uniform(0, 2 * seconds))
        assert read(out) in "AC"
        assert write("A", out).status == 0
        assert_tidy(out)


@both_shapes
@pytest.mark.parametrize("fault", ["killed", "disk full", "Ctrl-C"])
def test_a_fault_at_each_step_of_a_commit(out, fault, monkeypatch):
    def write_until(step):
        steps = itertools.count()

        def failing(call):
            def maybe(*arguments, **options):
                if next(steps) == step:
                    if fault == "killed":
                        os.kill(os.getpid(), signal.SIGKILL)
                    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                    raise full if fault == "disk full" else KeyboardInterrupt
                return call(*arguments, **options)

            return maybe

        for name in "mkdir", "fsync", "replace", "unlink":
            monkeypatch.setattr(os, name, failing(getattr(os, name)))
        ran = write("C", out)
        assert not ran.status or "No space left" in ran.err or "interrupted" in ran.err
        return ran.status if next(steps) > step else 50

    seen = []
    for step in itertools.count():
        assert write("A", out).status == 0
        assert_tidy(out)
        status = exit_status(forked(lambda step=step: write_until(step)))
        assert status in (-signal.SIGKILL, 0, 1, 130, 50)
        seen.append(read(out))
        if status == 0:  # only a lock's file was not removed
            assert seen.pop() == "C"
        if status == 50:  # there are no more steps
            break
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == ("A", "C")


@both_shapes
@pytest.mark.parametrize(("limit", "cause"), [("room", "too large"), ("rights", "denied")])
def test_no_room_and_no_rights(out, limit, cause):
    def work():
        if limit == "room":
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        elif os.geteuid() == 0:  # root gives up its right to write anywhere
            ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
        ran = write("C", out)
        return 0 if ran.status == 1 and "cannot write" in ran.err and cause in ran.err else 1

    write("A", out)
    for folder in {Path("db"), Path(out)} if limit == "rights" else ():
        folder.chmod(0o555)
        assert exit_status(forked(work)) == 0 or folder.is_file()
        folder.chmod(0o755)
        assert folder.is_file() or read(out) == "A"
        write("A", out)
    assert limit == "rights" or exit_status(forked(work)) == 0
    assert read(out) == "A"
    assert_tidy(out)


def test_no_result_is_replaced_unless_all_can_be(demo_folder, monkeypatch):
    counts = demo_folder / "study/counts"
    gfdb.pca(counts, components=2, out="db/pca.parquet")
    before, write_parquet = files_in("db"), parquet_writer._write

    def full_at_last(groups, table, *rest):
        if "variance" in table.columns:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write_parquet(groups, table, *rest)

    monkeypatch.setattr(parquet_writer, "_write", full_at_last)
    with pytest.raises(gfdb.StoreError, match="No space"):
        gfdb.pca(counts, components=3, out="db/pca.parquet", overwrite=True)
    assert files_in("db") == before


READERS = {
    "an operation": read,
    "SQL": lambda out: version_of(
        [row[0] for row in gfdb.connect("db").sql('SELECT sequence FROM "table"').fetchall()]
    ),
    "polars": lambda out: version_of(gfdb.connect("db")["table"].collect()["sequence"].to_list()),
}


@both_shapes
@pytest.mark.parametrize("reader", READERS)
def test_a_reader_beside_two_writers(out, reader):
    write("A", out)
    said = []
    with writing_for_ever(out, "A"), writing_for_ever(out, "C"):
        for _ in range(8):
            try:
                assert READERS[reader](out) in "AC"
            except (gfdb.StoreError, FileNotFoundError, duckdb.IOException) as error:
                said.append(str(error))
    assert all(re.search("replaced or removed|No such file|No files found", one) for one in said)
    write("A", out)
    assert_tidy(out)


def test_a_live_stage_is_kept_where_only_files_share_locks(monkeypatch):
    """As over NFS, where each machine has a folder's lock to itself."""
    flock = fcntl.flock
    monkeypatch.setattr(
        fcntl,
        "flock",
        lambda f, how: (type(f) is int and os.path.isdir(f)) or flock(f, how),  # noqa: PTH112
    )
    with staging(Path("db/other")) as stage:
        assert write("A", "db/table").status == 0
        assert stage.exists()
    assert_tidy("db/table")


def test_a_file_system_without_locks(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert [write(version, "db/table").status for version in "AC"] == [0, 0]
    assert read("db/table") == "C"
    assert_tidy("db/table")


def test_one_writer_at_a_time_has_the_lock():
    def add(_):
        with locked(Path("A")) as had:
            before = len(holders)
            time.sleep(0.001)
            holders.append((had, before))

    holders = []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(40)))
    assert (holders, len(files_in("A"))) == ([(True, n) for n in range(40)], SAMPLES)


def test_a_lazy_frame_keeps_its_version_of_a_file():
    write("A", "db/table.parquet")
    frame = gfdb.connect("db")["table"]
    frame.head(1).collect()
    gfdb.simulate_genome(length=100, out="db/table.parquet", overwrite=True)
    assert version_of(frame.collect()["sequence"].to_list()) == "A"


def test_convert_does_not_add_to_a_table_that_another_writer_has_replaced(monkeypatch):
    write_parquet = parquet_writer._write

    def overtaken(*arguments):
        monkeypatch.setattr(parquet_writer, "_write", write_parquet)
        gfdb.simulate_genome(length=100, out="db/table")
        return write_parquet(*arguments)

    monkeypatch.setattr(parquet_writer, "_write", overtaken)
    assert "another writer" in write("A", "db/table").err
    assert len(gfdb.connect("db")["table"].collect()) == 1


@pytest.mark.parametrize("out", ["new/db/table", "new/db/table.parquet", "new/db/table.fa"])
def test_data_is_synced_before_its_name_and_names_before_removals(out, monkeypatch):
    unsynced_folders, synced = set(), set()
    fsync, replace, unlink, mkdir = os.fsync, os.replace, os.unlink, os.mkdir

    def note_fsync(descriptor):
        status = os.fstat(descriptor)
        unsynced_folders.discard(status.st_ino)
        synced.add((status.st_ino, status.st_size) if stat.S_ISREG(status.st_mode) else None)
        fsync(descriptor)

    def note_replace(staged, target):
        assert (Path(staged).stat().st_ino, Path(staged).stat().st_size) in synced
        unsynced_folders.add(Path(target).parent.stat().st_ino)
        moved.append(target)
        replace(staged, target)

    def note_mkdir(path, *mode):
        mkdir(path, *mode)
        if ".gfdb" not in str(path):
            unsynced_folders.add(Path(path).absolute().parent.stat().st_ino)

    def note_unlink(path, **options):
        assert "part-" not in str(path) or not unsynced_folders
        unlink(path, **options)

    for note in note_fsync, note_replace, note_mkdir, note_unlink:
        monkeypatch.setattr(os, note.__name__.removeprefix("note_"), note)
    for version in "AC":
        moved = []
        assert write(version, out).status == 0
        assert moved
        assert not unsynced_folders

"""Input past a limit is refused quickly, and input near one is read.

GFDB_ALL_LIMITS=1 adds the cases that take seconds each, or gigabytes.
"""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import os
import resource
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest

import gfdb
from gfdb.formats import bgzf, limits
from gfdb.formats.inputs import open_paths

MB = 1_000_000
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=1),
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
BANNER = b"%%MatrixMarket matrix coordinate integer general\n"
BAM_START = b"BAM\1" + bytes(8)
READ_ALL = """
    import json, resource, sys, time
    import gfdb, pyarrow
    from gfdb.formats.inputs import open_paths
    for name in sys.argv[1:]:
        start, message = time.process_time(), "it was read"
        try:
            if name.endswith(".sql"):
                gfdb.sql(open(name).read()).fetchall()
            else:
                sum(map(len, open_paths([name]).batches()))
        except gfdb.GfdbError as error:
            message = str(error)
        peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1000
        print(json.dumps([message, time.process_time() - start, peak]), flush=True)
        pyarrow.default_memory_pool().release_unused()
"""
pytestmark = pytest.mark.usefixtures("here")


def bomb(suffix, start, unit, megabytes):
    pack = PACKERS[suffix]
    return pack(start) + pack(unit * (2 * MB // len(unit))) * (megabytes // 2)


def hdf5(change):
    """A sound 10x file of one value, after `change`."""
    with h5py.File(data := io.BytesIO(), "w") as file:
        group = file.create_group("matrix")
        for name in "barcodes", "features/id", "features/name", "features/feature_type":
            group[name] = [b"x"]
        group["indptr"], group["indices"] = [0, 1], [0]
        change(group)
    return data.getvalue()


def lying_chunk(group):
    values = group.create_dataset("data", (1,), "i4", chunks=(1,), compression="gzip")
    values.id.write_direct_chunk((0,), zlib.compress(bytes(MB)))


def deflated_twice(group):
    steps = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    steps.set_chunk((1,)), steps.set_deflate(), steps.set_deflate()
    h5py.h5d.create(group.id, b"data", h5py.h5t.STD_I32LE, h5py.h5s.create_simple((1,)), steps)


def oversized_member():
    content = BAM_START + bytes(MB)
    packed = zlib.compress(content, wbits=-15) + struct.pack(
        "<II", zlib.crc32(content), len(content)
    )
    return bgzf.END[:16] + struct.pack("<H", len(packed) + 17) + packed + bgzf.END


def cheap_cases():
    yield "tree.nwk.gz", bomb("gz", b"(", b",", 4000), "expands past"
    yield "letters.fa.zst", bomb("zst", b">a\n", b"N", 4000), "expands past"
    yield "line.bed.zst", bomb("zst", b"", b"x", 300), "line 1: the line is over the 250 MB"
    yield "line.mtx", BANNER + b"1 1 1\n" + b"1" * 3 * MB, "over the 1 MB limit"
    yield "wide.bed", b"c\t1\t2" + b"\tx" * MB, "limit of 100,000"
    yield "wide.csv", b"a," * 200_000 + b"a\n", "limit of 100,000"
    yield "wider.csv", b"a," * 6 * MB, "limit of 5,000,000"
    yield "record.bam", bgzf.compress(BAM_START + b"\xff" * 99) + bgzf.END, "limit"
    yield "header.bam", bgzf.compress(b"BAM\1" + b"\xff" * 99) + bgzf.END, "limit"
    yield "names.bam", bgzf.compress(BAM_START[:8] + b"\xff" * 4 + bytes(99)) + bgzf.END, "named ''"
    yield "member.bam", oversized_member(), "limit of 64 KB"
    yield "values.mtx", BANNER + b"9 9 1000000000000\n", "GB of memory"
    yield "rows.mtx", BANNER + b"20000000 1 0\n", "10,000,000 more rows"
    yield "side.mtx", BANNER + b"3000000000 1 0\n", "2^31 - 1 rows"
    yield "count.phy", b"999999999\na\nb 1\n", "999,999,999"
    huge = hdf5(lambda group: group.create_dataset("data", (10**12,), "i4", chunks=(1000,)))
    yield "shape.h5", huge, "expands past"
    yield "chunk.h5", hdf5(lying_chunk), "stated size"
    yield "twice.h5", hdf5(deflated_twice), "compressed twice"
    linked = hdf5(lambda group: group.update(data=h5py.ExternalLink("shape.h5", "/matrix/data")))
    yield "link.h5", linked, "another file"
    yield "open.sql", b"SELECT " + b"(" * 20_000, "limit of 100"
    yield "case.sql", b"SELECT " + b"CASE WHEN " * 20_000, "limit of 100"
    yield "calls.sql", b"FROM " + b"depth(" * 101 + b"t" + b")" * 101, "limit of 100"
    yield "open.nwk", b"(" * 100_000, "100,000 still open"


def costly_cases():
    for suffix in PACKERS:
        yield f"letters.fa.{suffix}", bomb(suffix, b">a\n", b"N", 8000), "expands past"
        yield f"tree.nwk.{suffix}", bomb(suffix, b"(", b",", 4000), "expands past"
    yield "reads.fq.zst", bomb("zst", b"", b"@r\nA\n+\nI\n", 4000), "expands past"
    yield "blank.gfa.zst", bomb("zst", b"", b"\n", 4000), "expands past"
    # Noise keeps the expansion within its limit.
    noise = np.random.default_rng(0).choice(np.frombuffer(b"ACGT", np.uint8), 20 * MB).tobytes()
    for name, start in ("a.fa", b">a\n"), ("a.fq", b"@a\n"), ("a.sam", b"r"), ("a.gfa", b"S\t1\t"):
        yield f"{name}.zst", bomb("zst", start + noise, b"N", 2100), "a quarter of the memory"
    yield "line.csv.zst", bomb("zst", b"a,b\n" + noise, b"N", 260), "over the 250 MB"
    yield "whole.csv.zst", bomb("zst", b"a,b\n" + noise, b"N", 2100), "GB of memory"
    yield "nodes.nwk", b"(" + b"," * 50 * MB, "GB of memory"


def outcomes(files, megabytes, seconds):
    """Each file's message, from a process with capped memory and CPU time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (3 * megabytes * MB,) * 2)

    for name, data in files.items():
        Path(name).write_bytes(data)
    command = [sys.executable, "-c", f"if True:{READ_ALL}", *files]
    environment = os.environ | {"GFDB_MEMORY": "2GB", "OPENBLAS_NUM_THREADS": "1"}
    ran = subprocess.run(command, capture_output=True, text=True, env=environment, preexec_fn=cap)
    found = dict(zip(files, map(json.loads, ran.stdout.splitlines()), strict=False))
    print(*found.items(), sep="\n")
    assert ran.returncode == 0, ran.stderr
    assert max(peak for *_, peak in found.values()) < megabytes
    return [message for message, *_ in found.values()]


def assert_refused(cases, megabytes, seconds):
    names, files, causes = zip(*cases, strict=True)
    messages = outcomes(dict(zip(names, files, strict=True)), megabytes, seconds)
    assert not [pair for pair in zip(causes, messages, strict=True) if pair[0] not in pair[1]]


def test_input_past_a_limit_is_refused_in_little_memory_and_time():
    assert_refused(cheap_cases(), 1000, 120)


@pytest.mark.skipif(not os.environ.get("GFDB_ALL_LIMITS"), reason="costly; set GFDB_ALL_LIMITS")
def test_input_past_the_largest_limits_is_refused():
    assert_refused(costly_cases(), 2500, 180)


def test_no_parser_takes_quadratic_time():
    """Each of these would take from minutes to days."""
    digits, count = b"1" * 120_000, 30_000
    calls = b"tree_distances(query_table((SELECT 't' FROM " * 30 + b"t" + b")))" * 30
    files = {
        "tag.gfa": b"S\t1\tA\tDP:f:" + digits * 8 + b"x\n",
        "wide.bed": b"c\t1\t2\tn\t0\t+" + b"\tx" * count + b"\n" + b"c\t1\t2\n" * count,
        "label.nwk": b"(a,b)" + b"1/" * count + digits + b"x;",
        "name.phy": b"1\n" + b"1 " * count + digits + b"x 0\n",
        "comments.sql": b"SELECT 1" + b" /* a comment */" * 50_000,
        "calls.sql": b"CREATE TEMP TABLE t AS FROM read_newick('label.nwk'); FROM " + calls,
    }
    assert len(outcomes(files, 1000, 60)) == len(files)
    for text in b"a b" + b" {" * count + b"\nb c\n", b"1\t" + digits + b"x\n2\t3\n":
        Path("edges.txt").write_bytes(text)
        with contextlib.suppress(gfdb.FormatError):
            open_paths(["edges.txt"], ["edges"])
    feature = {
        "chrom": ["c"],
        "start": [1],
        "stop": [2],
        "attributes": ["gene_id=g;tag=" + "x," * count + "y"],
    }
    gfdb.sql("COPY t TO 'list.gtf'", t=pa.table(feature))
    assert Path("list.gtf").read_text().count("tag") == count + 1


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_stretch_of_n_is_read_however_well_it_compresses(suffix, monkeypatch):
    monkeypatch.setattr(limits, "SUSPECT_BYTES", 1000)  # so that the reader looks ahead and back
    Path("a.fa").write_bytes(bomb(suffix, b">a\n", b"N", 6) + PACKERS[suffix](b"\n>b\nACGT\n"))
    assert gfdb.read_fasta("a.fa").collect()["sequence"].to_list() == ["N" * 6 * MB, "ACGT"]


@pytest.mark.parametrize("suffix", PACKERS)
def test_amplicon_reads_need_no_allowance(suffix, monkeypatch):
    """All are the same, with one quality throughout; only their places on the flow cell differ."""
    places = np.random.default_rng(0).integers(1000, 30_000, (1500, 2))
    rest = "ACGGTCATTGCA" * 25 + "\n+\n" + "F" * 300
    text = "".join(f"@M1:7:FC:1:1101:{x}:{y} 1:N:0:5\n{rest}\n" for x, y in places)
    Path("a.fq").write_bytes(PACKERS[suffix](text.encode()))
    monkeypatch.setattr(limits, "STREAMED_ALLOWANCE", 0)
    assert len(gfdb.read_fastq("a.fq").collect()) == len(places)


def test_bam_may_not_expand_without_limit(monkeypatch):
    gfdb.sql("COPY (SELECT 'r' AS name, 'A' AS sequence FROM range(9999)) TO 'a.bam'")
    assert len(gfdb.read_sam("a.bam").collect()) == 9999
    monkeypatch.setattr(limits, "STREAMED_ALLOWANCE", 100_000)
    monkeypatch.setattr(limits, "MOST_EXPANSION", 10)
    with pytest.raises(gfdb.FormatError, match="expands past"):
        gfdb.read_sam("a.bam").collect()


def test_calls_may_nest_up_to_the_limit():
    Path("a.nwk").write_text("(a:1,b:2);")
    calls = "neighbor_joining(tree_distances(" * 50 + "'a.nwk'" + "))" * 50
    assert gfdb.sql(f"FROM {calls}").sum("length").fetchall() == [(3,)]

"""10 million reads to Parquet."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from xopen import xopen

from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, remove, row, run, size_of, speed
from benchmarks.inputs import illumina_pairs, large_genome, peer_script

LIBRARIES = {"oxbow": "quality", "polars_bio": "quality_scores"}  # and their quality columns


def rows() -> Iterator[str]:
    for label, suffix, target in ("gzip", ".fq.gz", 1.4), ("plain", ".fq", 1.25):
        files = illumina_pairs(large_genome(), suffix)
        ours, *theirs = race(
            partial(_gfdb, files), *(partial(_peer, name, files) for name in LIBRARIES)
        )
        for library, column in LIBRARIES.items():
            assert _digest("gfdb", "quality") == _digest(library, column), f"{library} disagrees"
        job = f"10M reads to Parquet, {label}"
        for library, measured in zip(LIBRARIES, theirs, strict=True):
            yield speed(job, ours, library.replace("_", "-"), measured, target)
        (floor,) = race(partial(_floor, files))
        yield speed(job, ours, "inflating and pyarrow's writer alone", floor, 1 / 1.1)
        yield row(
            f"{job}: memory", f"{ours.megabytes:.0f} MB", "", "", "", "600 MB", ours.megabytes < 600
        )
    size, least = size_of(_out("gfdb")), min(size_of(_out(library)) for library in LIBRARIES)
    sizes = f"{size / 1e6:.0f} MB", "the smaller peer's", f"{least / 1e6:.0f} MB"
    yield row("File size", *sizes, f"{size / least - 1:+.0%}", "+2%", size <= 1.02 * least)


def _out(name: str) -> Path:
    return WORK / f"converted-{name}"


def _gfdb(files: list[Path]) -> Measured:
    return run([*GFDB, "convert", *files, "-o", remove(_out("gfdb"))])


def _peer(library: str, files: list[Path]) -> Measured:
    done = run([*peer_script("fastq_to_parquet.py"), library, remove(_out(library)), *files])
    return Measured(float(done.output.split()[-1]))


def _digest(name: str, quality: str) -> object:
    query = f"SELECT count(*), sum(hash(name, sequence, {quality})) FROM read_parquet(?)"
    return duckdb.sql(query, params=[str(_out(name) / "*.parquet")]).fetchall()


def _floor(files: list[Path]) -> Measured:
    """The time to inflate, and to write the columns with zstd level 1, shared out perfectly."""
    start = time.perf_counter()
    for file in files:
        with xopen(file, "rb", threads=0) as stream:
            while stream.read(1 << 21):
                pass
    seconds = time.perf_counter() - start
    table = pq.ParquetFile(next(_out("gfdb").iterdir()))
    columns = ["name", "comment", "sequence", "quality"]
    for group in range(table.num_row_groups):
        reads = table.read_row_group(group, columns)
        start = time.perf_counter()
        pq.write_table(
            reads,
            pa.MockOutputStream(),
            use_dictionary=False,
            column_encoding="DELTA_LENGTH_BYTE_ARRAY",
            compression="zstd",
            compression_level=1,
            write_statistics=False,
        )
        seconds += time.perf_counter() - start
    return Measured(seconds / THREADS)

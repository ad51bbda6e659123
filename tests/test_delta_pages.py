"""The pages that gfdb encodes itself, as three other readers see them."""

import duckdb
import numba  # noqa: F401  (without it, pyarrow encodes everything)
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gfdb.core.schemas import BLOB, TEXT
from gfdb.core.table import Table
from gfdb.store import delta_pages
from gfdb.store.parquet_writer import write_parquet
from gfdb.store.provenance import Provenance


@pytest.fixture
def check(tmp_path, monkeypatch):
    def write(rows, name, least_rows):
        monkeypatch.setattr(delta_pages, "LEAST_ROWS", least_rows)
        table = Table(rows.schema, lambda _: iter(rows.to_batches(100)))
        write_parquet(table, tmp_path / name, Provenance("test", {}, {}))
        return tmp_path / name

    def check(rows, is_own=True):
        path, twin = write(rows, "own.parquet", 2), write(rows, "twin.parquet", 1 << 30)
        read = pq.read_table(path, page_checksum_verification=True)
        assert read.cast(rows.schema).equals(rows)
        assert pl.read_parquet(path).equals(pl.from_arrow(rows))
        assert duckdb.read_parquet(str(path)).pl().equals(pl.from_arrow(rows))
        groups = [pq.read_metadata(one).row_group(0) for one in (path, twin)]
        for at in range(rows.num_columns):
            assert groups[0].column(at).statistics == groups[1].column(at).statistics
        assert path.stat().st_size < 1.05 * twin.stat().st_size + 100
        assert (path.stat().st_size != twin.stat().st_size) == is_own

    return check


def kmers(keys, counts=None, sample="one", type=BLOB):
    counts = np.arange(len(keys)) % 7 if counts is None else counts
    samples = pa.array([sample] * len(keys), TEXT)
    return pa.table({"sample": samples, "kmer": pa.array(keys, type), "count": counts})


@pytest.mark.parametrize("count", [2, 65, 257, 258, 1500])
@pytest.mark.parametrize("bits", [0, 1, 7, 33, 57, 63, 64])
def test_whole_numbers_of_any_spread(check, count, bits):
    numbers = np.random.default_rng(bits).integers(0, 1 << bits, count, np.uint64).view(np.int64)
    check(kmers(np.sort(numbers), numbers, type=pa.int64()))


@pytest.mark.parametrize("width", [1, 9, 16, 32, 64, 70, 130])
def test_keys_that_share_any_number_of_bytes(check, width):
    random = np.random.default_rng(width)
    letters = random.integers(256, size=(900, width), dtype=np.uint8)
    letters[np.arange(width) < random.integers(width + 2, size=(900, 1))] = 200
    check(kmers(sorted(map(bytes, letters)), sample=""))


def test_columns_that_cannot_be_null(check):
    rows = kmers([b"aa", b"ab", b"ba"])
    check(rows.cast(pa.schema(field.with_nullable(False) for field in rows.schema)))


@pytest.mark.parametrize(
    "rows",
    [
        kmers([b"ab", b"cd", b"ca", b"zz"]),
        kmers([b"ab", b"b", b"cde"]),
        kmers([b"ab", None, b"cd"]),
        kmers([b"ab", b"cd"], [1, None]),
        kmers([b"ab", b"cd"]).set_column(0, "sample", pa.array(["a", "b"], TEXT)),
    ],
    ids=["out of order", "several widths", "a NULL key", "a NULL count", "two samples"],
)
def test_other_tables_are_left_to_pyarrow(check, rows):
    check(rows, is_own=False)

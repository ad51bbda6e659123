"""The columns of a batch of mappings, checked, as kernels take them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, is_constant, read_only
from gfdb.core.errors import TableError, excerpt
from gfdb.core.memory import empty, scratch
from gfdb.core.table import Sample, Table
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.mapping_tables.cigars import Cigars, aligned_blocks, parse_cigars
from gfdb.kernels.mapping_tables.fields import run_starts
from gfdb.store.samples import samples_of


def mapping_samples(
    mappings: Table, needed: Sequence[str], optional: Sequence[str] = ()
) -> list[Sample]:
    """The samples, each with just these columns."""
    columns = [*dict.fromkeys([*needed, *(name for name in optional if name in mappings.columns)])]
    samples = samples_of(mappings.require("mappings", *columns), columns)
    return [sample._replace(table=sample.table.select(*columns)) for sample in samples]


def numbered(table: Table, columns: Sequence[str]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Batches of those of the columns that exist, each with the number of its first row."""
    first = 0
    for batch in table.batches([name for name in columns if name in table.columns]):
        yield first, batch
        first += len(batch)


def integers(column: pa.Array, null: int = 0) -> Array:
    dtype = np.dtype(f"i{column.type.byte_width}")
    validity, data = column.buffers()
    values = np.frombuffer(data, dtype, len(column), column.offset * dtype.itemsize)
    if not column.null_count:
        return read_only(values)
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little").view(np.bool_)
    return read_only(np.where(valid[column.offset :][: len(column)], values, null))


def per_text(column: pa.Array, number: Callable[[Any], int]) -> Ints:
    """A number for each row of a column with few distinct texts. NULL is passed as None."""
    if len(column) == 0 or is_constant(column):
        return np.full(len(column), number(column[0].as_py()) if len(column) else 0, np.int64)
    runs = run_starts(as_text(column))
    heads = column.take(from_numbers(runs[:-1])).dictionary_encode(null_encoding="encode")
    numbers = np.array([number(text) for text in heads.dictionary.to_pylist()], np.int64)
    return np.repeat(numbers[integers(heads.indices)], np.diff(runs))


def hash_text(text: str | None) -> int:
    digest = hashlib.blake2b((text or "").encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def fragment_keys(batch: pa.RecordBatch) -> Array:
    """64 well-mixed bits that the rows of one read or pair share."""
    keys = integers(batch["fragment"])
    if "lane" in batch.schema.names:
        keys = keys + per_text(batch["lane"], hash_text)
    return mix(keys)


def mix(keys: Array) -> Array:
    """Spread 64-bit keys evenly. Distinct ones stay distinct."""
    mixed: Array = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(32)
    return mixed


def cigars_of(batch: pa.RecordBatch, label: str) -> Cigars:
    text, rows = as_text(batch["cigar"]), len(batch)
    sizes = len(text.data) // 2, rows + 1, rows, rows
    cigars = Cigars(*(empty(size, np.int64) for size in sizes))
    if (bad := parse_cigars(text, cigars)) >= 0:
        raise TableError(f"{label}: {excerpt(batch['cigar'][bad].as_py())} is not a CIGAR string.")
    return cigars._replace(operations=cigars.operations[: cigars.offsets[-1]])


def blocks_of(cigars: Cigars, starts: Ints) -> Array:
    """The rows, starts and ends of the gapless blocks."""
    blocks = scratch("blocks", 3 * len(cigars.operations), np.int64).reshape(3, -1)
    return blocks[:, : aligned_blocks(cigars, read_only(starts), blocks)]

"""Work that is done per sample, on a table in any row order."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, is_constant
from gfdb.core.errors import TableError, excerpt, log
from gfdb.core.executor import parallel_map
from gfdb.core.memory import MEGABYTE
from gfdb.core.progress import progress
from gfdb.core.schemas import TEXT
from gfdb.core.table import DEFAULT_SAMPLE, Sample, Table
from gfdb.store.spill import Shelf, Stored, rereadable, shelved

Key = tuple[Any, ...]

SMALL_SAMPLE_BYTES = 8 * MEGABYTE  # below this, one thread per sample beats sharing each out


def split_batch(batch: pa.RecordBatch, columns: Sequence[str]) -> Iterator[tuple[Key, Any]]:
    """A batch's rows by their values in `columns`, each group in its old order."""
    if not columns:
        yield (), batch
        return
    column = batch[columns[0]]
    groups = [batch]
    if not is_constant(column):
        codes = column.dictionary_encode(null_encoding="encode").indices.to_numpy()
        order = np.argsort(codes, kind="stable")
        stops = np.cumsum(np.bincount(codes)).tolist()
        grouped = batch.take(from_numbers(order))
        groups = [grouped.slice(a, b - a) for a, b in zip([0, *stops], stops, strict=False)]
    for group in groups:
        for key, rows in split_batch(group, columns[1:]):
            yield (group[columns[0]][0].as_py(), *key), rows


def split_table(table: Table, columns: Sequence[str]) -> dict[Key, tuple[Table, int]]:
    """One table, and its size, for each combination of values. Reads the table once."""
    shelf = Shelf()
    stored: dict[Key, list[Stored]] = defaultdict(list)
    sizes: Counter[Key] = Counter()
    for groups in parallel_map(lambda batch: list(split_batch(batch, columns)), table.batches()):
        for key, rows in groups:
            stored[key].append(shelf.put(rows))
            sizes[key] += rows.nbytes

    def part(key: Key) -> Table:
        sample = dict(zip(columns, key, strict=True)).get("sample")
        return shelved(table.schema, stored[key], table.label).with_headers(
            table.sam_headers, sample
        )

    return {key: (part(key), sizes[key]) for key in stored}


def samples_of(table: Table, columns: Sequence[str]) -> list[Sample]:
    """The samples in the order of their names, each with at least `columns`."""
    if (known := table.samples()) is not None:
        return known
    if "sample" not in table.columns:
        return [Sample(DEFAULT_SAMPLE, table, SMALL_SAMPLE_BYTES)]
    named = table.require("sequences", "sample").select(*dict.fromkeys(["sample", *columns]))
    return [Sample(key[0], *part) for key, part in sorted(split_table(named, ["sample"]).items())]


def items_as_samples(sequences: Table, by: str | None) -> Table:
    """Sequences whose `sample` names the things to compare: samples, or single sequences."""
    sequences = rereadable(sequences.require("sequences", "sample", "sequence"))
    if by is None:
        names = {name for batch in sequences.batches(["sample"]) for name in batch[0].unique()}
        by = "sample" if len(names) > 1 or "name" not in sequences.columns else "sequence"
    if by == "sample":
        return sequences
    named = named_apart(sequences.require("sequences", "name")).select("name", "sequence")
    check_unique(named, "name", "Rename them, or drop all but one.")
    return named.rename({"name": "sample"})


def named_apart(sequences: Table, expected: pa.Array | None = None) -> Table:
    """Named by whole headers where first words repeat, or where only those are all `expected`."""
    import pyarrow.compute as pc

    def names(table: Table) -> pa.Array:
        return table.select("name").collect()[0].combine_chunks()

    def repeats(names: pa.Array) -> bool:
        return len(names.unique()) < len(names)

    def are_expected(names: pa.Array) -> bool:
        return expected is None or pc.index_in(names, expected).null_count == 0

    def with_headers(batch: pa.RecordBatch) -> pa.RecordBatch:
        parts = batch["name"], batch["comment"].fill_null(""), pa.scalar(" ", TEXT)
        headers = pc.utf8_rtrim_whitespace(pc.binary_join_element_wise(*parts))
        return batch.set_column(batch.schema.get_field_index("name"), "name", headers)

    if not {"name", "comment"} <= {*sequences.columns}:
        return sequences
    if not (is_repeated := repeats(words := names(sequences))) and are_expected(words):
        return sequences
    commented = sequences.require("sequences", "comment")
    whole = commented.map(commented.schema, with_headers)
    if is_repeated and not repeats(names(whole)):
        log.info(f"{sequences.label}: first words repeat, so whole headers are taken for names.")
    return whole if is_repeated or are_expected(names(whole)) else sequences


def check_unique(
    table: Table, column: str, remedy: str = "Rename them, as with concat_ws(' ', name, comment)."
) -> None:
    counts = table.select(column).collect()[0].value_counts()
    for entry in counts.filter(counts.field("counts").to_numpy() > 1)[:1].to_pylist():
        raise TableError(
            f"{table.label}: {entry['counts']} sequences are named {excerpt(entry['values'])}, "
            f"and here a name must identify one. {remedy}"
        )


def for_each_sample[Result](
    work: Callable[[Sample], Iterable[Result]], samples: Sequence[Sample], doing: str
) -> Iterator[Result]:
    """Chain each sample's results. Small samples run side by side, large ones on all threads."""

    def results() -> Iterator[Iterable[Result]]:
        for small, run in itertools.groupby(samples, lambda one: one.size < SMALL_SAMPLE_BYTES):
            alike = list(run)
            if small and len(alike) > 1:
                yield from parallel_map(lambda sample: list(work(sample)), alike)
            else:
                yield from map(work, alike)

    with progress(doing, len(samples)) as report:
        for done, result in enumerate(results(), 1):
            yield from result
            report(done)

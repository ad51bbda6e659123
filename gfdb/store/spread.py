"""Tables that are made piece by piece: here on threads, or by Dask's workers in shared files."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from gfdb.core.columns import repeated
from gfdb.core.errors import TableError
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Recognised, Sample, Table
from gfdb.core.tasks import once
from gfdb.core.workers import Workers, connected, current_workers, on_worker, using
from gfdb.store.parquet_reader import read_parquet
from gfdb.store.parts import INTERMEDIATE, join_parts, write_part
from gfdb.store.provenance import Provenance
from gfdb.store.samples import SMALL_SAMPLE_BYTES
from gfdb.store.staging import staging

Task = Callable[[], Iterable[pa.RecordBatch]]
TASKS_PER_SLOT = 4  # small samples share a task, as long as enough tasks are left to even out


@contextmanager
def on_cluster(scheduler: Any, beside: Path, threads: int | None) -> Iterator[Workers | None]:
    """The workers of a scheduler, if there is one. What they pass on lies `beside` a path."""
    if scheduler is None:
        yield None
        return
    with ExitStack() as stack:
        scratch = partial(stack.enter_context, staging(beside, shared=True))
        with connected(scheduler, scratch, threads) as workers:
            yield workers


class Piece(NamedTuple):
    make: Task
    samples: Sequence[str] = ()  # whose SAM headers its rows need


class Spread(Recognised):
    """The scan of a table that workers make. Reading it has them write it to their scratch."""

    def __init__(self, workers: Workers, like: Table, plan: Callable[[], list[Piece]]) -> None:
        self.workers, self.like, self._plan = workers, like, plan
        self.stored: Callable[[], Table] = once(self._store)

    def __call__(self, columns: list[str]) -> Batches:
        return self.stored().batches(columns)

    def write(self, folder: Path, provenance: Provenance) -> list[Path]:
        """The table's parts, in order."""
        with using(self.workers):
            pieces = self._plan() or [Piece(list, list(self.like.sam_headers))]
        headers = self.like.sam_headers
        tables = [
            Table.stream(self.like.schema, make, is_sorted=self.like.is_sorted).with_headers(
                {name: headers[name] for name in names if name in headers}
            )
            for make, names in pieces
        ]
        work = [partial(write_part, table, folder, provenance) for table in tables]
        return [file for file, _ in self.workers.map(work, f"running {len(work)} tasks")]

    def write_one(self, folder: Path, provenance: Provenance) -> Path:
        parts = self.write(folder, provenance)
        join = partial(join_parts, parts, self.like, folder, provenance)
        return self.workers.map([join], "joining")[0] if parts[1:] else parts[0]

    def _store(self) -> Table:
        if self.like.parquet_files:  # a copy, whose rows can be read where they are
            return self.like
        stored = read_parquet(self.write(self.workers.scratch(), INTERMEDIATE), self.like.label)
        return replace(stored, is_sorted=self.like.is_sorted)


def in_pieces(schema: pa.Schema, plan: Callable[[], list[Piece]], **known: Any) -> Table:
    """The rows of the pieces in turn, each made by one of the current workers."""
    like = Table.stream(schema, list, **known)
    return replace(like, scan=Spread(required_workers(), like, plan), is_cheap=True)


def in_shares(schema: pa.Schema, work: Callable[[int, int], Batches]) -> Table:
    """`work(n, count)` gives the nth of `count` shares of the rows: one for each worker."""
    if not (workers := current_workers()):
        return Table.stream(schema, partial(work, 0, 1))
    count = workers.count
    return in_pieces(schema, lambda: [Piece(partial(work, n, count)) for n in range(count)])


def by_sample(
    schema: pa.Schema,
    work: Callable[[Sequence[Sample]], Batches],
    samples: Sequence[Sample],
    divide: Callable[[Sample, int], Sequence[Task]] | None = None,
    **known: Any,
) -> Table:
    """`work` gives the rows of some samples. `divide` gives one sample's in about so many tasks."""
    if not (workers := current_workers()):
        return Table.stream(schema, partial(work, samples), **known)

    def pieces(group: list[Sample], count: int) -> list[Piece]:
        with using(workers):
            tasks = divide(group[0], count) if divide and count > 1 else [partial(work, group)]
        return [Piece(task, [sample.name for sample in group]) for task in tasks]

    def plan() -> list[Piece]:
        groups = _groups(samples, workers.slots)
        counts = workers.cuts_for([sum(one.size for one in group) for group in groups])
        counts = [1 if group[1:] else n for group, n in zip(groups, counts, strict=True)]
        # Dividing may wait for tasks of its own.
        with ThreadPoolExecutor(sum(count > 1 for count in counts) + 1) as pool:
            return list(itertools.chain.from_iterable(pool.map(pieces, groups, counts)))

    return in_pieces(schema, plan, **known)


def _groups(samples: Sequence[Sample], slots: int) -> list[list[Sample]]:
    most = min(SMALL_SAMPLE_BYTES, sum(one.size for one in samples) / (TASKS_PER_SLOT * slots))
    groups: list[list[Sample]] = []
    size = most
    for sample in samples:
        size += sample.size
        if size > most or not groups:
            groups.append([])
            size = sample.size
        groups[-1].append(sample)
    return groups


def shared(table: Table) -> Table:
    """The table in files that the current workers can read; one in memory is written out."""
    if isinstance(table.scan, Spread):
        return replace(table.scan.stored(), label=table.label)
    if not (workers := current_workers()) or is_in_files(table):
        return table
    stored = read_parquet([write_part(table, workers.scratch(), INTERMEDIATE)[0]], table.label)
    return stored.with_headers(table.sam_headers)


def is_in_files(table: Table) -> bool:
    return bool(table.parquet_files or any(sample.sources for sample in table.samples() or ()))


def shared_samples(find: Callable[[], list[Sample]]) -> list[Sample]:
    """What `find` gives. With workers, one of them calls it, and stores what is not in files."""
    if not (workers := current_workers()):
        return find()
    folder = workers.scratch()

    def found() -> list[Sample]:
        samples = find()
        is_stored = all(sample.sources or sample.cuts for sample in samples)
        return samples if is_stored else _stored(samples, folder)

    return on_worker(found)


def cut_up(
    sample: Sample, count: int, order: Callable[[Table], Table] | None = None
) -> tuple[Sample, list[Table]]:
    """The sample as it can be cut, and its cuts. `order` sorts one not known to be sorted."""
    folder = required_workers().scratch()

    def cut() -> tuple[Sample, list[Table]]:
        own = sample
        if not own.cuts or (order and not own.table.is_sorted):
            table = order(own.table) if order else own.table
            [own] = _stored([Sample(own.name, table, own.size)], folder)
        return own, own.cuts(count) if own.cuts else [own.table]

    return on_worker(cut)


def required_workers() -> Workers:
    workers = current_workers()
    assert workers, "only an operation that runs on workers is divided"
    return workers


def _stored(samples: list[Sample], folder: Path) -> list[Sample]:
    """In one file, in which each sample has row groups of its own."""
    first = samples[0].table
    others = [field for field in first.schema if field.name != "sample"]
    schema = pa.schema([("sample", TEXT), *others])

    def batches() -> Batches:
        for sample in samples:
            for batch in sample.table.batches(schema.names[1:]):
                yield pa.record_batch([repeated(sample.name, len(batch)), *batch.columns], schema)

    table = Table.stream(schema, batches, is_sorted=first.is_sorted)
    stored = read_parquet([write_part(table, folder, INTERMEDIATE)[0]], first.label).samples()
    if stored is None:  # Parquet keeps no statistics of such values
        raise TableError(f"{first.label} has a sample name of thousands of letters; shorten it.")
    columns = first.columns
    by_name = {one.name: one.changed(lambda rows: rows.select(*columns)) for one in stored}
    nothing = Table.stream(first.schema, list, label=first.label)
    return [by_name.get(sample.name, Sample(sample.name, nothing, 0)) for sample in samples]

"""Copies samples to Parquet as they are: on threads, or on workers, a large one in cuts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from gfdb.core.errors import GfdbError
from gfdb.core.table import Batches, Sample, Table
from gfdb.core.workers import Workers, on_worker, using
from gfdb.store.parquet_writer import write_parquet
from gfdb.store.parts import join_parts, write_part
from gfdb.store.provenance import Provenance
from gfdb.store.samples import for_each_sample
from gfdb.store.spread import Piece, Spread, by_sample

Written = tuple[Path, int] | GfdbError  # a file and its number of rows, or why there is none


def write_samples(
    wanted: Sequence[tuple[Sample, Provenance]], folder: Path, workers: Workers | None
) -> Iterator[tuple[Sample, Written]]:
    """One file for each sample, as each is done. One that fails does not stop the others."""
    if workers:
        return _on_workers(wanted, folder, workers)
    plans = {one.name: (folder / str(n), own) for n, (one, own) in enumerate(wanted)}

    def write(sample: Sample) -> list[tuple[Sample, Written]]:
        file, provenance = plans[sample.name]
        try:
            return [(sample, (file, write_parquet(sample.table, file, provenance)))]
        except GfdbError as error:
            file.unlink(missing_ok=True)
            return [(sample, error)]

    return for_each_sample(write, [sample for sample, _ in wanted], "converting samples")


def _on_workers(
    wanted: Sequence[tuple[Sample, Provenance]], folder: Path, workers: Workers
) -> Iterator[tuple[Sample, Written]]:
    counts = workers.cuts_for([sample.size for sample, _ in wanted])
    with using(workers):
        cuts = [_cuts(one, count) for (one, _), count in zip(wanted, counts, strict=True)]
    owners = [at for at, own in enumerate(cuts) for _ in own]
    work = [
        partial(_attempt, partial(write_part, cut, folder, provenance))
        for own, (_, provenance) in zip(cuts, wanted, strict=True)
        for cut in own
    ]
    done: dict[int, dict[int, Written]] = defaultdict(dict)
    joins = []
    for number, written in workers.as_done(work, "converting samples"):
        at = owners[number]
        done[at][number] = written
        if len(done[at]) < len(cuts[at]):
            continue
        sample, provenance = wanted[at]
        own = [done[at][number] for number in sorted(done[at])]
        errors = [one for one in own if isinstance(one, GfdbError)]
        if errors or len(own) == 1:
            yield sample, (errors or own)[0]
        else:
            files, rows = zip(*cast(list[tuple[Path, int]], own), strict=True)
            join = partial(join_parts, list(files), sample.table, folder, provenance)
            joins.append((join, sample, sum(rows)))
    for number, file in workers.as_done([join for join, _, _ in joins], "joining") if joins else ():
        _, sample, total = joins[number]
        yield sample, (file, total)


def _attempt(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except GfdbError as error:
        return error


def _cuts(sample: Sample, count: int) -> list[Table]:
    if not sample.cuts or count == 1:
        return [sample.table]
    cuts = on_worker(partial(_attempt, partial(sample.cuts, count)))
    return [sample.table] if isinstance(cuts, GfdbError) else cuts  # which will fail in its turn


@dataclass(frozen=True)
class Pool:
    """The scan of files in which samples are mixed. They can still be cut, as if they were one."""

    rows: Sample

    def __call__(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        return self.rows.table.scan(columns)


def copied_by(workers: Workers, table: Table) -> Table:
    """The same table, as one that workers read and write."""

    def rows(samples: Sequence[Sample]) -> Batches:
        return (batch for sample in samples for batch in sample.table.batches())

    def divide(sample: Sample, count: int) -> list[Any]:
        return [cut.batches for cut in _cuts(sample, count)]

    def pieces() -> list[Piece]:
        tasks = [table.batches]
        if isinstance(table.scan, Pool):
            tasks = divide(table.scan.rows, *workers.cuts_for([table.scan.rows.size]))
        return [Piece(task, [*table.sam_headers]) for task in tasks]

    known = {"sam_headers": table.sam_headers, "is_sorted": table.is_sorted, "label": table.label}
    with using(workers):
        if not table.parquet_files and (samples := table.samples()):
            return by_sample(table.schema, rows, samples, divide, **known)
    return replace(table, scan=Spread(workers, table, pieces), samples=lambda: None)

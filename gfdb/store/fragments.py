"""Brings the mates of each pair together, whatever the order of the rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, lengths_of, read_only
from gfdb.core.engine import query
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.table import Table
from gfdb.kernels.arrays import Bytes, Flags, Ints
from gfdb.store.ordering import is_in_order, same_as_next
from gfdb.store.spill import rereadable

KEY = ("sample", "lane", "fragment", "mate")


class Fragments(NamedTuple):
    """Reads in which each pair is a first mate directly followed by its second."""

    reads: pa.RecordBatch
    first_mates: Ints


def fragments(reads: Table) -> Iterator[Fragments]:
    """Stream a reads table without parting a pair. A mate whose partner is gone stands alone."""
    key = _key_columns(reads)
    if not key:
        return (Fragments(batch, np.empty(0, np.int64)) for batch in reads.batches())
    reads, label = reads.require("reads", *key), reads.label
    if not reads.is_sorted and not is_in_order(reads := rereadable(reads), key[:-2], key[-2:]):
        reads = query(f"FROM reads ORDER BY {', '.join(key)}", reads=reads)
    return _paired(replace(reads, label=label), key)


def in_pair_order(reads: Table) -> Table:
    """The rows as `fragments` gives them, which it need not check again."""
    return Table.stream(
        reads.schema, lambda: (some.reads for some in fragments(reads)), is_sorted=True
    )


def filter_fragments(
    reads: Table,
    judge: Callable[[pa.RecordBatch], tuple[pa.RecordBatch, Flags]],
    combine: Callable[[Flags, Flags], Flags],
) -> Table:
    """Keep the reads that pass. `judge` may change them too; `combine` decides for a pair."""

    def keep(some: Fragments) -> pa.RecordBatch:
        batch, passes = judge(some.reads)
        firsts, seconds = some.first_mates, some.first_mates + 1
        passes[firsts] = passes[seconds] = combine(passes[firsts], passes[seconds])
        return batch if passes.all() else batch.filter(passes)

    schema = reads.require("reads", *_key_columns(reads)).schema
    return Table.stream(schema, lambda: parallel_map(keep, fragments(reads)), label=reads.label)


def _key_columns(reads: Table) -> list[str]:
    """The columns of the key that a table has; none if its reads are all single."""
    if "mate" in reads.columns and "fragment" not in reads.columns:
        raise TableError(f"{reads.label} has mate but not fragment; pairing needs both columns.")
    return [name for name in KEY if name in reads.columns and "mate" in reads.columns]


def are_mates(text: Bytes, names: Ints, mate_text: Bytes, mate_names: Ints) -> Flags:
    """Compare names, given as a row of starts and a row of lengths, ignoring `/1` and `.2`."""
    from gfdb.kernels.formats.mates import match_names

    matches = np.empty(names.shape[1], np.bool_)
    match_names(
        read_only(text), read_only(names), read_only(mate_text), read_only(mate_names), matches
    )
    return matches


def _paired(reads: Table, key: list[str]) -> Iterator[Fragments]:
    held = None  # a batch's last fragment waits, as it may go on in the next batch
    for batch in reads.batches():
        if held is not None:
            goes_on = all(held[name][0] == batch[name][0] for name in key[:-1])
            if goes_on:
                batch = pa.concat_batches([held, batch])
            else:
                yield _checked(held, key, reads.label)
        tail = batch.slice(max(len(batch) - 3, 0))
        kept = 1 + int(np.cumprod(same_as_next(tail, key[:-1])[::-1]).sum())
        held = batch.slice(len(batch) - kept)
        if kept < len(batch):
            yield _checked(batch.slice(0, len(batch) - kept), key, reads.label)
        elif kept > 2:
            _checked(held, key, reads.label)
    if held is not None:
        yield _checked(held, key, reads.label)


def _checked(batch: pa.RecordBatch, key: list[str], label: str) -> Fragments:
    def refuse(row: int, problem: str) -> TableError:
        place = ", ".join(f"{name} {batch[name][row].as_py()}" for name in key[:-1])
        return TableError(f"{label}: {place} {problem}. Give each source its own sample or lane.")

    firsts = np.flatnonzero(same_as_next(batch, key[:-1]))
    mates = batch["mate"].to_numpy()
    for row in firsts[(mates[firsts] != 1) | (mates[firsts + 1] != 2)][:1]:
        raise refuse(row, f"is repeated (as mate {mates[row]} and mate {mates[row + 1]})")
    if len(firsts) and "name" in batch.schema.names and batch["name"].type == pa.large_string():
        text = as_text(batch["name"])
        spans = np.stack([text.offsets[:-1], lengths_of(text)])
        matches = are_mates(text.data, spans[:, firsts], text.data, spans[:, firsts + 1])
        for row in firsts[~matches][:1]:
            raise refuse(
                row, f"pairs reads named {batch['name'][row]} and {batch['name'][row + 1]}"
            )
    return Fragments(batch, firsts)

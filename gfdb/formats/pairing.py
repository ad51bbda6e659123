"""Walks the blocks of a FASTQ file, or of two, in step, and checks that mates match."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gfdb.core.errors import FormatError
from gfdb.formats.blocks import Block
from gfdb.formats.files import shown
from gfdb.kernels.arrays import Flags
from gfdb.store.fragments import are_mates

Mates = tuple[Block, ...]  # one block of single reads, or two whose records pair up

TRIAL_PAIRS = 4
_NOT_MATES = "If these are not mates, say what they are in a sample sheet (--sheet)."
_NOT_INTERLEAVED = "If the file is not interleaved, set interleaved=false."


def two_files(paths: tuple[Path, ...], streams: list[Iterator[Block]]) -> Iterator[Mates]:
    first, second = next(streams[0], None), next(streams[1], None)
    while first and second:
        count = min(first.records, second.records)
        yield first.part(0, count), second.part(0, count)
        first = first.part(count) if count < first.records else next(streams[0], None)
        second = second.part(count) if count < second.records else next(streams[1], None)
    if extra := first or second:
        raise FormatError(
            f"{shown(paths[1] if first else paths[0])} ends early: it has no mate for read "
            f"{extra.name(0)!r} ({extra.place(0)}). {_NOT_MATES}"
        )


def one_file(blocks: Iterator[Block], interleaved: bool | None) -> Iterator[Mates]:
    """Single reads, or interleaved pairs: as told, or else as the first names show."""
    head: list[Block] = []
    while sum(block.records for block in head) <= 2 * TRIAL_PAIRS and (block := next(blocks, None)):
        head.append(block)
    if interleaved is None:
        interleaved = _looks_interleaved(head)
    blocks = itertools.chain(head, blocks)
    return _alternating(blocks) if interleaved else ((block,) for block in blocks)


def check_mates(mates: Mates) -> None:
    if len(mates) == 2 and not (matches := _match(*mates)).all():
        record, (first, second) = int(matches.argmin()), mates
        raise FormatError(
            f"{first.place(record)}: read {first.name(record)!r} is paired with "
            f"{second.name(record)!r} ({second.place(record)}); the mates are out of step. "
            + (_NOT_INTERLEAVED if first.path == second.path else _NOT_MATES)
        )


def _match(first: Block, second: Block) -> Flags:
    return are_mates(first.text, first.spans[:2], second.text, second.spans[:2])


def _looks_interleaved(head: list[Block]) -> bool:
    singles = (block.part(record, record + 1) for block in head for record in range(block.records))
    reads = list(itertools.islice(singles, 2 * TRIAL_PAIRS))
    if len(reads) < 2:
        return False
    names = [read.name(0) for read in reads]
    if len(reads) == 2 and names[0].count(".") == 1 and names[0].endswith(".1"):
        return False  # an archive's first two spots
    neighbours = np.concatenate([_match(a, b) for a, b in itertools.pairwise(reads)])
    # Where every read has one name, the names tell nothing.
    in_twos = neighbours[::2].all() and (len(reads) == 2 or not neighbours[1::2].all())
    is_cut = len(reads) % 2 == 1 and not names[0].endswith("/1")
    return bool(in_twos and not is_cut)


def _alternating(blocks: Iterator[Block]) -> Iterator[Mates]:
    waiting = None  # a first mate that ended its block
    for block in blocks:
        if waiting:
            yield waiting, block.part(0, 1)
            block = block.part(1)
        even = block.records // 2 * 2
        if even:
            yield block.part(0, even, 2), block.part(1, even, 2)
        waiting = block.part(even) if even < block.records else None
    if waiting:
        raise FormatError(
            f"{waiting.place(0)}: the last read, {waiting.name(0)!r}, has no mate. "
            + _NOT_INTERLEAVED
        )

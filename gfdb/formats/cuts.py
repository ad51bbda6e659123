"""Cuts a sample's files into runs, for workers.

Where a record starts is sure only to one who has read those before it. So a cut passes over its
file's earlier records, but makes no rows of them.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from gfdb.core.executor import thread_limit
from gfdb.formats.files import file_size

MOST_CUTS = 8  # of a file; with more, reading up to the last one takes all the time
BLOCKS_JUDGED = 16
WHOLE = range(sys.maxsize)


def runs[Source](
    sources: Sequence[Source], sizes: Sequence[int], count: int, length: Callable[[Source], int]
) -> Iterator[tuple[Source, range]]:
    """About `count` in all. They cover each source, however far off its `length` may be."""
    total = max(sum(sizes), 1)
    for source, size in zip(sources, sizes, strict=True):
        own = min(round(count * size / total), MOST_CUTS)
        units = length(source) if own > 1 else 0
        starts = sorted({0, *(units * share // own for share in range(own))})
        for start, stop in itertools.pairwise([*starts, WHOLE.stop]):
            yield source, range(start, stop)


def estimated_length(file: Path, blocks: Iterable[tuple[int, int]]) -> int:
    """Each block is given as its length, and how far into the file it reaches."""
    with thread_limit(1):  # threads read ahead
        first = list(itertools.islice(blocks, BLOCKS_JUDGED))
    reach = max((reach for _, reach in first), default=0)
    return sum(length for length, _ in first) * file_size(file) // max(reach, 1)

"""A sample's reads, and the runs in which they follow a graph."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.assembly.graph import Graph
from gfdb.core.columns import as_text, from_numbers, from_text, read_only, slices
from gfdb.core.executor import parallel_map
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Table
from gfdb.core.tasks import once
from gfdb.core.workers import in_runs
from gfdb.index.alphabets import BASES_OR_N, translated
from gfdb.kernels.arrays import Flags, Ints, Text
from gfdb.kernels.assembly import read_runs
from gfdb.kernels.kmer_tables.rolling import build_set
from gfdb.kmer_tables.extraction import extract
from gfdb.sequence.bases import check_nucleotides
from gfdb.store.fragments import KEY, Fragments, fragments
from gfdb.store.spill import spool

Shares = Sequence[Callable[[], Table]]  # of a sample's reads, each as `kept_for_rounds` gives it

# Letters that only proteins have become 0, and all others that are no base become N.
_LETTERS = np.where(BASES_OR_N, BASES_OR_N, np.uint8(ord("N")))
_LETTERS[list(b"EFILPQefilpq")] = 0
READS = pa.schema({"sequence": TEXT, "has_mate": pa.int8()})


class Runs(NamedTuple):
    """Stretches of some reads that each lie in one side. Starts and lengths count k-mers."""

    reads: Text
    has_mate: Flags  # whether the next read is its second mate
    read: Ints
    start: Ints
    length: Ints
    side: Ints
    offset: Ints  # into the side

    @property
    def goes_on(self) -> Flags:
        """Whether each run but the last leads straight into the next."""
        is_adjacent = self.start[:-1] + self.length[:-1] == self.start[1:]
        return np.asarray(is_adjacent & (self.read[:-1] == self.read[1:]))

    def stretches(self, reads: Ints, starts: Ints, stops: Ints) -> pa.Array:
        return slices(self.reads.data, self.reads.offsets[reads] + starts, stops - starts)


def kept_for_rounds(reads: Table) -> Table:
    """Reads in upper case and with their mates, in memory or spilled."""

    def prepare(some: Fragments) -> pa.RecordBatch:
        data, offsets = as_text(some.reads["sequence"])
        has_mate = np.zeros(len(some.reads), np.int8)
        has_mate[some.first_mates] = 1
        if not (letters := translated(data, read_only(_LETTERS))).all():
            check_nucleotides(some.reads["sequence"], "assemble")
        return pa.record_batch([from_text(letters, offsets), from_numbers(has_mate)], READS)

    def batches() -> Batches:
        keyed = reads.select("sequence", *(name for name in KEY if name in reads.columns))
        return parallel_map(prepare, fragments(keyed))

    return spool(Table.stream(READS, batches))


def as_single_reads(sequences: pa.Array) -> Batches:
    return Table.of([sequences, from_numbers(np.zeros(len(sequences), np.int8))], READS).batches()


class Threader:
    """An index of a graph's k-mers."""

    def __init__(self, graph: Graph) -> None:
        self._lookup = once(partial(_indexed, graph), is_kept=False)

    def over[Result](self, work: Callable[[Runs], Result], reads: Shares) -> Iterable[Result]:
        """As `map`, on the workers if there are any."""

        def follow(shares: Shares) -> Iterator[Result]:
            return self.map(work, (batch for share in shares for batch in share().batches()))

        return in_runs(follow, reads, "following reads")

    def map[Result](
        self, work: Callable[[Runs], Result], reads: Iterable[pa.RecordBatch]
    ) -> Iterator[Result]:
        lookup = self._lookup()

        def thread(batch: pa.RecordBatch) -> Result:
            text = as_text(batch["sequence"])
            runs = np.ascontiguousarray(read_runs.thread_reads(lookup, text).T)
            return work(Runs(text, batch["has_mate"].to_numpy().view(np.bool_), *runs))

        return parallel_map(thread, reads)


def _indexed(graph: Graph) -> read_runs.Lookup:
    kmers, bounds, _ = extract(graph.sequences, graph.k, True)
    return read_runs.Lookup(graph.k, kmers, build_set(kmers), bounds, *graph.letters)

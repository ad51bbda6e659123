"""Mapping reads to a reference."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple, get_args

import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map
from gfdb.core.parameters import Fraction, Seed
from gfdb.core.sam_headers import header_for
from gfdb.core.table import DEFAULT_SAMPLE, Batches, Queries, Sample, Sequences, Table
from gfdb.core.tasks import once
from gfdb.core.workers import on_worker
from gfdb.kernels.mapping.pairing import Choice
from gfdb.mapping.head_start import start_compiling_aligner
from gfdb.mapping.long_reads import place_long_reads
from gfdb.mapping.pieces import Piece, is_long, lanes_of, resized, with_reads_columns
from gfdb.mapping.placed import Placed
from gfdb.mapping.records import mapping_rows, mappings_schema
from gfdb.mapping.reference import Reference, SeedIndex, open_reference
from gfdb.mapping.short_reads import chance_score, learn_inserts, place_short_reads
from gfdb.store.fragments import in_pair_order
from gfdb.store.samples import for_each_sample, samples_of
from gfdb.store.spread import by_sample, cut_up, shared_samples

Multi = Literal["random", "first", "all", "none"]

LETTERS_WITH_ALL_PLACES = 200_000  # of a piece whose reads may each give a thousand rows


class Task(NamedTuple):
    place: Callable[[Piece], Placed]
    piece: Piece


@operation(spreads=True)
def map_reads(
    reads: Queries,
    reference: Sequences,
    *,
    index: SeedIndex | None = None,
    multi: Multi = "random",
    min_identity: Fraction = 0.0,
    long: bool | None = None,
    seed: Seed = 0,
) -> Table:
    """Map short or long reads, single or paired, to a reference. Unmapped reads keep their row.

    Insert sizes are learnt from each lane's first pairs. Reads stream, and their further columns
    are kept. The reference and its index take about 4 bytes a base.

    Args:
        reads: Reads, any sequences, or strings of bases.
        reference: DNA or RNA sequences with distinct names.
        index: The stored `index_reference` of this reference; by default it is built anew.
        multi: For a read with several equal places: one at `random`, or the `first`, with MAPQ 0;
            `all`, the others as secondary records; or `none`, which leaves it unmapped.
        min_identity: Drop places where a smaller share of the alignment's columns match.
        long: Whether reads are long and noisy, as Nanopore's and PacBio's, and may be split into
            supplementary records. By default, each lane's read lengths decide.
        seed: With each read's name and bases, it seeds the random choice.

    Example:
        map_reads(reads, genome)
    """
    reads = with_reads_columns(reads)

    @once
    def target() -> Reference:
        start_compiling_aligner()
        return open_reference(reference, index)

    def rows(task: Task) -> pa.RecordBatch:
        return mapping_rows(task.piece, task.place(task.piece), target())

    def mapped(reads: Table, lane: Callable[[str], Table] | None = None) -> Batches:
        choice = Choice(get_args(Multi).index(multi), seed, min_identity, chance_score(target()))
        tasks = mapping_tasks(reads, target(), choice, long, lane)
        return parallel_map(rows, _smaller(tasks) if multi == "all" else tasks)

    def divide(sample: Sample, tasks: int) -> list[Callable[[], Batches]]:
        whole, cuts = cut_up(sample, tasks, in_pair_order)
        return [partial(mapped, cut, whole.lane) for cut in cuts]

    header = on_worker(lambda: header_for(target().lengths))
    samples = shared_samples(lambda: samples_of(reads, reads.columns))
    names = [sample.name for sample in samples] or [DEFAULT_SAMPLE]
    work = partial(for_each_sample, lambda sample: mapped(sample.table), doing="mapping samples")
    schema = mappings_schema(reads.schema)
    return by_sample(schema, work, samples, divide, sam_headers=dict.fromkeys(names, header))


def mapping_tasks(
    reads: Table,
    reference: Reference,
    choice: Choice,
    long: bool | None,
    lane: Callable[[str], Table] | None = None,
) -> Iterator[Task]:
    """A sample's pieces, each with the function that suits the first reads of its lane.

    If `reads` are only a cut of the sample, `lane` gives each lane from its start.
    """
    for pieces in lanes_of(reads):
        first = next(pieces)
        lead = next(next(lanes_of(lane(first.rows["lane"][0].as_py())))) if lane else first
        if is_long(lead) if long is None else long:
            place = partial(place_long_reads, reference=reference, choice=choice)
        else:
            inserts = learn_inserts(lead, reference)
            place = partial(place_short_reads, reference=reference, inserts=inserts, choice=choice)
        yield from (Task(place, piece) for piece in itertools.chain([first], pieces))


def _smaller(tasks: Iterator[Task]) -> Iterator[Task]:
    for place, piece in tasks:
        yield from (Task(place, part) for part in resized([piece], LETTERS_WITH_ALL_PLACES))

"""Counts along the reference, window by window, from one sample's rows in any order.

A first pass finds where mates overlap. A second turns each read into events, which are sorted
into windows and added up there.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, lengths_of, read_only
from gfdb.core.errors import TableError
from gfdb.core.executor import for_each, parallel_map
from gfdb.core.memory import scratch
from gfdb.core.table import Sample, Table
from gfdb.kernels import sam_flags
from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.mapping_tables import events as channels
from gfdb.kernels.mapping_tables import pileup
from gfdb.kernels.mapping_tables.cigars import DELETION, INSERTION, KIND_MASK, Cigars
from gfdb.kernels.mapping_tables.events import PIECE_BITS, POSITION_SHIFT, block_events, tally
from gfdb.kernels.mapping_tables.fragments import KEY, RANK_BITS, SPAN, clip_overlaps
from gfdb.kernels.mapping_tables.indels import INDEL, find_indels
from gfdb.mapping_tables.genome import Genome, Places, genomes, plain_letters
from gfdb.mapping_tables.rows import (
    blocks_of,
    cigars_of,
    fragment_keys,
    integers,
    mapping_samples,
    numbered,
)
from gfdb.mapping_tables.shuffle import ByFragment, ByWindow
from gfdb.store.samples import for_each_sample
from gfdb.store.spill import rereadable

EVENT = np.dtype([KEY])
PLACE_COLUMNS = ("flag", "chrom", "start")
MATE_COLUMNS = ("fragment", "stop", "mate_chrom", "mate_start")
BASE_COLUMNS = ("cigar", "mapq", "sequence", "quality")
MOST_ROWS, LONGEST_SPAN = (1 << 32) - 1, (1 << 31) - 1
MOST_UNSORTED_ROWS = 100  # of one fragment, since the kernel sorts them by insertion


class Filters(NamedTuple):
    min_mapq: int
    merge_mates: bool
    min_base_quality: int | None = None  # none where only the depth is wanted


class Window(NamedTuple):
    """`counts[channel, offset]` is valid until this thread's next window."""

    places: range
    counts: Array
    reference: Bytes
    indels: Array


class Pile:
    def __init__(self, sample: Sample, genome: Genome, filters: Filters) -> None:
        self.name, self.genome, self._filters = sample.name, genome, filters
        self._rows = rereadable(sample.table)
        self._place_columns = [*PLACE_COLUMNS, *["mapq"] * (filters.min_mapq > 0)]
        self._events = ByWindow(EVENT, genome.size, POSITION_SHIFT)
        self._clips = self._find_overlaps() if filters.merge_mates else None

    def depths[Result](self, work: Callable[[range, Array], Result]) -> Iterator[Result]:
        """Give `work` each window's places and depths, in order."""

        def add(numbered_batch: tuple[int, pa.RecordBatch]) -> None:
            places, firsts, cigars = self._alignments(*numbered_batch)
            rows, starts, ends = blocks_of(cigars, places.starts)
            events = self._room(cigars, places, 0)
            count = block_events(rows, starts, ends, firsts, places.limits, events)
            self._events.add(events[:count].view(EVENT))

        for_each(add, numbered(self._rows, [*self._place_columns, "cigar"]))
        return parallel_map(lambda span: work(span, self._tally(span, 1)[0, :-1]), self._windows)

    def bases[Result](
        self, work: Callable[[Window], Result], with_indels: bool
    ) -> Iterator[Result]:
        """Give `work` each window's counts of all channels, in order."""
        reference = self._painted() if self.genome.letters is None else self.genome.letters
        indels, least = ByWindow(INDEL, self.genome.size), self._filters.min_base_quality or 0

        def add(numbered_batch: tuple[int, pa.RecordBatch]) -> None:
            reads, places = self._reads(*numbered_batch)
            events = self._room(reads.cigars, places, len(reads.sequence.data))
            count = pileup.pileup_events(reads, reference, least, events)
            self._events.add(events[:count].view(EVENT))
            if with_indels:
                kinds = reads.cigars.operations & KIND_MASK
                found = np.zeros(
                    np.count_nonzero((kinds == INSERTION) | (kinds == DELETION)), INDEL
                )
                indels.add(found[: find_indels(reads, places.origins, reference, found)])

        def step(span: range) -> Result:
            counts, letters = (
                self._tally(span, channels.CHANNELS),
                reference[span.start : span.stop],
            )
            pileup.add_reference_bases(counts, letters)
            return work(Window(span, counts, letters, indels.take(span)))

        for_each(add, self._base_batches())
        return parallel_map(step, self._windows)

    @property
    def _windows(self) -> list[range]:
        return self._events.windows

    def _base_batches(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        return numbered(self._rows, [*PLACE_COLUMNS, *BASE_COLUMNS])

    def _place(self, batch: pa.RecordBatch) -> Places:
        return self.genome.place(batch, self._filters.min_mapq, self._rows.label)

    def _find_overlaps(self) -> Array | None:
        """For each row, how many of its first positions its mate covers."""
        flags = (integers(batch[0]) for batch in self._rows.batches(["flag"]))
        if not any((some & sam_flags.PAIRED).any() for some in flags):
            return None
        for missing in [name for name in MATE_COLUMNS if name not in self._rows.columns][:1]:
            raise TableError(
                f"{self._rows.label} has pairs but no column {missing}, which finding their "
                "overlaps needs. Keep the column, or set merge_mates to false."
            )
        spans = ByFragment(SPAN)

        def add(numbered_batch: tuple[int, pa.RecordBatch]) -> int:
            first, batch = numbered_batch
            if first + len(batch) > MOST_ROWS:
                raise TableError(f"sample {self.name} has over {MOST_ROWS:,} rows; split it.")
            spans.add(self._spans(first, batch))
            return len(batch)

        batches = numbered(self._rows, [*self._place_columns, *MATE_COLUMNS, "lane"])
        clips = np.zeros(sum(parallel_map(add, batches)), np.int32)

        def clip(records: Array, offsets: Ints) -> None:
            if (sizes := np.diff(offsets)).max() > MOST_UNSORTED_ROWS:
                groups = np.repeat(offsets[:-1], sizes)
                records = records[np.lexsort((records["span"], records["rank"], groups))]
            clip_overlaps(records, offsets, clips)

        list(spans.map(clip))
        return clips

    def _spans(self, first: int, batch: pa.RecordBatch) -> Array:
        places, flags = self._place(batch), integers(batch["flag"])
        stops, mate_starts = integers(batch["stop"]), integers(batch["mate_start"])
        is_beside = self.genome.numbers(batch["mate_chrom"]) == places.chroms
        waits = (mate_starts == 0) | (is_beside & (mate_starts <= stops + 1))
        order = (flags & sam_flags.REVERSE) >> 2 | (flags & sam_flags.SECOND_MATE) >> 6
        ends = np.minimum(places.origins + stops, places.limits)
        spans = scratch("spans", len(batch), SPAN)
        spans["key"][:, 0] = fragment_keys(batch)
        spans["rank"] = places.starts << RANK_BITS | (order | waits)
        spans["span"] = np.clip(ends - places.starts, 0, LONGEST_SPAN)
        spans["row"] = np.arange(first, first + len(batch), dtype=np.uint32)
        pairing = flags & (sam_flags.PAIRED | sam_flags.MATE_UNMAPPED)
        has_mate = (pairing == sam_flags.PAIRED) & (places.starts >= 0)
        return spans if has_mate.all() else spans.take(np.flatnonzero(has_mate))

    def _alignments(self, first: int, batch: pa.RecordBatch) -> tuple[Places, Ints, Cigars]:
        """The rows' places, their first positions that count, and their CIGARs."""
        places = self._place(batch)
        clips = 0 if self._clips is None else self._clips[first : first + len(batch)]
        return places, read_only(places.starts + clips), cigars_of(batch, self._rows.label)

    def _reads(self, first: int, batch: pa.RecordBatch) -> tuple[pileup.Reads, Places]:
        places, firsts, cigars = self._alignments(first, batch)
        sequence, quality = as_text(batch["sequence"]), as_text(batch["quality"])
        bases, scores = lengths_of(sequence), lengths_of(quality)
        counts = (places.starts >= 0) & (bases > 0) & (cigars.spans > 0)
        is_odd = (bases != cigars.lengths) | ((scores != bases) & (scores > 0))
        for row in np.flatnonzero(counts & is_odd)[:1]:
            raise TableError(
                f"{self._rows.label}: the read at {batch['chrom'][row]}:{batch['start'][row]} has "
                f"{bases[row]} bases and {scores[row]} qualities, and its CIGAR asks for "
                f"{cigars.lengths[row]}. Map the reads again after changing them."
            )
        starts = read_only(np.where(counts, places.starts, -1))
        strands = read_only((integers(batch["flag"]) & sam_flags.REVERSE > 0).astype(np.int64))
        mapqs = read_only(integers(batch["mapq"]).astype(np.int64))
        reads = starts, firsts, places.limits, strands, mapqs, cigars, sequence, quality
        return pileup.Reads(*reads), places

    def _painted(self) -> Bytes:
        """Any letters serve as a reference; those that most reads have make the fewest events."""
        letters = np.zeros(self.genome.size, np.uint8)
        for_each(
            lambda some: pileup.paint_reference(self._reads(*some)[0], letters),
            self._base_batches(),
        )
        return np.frombuffer(plain_letters(letters), np.uint8)

    def _room(self, cigars: Cigars, places: Places, points: int) -> Ints:
        """Space for events. An operation or a core makes one for each piece that it touches."""
        spans = np.minimum(cigars.spans, places.limits - places.origins)
        pieces = len(cigars.operations) + len(spans) + (int(spans.sum()) >> PIECE_BITS) + 1
        return scratch("events", points + 2 * pieces, np.int64)

    def _tally(self, span: range, rows: int) -> Array:
        def tallied(events: Array, purpose: str) -> Array:
            counts = scratch(purpose, rows * (len(span) + 1), np.int32).reshape(rows, -1)
            counts.fill(0)
            tally(events.view(np.int64), span.start, counts)
            return counts

        pieces = self._events.pieces(span)
        counts = tallied(next(pieces), "counts")
        for events in pieces:
            counts += tallied(events, "more_counts")
        return counts


def for_each_pile(
    schema: pa.Schema,
    work: Callable[[Pile], Iterator[pa.RecordBatch | None]],
    mappings: Table,
    reference: Table | None,
    filters: Filters,
) -> Table:
    """A table of what `work` makes from each sample's pile."""
    has_bases = filters.min_base_quality is not None
    needed = [*PLACE_COLUMNS, *(BASE_COLUMNS if has_bases else ["cigar"])]
    optional = [*MATE_COLUMNS, "lane"] if filters.merge_mates else []
    samples = mapping_samples(mappings, needed + ["mapq"] * (filters.min_mapq > 0), optional)
    genome_of = genomes(mappings, reference, has_bases)
    for sample in samples:
        genome_of(sample.name)  # refuse before any work is done

    def batches(sample: Sample) -> Iterator[pa.RecordBatch]:
        made = work(Pile(sample, genome_of(sample.name), filters))
        return (batch for batch in made if batch is not None)

    # A sample's result grows with the genome, however few its rows are.
    sized = [s._replace(size=s.size + 32 * genome_of(s.name).size) for s in samples]
    return Table.stream(schema, lambda: for_each_sample(batches, sized, "piling up reads"))

"""Transcript counts from reads."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import offsets_of, repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import log
from gfdb.core.executor import parallel_map
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Queries, Sample, Sequences, Table
from gfdb.index.results import spread
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.mapping.abundance import share_out
from gfdb.kernels.mapping.pairing import ALL, Choice
from gfdb.kernels.sam_flags import PROPER_PAIR, REVERSE, SUPPLEMENTARY
from gfdb.mapping.head_start import start_compiling_aligner
from gfdb.mapping.mapper import Task, mapping_tasks
from gfdb.mapping.pieces import is_long, with_reads_columns
from gfdb.mapping.reference import SeedIndex, open_reference
from gfdb.mapping.short_reads import LEAST_PAIRS, chance_score, insert_sizes
from gfdb.store.samples import for_each_sample, samples_of

SCHEMA = pa.schema(
    {"sample": TEXT, "feature": TEXT, "value": pa.float64(), "tpm": pa.float64()}
    | {"length": pa.int64(), "effective_length": pa.float64()}
)
LONGEST_FRAGMENT = 2000
FRAGMENT_SPREAD = 0.15  # the deviation of single reads' fragments, as a share of their mean
LEVELS = 16  # a weight is kept as its halvings below the fragment's best; smaller ones are dropped
MERGED_AT_ONCE = 64


class Classes(NamedTuple):
    """Fragments that fit the same transcripts alike; an entry is `transcript * LEVELS + level`."""

    entries: Ints
    widths: Ints  # each class's number of entries
    sizes: Floats  # and of fragments

    @classmethod
    def merged(cls, parts: list[Classes]) -> Classes:
        """Equal classes are told by a 64-bit hash."""
        entries, widths, sizes = map(np.concatenate, zip(*parts, strict=True))
        offsets, hashes = offsets_of(widths), entries.view(np.uint64) + np.uint64(1)
        for _ in range(3):
            hashes = (hashes ^ hashes >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        sums = np.add.reduceat(hashes, offsets[:-1])
        _, firsts, classes = np.unique(sums, return_index=True, return_inverse=True)
        owners, numbers = spread(widths[firsts])
        return cls(
            entries[offsets[firsts][owners] + numbers],
            widths[firsts],
            np.bincount(classes, sizes).astype(float),
        )


class Library(NamedTuple):
    stranded: str
    insert_size: int
    starts: Ints  # of the transcripts


class Evidence(NamedTuple):
    classes: Classes
    inserts: Ints  # how many proper pairs have each size
    fragments: int
    are_long: bool


@operation()
def quantify(
    reads: Queries,
    transcripts: Sequences,
    *,
    index: SeedIndex | None = None,
    stranded: Literal["no", "forward", "reverse"] = "no",
    insert_size: Count = 200,
) -> Table:
    """Estimate each transcript's fragments and TPM in each sample, zeros included.

    The result is a matrix: `feature` is the transcript, and `value` its fragments. Reads are
    mapped, and those that fit several transcripts are shared out by expectation-maximisation.
    `effective_length` is the number of places at which a fragment can start; a long read is taken
    for a whole molecule. No bias of sequence or position is corrected.

    Args:
        reads: RNA-seq reads, single or paired.
        transcripts: The cDNA sequences, with distinct names.
        index: Their stored `index_reference`.
        stranded: `forward` if single reads and first mates lie on their transcript's strand, and
            `reverse` if on the other.
        insert_size: The mean length of the fragments, if there are no pairs to learn it from;
            short, since RNA is cut finer than DNA.

    Example:
        quantify(reads, genes)
    """
    start_compiling_aligner()
    reads, target = with_reads_columns(reads), open_reference(transcripts, index)
    choice, lengths = Choice(ALL, 0, 0.0, chance_score(target)), np.diff(target.genome.starts)
    library = Library(stranded, insert_size, target.genome.starts)

    def quantify_sample(sample: Sample) -> Batches:
        found: list[Evidence] = []
        tasks = mapping_tasks(sample.table, target, choice, None)
        for evidence in parallel_map(partial(_evidence, library), tasks):
            found.append(evidence)
            found = [_joined(found)] if len(found) > MERGED_AT_ONCE else found
        if not found:
            return
        evidence = _joined(found)
        effective = _effective_lengths(lengths, evidence, insert_size)
        counts = _counts(evidence.classes, effective)
        log.info(f"{sample.name}: {counts.sum():,.0f} of {evidence.fragments:,} fragments mapped.")
        tpm = 1e6 * counts / effective / ((counts / effective).sum() or 1)
        names = repeated(sample.name, len(lengths)), target.names
        yield pa.record_batch([*names, counts, tpm, lengths, effective], SCHEMA)

    samples = samples_of(reads, reads.columns)
    return Table.stream(SCHEMA, lambda: for_each_sample(quantify_sample, samples, "quantifying"))


def _evidence(library: Library, task: Task) -> Evidence:
    """A pair's weights are those of its first mate that has any, as they include the other's."""
    piece, places = task.piece, task.place(task.piece).places
    inserts = insert_sizes(places[places["flag"] & PROPER_PAIR > 0], piece)
    inserts = np.bincount(inserts.clip(1, LONGEST_FRAGMENT), minlength=LONGEST_FRAGMENT + 1)
    if not (piece.has_mate.any() or is_long(piece)):
        places["weight"] *= _chance_of_room(places, library)
    fits = (places["weight"] > 0) & (places["flag"] & SUPPLEMENTARY == 0)
    if library.stranded != "no":
        is_second = piece.rows["mate"].to_numpy()[places["read"]] == 2
        fits &= ((places["flag"] & REVERSE > 0) ^ is_second) == (library.stranded == "reverse")
    reads, weights, chroms = (places[name][fits] for name in ("read", "weight", "chrom"))
    best = np.zeros(len(piece.rows))
    np.maximum.at(best, reads, weights)
    is_spoken_for = np.roll(piece.has_mate & (best > 0), 1)
    levels = np.rint(np.log2(best[reads] / weights)).astype(np.int64)
    kept = (levels < LEVELS) & ~is_spoken_for[reads]
    widths = np.unique(reads[kept], return_counts=True)[1]
    entries = (chroms.astype(np.int64) * LEVELS + levels)[kept]
    classes = Classes.merged([Classes(entries, widths, np.ones(len(widths)))])
    return Evidence(classes, inserts, int((~piece.has_mate).sum()), is_long(piece))


def _chance_of_room(places: Array, library: Library) -> Floats:
    """That a single read's fragment ends within the transcript. Lengths may be off: never 0."""
    first, stop = library.starts[places["chrom"]], library.starts[places["chrom"] + 1]
    room = np.where(places["flag"] & REVERSE, places["stop"] - first, stop - places["start"])
    deviations = (room / library.insert_size - 1) / FRAGMENT_SPREAD
    return np.asarray(np.maximum(1 / (1 + np.exp(-1.7 * deviations)), 0.01))


def _joined(parts: list[Evidence]) -> Evidence:
    classes, inserts, fragments, are_long = zip(*parts, strict=True)
    return Evidence(
        Classes.merged(list(classes)), np.sum(inserts, axis=0), sum(fragments), all(are_long)
    )


def _effective_lengths(lengths: Ints, evidence: Evidence, usual: int) -> Floats:
    """The length less the mean of the fragments that it can hold, as in kallisto."""
    if evidence.are_long:
        return np.ones(len(lengths))
    sizes = np.arange(LONGEST_FRAGMENT + 1)
    counts: Array = evidence.inserts
    if counts.sum() < LEAST_PAIRS:
        counts = np.exp(-0.5 * ((sizes - usual) / (FRAGMENT_SPREAD * usual)) ** 2)
    means = np.cumsum(counts * sizes) / np.maximum(np.cumsum(counts), 1e-300)
    return np.asarray(np.maximum(lengths - means[lengths.clip(max=LONGEST_FRAGMENT)] + 1, 1))


def _counts(classes: Classes, effective: Floats) -> Floats:
    transcripts, levels = np.divmod(classes.entries, LEVELS)
    is_sure = classes.widths == 1
    of_sure = np.repeat(is_sure, classes.widths)
    sure = np.bincount(transcripts[of_sure], classes.sizes[is_sure], len(effective)).astype(float)
    weights = (0.5**levels / effective[transcripts])[~of_sure]
    offsets = offsets_of(classes.widths[~is_sure])
    return share_out(sure, offsets, transcripts[~of_sure], weights, classes.sizes[~is_sure])

"""Simulated sequencing."""

from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, from_text, lengths_of, offsets_of, repeated, slices
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, log
from gfdb.core.executor import parallel_map
from gfdb.core.parameters import Count, Natural, Seed, Within
from gfdb.core.progress import tracked
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Batches, Sample, Sequences, Table
from gfdb.kernels.arrays import Bytes, Flags, Ints, Text
from gfdb.sequence.bases import check_nucleotides, revcomp
from gfdb.simulate.randomness import Edits, apply_edits, generator, random_places
from gfdb.store.samples import for_each_sample, samples_of

TRUTH = {"true_chrom": TEXT, "true_start": pa.int64(), "true_stop": pa.int64(), "true_strand": TEXT}
SCHEMA = pa.schema([*kinds()["reads"].schema, *TRUTH.items(), ("errors", pa.int64())])
CHUNK_BASES = 1 << 21
LONG_LENGTH_SHAPE = 2  # of the gamma distribution that long reads' lengths follow
LONG_ERROR_KINDS = {0: 0.4, 1: 0.25, -1: 0.35}  # substitutions, insertions, deletions
# Scores relative to a run's typical one, and how common each is among good and wrong calls.
SCORE_STEPS = np.array([8, 5, 0, -5, -12])
SCORE_SHARES = np.array([0.55, 0.25, 0.12, 0.05, 0.03])


class Run(NamedTuple):
    length: int
    mates: int
    long: bool
    insert_size: int
    insert_sd: int
    error_rate: float


@operation()
def simulate_reads(
    sequences: Sequences,
    *,
    depth: Annotated[float, Within(0, 1_000_000)] = 30.0,
    length: Count | None = None,
    paired: bool | None = None,
    long: bool = False,
    insert_size: Count = 400,
    insert_sd: Natural = 50,
    error_rate: Annotated[float, Within(0, 0.3)] | None = None,
    seed: Seed = 0,
) -> Table:
    """Sequence each sample's genome: short reads, pairs, or long reads.

    `true_chrom`, `true_start`, `true_stop`, `true_strand` and `errors` say where each read came
    from and how many edits it got. Qualities are calibrated. Short reads have only substitutions;
    long reads have indels too.

    Args:
        sequences: The genomes, which are linear.
        depth: How often each base is read, on average.
        length: The read length: by default 150, or a mean of 10,000 for long reads.
        paired: Whether reads come in pairs that face each other; by default, short reads do.
        long: Make long reads of varying length.
        insert_size: The mean length of a pair's fragment.
        insert_sd: Its standard deviation.
        error_rate: The chance of an error at each base: by default 0.002, or 0.05 for long reads.
        seed: The random seed.

    Example:
        simulate_reads(genome, depth=5, length=100)
    """
    if long and paired:
        raise OptionError("long reads cannot be paired.")
    run = Run(
        length=length or (10_000 if long else 150),
        mates=1 if long or paired is False else 2,
        long=long,
        insert_size=insert_size,
        insert_sd=insert_sd,
        error_rate=(0.05 if long else 0.002) if error_rate is None else error_rate,
    )

    def sequence_sample(sample: Sample) -> Batches:
        genome = sample.table.select("name", "sequence").collect()
        genome = genome.sort_by([("name", "ascending"), ("sequence", "ascending")])
        names, text = genome["name"].combine_chunks(), genome["sequence"].combine_chunks()
        letters = check_nucleotides(text, "simulate_reads")
        sizes = lengths_of(letters)
        sizes[sizes < (1 if long else run.length)] = 0
        if len(sizes) and not sizes.any():
            log.warning(f"sample {sample.name} has no sequence as long as a read.")
        mean_read = np.minimum(sizes, run.length).clip(min=1)
        weights = depth * sizes / mean_read / run.mates
        fragments, step = round(weights.sum()), CHUNK_BASES // run.length + 1

        def chunk(first: int) -> pa.RecordBatch:
            random = generator(seed, "reads", sample.name, first)
            chroms = random.choice(
                len(sizes), min(step, fragments - first), p=weights / weights.sum()
            )
            fragment = np.repeat(np.arange(len(chroms)) + first + 1, run.mates)
            mate = np.tile(np.arange(run.mates, dtype=np.int8) + run.mates - 1, len(chroms))
            name = pc.binary_join_element_wise("read", pa.array(fragment).cast(pa.string()), "")
            keys = repeated(sample.name, len(mate)), repeated("1", len(mate)), fragment, mate
            labels = name.cast(TEXT), pa.nulls(len(mate), TEXT)
            return pa.record_batch(
                [*keys, *labels, *_reads(random, run, letters, names, chroms)], SCHEMA
            )

        firsts = range(0, fragments, step)
        return parallel_map(chunk, tracked(firsts, "simulating reads", len(firsts)))

    samples = samples_of(sequences.require("sequences", "name", "sequence"), ["name", "sequence"])
    return Table.stream(
        SCHEMA,
        lambda: for_each_sample(sequence_sample, samples, "simulating samples"),
        is_sorted=True,
    )


def _reads(
    random: np.random.Generator, run: Run, genome: Text, names: pa.Array, chroms: Ints
) -> list[pa.Array]:
    """The columns from `sequence` on, for one fragment from each of `chroms`."""
    starts, lengths, is_reverse = _place_reads(random, run, lengths_of(genome)[chroms])
    chroms = np.repeat(chroms, run.mates)
    forward = slices(genome.data, genome.offsets[chroms] + starts, lengths)
    perfect = as_text(pc.if_else(is_reverse, revcomp(forward), forward))
    edits = _draw_errors(random, run, perfect)
    edits_before = np.searchsorted(edits.places, perfect.offsets)
    shifts = offsets_of(edits.changes)
    offsets = perfect.offsets + shifts[edits_before]
    wrong = edits.places + shifts[:-1] + (edits.changes > 0)
    return [
        from_text(apply_edits(random, perfect.data, edits), offsets),
        from_text(_draw_qualities(random, run.error_rate, offsets[-1], wrong), offsets),
        names.take(chroms),
        starts + 1,
        starts + lengths,
        pa.array(["+", "-"], TEXT).take(is_reverse.view(np.int8)),
        np.diff(edits_before),
    ]


def _place_reads(random: np.random.Generator, run: Run, sizes: Ints) -> tuple[Ints, Ints, Flags]:
    """Each read's start from 0, its length, and whether it is on the reverse strand."""
    count = len(sizes)
    spans = np.full(count, run.length)
    if run.long:
        spans = (
            random.gamma(LONG_LENGTH_SHAPE, run.length / LONG_LENGTH_SHAPE, count).astype(int) + 1
        )
    elif run.mates == 2:
        spans = np.maximum(
            random.normal(run.insert_size, run.insert_sd, count).round().astype(int), spans
        )
    spans = np.minimum(spans, sizes)
    starts, is_reverse = random.integers(0, sizes - spans + 1), random.random(count) < 0.5
    if run.mates == 1:
        return starts, spans, is_reverse
    is_reverse = np.stack([is_reverse, ~is_reverse], axis=1).ravel()
    starts = np.repeat(starts, 2) + is_reverse * np.repeat(spans - run.length, 2)
    return starts, np.full(2 * count, run.length), is_reverse


def _draw_errors(random: np.random.Generator, run: Run, reads: Text) -> Edits:
    places = random_places(random, len(reads.data), run.error_rate)
    if not run.long:
        return Edits(places, np.zeros_like(places))
    changes = random.choice(list(LONG_ERROR_KINDS), len(places), p=list(LONG_ERROR_KINDS.values()))
    # A deletion takes the next base, which must be of this read and not edited itself.
    is_blocked = np.isin(places + 1, reads.offsets) | (np.diff(places, append=-1) == 1)
    return Edits(places, np.where((changes < 0) & is_blocked, 0, changes))


def _draw_qualities(random: np.random.Generator, rate: float, count: int, wrong: Ints) -> Bytes:
    """Scores whose error probabilities average `rate`, and that are honest about `wrong` bases."""
    blame = SCORE_SHARES * 10 ** (-SCORE_STEPS / 10)
    typical = -10 * np.log10(max(rate, 1e-4) / blame.sum())
    letters = (np.rint(typical + SCORE_STEPS).clip(1, 60) + 33).astype(np.uint8)
    by_percent = np.repeat(letters, np.rint(100 * SCORE_SHARES).astype(int))
    qualities: Bytes = by_percent[random.integers(0, 100, count, np.uint8)]
    qualities[wrong] = random.choice(letters, len(wrong), p=blame / blame.sum())
    return qualities

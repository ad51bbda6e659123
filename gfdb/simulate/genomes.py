"""Random genomes, and mutated copies of any."""

from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_text, offsets_of, repeated, slices
from gfdb.core.complements import COMPLEMENTS
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError
from gfdb.core.parameters import Count, Fraction, Natural, Seed, Within
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Sequences, Table
from gfdb.kernels.arrays import Bytes
from gfdb.sequence.bases import check_nucleotides
from gfdb.simulate.randomness import (
    Edits,
    apply_edits,
    draw_edits,
    generator,
    random_bases,
    random_places,
)

LONGEST_GENOME = 2_000_000_000
REPEATS = pa.schema(
    {"chrom": TEXT, "start": pa.int64(), "stop": pa.int64(), "strand": TEXT, "name": TEXT}
)
VARIANTS = pa.schema(
    {"sample": TEXT, "chrom": TEXT, "position": pa.int64(), "ref": TEXT, "alt": TEXT}
)


class SimulatedGenome(NamedTuple):
    sequences: Table
    repeats: Table


class Mutated(NamedTuple):
    sequences: Table
    variants: Table


@operation()
def simulate_genome(
    *,
    length: Annotated[int, Within(1, LONGEST_GENOME)] = 100_000,
    chromosomes: Count = 1,
    gc: Fraction = 0.5,
    repeats: Natural = 0,
    repeat_length: Count = 1000,
    repeat_copies: Count = 3,
    repeat_divergence: Fraction = 0.0,
    sample: str = "genome",
    seed: Seed = 0,
) -> SimulatedGenome:
    """Make a random genome, and the table of where its repeats lie.

    Args:
        length: The number of bases in all.
        chromosomes: How many sequences share them evenly.
        gc: The share of G and C.
        repeats: The number of repeat families.
        repeat_length: The length of each repeat.
        repeat_copies: How many copies each family has, on either strand and never overlapping.
        repeat_divergence: The share of each copy's bases that are substituted.
        sample: The sample's name.
        seed: The random seed.

    Example:
        simulate_genome(length=20000, repeats=2, repeat_length=300)
    """
    if chromosomes > length:
        raise OptionError(f"{length} bases cannot make {chromosomes} chromosomes.")
    random = generator(seed, "genome")
    letters = random_bases(random, length, gc)
    offsets = np.arange(chromosomes + 1) * length // chromosomes
    names = pa.array([f"chr{number + 1}" for number in range(chromosomes)], TEXT)

    slots = offsets_of(np.diff(offsets) // repeat_length)
    if (copies := repeats * repeat_copies) > slots[-1]:
        raise OptionError(f"{copies} repeats of {repeat_length} bases do not fit; raise length.")
    homes = np.searchsorted(slots, random.choice(slots[-1], copies, replace=False), "right") - 1
    families = random_bases(random, repeats * repeat_length, gc).reshape(repeats, repeat_length)
    family_of = iter(random.permutation(copies) // repeat_copies)
    truth = []
    for home, count in zip(*np.unique(homes, return_counts=True), strict=True):
        chromosome = letters[offsets[home] : offsets[home + 1]]
        gaps = np.sort(random.integers(0, len(chromosome) - count * repeat_length + 1, count))
        for start in gaps + repeat_length * np.arange(count):
            family, strand = next(family_of), random.choice(["+", "-"])
            places = random_places(random, repeat_length, repeat_divergence)
            copy = apply_edits(random, families[family], Edits(places, np.zeros_like(places)))
            stop = start + repeat_length
            chromosome[start:stop] = copy if strand == "+" else COMPLEMENTS[copy[::-1]]
            values = names[home].as_py(), start + 1, stop, str(strand), f"repeat{family + 1}"
            truth.append(dict(zip(REPEATS.names, values, strict=True)))

    columns = (
        repeated(sample, chromosomes),
        names,
        pa.nulls(chromosomes, TEXT),
        from_text(letters, offsets),
    )
    genome = Table.of(list(columns), kinds()["sequences"].schema)
    return SimulatedGenome(genome, Table.of(pa.Table.from_pylist(truth, REPEATS)))


@operation()
def mutate(
    sequences: Sequences,
    *,
    substitution_rate: Annotated[float, Within(0, 0.75)] = 0.001,
    indel_rate: Annotated[float, Within(0, 0.25)] = 0.0001,
    max_indel: Annotated[int, Within(1, 1_000_000)] = 10,
    seed: Seed = 0,
) -> Mutated:
    """Give sequences random substitutions and indels, and list those as variants.

    Variants are written as in VCF, on the old coordinates: an indel includes the base before it.
    They are not left-aligned.

    Args:
        sequences: DNA. Extra columns are kept.
        substitution_rate: The chance of a substitution at each base.
        indel_rate: The chance of an insertion or a deletion after each base.
        max_indel: The longest indel; each further base halves the chance.
        seed: The random seed.

    Example:
        mutate(genome, substitution_rate=0.01, seed=1)
    """
    rows = sequences.require("sequences", "sample", "name", "sequence").collect()
    mutated, variants = [], []
    for batch in rows.to_batches():
        data, offsets = check_nucleotides(batch["sequence"], "mutate")
        keys = zip(batch["sample"].to_pylist(), batch["name"].to_pylist(), strict=True)
        for row, (sample, name) in enumerate(keys):
            random = generator(seed, "mutate", sample, name)
            old = data[offsets[row] : offsets[row + 1]]
            edits = draw_edits(random, len(old), substitution_rate, indel_rate, max_indel)
            mutated.append(apply_edits(random, old, edits))
            variants.append(_variants(sample, name, old, mutated[-1], edits))
    letters = np.concatenate([np.empty(0, np.uint8), *mutated])
    column = from_text(letters, offsets_of(np.array([len(one) for one in mutated], np.int64)))
    rows = rows.set_column(rows.schema.get_field_index("sequence"), "sequence", column)
    return Mutated(Table.of(rows), Table.of(pa.Table.from_batches(variants, VARIANTS)))


def _variants(sample: str, chrom: str, old: Bytes, new: Bytes, edits: Edits) -> pa.RecordBatch:
    places, changes = edits
    ref = slices(old, places, 1 + np.maximum(-changes, 0))
    alt = slices(new, places + np.cumsum(changes) - changes, 1 + np.maximum(changes, 0))
    names = repeated(sample, len(places)), repeated(chrom, len(places))
    return pa.record_batch([*names, places + 1, ref, alt], VARIANTS)

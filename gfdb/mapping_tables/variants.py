"""SNPs and short indels, with their genotypes."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, repeated, slices
from gfdb.core.declaration import operation
from gfdb.core.parameters import Count, Fraction, Natural, Within
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Mappings, Sequences, Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.mapping_tables.alleles import Alleles, indels, substitutions
from gfdb.mapping_tables.piles import Filters, Pile, Window, for_each_pile
from gfdb.mapping_tables.pileup import Phred

GENOTYPES = {1: ["0", "1"], 2: ["0/0", "0/1", "1/1"]}
# Errors repeat, so in deep data a small share of reads would pass for a heterozygote.
LEAST_HETEROZYGOUS_FRACTION, SAMPLING_SLACK_READS = 0.2, 2
HOMOZYGOUS_COST = 3  # a diploid has about twice as many variants on one copy as on both


class Model(NamedTuple):
    """Phred-scaled chances."""

    prior: float  # of a variant at any one position
    stray: float  # at most, of a read without the allele that its genotype has throughout


SNP, INDEL = Model(prior=30, stray=30), Model(prior=35, stray=25)


@operation()
def call_variants(
    mappings: Mappings,
    reference: Sequences,
    *,
    ploidy: Annotated[int, Within(1, 2)] = 2,
    min_quality: Annotated[float, Within(0)] = 10.0,
    min_depth: Count = 1,
    min_fraction: Fraction | None = None,
    min_base_quality: Phred = 13,
    min_mapq: Natural = 1,
    merge_mates: bool = True,
) -> Table:
    """Call each sample's SNPs and short indels, with a quality and a genotype.

    Alleles are written as in VCF, with indels moved to the left. Each has a row of its own. The
    same records count as in `depth`. `-o calls.vcf` exports the table.

    Args:
        mappings: A mappings table, in any order.
        reference: The sequences that were mapped to.
        ploidy: 1 for haploid genotypes, 2 for diploid ones.
        min_quality: The least `qual`.
        min_depth: The least depth.
        min_fraction: Report each allele with at least this share of the reads, whatever the
            genotype, as for a mixed population. By default the genotype must have the allele.
        min_base_quality: The least Phred score of a base.
        min_mapq: The least mapping quality; 1, since reads of other copies of a repeat would make
            false calls.
        merge_mates: Where the mates of a pair overlap, count only the one that starts first.

    Example:
        call_variants(mappings, genome, ploidy=1)
    """
    schema = kinds()["variants"].schema
    genotypes = pa.array(GENOTYPES[ploidy], TEXT)

    def rows(pile: Pile) -> Iterator[pa.RecordBatch | None]:
        letters = pile.genome.letters
        assert letters is not None

        def window(some: Window) -> pa.RecordBatch | None:
            snps, gaps = substitutions(some), indels(some, letters)
            judged = (
                _genotype(snps, SNP, ploidy, min_fraction),
                _genotype(gaps, INDEL, ploidy, min_fraction),
            )
            alleles = Alleles(*map(np.concatenate, zip(snps, gaps, strict=True)))
            copies, qualities = map(np.concatenate, zip(*judged, strict=True))
            kept = np.flatnonzero((qualities >= min_quality) & (alleles.depths >= min_depth))
            if not len(kept):
                return None
            kept = kept[np.argsort(alleles.places[kept], kind="stable")]
            places, removed, alts, reads, depths, _ = alleles.take(kept)
            numbers = depths, reads, reads / depths, qualities[kept].round(1)
            columns = [
                repeated(pile.name, len(kept)),
                *pile.genome.locate(places),
                slices(letters, places, removed + 1),
                pa.array(alts.tolist(), TEXT),
                *map(from_numbers, numbers),
                genotypes.take(from_numbers(copies[kept])),
            ]
            return pa.record_batch(columns, schema)

        return pile.bases(window, with_indels=True)

    filters = Filters(min_mapq, merge_mates, min_base_quality)
    return for_each_pile(schema, rows, mappings, reference, filters)


def _genotype(
    alleles: Alleles, model: Model, ploidy: int, min_fraction: float | None
) -> tuple[Ints, Floats]:
    """Each allele's likeliest number of copies, and its quality; negative if it is not called.

    Costs are Phred-scaled: the chance of the reads given a genotype, times that of the genotype.
    """
    reads, others = alleles.reads, alleles.depths - alleles.reads
    fractions = reads / alleles.depths
    costs = [
        alleles.weights,
        model.prior + others * np.minimum(alleles.weights / reads, model.stray),
    ]
    if ploidy == 2:
        mixed = model.prior + alleles.depths * 10 * np.log10(2)
        costs[1] += HOMOZYGOUS_COST
        is_plausible = reads + SAMPLING_SLACK_READS >= LEAST_HETEROZYGOUS_FRACTION * alleles.depths
        costs.insert(1, np.where(is_plausible, mixed, np.inf))
    copies, best = np.argmin(costs, axis=0), np.min(costs[1:], axis=0)
    is_called = copies > 0
    if min_fraction is not None:
        as_seen = reads * np.log10(fractions) + others * np.log10(np.maximum(1 - fractions, 1e-99))
        best, is_called = model.prior - 10 * as_seen, fractions >= min_fraction
    odds = (alleles.weights - best) * np.log(10) / 10
    return copies, np.where(is_called, np.logaddexp(0, odds) * 10 / np.log(10), -1)

"""Contigs against the reads that they should explain."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from gfdb.assembly.findings import Findings, add_steps, cover, runs
from gfdb.core.columns import offsets_of
from gfdb.core.engine import query
from gfdb.core.statistics import share
from gfdb.core.table import Table
from gfdb.index.results import spread
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.sam_flags import PAIRED, PROPER_PAIR, SECONDARY, SUPPLEMENTARY, UNMAPPED
from gfdb.kmer_tables.counting import count_kmers
from gfdb.kmer_tables.spectrum import DEEPEST_PEAK, find_valley
from gfdb.mapping.mapper import map_reads
from gfdb.mapping.reference import Reference

K = 21  # as in Merqury (Rhie 2020)
MARGIN = 20  # a fragment spans a place only if it passes it by more than chance would align
SURE_SPANS = 12  # where fewer fragments usually span a place, some are left without by chance
WINDOW = 200
LOW, HIGH, DEVIATIONS = 0.25, 1.7, 4  # times the median depth, and beyond chance


def against_reads(rows: Table, contigs: Reference, reads: Table) -> Findings:
    completeness = _kmer_completeness(rows, reads)  # first: it need not wait for the aligner
    borders = contigs.genome.starts
    steps = np.zeros((2, borders[-1] + 1), np.int32)  # of reads, and of whole fragments
    flags: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    columns = "flag", "chrom", "start", "stop", "template_length"
    for batch in map_reads(reads, rows).batches(columns):
        flags.update(dict(zip(*np.unique_counts(batch["flag"].to_numpy()), strict=True)))
        mapped = pc.drop_null(batch)
        origins = borders[pc.index_in(mapped["chrom"], contigs.names).to_numpy()]
        flag, starts, stops, lengths = (mapped[at].to_numpy() for at in (0, 2, 3, 4))
        starts, stops = origins + starts - 1, origins + stops
        add_steps(steps[0], starts, stops)
        is_proper = flag & PROPER_PAIR > 0
        stops = np.where(is_proper, starts + lengths, stops)  # a pair counts by its left mate
        add_steps(steps[1], starts + MARGIN, stops - MARGIN)
        sizes.update(dict(zip(*np.unique_counts((stops - starts)[stops > starts]), strict=True)))

    def count(wanted: int, unwanted: int = 0) -> int:
        mask = wanted | unwanted | SECONDARY | SUPPLEMENTARY
        return sum(records for flag, records in flags.items() if flag & mask == wanted)

    # Near a contig's ends, fewer fragments fit.
    reach = share(sum(size * number for size, number in sizes.items()), sizes.total()) or 0
    depths, spans = steps[:, :-1].cumsum(axis=1, dtype=np.int32)
    problems = _disagreements(depths, spans, borders, int(reach))
    figures = {
        "kmer_completeness": completeness,
        "mapped_fraction": share(count(0, UNMAPPED), count(0)),
        "proper_fraction": share(count(PROPER_PAIR), count(PAIRED)),
        "disagreements": sum(len(starts) for starts, _ in problems.values()),
    }
    return Findings(figures, problems)


def _disagreements(
    depths: Array, spans: Array, borders: Ints, reach: int
) -> dict[str, tuple[Ints, Ints]]:
    is_inner = cover(len(depths), borders[:-1] + reach, borders[1:] - reach) > 0
    is_sure = is_inner.any() and np.median(spans[is_inner]) >= SURE_SPANS
    problems = {"unspanned": runs(is_inner & (spans == 0) & is_sure, borders)}

    owners, numbers = spread(np.diff(borders) // WINDOW)
    if len(starts := borders[owners] + numbers * WINDOW):
        totals = offsets_of(depths)
        means = (totals[starts + WINDOW] - totals[starts]) / WINDOW
        usual = np.median(means)
        is_off = abs(means - usual) > DEVIATIONS * np.sqrt(usual)
        is_low = (means < LOW * usual) & is_inner[starts] & is_inner[starts + WINDOW - 1]
        for kind, is_kind in ("low depth", is_low), ("high depth", means > HIGH * usual):
            chosen = starts[is_off & is_kind]
            problems[kind] = runs(cover(len(depths), chosen, chosen + WINDOW) > 0, borders)
    return problems


def _kmer_completeness(contigs: Table, reads: Table) -> float | None:
    """The share of the reads' k-mers that the contigs hold, of those too frequent to be errors."""
    sql = f"""
        SELECT least(asked.count, {DEEPEST_PEAK}), count(*), count(held.kmer)
        FROM asked LEFT JOIN held USING (kmer) GROUP BY ALL
    """
    counted = count_kmers(reads.select("sequence"), k=K)
    rows = query(sql, asked=counted, held=count_kmers(contigs, k=K)).collect()
    if not len(rows):
        return None
    counts, distinct, found = (column.to_numpy() for column in rows.columns)
    is_solid = counts >= find_valley(np.bincount(counts, distinct).astype(np.float64))
    return share(found[is_solid].sum(), distinct[is_solid].sum())

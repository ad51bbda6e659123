"""Assembly: reads to contigs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np

from gfdb.assembly import cleaning
from gfdb.assembly.compaction import compact_kmers
from gfdb.assembly.contigs import CONTIGS, Contigs
from gfdb.assembly.fragment_paths import fragment_paths
from gfdb.assembly.graph import Graph
from gfdb.assembly.greedy import greedy_contigs
from gfdb.assembly.layout import overlap_contigs
from gfdb.assembly.multi_k import fill_gaps, lengthen
from gfdb.assembly.read_runs import Shares, kept_for_rounds
from gfdb.assembly.repeats import resolve_repeats
from gfdb.core.columns import as_text, lengths_of, slices
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, log
from gfdb.core.kmer_codes import LONGEST_K
from gfdb.core.memory import default_budget
from gfdb.core.parameters import Count, Natural, Within
from gfdb.core.progress import tracked
from gfdb.core.table import Batches, Queries, Sample, Table
from gfdb.core.tasks import once
from gfdb.kernels.arrays import Ints
from gfdb.kmer_tables.counting import Counted, Counting, count_sequences
from gfdb.store.fragments import KEY, in_pair_order
from gfdb.store.samples import for_each_sample, samples_of
from gfdb.store.spread import Task, by_sample, cut_up, required_workers, shared_samples

Ks = Annotated[Sequence[int], Within(2, LONGEST_K)]

USUAL_KS = (23, 43, 63)  # beyond, the paths of reads and pairs do better than longer k-mers
SHORTEST_USUAL_K = 15
CROWDED = 0.1  # a graph with more of all possible k-mers is a tangle of chance repeats
LONG_READ = 1000
ALLELES = 1.5  # times the typical depth: a bubble up to this deep is no repeat's
LATER_RARE = 0.12  # after the first k, few errors are left, and counts are lower


@operation(spreads=True)
def assemble(
    reads: Queries,
    *,
    method: Literal["de_bruijn", "overlap", "greedy"] | None = None,
    k: Ks | None = None,
    min_count: Count = 2,
    min_overlap: Count | None = None,
    min_length: Natural | None = None,
) -> Table:
    """Assemble each sample's reads into contigs, the longest first.

    `depth` is how often a base was read. A `circular` contig's last base is followed by its first.
    Of a diploid's two alleles, the one with more reads is given.

    Args:
        reads: Reads, single or paired; sequences; or strings of bases.
        method: `de_bruijn`, the default for short reads; `overlap` (overlap, layout, consensus),
            the default for long ones; or `greedy`, which joins the longest overlap first.
        k: For `de_bruijn`, the lengths of the k-mers. By default 23, 43 and 63, as far as they
            are within two thirds of a read; for the shortest reads, down to 15.
        min_count: For `de_bruijn`, rarer k-mers are used only to go on from dead ends, since most
            that occur once are errors.
        min_overlap: For the other methods, the fewest bases that reads must share.
        min_length: Drop shorter contigs. By default 200 for `de_bruijn`, and else none.

    Example:
        assemble(reads)
    """
    if k and method not in (None, "de_bruijn"):
        raise OptionError(f"k is for the method de_bruijn; {method} takes min_overlap.")
    if min_overlap and (k or method == "de_bruijn"):
        raise OptionError("min_overlap is for the methods overlap and greedy; de_bruijn takes k.")

    def assemble_sample(sample: Sample, shares: Shares = ()) -> Batches:
        kept = kept_for_rounds(sample.table)
        length = _usual_length(kept)
        is_long = (length > LONG_READ and not k) or min_overlap
        chosen = method or ("overlap" if is_long else "de_bruijn")
        if chosen == "de_bruijn":
            ks = sorted(set(k or ())) or _usual_ks(length)
            kmers = count_sequences(kept, Counting(ks[0], True, min_count, default_budget()))
            contigs = de_bruijn_contigs(sample.name, shares or [lambda: kept], kmers, ks, length)
            why = f"too few reads share a {ks[0]}-mer"
            if length < ks[0]:
                why = f"the reads have {length} bases, fewer than k = {ks[0]}"
        else:
            contigs = (overlap_contigs if chosen == "overlap" else greedy_contigs)(
                kept, min_overlap
            )
            why = "too few reads overlap"
        least = (200 * (chosen == "de_bruijn")) if min_length is None else min_length
        rows = contigs.rows(sample.name)
        lengths = lengths_of(as_text(rows["sequence"]))
        if not (lengths >= least).any():
            short = f"the longest has {lengths.max(initial=0)} bases, and min_length is {least}"
            log.warning(f"sample {sample.name} gives no contig: {short if len(rows) else why}.")
        yield rows[: (lengths >= least).sum()]

    def divide(sample: Sample, tasks: int) -> list[Task]:
        """One worker holds the graph, and all follow reads through it."""
        whole, cuts = cut_up(sample, tasks, in_pair_order)
        shares = [once(partial(kept_for_rounds, cut)) for cut in cuts]
        return [required_workers().leading(partial(assemble_sample, whole, shares))]

    reads = reads.require("reads", "sequence")
    columns = [name for name in ("sequence", *KEY) if name in reads.columns]
    samples = shared_samples(lambda: samples_of(reads, columns))
    if not samples:
        log.warning(f"{reads.label} has no reads, and so gives no contig.")
    work = partial(for_each_sample, assemble_sample, doing="assembling")
    return by_sample(CONTIGS, work, samples, divide)


def _usual_ks(length: int) -> list[int]:
    most = 2 * length // 3
    return [k for k in USUAL_KS if k <= most] or [max(most - 1 | 1, SHORTEST_USUAL_K)]


def de_bruijn_contigs(
    sample: str, reads: Shares, kmers: Iterable[Counted], ks: Sequence[int], length: int
) -> Contigs:
    """`kmers` are those of the first k."""
    graph = compact_kmers(kmers, ks[0])
    graph = _clean(fill_gaps(_clean(graph, cleaning.RARE), reads), cleaning.RARE)
    graph = graph.only(~cleaning.islands(graph))
    for k in tracked(ks[1:], "lengthening k-mers", len(ks) - 1):
        graph = _clean(lengthen(graph, reads, k), LATER_RARE)
    if (share := 2 * int(graph.kmers.sum()) / 4**graph.k) > CROWDED:
        log.warning(
            f"sample {sample} has {min(share, 1):.0%} of all possible {graph.k}-mers, so its "
            "repeats are not resolved. Choose a longer k."
        )
    else:
        graph = resolve_repeats(graph, fragment_paths(graph, reads))
    return _contigs(_clean(graph, LATER_RARE, np.inf), 2 * length)


def _clean(graph: Graph, rare: float, bubble_depth: float = ALLELES) -> Graph:
    steps: dict[str, cleaning.Step] = {
        "spurs": cleaning.spurs,
        "weak branches": partial(cleaning.weak_branches, rare=rare),
        "bubbles": partial(cleaning.bubbles, most_depth=bubble_depth),
    }
    return cleaning.cleaned(graph, steps)[0]


def _contigs(graph: Graph, reach: int) -> Contigs:
    """A contig reaches some way into the repeats that it must lead to."""
    is_loop = graph.forced == np.arange(2 * len(graph))
    is_ring = is_loop[::2] & is_loop[1::2] & (graph.kmers >= graph.k)
    data, offsets = as_text(graph.in_context(reach))
    lengths: Ints = np.where(is_ring, graph.kmers, np.diff(offsets))
    is_own = (graph.kmers > graph.k) | (np.diff(offsets) == graph.lengths)  # not just its context
    letters = slices(data, offsets[:-1][is_own], lengths[is_own])
    return Contigs(letters, graph.depths[is_own] * graph.bases_per_count, is_ring[is_own])


def _usual_length(reads: Table) -> int:
    """That of the read that holds the median base."""
    counts = Counter[int]()
    for batch in reads.batches(["sequence"]):
        lengths, numbers = np.unique(lengths_of(as_text(batch[0])), return_counts=True)
        counts.update(dict(zip(lengths.tolist(), (lengths * numbers).tolist(), strict=True)))
    ordered = sorted(counts) or [0]
    return ordered[np.searchsorted(np.cumsum([counts[n] for n in ordered]), counts.total() / 2)]

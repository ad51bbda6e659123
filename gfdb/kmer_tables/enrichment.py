"""k-mers that are more common than a background would make them: candidate motifs."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa

from gfdb.core.columns import repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError
from gfdb.core.kmer_codes import LONGEST_SHORT_K
from gfdb.core.memory import default_budget
from gfdb.core.parameters import Count, Within
from gfdb.core.schemas import TEXT
from gfdb.core.statistics import benjamini_hochberg
from gfdb.core.table import ReadsOrSequences, Sample, Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kmer_tables.counting import LONGEST_DIRECT_K, Counting, count_sequences
from gfdb.store.samples import for_each_sample, samples_of

USUAL_ORDER = 2
PSEUDOCOUNT = 0.5  # keeps the ratio finite for a k-mer that the control lacks


@operation()
def enriched_kmers(
    sequences: ReadsOrSequences,
    control: ReadsOrSequences | None = None,
    *,
    k: Annotated[int, Within(2, LONGEST_SHORT_K)] = 6,
    order: Annotated[int, Within(0, LONGEST_DIRECT_K - 1)] | None = None,
    canonical: bool = True,
    min_count: Count = 1,
) -> Table:
    """Rank each sample's k-mers by how far they exceed a control, or a Markov background.

    `enrichment` is `count / expected`. `z_score` is the signed root of the likelihood-ratio
    statistic for Poisson counts, `p_value` its upper tail, and `q_value` the Benjamini-Hochberg
    adjustment over all possible k-mers. Self-overlapping k-mers, such as AAAAAA, come in clumps
    and so get p-values that are too small.

    Args:
        sequences: Reads or sequences.
        control: Sequences to compare with, all samples pooled.
        k: The length of the k-mers.
        order: Without a control, how many bases the Markov model of each sample remembers: at
            most k - 2, and by default 2.
        canonical: Count both strands as one.
        min_count: Leave out the k-mers that are rarer than this.

    Example:
        enriched_kmers(genes, control=genome, k=5)
    """
    if order is not None and (control is not None or order > k - 2):
        raise OptionError(f"order needs no control, and must be at most k - 2 = {k - 2}.")
    memory = min(USUAL_ORDER, k - 2) if order is None else order
    background = None
    if control is not None:
        background = _counts(control.require("reads", "sequence"), k, canonical)
        if not len(background[0]):
            raise TableError(f"the control, {control.label}, holds no {k}-mer.")
    scores = ["expected", "enrichment", "z_score", "p_value", "q_value"]
    schema = pa.schema(
        {"sample": TEXT, "kmer" if canonical else "stranded_kmer": pa.int64(), "count": pa.int64()}
        | dict.fromkeys(scores, pa.float64())
    )
    possible = (4**k + (k % 2 == 0) * 2**k) // 2 if canonical else 4**k

    def rank(sample: Sample) -> Iterator[pa.RecordBatch]:
        kmers, counts = _counts(sample.table, k, canonical)
        if not len(kmers):
            return
        if background:
            expected, deviance = _against_control(kmers, counts, *background)
        else:
            expected = counts.sum() * _markov_chances(sample.table, kmers, k, memory, canonical)
            deviance = _deviance(counts, expected) + 2 * (expected - counts)
        z = np.sign(counts - expected) * np.sqrt(np.maximum(deviance, 0))
        best = np.lexsort((kmers, -z.round(9)))
        p = np.array([math.erfc(score / math.sqrt(2)) / 2 for score in z[best].tolist()])
        q = benjamini_hochberg(p, float(possible))
        columns = [array[best] for array in (kmers, counts, expected, counts / expected, z)]
        batch = pa.record_batch([repeated(sample.name, len(p)), *columns, p, q], schema)
        yield batch.filter(counts[best] >= min_count)

    samples = samples_of(sequences.require("reads", "sequence"), ["sequence"])
    return Table.stream(schema, lambda: for_each_sample(rank, samples, "ranking samples"))


def _counts(sequences: Table, k: int, canonical: bool) -> tuple[Ints, Ints]:
    pieces = count_sequences(sequences, Counting(k, canonical, 1, default_budget()))
    kmers, counts = np.concatenate([np.empty((2, 0), np.int64), *map(np.array, pieces)], axis=1)
    return kmers, counts


def _deviance(observed: Ints, expected: Floats) -> Floats:
    return np.asarray(2 * observed * np.log(np.maximum(observed, 1) / expected))


def _against_control(kmers: Ints, counts: Ints, known: Ints, seen: Ints) -> tuple[Floats, Floats]:
    places = np.searchsorted(known, kmers).clip(max=len(known) - 1)
    others = np.where(known[places] == kmers, seen[places], 0)
    share = counts.sum() / (counts.sum() + seen.sum())
    both = counts + others
    deviance = _deviance(counts, both * share) + _deviance(others, both * (1 - share))
    return np.maximum(others, PSEUDOCOUNT) * share / (1 - share), deviance


def _markov_chances(sequences: Table, kmers: Ints, k: int, order: int, canonical: bool) -> Floats:
    size = 4 ** (order + 1)
    words, counts = _counts(sequences, order + 1, canonical=False)
    frequencies = np.bincount(words - size, counts, size)
    if canonical:
        frequencies = frequencies + frequencies[_other_strand(np.arange(size), order + 1)]
    by_context = frequencies.reshape(-1, 4)
    transitions = (by_context / np.maximum(by_context.sum(axis=1, keepdims=True), 1)).ravel()

    def chance(codes: Ints) -> Floats:
        steps = (codes >> 2 * shift & size - 1 for shift in range(k - order - 1, -1, -1))
        first = frequencies[next(steps)] / frequencies.sum()
        return np.asarray(math.prod((transitions[step] for step in steps), start=first))

    codes = kmers - 4**k
    reverse = _other_strand(codes, k)
    return chance(codes) + (chance(reverse) * (reverse != codes) if canonical else 0)


def _other_strand(codes: Ints, k: int) -> Ints:
    return np.asarray(sum((3 - (codes >> 2 * at & 3)) << 2 * (k - 1 - at) for at in range(k)))

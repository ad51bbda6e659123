"""The k-mer spectrum, and what it says about a genome."""

import itertools
import math
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.errors import OptionError, log
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT
from gfdb.core.table import Kmers, Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kmer_tables.checked import check_kmers

ESTIMATES = pa.schema(
    {"sample": TEXT, "k": pa.int64(), "genome_size": pa.int64()}
    | dict.fromkeys(["error_rate", "depth", "base_depth"], pa.float64())
)
LOWEST_PEAK, DEEPEST_PEAK = 4, 100_000
LEAST_PEAK_SHARE = 0.1  # of all k-mers read; a smaller hump is noise or a repeat


@operation()
def kmer_spectrum(kmers: Kmers) -> Table:
    """Give how many distinct k-mers of each sample occur once, twice, and so on.

    Args:
        kmers: A k-mer table.

    Example:
        kmer_spectrum(kmers)
    """
    return query("FROM kmer_spectrum(counts)", counts=check_kmers(kmers, "sample", "count").rows)


@operation()
def estimate_genome(kmers: Kmers, *, read_length: Count | None = None) -> Table:
    """Estimate each sample's genome size, error rate and depth from its k-mer spectrum.

    k-mers below the spectrum's first valley are taken for errors, and the peak above it for the
    single-copy part of a haploid or inbred genome. `depth` is how often such a k-mer was read
    without error. Where there is no peak, as below about 6x, the estimates are NULL.

    Args:
        kmers: A k-mer table counted with `min_count=1`, or its spectrum.
        read_length: The mean read length. With it, `base_depth` gives the depth in bases.

    Example:
        estimate_genome(kmers, read_length=150)
    """
    spectrum = kmers if {"k", "kmers"} <= set(kmers.columns) else kmer_spectrum(kmers)
    rows = query(
        "SELECT sample, k::BIGINT AS k, count, kmers::DOUBLE AS kmers FROM spectrum "
        "WHERE count > 0 AND k > 0 AND kmers > 0 ORDER BY ALL",
        spectrum=spectrum.require("kmers", "sample", "count"),
    )
    estimates = []
    for (sample, k), group in itertools.groupby(rows.collect().to_pylist(), _sample_and_k):
        if read_length is not None and read_length < k:
            raise OptionError(f"read_length is {read_length}, which is less than k = {k}.")
        counts, distinct = np.array([(row["count"], row["kmers"]) for row in group]).T
        estimate = _estimate(counts, distinct, k, read_length)
        if not estimate:
            log.warning(
                f"sample {sample} has no peak in its k-mer spectrum: too few or uneven reads."
            )
        estimates.append({"sample": sample, "k": k, **estimate})
    return Table.of(pa.Table.from_pylist(estimates, ESTIMATES))


def _sample_and_k(row: dict[str, Any]) -> tuple[str, int]:
    return row["sample"], row["k"]


def find_valley(histogram: Floats) -> int:
    """The count at which the errors' slope stops falling; `histogram[c]` k-mers occur `c` times."""
    first = int(np.flatnonzero(histogram)[0])
    if first > 1 and histogram[first] < histogram[first + 1 :].max(initial=0) / 2:
        return first  # no errors at all
    return first + int(np.argmax(np.diff(histogram[first:], append=np.inf) > 0))


def find_peak(histogram: Floats, valley: int, total: float) -> Ints | None:
    """The counts around the peak above the valley, if it holds enough of all k-mers read."""
    volume = histogram * np.arange(len(histogram))
    peak = valley + int(volume[valley:DEEPEST_PEAK].argmax()) if valley < DEEPEST_PEAK else valley
    window = np.arange(max(valley, peak // 2), min(peak * 3 // 2 + 2, len(histogram)))
    if peak < max(valley + 1, LOWEST_PEAK) or volume[window].sum() < LEAST_PEAK_SHARE * total:
        return None
    return window


def _estimate(
    counts: Floats, distinct: Floats, k: int, read_length: int | None
) -> dict[str, float]:
    total = float(counts @ distinct)
    histogram = np.bincount(np.minimum(counts, DEEPEST_PEAK).astype(int), distinct).astype(float)
    valley = find_valley(histogram)
    if (window := find_peak(histogram, valley, total)) is None:
        return {}
    depth = _fit_poisson(window, histogram[window])
    # The part of the genome's own k-mers that lies below the valley, hidden among the errors.
    hidden = np.arange(valley)
    solid = (total - hidden @ histogram[:valley]) / (1 - hidden @ _poisson(hidden, depth) / depth)
    solid = min(solid, total)
    estimate = {"genome_size": round(solid / depth), "depth": depth}
    if counts[0] == 1 or valley == counts[0]:  # otherwise min_count has removed the errors
        estimate["error_rate"] = 1 - (solid / total) ** (1 / k)
        if read_length:
            estimate["base_depth"] = depth * total / solid * read_length / (read_length - k + 1)
    return estimate


def _poisson(counts: Any, mean: float) -> Floats:
    log_factorials = np.array([math.lgamma(count + 1) for count in counts])
    return np.asarray(np.exp(counts * math.log(mean) - mean - log_factorials))


def _fit_poisson(window: Any, observed: Floats) -> float:
    """The mean of the Poisson distribution whose part within `window` has the observed mean."""
    wanted = mean = float(np.average(window, weights=observed))
    for _ in range(50):
        mean *= wanted / float(np.average(window, weights=_poisson(window, mean)))
    return mean

"""Pairwise alignment against parasail, and edit distance against edlib, in process."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import edlib
import numpy as np
import parasail
import polars as pl

import gfdb
from benchmarks.harness import THREADS, Measured, race, speed, timed
from benchmarks.inputs import ecoli, proteins

DNA = parasail.matrix_create("ACGT", 2, -3)
Pairs = list[tuple[str, str]]
Peer = Callable[[Pairs], list[int]]


def similar_pairs(length: int, count: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Pieces of E. coli, and copies that are 10% apart."""
    genome = gfdb.read_fasta(ecoli()).collect()["sequence"][0]
    starts = np.random.default_rng(0).integers(len(genome) - length, size=count)
    copy = gfdb.mutate(ecoli(), substitution_rate=0.08, indel_rate=0.02, max_indel=2)
    changes = copy.variants["alt"].str.len_bytes().cast(int) - copy.variants["ref"].str.len_bytes()
    shifts = np.append(0, changes.cum_sum())

    def table(text: str, moved: Callable[[np.ndarray], np.ndarray]) -> pl.DataFrame:
        spans = zip(moved(starts), moved(starts + length), strict=True)
        letters = [text[start:stop] for start, stop in spans]
        return pl.DataFrame({"name": [f"{n:07}" for n in range(count)], "sequence": letters})

    places = copy.variants["position"].to_numpy()
    return table(genome, lambda at: at), table(
        copy.sequences["sequence"][0], lambda at: at + shifts[np.searchsorted(places, at)]
    )


def _parasail(routine: str, pairs: Pairs) -> list[int]:
    results = (getattr(parasail, routine)(query, target, 7, 2, DNA) for query, target in pairs)
    return [result.score for result in results if "trace" not in routine or result.cigar.decode]


def _parasail_proteins(routine: str, pairs: Pairs) -> list[int]:
    profiles = {}
    create = getattr(parasail, "profile_create_" + routine.rpartition("_")[2])
    for query, _ in pairs:
        profiles[query] = profiles.get(query) or create(query, parasail.blosum62)
    return [
        getattr(parasail, routine)(profiles[query], target, 12, 1).score for query, target in pairs
    ]


def _edlib(pairs: Pairs) -> list[int]:
    return [edlib.align(query, target)["editDistance"] for query, target in pairs]


def _timed_in_worker(peer: Peer, pairs: Pairs) -> tuple[float, list[int]]:
    start = time.perf_counter()
    scores = peer(pairs)
    return time.perf_counter() - start, scores


def _compare(
    job: str,
    ours: Callable[[], pl.Series],
    name: str,
    peers: list[Peer],
    pairs: Pairs,
    target: float,
) -> str:
    """The peer's fastest routine gets a process per thread; passing the pairs is not timed."""
    expected, step = ours().to_list(), -(-len(pairs) // THREADS)
    shares = [pairs[start : start + step] for start in range(0, len(pairs), step)]
    trial = pairs[:: max(len(pairs) // 200, 1)]
    peer = min(peers, key=lambda one: min(_timed_in_worker(one, trial)[0] for _ in range(2)))
    with ProcessPoolExecutor(THREADS, get_context("forkserver")) as pool:

        def theirs() -> Measured:
            seconds, scores = zip(*pool.map(partial(_timed_in_worker, peer), shares), strict=True)
            assert [score for share in scores for score in share] == expected, f"{name} disagrees"
            return Measured(max(seconds))

        mine, other = race(partial(timed, ours), theirs)
    routine = f" `{peer.args[0]}`" if isinstance(peer, partial) else ""
    return speed(job, mine, name + routine, other, target)


def _align(*tables: pl.DataFrame, **options: object) -> pl.Series:
    return gfdb.align(*tables, mode="local", **options)["score"]


def rows() -> Iterator[str]:
    for length, count, targets in (
        (150, 100_000, (10, 5)),
        (1000, 6000, (5, 3)),
        (20_000, 1, (1, 1)),
    ):
        tables = similar_pairs(length, count)
        pairs = list(zip(*(table["sequence"] for table in tables), strict=True))
        for cigar, target in zip((False, True), targets, strict=True):
            widths = ["16", "sat"] if length < 16_000 else ["32"]  # as its scores need
            routines = [
                f"sw{'_trace' * cigar}_{way}_{width}"
                for way in ("striped", "scan")
                for width in widths
            ]
            amount = f"{count:,} pairs" if count > 1 else "One pair"
            job = f"{amount} of {length:,} bases, {'CIGARs' if cigar else 'scores'}"
            ours = partial(_align, *tables, pairing="name")
            if not cigar:
                ours = partial(gfdb.alignment_score, *(t["sequence"] for t in tables), "local")
            yield _compare(
                job, ours, "parasail", [partial(_parasail, r) for r in routines], pairs, target
            )

    known = pl.col("sequence").str.contains("^[ARNDCQEGHILKMFPSTWYVX]{1,2500}$")
    queries, database = (
        gfdb.read_fasta(path).filter(known).collect().sort("name") for path in proteins()
    )
    queries, database = queries[::10], database[::10]
    pairs = [(query, target) for query in queries["sequence"] for target in database["sequence"]]
    routines = [
        f"sw_{way}_profile_{width}" for way in ("striped", "scan") for width in ("16", "sat")
    ]
    peers: list[Peer] = [partial(_parasail_proteins, routine) for routine in routines]
    ours = partial(_align, queries, database, matrix="BLOSUM62", cigar=False)
    yield _compare(
        f"{len(queries)} by {len(database):,} proteins, scores", ours, "parasail", peers, pairs, 3
    )

    for length, count in (100, 200_000), (1000, 20_000), (10_000, 1000), (100_000, 16):
        first, second = (table["sequence"] for table in similar_pairs(length, count))
        ours = partial(gfdb.edit_distance, first, second)
        yield _compare(
            f"Edit distance, {length:,} bases",
            ours,
            "edlib",
            [_edlib],
            list(zip(first, second, strict=True)),
            2,
        )

"""k-means against scikit-learn, and k-medoids against FasterPAM: one start, a new seed each turn.

Each peer is run in two ways, and the faster counts.
"""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

import gfdb
from benchmarks.harness import THREADS, WORK, Measured, race, row, run, speed
from benchmarks.inputs import peer_script
from benchmarks.ordination import measured, wide

SLACK = 0.005  # by which gfdb's mean cost may exceed the peer's


class Seeded:
    """A contender that keeps the cost that each of its turns ended with."""

    def __init__(self, work: Callable[[int], float | Measured]) -> None:
        self.work, self.costs = work, []

    def __call__(self) -> Measured:
        turn = measured(partial(self.work, len(self.costs)))
        self.costs.append(float(turn.output))
        return turn


def blobs(count: int, groups: int) -> np.ndarray:
    random = np.random.default_rng(groups)
    return random.normal(random.normal(0, 3, (groups, 50))[random.integers(groups, size=count)])


def inertia(method: Callable, table: object, k: int, seed: int) -> float:
    return method(table, k=k, restarts=1, seed=seed).fit["inertia"].item()


def compared(jobs: dict[str, Callable], peer: str, ways: list, target: float) -> Iterator[str]:
    contenders = [Seeded(work) for work in [*jobs.values(), *ways]]
    times = race(*contenders, warm_up=False)
    theirs = min(times[len(jobs) :])
    for job, ours in zip(jobs, times, strict=False):
        yield speed(job, ours, peer, theirs, target)
    own, bar = (statistics.mean(one.costs) for one in (contenders[0], contenders[-1]))
    figures = f"{own:,.0f}", peer, f"{bar:,.0f}", f"{own / bar - 1:+.2%}", f"{SLACK:+.1%}"
    yield row("Its mean inertia", *figures, own <= (1 + SLACK) * bar)


def rows() -> Iterator[str]:
    few = blobs(300, 3)
    gfdb.kmeans(wide(few), k=3), gfdb.kmedoids(wide(few), k=3), KMeans().fit(few)
    gfdb.kmedoids(gfdb.distances(wide(few)).reverse(), k=3)

    yield from _means()
    yield from _medoids()


def _means() -> Iterator[str]:
    def scikit_learn(points: np.ndarray, seed: int) -> float:
        return KMeans(100, n_init=1, random_state=seed).fit(points).inertia_

    for groups in 20, 100:
        points = blobs(200_000, groups)
        job = f"`kmeans`, 200,000 by 50 in {groups} groups, k = 100"
        ways = [partial(scikit_learn, points.astype(dtype)) for dtype in (np.float32, np.float64)]
        ours = partial(inertia, gfdb.kmeans, wide(points), 100)
        yield from compared({job: ours}, "scikit-learn", ways, 3)


def _medoids() -> Iterator[str]:
    def fasterpam(threads: int, seed: int) -> Measured:
        command = [*peer_script("fasterpam.py"), "medoids.npy", 20, threads, seed]
        seconds, loss = run(command).output.split()
        return Measured(float(seconds), output=loss)

    WORK.mkdir(parents=True, exist_ok=True)
    np.save(WORK / "medoids.npy", points := blobs(10_000, 20))
    table = wide(points)
    spelled = gfdb.distances(table).with_columns(pl.col("distance") * 2)
    tables = {
        "`kmedoids`, 10,000 by 50, k = 20, distances included": table,
        "The same from the result of `distances`": gfdb.distances(table),
        "The same from a frame of 50M named pairs": spelled,
    }
    jobs = {job: partial(inertia, gfdb.kmedoids, given, 20) for job, given in tables.items()}
    yield from compared(jobs, "FasterPAM", [partial(fasterpam, n) for n in (1, THREADS)], 2)

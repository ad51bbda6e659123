"""Times every operation and scalar through Python, SQL and the shell, and gfdb's start-up.

The method is in docs/benchmarks.md.
"""

import argparse
import json
import logging
import os
import shlex
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.compiling import command_for
from benchmarks.harness import GFDB, REPEATS, WORK, prepare, remove, run
from benchmarks.jobs import Cost, Job, whole_process
from benchmarks.study import Study
from gfdb.core.catalog import catalog
from gfdb.core.progress import tracked

PARTS = "python", "sql", "shell", "start", "cold"
WAYS = {"python": "Python", "sql": "SQL", "python_out": "Python to Parquet", "shell": "Shell"}
SIZES = 1, 3, 10, 30, 100, 300, 1000  # two steps are a factor of ten
ENOUGH_SECONDS = 0.15  # the first size to take this long is the large one
# The power of the size that an algorithm's time needs, where it is more than one.
POWERS = {
    1.5: "neighbor_joining spectral lle laplacian_eigenmaps",
    2: """align align_multiple bootstrap cluster_quality connectivity distances embedding_quality
        hierarchical kernel_kmeans kernel_pca kmedoids mds mean_shift network_stats node_stats
        optics parsimony_tree pcoa sammon sequence_distances topological_overlap tree_distances""",
}
SPARE_GROWTH = 1.6  # for a logarithm, and for leaving the caches
MOST_OVERHEAD = 1.2
HELP_SECONDS, QUERY_SECONDS, SMALL_JOB_SECONDS = 0.2, 0.5, 1.2
COMPILE_SECONDS, MAIN_JOB_SECONDS = 20, 30


class Pair(NamedTuple):
    small: Cost
    large: Cost


class Check(NamedTuple):
    what: str
    value: float
    limit: float
    unit: str = "x"
    allowance: float = 0  # was taken off both the value and the limit

    @classmethod
    def of_overhead(cls, what: str, own: Pair, python: Pair) -> Check:
        """On the large input, without the start-up: what the small one takes beyond Python's."""
        start_up = max(own.small.seconds - python.small.seconds, 0) / python.large.seconds
        ratio = own.large.seconds / python.large.seconds
        return cls(what, ratio - start_up, MOST_OVERHEAD, "x", start_up)

    @property
    def strain(self) -> float:
        return (self.value + self.allowance) / (self.limit + self.allowance)

    def __str__(self) -> str:
        return f"{self.value:.3g}{self.unit}" + f", NO: {self.limit:.3g}" * (self.strain > 1)


class Walk:
    """One operation's measurements on its two sizes. A miss is measured again."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.power = next((power for power in POWERS if name in POWERS[power].split()), 1)
        Job(name, Study(SIZES[0])).python()  # loads its kernels
        jobs, costs = [], []
        for size in SIZES:
            jobs.append(Job(name, Study(size)))
            costs.append(jobs[-1].python())
            if len(jobs) > 2 and costs[-1].seconds >= ENOUGH_SECONDS:
                break
        self.jobs = jobs[-3], jobs[-1]
        self.turns = {"python": [Pair(costs[-3], costs[-1])]}

    def pair(self, way: str, turns: int = 1) -> Pair:
        done = self.turns.setdefault(way, [])
        while len(done) < turns:
            done.append(Pair(*(getattr(job, way)() for job in self.jobs)))
        return Pair(*map(_median, zip(*done, strict=True)))

    def growth(self, turns: int) -> Check:
        small, large = self.pair("python", turns)
        return Check("Growth", large.seconds / small.seconds, SPARE_GROWTH * 10**self.power)

    def sql(self, turns: int) -> Check:
        pairs = self.pair("sql", turns), self.pair("python", turns)
        return Check.of_overhead("SQL's overhead", *pairs)

    def shell(self, turns: int) -> Check:
        pairs = self.pair("shell", turns), self.pair("python_out", turns)
        return Check.of_overhead("Shell's overhead", *pairs)

    def small_job(self, turns: int) -> Check:
        seconds = statistics.median(self.jobs[0].process().seconds for _ in range(turns))
        return Check("Small job", seconds, SMALL_JOB_SECONDS, " s")

    def measured(self, parts: Sequence[str]) -> tuple[dict[str, object], list[Check]]:
        """The large input's size and costs, and the checks."""
        wanted = [self.growth, *[self.sql] * ("sql" in parts)]
        wanted += [self.shell, self.small_job] * ("shell" in parts)
        checks = list(map(_confirmed, wanted))
        costs = {title: self.pair(way).large for way, title in WAYS.items() if way in self.turns}
        if "shell" in parts:
            costs["As a process"] = self.jobs[1].process()
        return {"Size": self.jobs[1].study.size} | costs, checks


def _median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def _confirmed(check: Callable[[int], Check]) -> Check:
    first = check(1)
    return check(REPEATS) if first.strain > 1 else first


def walk_rows(names: Sequence[str], parts: Sequence[str]) -> Iterator[str]:
    rows, checks = [], []
    for name in tracked(names, "walking the catalog", len(names)):
        costs, own = Walk(name).measured(parts)
        rows.append((max(check.strain for check in own), _row(name, *costs.values(), *own)))
        checks += own
    yield _heading("Operation", *costs, *(check.what for check in own))
    yield from (row for _, row in sorted(rows, reverse=True))
    yield ""
    for what in (check.what for check in own):
        met = [check.strain <= 1 for check in checks if check.what == what]
        yield f"- {what}: {sum(met)} of {len(met)} meet the target."


def start_rows() -> Iterator[str]:
    reads = Study(10).table("reads")
    query = "sql", "--db", reads.parent, "SELECT sample, count(*) FROM reads GROUP BY sample"
    count = "count-kmers", reads, "-o", WORK / "counted.parquet", "--overwrite"
    yield _heading("Start-up", "Cost", "Time")
    for title, words, limit in [
        ("`gfdb --help`", ["--help"], HELP_SECONDS),
        ("A plain query", query, QUERY_SECONDS),
        ("Counting the k-mers of 10,000 reads", count, SMALL_JOB_SECONDS),
    ]:
        cost = _median([whole_process([*GFDB, *words]) for _ in range(REPEATS)])
        yield _row(title, cost, Check(title, cost.seconds, limit, " s"))


@contextmanager
def _fresh_install() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        yield


def cold_rows(names: Sequence[str]) -> Iterator[str]:
    """The sums come from one pass, and leave out start-up. Those near the limit are then timed."""
    demo = remove(WORK / "demo")
    run([*GFDB, "demo", demo])
    in_demo = "env", "-C", demo, f"PYTHONPATH={Path(__file__).parents[1]}"

    def first_run(*commands: str) -> float:
        with _fresh_install():
            return sum(run([*in_demo, *GFDB, *shlex.split(one)]).seconds for one in commands)

    main_job = first_run(
        "convert run -o first/reads",
        "count-kmers first/reads --k 31 -o first/kmers",
        f"""sql --db first "FROM kmers WHERE kmer = kmer('{"A" * 31}')\"""",
    )
    yield _heading("On a fresh install", "Its kernels, CPU", "First run")
    yield _row("The main job", "", Check("main job", main_job, MAIN_JOB_SECONDS, " s"))
    with _fresh_install():
        lines = run([*in_demo, sys.executable, "-m", "benchmarks.compiling", *names]).output
    sums = {name: sum(needs.values()) for name, needs in map(json.loads, lines.splitlines())}
    costly = [name for name in sums if sums[name] > COMPILE_SECONDS * 2 / 3]
    for name in sorted(costly, key=sums.get, reverse=True):
        seconds = first_run(shlex.join(command_for(name)))
        yield _row(name, f"{sums[name]:.3g} s", Check(name, seconds, COMPILE_SECONDS, " s"))
    if worst := max(sums.keys() - costly, key=sums.get, default=None):
        yield _row(f"The worst of the others, {worst}", f"{sums[worst]:.3g} s", "")


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _heading(*titles: str) -> str:
    return f"\n{_row(*titles)}\n{'|---' * len(titles)}|"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.catalog", description=__doc__)
    parser.add_argument("names", nargs="*", help="operations, scalars or fields; by default all")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:-1])
    given = parser.parse_args()
    fields = {name: entry.field for name, entry in catalog().items()}
    if unknown := set(given.names) - {*fields, *fields.values()}:
        parser.error(f"there is no operation or field {unknown.pop()}")
    names = [name for name in fields if {name, fields[name]} & set(given.names or fields)]
    logging.getLogger("gfdb").setLevel(logging.ERROR)
    prepare()
    reports = [start_rows] * ("start" in given.parts)
    reports += [partial(walk_rows, names, given.parts)] * bool({*PARTS[:3]} & {*given.parts})
    reports += [partial(cold_rows, names)] * ("cold" in given.parts)
    for report in reports:
        for row in report():
            print(row, flush=True)


if __name__ == "__main__":
    main()

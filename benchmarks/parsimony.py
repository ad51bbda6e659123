"""The parsimony search, in-process, against phangorn's `pratchet`. Both have their defaults."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gfdb
from benchmarks.harness import REPEATS, Measured, race, row, run, speed, timed
from benchmarks.inputs import PEERS, made

TAXA, SITES = 200, 2000
# The options of the tree and of the evolution, and how often the slow peer runs.
CASES = {
    "clean": ({"height": 0.2, "clock_deviation": 0.5}, {"kappa": 4, "gamma_shape": 1}, REPEATS),
    "saturated": ({"height": 3, "clock_deviation": 1}, {}, 1),
}


def rows() -> Iterator[str]:
    for name in CASES:
        yield from compare(name)


def compare(name: str) -> Iterator[str]:
    shape, model, repeats = CASES[name]

    def evolve(folder: Path) -> None:
        tree = gfdb.simulate_tree(leaves=TAXA, seed=1, **shape)
        gfdb.evolve_sequences(tree, length=SITES, seed=1, out=folder / "taxa.fa", **model)

    path = made(f"parsimony-{name}", evolve) / "taxa.fa"
    search = partial(gfdb.parsimony_tree, gfdb.read_fasta(path).collect())
    score = int(gfdb.parsimony_score(search(), path).item())
    ours, alone = race(partial(timed, search), partial(timed, partial(search, threads=1)))
    [theirs] = race(partial(_pratchet, path), repeats=repeats, warm_up=False)
    yield speed(f"Parsimony, {TAXA} taxa by {SITES:,} sites, {name}", ours, "pratchet", theirs, 10)
    yield speed("The same on one thread", alone, "pratchet", theirs, None)
    best = int(theirs.output)
    yield row("Its score", f"{score:,}", "pratchet", f"{best:,}", "", "no worse", score <= best)


def _pratchet(path: Path) -> Measured:
    seconds, score = run(["Rscript", PEERS / "pratchet.R", path]).output.split()
    return Measured(float(seconds), output=score)

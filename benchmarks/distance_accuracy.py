"""How near the truth each method of `sequence_distances` brings a neighbour-joining tree."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import gfdb

DATA = Path(os.environ.get("GFDB_SHARED", Path(__file__).parents[2] / "shared")) / "data"
METHODS = [
    "mash",
    "jaccard",
    "js",
    "sqrt_js",
    "acs",
    "ncd",
    "edit",
    "alignment",
    "p",
    "jc69",
    "k80",
]
COLUMN_METHODS = METHODS[-3:]
# Hayasaka, Gojobori and Horai 1988.
PRIMATES = """(((((((Pan,Homo_sapiens),Gorilla),Pongo),Hylobates),(((Macaca_fuscata,M_mulatta),
M_fascicularis),M_sylvanus)),Saimiri_sciureus),Tarsius_syrichta,Lemur_catta);"""
# Words of the names in each clade.
CLADES = {
    "chimpanzees and human": "chimpanzee|Human",
    "African apes": "chimpanzee|Human|Gorilla",
    "great apes": "chimpanzee|Human|Gorilla|orangutan",
    "apes": "chimpanzee|Human|Gorilla|orangutan|Gibbon",
    "primates": "chimpanzee|Human|Gorilla|orangutan|Gibbon|Baboon|Macaca|monkey",
    "carnivores": "Cat|Leopard|Tiger|Dog|Wolf|Bear|Panda",
    "perissodactyls": "Rhino|horse|Donkey",
    "cetartiodactyls": "Whale|Dolphin|Cow|Buffalo|Sheep|Goat|Chiru|serow|Pig$|warthog",
}
TRANSLOCATIONS = 0, 0.003, 0.01, 0.03  # per substitution
SIMULATED_TREES = 5


def primate_tree() -> pl.DataFrame:
    with tempfile.NamedTemporaryFile("w", suffix=".nwk") as file:
        Path(file.name).write_text(PRIMATES)
        return gfdb.read_newick(file.name)


def wrong_splits(distances: pl.DataFrame, truth: Path | pl.DataFrame) -> int:
    return gfdb.robinson_foulds(gfdb.neighbor_joining(distances), truth)["distance"].item()


def mammal_clades(distances: pl.DataFrame) -> dict[str, bool]:
    """Whether the tree has each clade, as its one split in common with a tree of only that."""
    tree, names = (
        gfdb.neighbor_joining(distances),
        pl.concat([distances["a"], distances["b"]]).unique(),
    )

    def has(pattern: str) -> bool:
        parents = [None, 0, *names.str.contains(pattern).cast(int)]
        clade = {"node": range(len(parents)), "parent": parents, "name": [None, None, *names]}
        return gfdb.robinson_foulds(tree, pl.DataFrame(clade))["shared"].item() == 1

    return {clade: has(pattern) for clade, pattern in CLADES.items()}


def rows() -> Iterator[str]:
    yield from _published()
    yield from _rearranged()


def _row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def _published() -> Iterator[str]:
    families = DATA / "protein-families"
    sets = {
        "Fish": (DATA / "fish-mtdna/genomes.fasta.gz", DATA / "fish-mtdna/tree.newick"),
        "Mammals": (DATA / "mammal-mtdna", None),
        "Primates": (DATA / "primates-hayasaka/primates.aln.fasta", primate_tree()),
        "ST001": (families / "ST001.sequences.fa", families / "ST001.tree.ids.newick"),
        "ST003": (families / "ST003.sequences.fa", families / "ST003.tree.ids.newick"),
    }
    aligned = {name: gfdb.align_multiple(s) for name, (s, _) in sets.items() if name != "Primates"}
    yield "\n" + _row("`method`", *sets, "Seconds for the fish") + "\n" + "|---" * 7 + "|"
    for method in METHODS:
        cells, seconds = [], []
        for name, (sequences, truth) in sets.items():
            if method == "k80" and name.startswith("ST"):
                cells.append("")
                continue
            given = aligned.get(name, sequences) if method in COLUMN_METHODS else sequences
            start = time.perf_counter()
            found = gfdb.sequence_distances(given, method=method)
            seconds.append(time.perf_counter() - start)
            lost = sum(not has for has in mammal_clades(found).values()) if truth is None else None
            cells.append(wrong_splits(found, truth) if lost is None else lost)
        yield _row(f"`{method}`", *cells, f"{seconds[0]:.2g}")


def _rearranged() -> Iterator[str]:
    """Translocations of a fifth of the sequence, and a third as many duplications."""
    trees = [gfdb.simulate_tree(leaves=16, height=0.05, seed=at) for at in range(SIMULATED_TREES)]
    methods = "mash", "js", "acs", "ncd", "edit", "alignment", "jc69"
    yield "\n" + _row("Rate", *(f"`{method}`" for method in methods)) + "\n" + "|---" * 8 + "|"
    for rate in TRANSLOCATIONS:
        totals = dict.fromkeys(methods, 0)
        for seed, tree in enumerate(trees):
            events = {"translocation_rate": rate, "duplication_rate": rate / 3, "indel_rate": 0.05}
            taxa = gfdb.evolve_sequences(tree, length=4000, segment_length=800, seed=seed, **events)
            for method in methods:
                given = gfdb.align_multiple(taxa) if method in COLUMN_METHODS else taxa
                totals[method] += wrong_splits(gfdb.sequence_distances(given, method=method), tree)
        yield _row(rate, *(f"{total / len(trees):.1f}" for total in totals.values()))

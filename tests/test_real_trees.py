"""Trees from sequences with default options, against published and simulated ones."""

import polars as pl
import pytest

import gfdb
from benchmarks.distance_accuracy import mammal_clades, primate_tree, wrong_splits


def test_the_fish_tree_is_near_the_published_one(shared):
    folder = shared / "data" / "fish-mtdna"
    genomes, published = folder / "genomes.fasta.gz", folder / "tree.newick"
    assert wrong_splits(gfdb.sequence_distances(genomes), published) <= 4
    forward = gfdb.sequence_distances(genomes, k=10, canonical=False, exact=True)
    assert wrong_splits(forward, published) == 2


def test_the_mammals_fall_into_their_orders(shared):
    assert all(mammal_clades(gfdb.sequence_distances(shared / "data" / "mammal-mtdna")).values())


@pytest.mark.parametrize("method", ["mash", "k80"])
def test_the_primates_give_the_textbook_tree(shared, method):
    distances = gfdb.sequence_distances(shared / "data" / "primates-hayasaka", method=method)
    assert wrong_splits(distances, primate_tree()) == 0


def test_k_mers_hold_up_under_rearrangements_and_alignments_do_not():
    tree = gfdb.simulate_tree(leaves=12, height=0.03, seed=1)
    taxa = gfdb.evolve_sequences(tree, length=3000, translocation_rate=0.03, segment_length=600)
    by_kmers, by_edits = (
        wrong_splits(gfdb.sequence_distances(taxa, method=method), tree)
        for method in ("mash", "edit")
    )
    assert by_kmers <= 2 < by_edits - 4


@pytest.mark.parametrize("compared", ["assemble(reads)", "reads"])
def test_reads_of_six_isolates_give_the_true_tree_in_one_statement(compared):
    tree = gfdb.simulate_tree(leaves=6, height=0.004, seed=1)
    reads = gfdb.simulate_reads(gfdb.evolve_sequences(tree, length=20_000))
    statement = f"FROM neighbor_joining(sequence_distances({compared}, method := 'mash'))"
    found = gfdb.sql(statement, reads=reads).pl()
    assert gfdb.robinson_foulds(found, tree)["distance"].item() == 0
    lengths = [one.select(pl.col("length").sum()).item() for one in (found, tree)]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.2)

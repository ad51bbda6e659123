import itertools
import re
from pathlib import Path

import pytest
from Bio import AlignIO

import gfdb
from tests.naive import mutated, random_dna, reverse_complement, run_peer, sequences
from tests.test_alignment import AMINO_ACIDS, BLOSUM62, rescore

# Amino acids about as common as in proteins, which is what E-values assume.
NATURAL = "".join(
    map(
        str.__mul__,
        AMINO_ACIDS,
        [8, 5, 4, 5, 2, 4, 6, 7, 2, 5, 9, 6, 2, 4, 5, 7, 6, 1, 3, 6],
        strict=True,
    )
)


def dna_score(a, b):
    return 2 if a == b != "N" else -3


@pytest.fixture(scope="module")
def planted():
    """Genes, and a genome with copies of them: diverged, reversed, split and in tandem."""
    genes = [
        random_dna(length, seed) for seed, length in enumerate([900, 400, 1500, 60, 700, 5000])
    ]
    copies = [
        genes[0],
        mutated(genes[0], 0.25),
        reverse_complement(mutated(genes[1], 0.15)),
        genes[2][:700] + random_dna(400, "intron") + genes[2][700:],
        genes[3] * 3,
        mutated(genes[4][:300], 0.1) + "N" * 20 + genes[4][320:],
        mutated(genes[5], 0.2),
    ]
    genome = "".join(random_dna(3000, f"spacer{at}") + copy for at, copy in enumerate(copies))
    return sequences(*genes), sequences(genome, genes[1][100:])


def test_every_planted_copy_is_one_hit_that_rescores(planted):
    genes, genome = planted
    hits = gfdb.search(genes, genome, evalue=1e-10)
    assert dict(hits.group_by("query").len().rows()) == {
        "s0": 2,
        "s1": 2,
        "s2": 2,
        "s3": 3,
        "s4": 1,
        "s5": 1,
    }
    for row in hits.iter_rows(named=True):
        query, target = (
            genes["sequence"][int(row["query"][1])],
            genome["sequence"][int(row["target"][1])],
        )
        assert rescore(row, query, target, dna_score, 5, 2) == row["score"]
    best = hits.unique(["query", "target", "strand"], keep="first", maintain_order=True)
    exact = gfdb.search(genes, genome, evalue=1e-10, exact=True)
    assert best.remove(query="s2").equals(exact.remove(query="s2"))
    assert exact.filter(query="s2")["cigar"].to_list() == ["700M400D800M"]
    assert gfdb.search(genes, genome, top=1).equals(
        hits.unique("query", keep="first", maintain_order=True)
    )


def blast(program, queries, database, *options):
    gfdb.convert(queries, "q.fa")
    gfdb.convert(database, "d.fa")
    run_peer("makeblastdb", "-in", "d.fa", "-dbtype", "nucl" if program == "blastn" else "prot")
    found = run_peer(
        program, "-query", "q.fa", "-db", "d.fa", "-outfmt", 6, "-evalue", 1e-10, *options
    )
    return [line.split("\t") for line in found.splitlines()]


def test_the_export_and_the_statistics_equal_blastn(here):
    genes = [random_dna(length, seed) for seed, length in enumerate([300, 120])]
    edited = genes[0][:80] + genes[0][83:200] + "TTTTT" + genes[0][200:250] + genes[0][251:]
    queries = sequences(*genes)
    database = sequences(random_dna(50_000, "x") + edited, reverse_complement(genes[1][20:]))
    gfdb.search(queries, database, evalue=1e-10, out="hits.m8")
    ours = [line.split("\t") for line in Path("hits.m8").read_text().splitlines()]
    theirs = blast("blastn", queries, database, "-task", "blastn")
    assert [row[:10] for row in ours] == [row[:10] for row in theirs] != []
    for row, other in zip(ours, theirs, strict=True):
        assert float(row[10]) == pytest.approx(float(other[10]), rel=0.05, abs=0)
        assert float(row[11]) == pytest.approx(float(other[11]), abs=1)


def test_protein_hits_equal_the_exact_search_and_blastp(here):
    proteins = [random_dna(150 + 40 * seed, seed, AMINO_ACIDS) for seed in range(12)]
    queries = sequences(*proteins[:6])
    database = sequences(*(mutated(protein, 0.4, 1, AMINO_ACIDS) + "UJ" for protein in proteins))
    hits = gfdb.search(queries, database, evalue=1e-10)
    assert hits["query"].to_list() == hits["target"].to_list() == queries["name"].to_list()
    assert hits.equals(gfdb.search(queries, database, evalue=1e-10, exact=True))
    for row, query, target in zip(
        hits.iter_rows(named=True), proteins, database["sequence"], strict=False
    ):
        assert rescore(row, query, target, lambda a, b: BLOSUM62[a, b], 11, 1) == row["score"]
    theirs = blast("blastp", queries, database, "-comp_based_stats", 0)
    assert hits["bits"].to_list() == pytest.approx([float(row[11]) for row in theirs], abs=1)


@pytest.mark.parametrize("length", [60, 600])
def test_a_stop_is_not_aligned_beyond_the_target(length):
    protein = random_dna(length, 1, AMINO_ACIDS)
    queries = sequences(f"*{protein}*", protein, f"WW{protein}XX")
    database = sequences(protein, f"{protein}*", f"X{protein[5:-5].lower()}")
    hits = gfdb.search(queries, database)
    assert len(hits) == 9
    assert hits.equals(gfdb.search(queries, database, exact=True))


def test_evalues_count_chance_hits():
    queries = sequences(*(random_dna(300, seed, NATURAL) for seed in range(100)))
    database = sequences(*(random_dna(400, -seed - 1, NATURAL) for seed in range(100)))
    assert 100 / 3 < len(gfdb.search(queries, database, evalue=1, exact=True)) < 100 * 3


def test_low_complexity_seeds_nothing_but_is_aligned():
    flank = random_dna(60)
    database = sequences(random_dna(500, 1) + "CA" * 100 + random_dna(500, 2), flank + "CA" * 100)
    assert gfdb.search("CA" * 100, database).is_empty()
    assert gfdb.search(flank + "CA" * 100, database)["target", "cigar"].rows() == [("s1", "260M")]


def test_dna_is_not_searched_against_protein():
    with pytest.raises(gfdb.TableError, match="translate_dna"):
        gfdb.search(random_dna(50), random_dna(50, 0, AMINO_ACIDS))


def test_each_family_is_found(shared):
    folder = shared / "data" / "protein-families"
    proteins = gfdb.read_fasta([folder / "globins45.fasta", *folder.glob("ST*.fa")]).collect()
    hits = gfdb.search(proteins, proteins, evalue=1e-5)
    assert (hits["query_sample"] == hits["target_sample"]).all()
    exact = gfdb.search(proteins, proteins, evalue=1e-5, exact=True)
    assert len(hits) >= 0.97 * len(exact) >= 0.9 * (45**2 + 2 * 49**2)


def aligned_pairs(rows):
    """Every two letters that an alignment puts in one column."""
    places = {
        name: [next(count) if letter.isalpha() else None for letter in row]
        for name, row in sorted(rows)
        for count in [itertools.count()]
    }
    return {
        (a, b, i, j)
        for a, b in itertools.combinations(places, 2)
        for i, j in zip(places[a], places[b], strict=True)
        if None not in (i, j)
    }


def test_globins_align_about_as_well_as_with_mafft(shared):
    folder = shared / "data" / "protein-families"
    published = AlignIO.read(folder / "globins45.ali", "stockholm")
    truth = aligned_pairs((record.id, str(record.seq)) for record in published)
    ours = aligned_pairs(gfdb.align_multiple(folder / "globins45.fasta")["name", "sequence"].rows())
    records = run_peer("mafft", "--auto", "--quiet", folder / "globins45.fasta").split(">")[1:]
    theirs = aligned_pairs((text.split()[0], "".join(text.splitlines()[1:])) for text in records)
    shares = [len(found & truth) / len(truth) for found in (ours, theirs)]
    print(f"pairs of the published alignment: gfdb {shares[0]:.1%}, MAFFT {shares[1]:.1%}")
    assert shares[0] >= shares[1] - 0.015


@pytest.mark.parametrize("letters", ["ACGT", AMINO_ACIDS])
def test_a_multiple_alignment_recovers_known_columns(letters):
    ancestor = random_dna(400, 0, letters)
    cuts = [(50, 56), (50, 56), (200, 212), (0, 120), (330, 400), (0, 0), (0, 0)]
    truth = []
    for seed, (start, stop) in enumerate(cuts):
        changes = zip(
            ancestor,
            random_dna(400, seed + 1, letters),
            random_dna(400, -seed, "......x"),
            strict=True,
        )
        row = "".join(other if mark == "x" else letter for letter, other, mark in changes)
        truth.append(row[:start] + "-" * (stop - start) + row[stop:])
    table = sequences(*truth, truth[0].lower(), "", note=range(9))
    aligned = gfdb.align_multiple(table)
    assert aligned["sequence"].str.len_bytes().n_unique() == 1
    assert [re.sub("-", "", row) for row in aligned["sequence"]] == [
        re.sub("-", "", row) for row in table["sequence"]
    ]
    expected = aligned_pairs(table[:7]["name", "sequence"].rows())
    assert len(aligned_pairs(aligned[:7]["name", "sequence"].rows()) & expected) > 0.98 * len(
        expected
    )

import random

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gfdb
from gfdb.assembly.greedy import greedy_contigs
from gfdb.assembly.layout import overlap_contigs
from gfdb.core.executor import thread_limit
from gfdb.core.table import Table
from tests.dnadiff import dnadiff
from tests.naive import mutated, random_dna, reverse_complement, sequences

both_methods = pytest.mark.parametrize("method", [overlap_contigs, greedy_contigs])
GENOME = random_dna(3000)


def assembled(method, reads, min_overlap=None):
    reads = reads if isinstance(reads, pl.DataFrame) else sequences(*reads)
    return pl.from_arrow(method(Table.of(reads.to_arrow()), min_overlap).rows("sample"))


def canonical(bases):
    return min(bases, reverse_complement(bases))


def tiles(genome, length=100, step=7):
    """Reads of both strands, up to the very end."""
    starts = [*range(0, len(genome) - length, step), len(genome) - length]
    reads = [genome[start : start + length] for start in starts]
    return [reverse_complement(read) if at % 3 else read for at, read in enumerate(reads)]


def on_strand(bases, strand):
    return bases if strand == "+" else reverse_complement(bases)


@given(st.lists(st.text("ACGT", min_size=1, max_size=12), max_size=8), st.integers(1, 4))
def test_overlaps_are_those_of_trying_all_pairs(reads, least):
    def joint(a, b):
        return min((a, b), tuple((name, "+" if s == "-" else "-") for name, s in (b, a)))

    nodes = {(f"s{at}", s): on_strand(read, s) for at, read in enumerate(reads) for s in "+-"}
    edges, inside = {}, set()
    for a, left in nodes.items():
        for b, right in nodes.items():
            if a[0] != b[0]:
                sizes = range(least, min(len(left), len(right)))
                edges |= {joint(a, b): size for size in sizes if left[-size:] == right[:size]}
                if len(right) >= least and right in left:
                    inside.add(frozenset([a[0], b[0]]))

    found = gfdb.find_overlaps(sequences(*reads), min_overlap=least)
    joins = found.filter(~pl.col("contained")).select("a", "a_strand", "b", "b_strand", "weight")
    assert sorted((joint(row[:2], row[2:4]), row[4]) for row in joins.rows()) == sorted(
        edges.items()
    )
    held = found.filter("contained").select("a", "b").rows()
    assert sorted(map(sorted, held)) == sorted(map(sorted, inside))
    for row in found.rows(named=True):
        a, b = (nodes[row[s], "+"][row[f"{s}_start"] - 1 : row[f"{s}_stop"]] for s in "ab")
        assert on_strand(a, row["a_strand"]) == on_strand(b, row["b_strand"])


def test_one_strand_names_and_the_limit():
    reads = sequences("AAATAAA", "AAATTTT", "TTTTCCC", "GGGTGGG").with_columns(name=pl.lit("r"))
    found = gfdb.find_overlaps(reads, min_overlap=3, both_strands=False)
    assert found.select("a", "b", "weight").rows() == [("r", "r#2", 3), ("r#2", "r#4", 4)]
    with pytest.raises(gfdb.TableError, match="more than 50 matches"):
        gfdb.find_overlaps(tiles(GENOME), max_matches=50)
    with pytest.raises(gfdb.TableError, match="nucleotide"):
        gfdb.find_overlaps(["PEPTIDE", "TIDES"])


def test_long_overlaps_are_found_and_are_true():
    reads = gfdb.simulate_reads(
        sequences(random_dna(40_000)), long=True, length=5000, depth=8, error_rate=0.08
    )
    spans = {name: span for name, *span in reads.select("name", "true_start", "true_stop").rows()}
    shared = {
        (a, b): min(spans[a][1], spans[b][1]) - max(spans[a][0], spans[b][0])
        for a in spans
        for b in spans
        if a < b
    }
    found = {tuple(sorted(pair)) for pair in gfdb.find_overlaps(reads).select("a", "b").rows()}
    assert all(shared[pair] > 900 for pair in found)
    assert {pair for pair, length in shared.items() if length > 2000} <= found


@both_methods
def test_a_textbook_example(method):
    reads = ["ATTAGACCTG", "CCTGCCGGAA", "AGACCTGCCG", "GCCGGAATAC", "gaccu"]
    assert assembled(method, reads)["sequence"].to_list() == ["ATTAGACCTGCCGGAATAC"]


@given(st.lists(st.text("ACGT", min_size=2, max_size=12), max_size=10))
def test_greedy_contigs_hold_every_string(reads):
    contigs = assembled(greedy_contigs, reads, 2)["sequence"].to_list()
    both = " ".join([*contigs, *map(reverse_complement, contigs)])
    assert all(read in both for read in reads)
    assert sum(map(len, contigs)) <= sum(map(len, set(reads)))


@both_methods
@pytest.mark.parametrize("reads", [[], [""], ["ACGT", "N" * 10]])
def test_reads_shorter_than_the_overlap_give_nothing(method, reads):
    assert assembled(method, reads, 20).is_empty()


@both_methods
def test_a_circle_is_closed(method):
    (contig,) = assembled(method, tiles(GENOME + GENOME[:99])).rows(named=True)
    assert contig["circular"]
    assert len(contig["sequence"]) == len(GENOME)
    assert any(on_strand(contig["sequence"], strand) in GENOME * 2 for strand in "+-")
    assert contig["depth"] == pytest.approx(100 / 7, rel=0.05)


def test_errors_are_outvoted_whatever_the_order_and_threads():
    reads = [mutated(read, 0.01, at) for at, read in enumerate(tiles(GENOME, step=3))]
    contigs = assembled(overlap_contigs, reads)
    assert any(on_strand(GENOME[50:-50], strand) in contigs["sequence"][0] for strand in "+-")
    random.Random(1).shuffle(reads)
    with thread_limit(1):
        assert assembled(overlap_contigs, reads).equals(contigs)


@pytest.mark.parametrize(("length", "count"), [(55, 1), (300, 4)])
def test_only_repeats_longer_than_the_reads_end_contigs(length, count):
    repeat = random_dna(length, 1)
    genome = repeat.join(GENOME[at : at + 750] for at in range(0, 3000, 750))
    contigs = assembled(overlap_contigs, tiles(genome, step=1))["sequence"]
    assert sum(len(contig) > 700 for contig in contigs) == count
    assert all(contig in genome or reverse_complement(contig) in genome for contig in contigs)


def test_chimeras_do_not_join_long_reads_wrongly():
    genome = random_dna(30_000)
    reads = [mutated(read, 0.05, at) for at, read in enumerate(tiles(genome * 2, 5000, 510))]
    reads += [genome[2000:7000] + genome[20_000:26_000], random_dna(4000, 1) + genome[9000:15_000]]
    (contig,) = assembled(overlap_contigs, reads).rows(named=True)
    assert contig["circular"]
    assert len(contig["sequence"]) == pytest.approx(len(genome), abs=20)


@both_methods
@pytest.mark.parametrize("reads", [[GENOME] * 9, tiles(GENOME, 1000, 400)], ids=["equal", "few"])
def test_exact_long_reads_lose_nothing(method, reads):
    assert assembled(method, reads)["sequence"].to_list() == [canonical(GENOME)]


@both_methods
def test_contigs_that_barely_overlap_are_joined(method):
    third = len(GENOME) // 3
    parts = [GENOME[: third + 200], GENOME[third : 2 * third + 200], GENOME[2 * third :]]
    assert assembled(method, parts, 100)["sequence"].to_list() == [canonical(GENOME)]


@both_methods
def test_real_short_reads(method, shared):
    reads = gfdb.read_fastq(shared / "data/ecoli-1k/*.fq.gz").collect()
    (genome,) = gfdb.read_fasta(shared / "data/ecoli-1k/reference_1K.fa.gz").collect()["sequence"]
    assert assembled(method, reads)["sequence"].to_list() == [canonical(genome)]


def test_real_nanopore_reads(shared, here):
    folder = shared / "data/lambda-nanopore"
    contigs = assembled(
        overlap_contigs, gfdb.read_fastq(folder / "sample_reads.fastq.gz").collect()
    )
    report = dnadiff(gfdb.read_fasta(folder / "sample_reference.fasta.gz").collect(), contigs)
    assert len(contigs) == 1
    assert report["AlignedBases"][0] > 0.95 * report["TotalBases"][0]
    assert report["AvgIdentity"][0] >= 95

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import gfdb
from tests.naive import kmer_counts, random_dna, reverse_complement, sequences

A, B, C, D = (random_dna(4000, seed) for seed in range(4))


def reads_of(*genomes, lane="1", **options):
    reads = gfdb.simulate_reads(sequences(*genomes), **options)
    return reads.with_columns(lane=pl.lit(lane))


def assert_true_to(contigs, *genomes):
    """Every contig is a part of a genome; a few bases at its ends may rest on one read."""
    text = "$".join([*genomes, *map(reverse_complement, genomes)])
    assert all(contig[80:-80] in text for contig in contigs["sequence"])


def lengths(contigs):
    return contigs["sequence"].str.len_bytes().to_list()


@pytest.mark.parametrize(
    ("size", "options", "is_resolved"),
    [
        (40, {"paired": False}, True),
        (100, {"paired": False}, True),
        (100, {"paired": False, "length": 75}, False),
        (300, {"paired": False}, False),
        (300, {}, True),
        (1000, {}, False),
    ],
)
def test_repeats_are_resolved_just_where_fragments_span_them(size, options, is_resolved):
    repeat = random_dna(size, 9)
    genome = A + repeat + B + reverse_complement(repeat) + C + repeat + D
    contigs = gfdb.assemble(reads_of(genome, depth=40, error_rate=0.005, **options))
    assert_true_to(contigs, genome)
    assert (len(contigs) == 1) == is_resolved
    assert sum(lengths(contigs)) > 0.98 * 16_000
    assert contigs["depth"][0] == pytest.approx(40, rel=0.15)


def test_each_k_feeds_the_next():
    repeat = random_dna(50, 9)
    genome = A + repeat + B + repeat + C + repeat + D
    # The two halves of the first part overlap by just 30 bases, which a long k alone cannot join.
    pieces = [genome[at : at + 120] for at in range(0, len(genome), 10) if not 1910 < at < 2000]
    reads = sequences(*pieces * 2)
    assert len(gfdb.assemble(reads, k=63)) == 2
    assert gfdb.assemble(reads, k=[25, 63])["sequence"].to_list() == [
        min(genome, reverse_complement(genome))
    ]


def test_several_k_in_the_shell_and_as_a_range(shell, here):
    reads = reads_of(A)
    gfdb.convert(reads, "reads")
    assert shell("assemble", "reads", "--k", "21,31", "-o", "contigs").status == 0
    assert_frame_equal(pl.read_parquet("contigs"), gfdb.assemble(reads, k=range(21, 32, 10)))


def test_a_gap_that_one_read_spans_is_closed():
    pieces = [A[at : at + 100] for at in range(0, 4000, 5) if not 1900 < at < 2020]
    assert lengths(gfdb.assemble(sequences(*pieces))) != [4000]
    assert max(lengths(gfdb.assemble(sequences(*pieces, A[1950:2070])))) >= 3995


@pytest.mark.parametrize("unit", ["A", "C", "CA"])
def test_a_repeat_of_very_many_copies_is_not_skipped(unit):
    genome = A + unit * 400 + B
    for seed in range(6):
        contigs = gfdb.assemble(reads_of(genome, depth=40, error_rate=0.005, seed=seed))
        assert_true_to(contigs, genome)
        assert len(contigs) == 2


def test_errors_make_no_contigs_and_lower_no_depth():
    contigs = gfdb.assemble(reads_of(A + B, depth=1000, error_rate=0.02))
    assert lengths(contigs) == [pytest.approx(8000, abs=20)]
    assert contigs["depth"][0] == pytest.approx(1000, rel=0.03)
    assert (
        len(gfdb.assemble(reads_of(A + B + C, depth=40, length=250, error_rate=0.005), k=63)) == 1
    )


@pytest.mark.parametrize("length", [20, 25, 30])
def test_very_short_reads_get_a_shorter_k(length):
    contigs = gfdb.assemble(reads_of(A, depth=60, length=length, paired=False))
    assert_true_to(contigs, A)
    assert lengths(contigs) == [pytest.approx(4000, abs=40)]


def test_a_tandem_repeat_at_an_end_is_no_ring():
    for genome in A + B[:300] * 3, C[:300] * 3 + A, D + C[:300] * 3, D[:300] * 3 + B:
        contigs = gfdb.assemble([genome], k=31, min_count=1)
        assert contigs["circular"].to_list() == [False, False]


def test_a_plasmid_is_a_ring_whatever_its_depth(here):
    ring = [reads_of(B[at:] + B[:at], lane=str(at), depth=250) for at in (0, 2000)]
    contigs = gfdb.assemble(pl.concat([reads_of(A + C + D, depth=20), *ring]))
    assert contigs["circular"].to_list() == [False, True]
    assert_true_to(contigs[:1], A + C + D)
    assert kmer_counts([contigs["sequence"][1] * 2], 31).keys() == kmer_counts([B * 2], 31).keys()
    assert lengths(contigs)[1] == 4000
    assert contigs["depth"].to_list() == pytest.approx([20, 500], rel=0.1)
    assert contigs["comment"][1] == f"depth={contigs['depth'][1]:.1f} circular=true"
    gfdb.convert(contigs, "x.gfa")
    assert gfdb.read_gfa("x.gfa").links.rows() == [("x", "contig2", "+", "contig2", "+", 0)]


def test_amplicons_of_very_uneven_depth_give_one_contig():
    runs = [
        reads_of(
            A[at : at + 600], lane=str(at), depth=depth, length=100, paired=False, error_rate=0.005
        )
        for at, depth in zip(
            range(0, 3300, 400), [30, 2000, 20, 900, 25, 3000, 40, 1500, 30], strict=True
        )
    ]
    contigs = gfdb.assemble(pl.concat(runs))
    assert_true_to(contigs, A)
    assert len(contigs) == 1
    assert lengths(contigs)[0] > 3700


@pytest.mark.parametrize("rate", [0.002, 0.02])
def test_a_diploid_gives_one_haplotype(rate):
    one = A + B + C
    [other] = gfdb.mutate(sequences(one), substitution_rate=rate, indel_rate=rate / 10).sequences[
        "sequence"
    ]
    contigs = gfdb.assemble(reads_of(one, other, depth=25))
    assert len(contigs) == 1
    assert lengths(contigs)[0] == pytest.approx(12_000, rel=0.015)
    known = kmer_counts([one, other], 21)
    assert sum(kmer not in known for kmer in kmer_counts([contigs["sequence"][0][80:-80]], 21)) < 50


def test_case_other_letters_and_order_change_nothing():
    reads = reads_of(A + B[:300] + C + B[:300] + D)
    expected = gfdb.assemble(reads)
    odd = pl.col("sequence").str.replace_all("T", "U").str.to_lowercase()
    assert_frame_equal(gfdb.assemble(reads.with_columns(odd).reverse()), expected)
    with_n = reads.with_columns(pl.col("sequence").str.replace("GAT", "GNT"))
    assert_true_to(gfdb.assemble(with_n), A + B[:300] + C + B[:300] + D)


@pytest.mark.parametrize(
    ("reads", "options", "notice"),
    [
        (sequences(A[:12], A[:12]), {}, "the reads have 12 bases, fewer than k = 15"),
        (sequences(A, A), {"k": 5}, "of all possible 5-mers"),
        (sequences(A[:150], B[:150]), {}, "too few reads share a 23-mer"),
        (sequences(A[:150], A[:150]), {}, "the longest has 150 bases, and min_length is 200"),
        (sequences(A[:50], A[:50]), {"k": 61}, "fewer than k = 61"),
        (sequences(sample=[]), {}, "has no reads"),
    ],
)
def test_too_little_gives_an_empty_table_and_the_reason(caplog, reads, options, notice):
    assert gfdb.assemble(reads, **options).is_empty()
    assert notice in caplog.text


def test_real_reads(shared):
    folder = shared / "data/ecoli-1k"
    [truth] = gfdb.read_fasta(folder / "reference_1K.fa.gz").collect()["sequence"]
    contigs = gfdb.assemble(folder / "ecoli_1K_?.fq.gz")
    assert contigs["sequence"].to_list() == [min(truth, reverse_complement(truth))]


def test_real_amplicons(shared):
    folder = shared / "data/sarscov2-illumina"
    contigs = gfdb.assemble(folder / "*.fastq.gz")
    [row] = gfdb.evaluate_assembly(contigs, folder / "NC_045512.2.fasta").summary.rows(named=True)
    assert row["covered_fraction"] >= 0.9356  # MEGAHIT's
    assert row["misjoins"] == 0


def test_the_other_methods_and_their_options():
    words = ["ATTAGACCTG", "CCTGCCGGAA", "AGACCTGCCG", "GCCGGAATAC"]
    contigs = gfdb.assemble(words, method="greedy", min_overlap=5)
    assert contigs["sequence"].to_list() == ["ATTAGACCTGCCGGAATAC"]
    long_reads = reads_of(A + B + C, long=True, length=3000, depth=25)
    assert lengths(gfdb.assemble(long_reads)) == [pytest.approx(12_000, rel=0.05)]
    with pytest.raises(gfdb.TableError, match="no IUPAC"):
        gfdb.assemble(["MKVLWQEPLLF", "QEPLLFAAK"], method="greedy")
    with pytest.raises(gfdb.OptionError, match="de_bruijn"):
        gfdb.assemble(words, method="greedy", k=5)

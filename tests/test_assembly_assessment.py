import polars as pl
import pytest

import gfdb
from tests.dnadiff import dnadiff
from tests.naive import mutated, random_dna, reverse_complement, sequences

REPEAT = random_dna(1500, "repeat")
PARTS = [random_dna(10_000, seed) for seed in range(6)]
GENOME = "".join([*PARTS[:2], REPEAT, *PARTS[2:4], REPEAT, PARTS[4]])
REFERENCE = sequences(GENOME, PARTS[5])


def evaluated(*contigs, **given):
    result = gfdb.evaluate_assembly(sequences(*contigs), **given)
    return result.summary.row(0, named=True), result.problems.drop("sample").rows()


def test_statistics():
    contigs = sequences("G" * 80, "A" * 70, "N" * 50, "a" * 40, "c" * 30, "T" * 20, "A")
    assert gfdb.assembly_stats(contigs, genome_size=500, min_length=2).row(0, named=True) == {
        "sample": "sample",
        "contigs": 6,
        "bases": 290,
        "mean_length": 290 / 6,
        "median_length": 45,
        "max_length": 80,
        "n50": 70,
        "l50": 2,
        "ng50": 30,
        "lg50": 5,
        "completeness": 0.58,
        "gc": 110 / 240,
    }
    assert gfdb.assembly_stats(contigs, genome_size=1000)["ng50"].item() is None
    assert gfdb.assembly_stats(contigs, min_length=99).row(0)[:4] == ("sample", 0, 0, None)


def test_a_faulty_assembly_agrees_with_dnadiff(here):
    a, b, c, d, e, f = (mutated(part, 0.003, seed) for seed, part in enumerate(PARTS))
    contigs = [
        reverse_complement(a[500:] + b[:3000] + f[:6000]),
        c[:4000] + reverse_complement(c[4000:]),
        e[3000:] + b[3000:],
        d[:5000] + d[5300:],
        REPEAT,
        random_dna(2000, "foreign"),
    ]
    figures, problems = evaluated(*contigs, reference=REFERENCE)
    report = dnadiff(REFERENCE, sequences(*contigs))
    for side, name in enumerate(["covered_fraction", "aligned_fraction"]):
        expected = report["AlignedBases"][side] / report["TotalBases"][side]
        assert figures[name] == pytest.approx(expected, abs=0.001)
    assert figures["identity"] == pytest.approx(report["AvgIdentity"][0] / 100, abs=1e-4)
    assert figures["snps"] == pytest.approx(report["TotalSNPs"][0], abs=2)
    assert figures["indel_bases"] == pytest.approx(report["TotalIndels"][0], abs=3)
    kinds = "Relocations", "Translocations", "Inversions"
    assert figures["misjoins"] == sum(report[kind][1] for kind in kinds) == 3
    assert figures["collapsed_repeats"] == 1
    assert [(chrom, round(start, -2), kind) for chrom, start, _, kind in problems] == [
        ("s0", 6000, "translocation"),
        ("s1", 4000, "inversion"),
        ("s2", 7000, "relocation"),
        ("s3", 5000, "long indel"),
        ("s4", 0, "collapsed repeat"),
    ]


def test_a_circle_may_start_anywhere_and_copies_are_duplication():
    figures, problems = evaluated(
        GENOME[5000:] + GENOME[:5000], *[PARTS[5]] * 2, reference=REFERENCE
    )
    assert (figures["covered_fraction"], figures["identity"], problems) == (1, 1, [])
    assert figures["duplication"] == pytest.approx(73 / 63)


def test_a_paralogue_adds_no_snps_or_misjoins():
    paralogue = mutated(GENOME[1000:1500], 0.05)
    figures, _ = evaluated(GENOME, PARTS[5] + paralogue, reference=REFERENCE)
    assert (figures["snps"], figures["indels"], figures["misjoins"]) == (0, 0, 0)


@pytest.mark.parametrize("turn", [str, reverse_complement])
def test_long_indels_are_placed_and_kept_apart_from_short_ones(turn):
    bases = PARTS[5]
    contig = (
        bases[:2000] + bases[2005:4000] + bases[4050:7000] + random_dna(300, "in") + bases[7000:]
    )
    figures, problems = evaluated(turn(contig), reference=REFERENCE)
    counts = [figures[name] for name in ("indels", "indel_bases", "long_indels", "misjoins")]
    assert counts == [1, 5, 2, 0]
    expected = [3995, 6945] if turn is str else [3000, 6250]
    assert [start for _, start, _, _ in problems] == pytest.approx(expected, abs=10)


def test_skipping_from_one_copy_of_a_repeat_to_the_next_adds_no_snps(here):
    one, other = PARTS[4][:900], mutated(PARTS[4][:900], 0.04)
    reference = sequences(PARTS[0] + one + PARTS[1][:2000] + other + PARTS[2])
    for turning in 200, 700:
        contig = PARTS[0] + one[:turning] + other[turning:] + PARTS[2]
        figures, _ = evaluated(contig, reference=reference)
        assert figures["misjoins"] == 1
        assert figures["snps"] == dnadiff(reference, sequences(contig))["TotalSNPs"][0] == 0


def test_reads_show_misjoins_collapses_and_what_is_missing():
    reads = gfdb.simulate_reads(REFERENCE)
    figures, problems = evaluated(GENOME, PARTS[5], reads=reads)
    assert problems == []
    assert min(figures[name] for name in figures if name[0] in "kf") > 0.99

    figures, problems = evaluated(PARTS[0] + PARTS[3], PARTS[1] + REPEAT + PARTS[2], reads=reads)
    assert figures["kmer_completeness"] == pytest.approx(41.5 / 61.5, abs=0.01)
    assert figures["mapped_fraction"] == pytest.approx(43 / 63, abs=0.02)
    assert {(chrom, kind) for chrom, *_, kind in problems} == {
        ("s0", "unspanned"),
        ("s1", "high depth"),
    }
    assert all(start < 11_500 and stop > 10_000 for _, start, stop, _ in problems)


@pytest.mark.parametrize("as_protein", [False, True])
def test_core_genes(as_protein):
    genes = [
        random_dna(900, f"gene {n}").replace("TA", "CA").replace("TGA", "TGC") for n in range(3)
    ]
    contigs = sequences(
        PARTS[0] + reverse_complement(genes[0]) + PARTS[1], genes[0], PARTS[2] + genes[1][:450]
    )
    core = sequences(*(map(gfdb.translate_dna, genes) if as_protein else genes))
    result = gfdb.evaluate_assembly(contigs, genes=core)
    assert result.summary.rows() == [("sample", 1 / 3)]
    assert result.genes["copies"].to_list() == [2, 0, 0]
    assert result.genes["aligned_fraction"].to_list() == pytest.approx([1, 0.5, 0], abs=0.02)


def test_samples_are_paired_by_name():
    both = sequences(*PARTS[:2], sample=["x", "y"])
    assert gfdb.evaluate_assembly(both, both).summary["covered_fraction"].to_list() == [1, 1]
    assert gfdb.evaluate_assembly(both, both[0]).summary["covered_fraction"].to_list() == [1, 0]
    with pytest.raises(gfdb.TableError, match="none is 'z'"):
        gfdb.evaluate_assembly(both[0].with_columns(sample=pl.lit("z")), both)
    with pytest.raises(gfdb.OptionError, match="needs reference, reads or genes"):
        gfdb.evaluate_assembly(both)

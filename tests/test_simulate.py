import polars as pl
import pytest

import gfdb
from tests.naive import random_dna, reverse_complement, sequences


def test_a_genome_has_its_size_gc_and_repeats():
    genome, repeats = gfdb.simulate_genome(
        length=60_001, chromosomes=3, gc=0.7, repeats=5, repeat_length=900
    )
    letters = dict(genome["name", "sequence"].rows())
    assert sum(map(len, letters.values())) == 60_001
    assert gfdb.gc_content("".join(letters.values())) == pytest.approx(0.7, abs=0.02)
    copies = {}
    for chrom, start, stop, strand, name in repeats.rows():
        copy = letters[chrom][start - 1 : stop]
        copies.setdefault(name, []).append(copy if strand == "+" else reverse_complement(copy))
    assert [(len(own), len(set(own)), len(own[0])) for own in copies.values()] == [(3, 1, 900)] * 5
    assert not gfdb.simulate_genome(seed=1).sequences.equals(gfdb.simulate_genome().sequences)


def test_the_variants_turn_the_old_sequence_into_the_new():
    old = random_dna(50_000)
    mutated, variants = gfdb.mutate(
        sequences(old, "", "A"), substitution_rate=0.05, indel_rate=0.02
    )
    new = old
    for position, ref, alt in (
        variants.filter(chrom="s0")["position", "ref", "alt"].reverse().rows()
    ):
        assert old[position - 1 :].startswith(ref)
        assert ref != alt
        new = new[: position - 1] + alt + new[position - 1 + len(ref) :]
    assert mutated["sequence"][0] == new
    indels = (variants["ref"].str.len_bytes() != variants["alt"].str.len_bytes()).sum()
    assert (len(variants) - indels, indels) == pytest.approx((2500, 1000), rel=0.1)


def true_bases(read, genome):
    bases = genome[int(read["true_chrom"][1])][read["true_start"] - 1 : read["true_stop"]]
    return bases if read["true_strand"] == "+" else reverse_complement(bases)


@pytest.mark.parametrize("paired", [False, True])
def test_short_reads_come_from_where_they_say(paired):
    genome = [random_dna(20_000), random_dna(5000, 1), "ACGT"]
    reads = gfdb.simulate_reads(
        sequences(*genome), depth=20, length=100, paired=paired, error_rate=0.01
    )
    assert len(reads) == 5000
    for read in reads.iter_rows(named=True):
        assert (
            sum(a != b for a, b in zip(read["sequence"], true_bases(read, genome), strict=True))
            == read["errors"]
        )
    assert reads["errors"].sum() == pytest.approx(5000, rel=0.05)
    assert gfdb.expected_errors(reads["quality"]).sum() == pytest.approx(5000, rel=0.15)
    if paired:
        ordered = reads.sort("fragment", "true_strand")
        assert ordered["true_strand"].to_list() == ["+", "-"] * 2500
        inserts = ordered["true_stop"][1::2] - ordered["true_start"][::2] + 1
        assert (inserts.mean(), inserts.std()) == pytest.approx((400, 50), rel=0.05)


def edit_distance(first, second):
    row = list(range(len(second) + 1))
    for at, letter in enumerate(first, 1):
        above, row = row, [at]
        for column, other in enumerate(second):
            row.append(min(above[column] + (letter != other), above[column + 1] + 1, row[-1] + 1))
    return row[-1]


def test_long_reads_have_the_indels_that_they_say():
    genome = [random_dna(5000)]
    reads = gfdb.simulate_reads(sequences(*genome), long=True, length=200, depth=2)
    distances = pl.Series(
        edit_distance(r["sequence"], true_bases(r, genome)) for r in reads.iter_rows(named=True)
    )
    assert (distances <= reads["errors"]).all()
    assert distances.sum() == pytest.approx(reads["errors"].sum(), rel=0.05)
    assert (reads["sequence"].str.len_bytes() == reads["quality"].str.len_bytes()).all()
    assert (reads["sequence"].str.len_bytes() != reads["true_stop"] - reads["true_start"] + 1).any()

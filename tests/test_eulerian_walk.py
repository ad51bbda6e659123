from collections import Counter

import hypothesis
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gfdb
from tests.naive import kmer_code, kmer_counts, kmer_list, random_dna, reverse_complement, sequences


def kmer_table(spectra, canonical):
    rows = [
        (str(sample), kmer_code(kmer), count)
        for sample, spectrum in enumerate(spectra)
        for kmer, count in sorted(spectrum.items())
    ]
    column = "kmer" if canonical else "stranded_kmer"
    return pl.DataFrame(rows, ["sample", column, "count"], orient="row")


def all_sequences(spectrum, k, canonical):
    """Every sequence with just these k-mers, by trying."""

    def extended(text, left):
        if not left:
            yield min(text, reverse_complement(text)) if canonical else text
        for base in "ACGT":
            if (kmer := kmer_list(text[1 - k :] + base, k, canonical)[0]) in left:
                yield from extended(text + base, left - Counter([kmer]))

    kmers = [*spectrum, *map(reverse_complement, spectrum)]
    return {text for start in {kmer[:-1] for kmer in kmers} for text in extended(start, spectrum)}


@pytest.mark.parametrize("k", [2, 3, 4, 33])
@pytest.mark.parametrize("canonical", [True, False])
def test_edges_are_the_kmers_of_the_strands(k, canonical):
    text = random_dna(200)
    kmers = gfdb.count_kmers(sequences(text), k=k, canonical=canonical)
    counts = kmer_counts([text, reverse_complement(text) * canonical], k, canonical=False)
    edges = gfdb.de_bruijn_graph(kmers).select("a", "b", "weight").rows()
    assert sorted(edges) == sorted((kmer[:-1], kmer[1:], n) for kmer, n in counts.items())


@pytest.mark.parametrize("k", [2, 3, 4])
@pytest.mark.parametrize("canonical", [True, False])
@hypothesis.settings(max_examples=2)
@given(st.integers(0, 1000))
def test_walks_agree_with_trying_everything(k, canonical, seed):
    def texts(case):
        letters = "ACGT" if case % 2 else "AATTC"
        yield random_dna(k + case % 8, f"{seed} {case}", letters)
        if case % 5 == 0:
            yield random_dna(k + 1, f"{seed} {case} other", letters)

    spectra = [kmer_counts(texts(case), k, canonical) for case in range(60)]
    walks = gfdb.eulerian_walk(kmer_table(spectra, canonical))
    assert len(walks) == len(spectra)
    for sample, sequence, is_unique, reason in walks.rows():
        possible = all_sequences(spectra[int(sample)], k, canonical)
        assert is_unique == (len(possible) == 1 if possible else None), sequence
        assert (reason is None) == (len(possible) == 1)
        if possible:
            assert kmer_counts([sequence], k, canonical) == spectra[int(sample)]


def test_a_genome_is_rebuilt():
    genome = random_dna(5000)
    kmers = gfdb.count_kmers(sequences(genome, genome), k=40, canonical=False)
    assert gfdb.eulerian_walk(kmers, use_counts=False).row(0) == ("sample", genome, True, None)


@pytest.mark.parametrize(
    ("texts", "reason"),
    [
        (["AAC", "AAG", "AAT"], "4 nodes are unbalanced, such as AA, AC, AG"),
        (["AAA", "CCC"], "the graph has 2 components"),
    ],
)
def test_why_there_is_no_walk(texts, reason):
    kmers = gfdb.count_kmers(sequences(*texts), k=3, canonical=False)
    assert gfdb.eulerian_walk(kmers).row(0) == ("sample", None, None, reason)


@pytest.mark.parametrize("middle", ["AT" * 10_000, ""], ids=["tandem", "hairpin"])
def test_long_stretches_that_are_their_own_other_strand(middle):
    stem = random_dna(20_000)
    genome = random_dna(99, 1) + "A" + stem + middle + reverse_complement(stem) + "A"
    [walk] = gfdb.eulerian_walk(gfdb.count_kmers(sequences(genome), k=31)).rows(named=True)
    assert walk["sequence"] in (genome, reverse_complement(genome))
    assert walk["is_unique"]

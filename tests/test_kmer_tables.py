import math
import random
import statistics
from collections import Counter

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gfdb
from tests.naive import kmer_code, kmer_counts, kmer_list, random_dna, reverse_complement, sequences

COMMON, PAIRED = random_dna(200, "common"), random_dna(150, "paired")
SAMPLES = {
    "a": [COMMON, COMMON, PAIRED, random_dna(120, "a")],
    "b": [COMMON, reverse_complement(PAIRED), *[random_dna(130, "b")] * 3],
    "c": [COMMON[:170]],
}
TABLE = pl.concat([sequences(*letters, sample=name) for name, letters in SAMPLES.items()])


@pytest.fixture(params=[(15, True), (15, False), (40, True)], ids=str)
def study(request):
    k, canonical = request.param
    naive = {name: kmer_counts(letters, k, canonical) for name, letters in SAMPLES.items()}
    return gfdb.count_kmers(TABLE, k=k, canonical=canonical), naive, k, canonical


def test_spectrum(study):
    table, naive, k, _ = study
    expected = [
        (s, k, *row)
        for s, counts in naive.items()
        for row in sorted(Counter(counts.values()).items())
    ]
    assert gfdb.kmer_spectrum(table).rows() == expected


@pytest.mark.parametrize(("samples", "least"), [(None, 1), (2, 1), (1, 2)])
def test_shared_kmers(study, samples, least):
    table, naive, *_ = study
    held = {
        w: [c[w] for c in naive.values() if c[w] >= least] for w in set().union(*naive.values())
    }
    expected = [
        (kmer_code(w), len(c), sum(c)) for w, c in sorted(held.items()) if len(c) >= (samples or 3)
    ]
    result = gfdb.shared_kmers(table, min_samples=samples, min_count=least)
    assert result.rows() == expected != []
    assert result.columns[0] == table.columns[1]


@pytest.mark.parametrize("least", [1, 2])
def test_private_kmers(study, least):
    table, naive, *_ = study
    holders = Counter(word for counts in naive.values() for word in counts)
    rows = [(s, w, n) for s, counts in naive.items() for w, n in sorted(counts.items())]
    expected = [(s, kmer_code(w), n) for s, w, n in rows if holders[w] == 1 and n >= least]
    assert gfdb.private_kmers(table, min_count=least).rows() == expected != []


def test_kmer_matrix_keeps_a_row_for_an_all_zero_sample(study):
    table, naive, *_ = study
    assert gfdb.kmer_matrix(table).rows() == [
        (s, *row) for s, c in naive.items() for row in sorted(c.items())
    ]
    thrice = sorted(word for word, count in naive["b"].items() if count == 3)
    expected = [("a", thrice[0], 0), *(("b", word, 3) for word in thrice), ("c", thrice[0], 0)]
    assert gfdb.kmer_matrix(table, min_count=3).rows() == expected


def test_lookup_of_sequences_strings_and_kmers(study):
    table, naive, k, canonical = study
    query = PAIRED[:60] + "N" + COMMON[120:]
    found = [
        (at + 1, w) for at in range(len(query)) for w in kmer_list(query[at : at + k], k, canonical)
    ]
    expected = [(s, "s0", at, kmer_code(w), c[w]) for s, c in naive.items() for at, w in found]
    assert gfdb.lookup_kmers(table, sequences(query)).rows() == expected
    assert gfdb.lookup_kmers(table, [COMMON[:k]])["count"].to_list() == [2, 1, 1]
    word = min(naive["c"])
    by_code = gfdb.lookup_kmers(table, pl.DataFrame({table.columns[1]: [kmer_code(word)] * 2}))
    assert by_code.rows() == [(s, kmer_code(word), c[word]) for s, c in naive.items()]


def test_screen(study):
    table, naive, k, canonical = study
    references = [COMMON, PAIRED + random_dna(99, "absent")]
    result = gfdb.screen(table, sequences(*references))
    assert result.height == 6
    for row in result.iter_rows(named=True):
        counts, known = (
            naive[row["sample"]],
            kmer_counts([references[int(row["reference"][1])]], k, canonical),
        )
        depths = [counts[word] for word in known if word in counts]
        share = len(depths) / len(known)
        expected = (
            len(known),
            len(depths),
            share,
            share ** (1 / k),
            statistics.median(depths or [0]),
        )
        assert list(row.values())[2:] == pytest.approx([*expected, sum(depths) / counts.total()])
    if canonical:
        assert gfdb.screen(TABLE, sequences(*references), k=k).equals(result)


def test_screen_tells_real_samples_apart(shared):
    data = shared / "data"
    references = [
        data / "sarscov2-illumina/NC_045512.2.fasta",
        data / "lambda-nanopore/sample_reference.fasta.gz",
    ]
    found = dict(
        gfdb.screen(data / "sarscov2-illumina", references)["reference", "containment"].rows()
    )
    assert found == pytest.approx({"NC_045512.2": 0.93, "sample_reference": 0}, abs=0.02)


def test_mixed_lengths_and_repeated_references_are_refused():
    mixed = pl.concat([gfdb.count_kmers(TABLE, k=k) for k in (11, 13)])
    for operation in gfdb.kmer_spectrum, gfdb.shared_kmers, gfdb.private_kmers, gfdb.kmer_matrix:
        with pytest.raises(gfdb.TableError, match="mixes k-mers of k = 11, 13"):
            operation(mixed)
    with pytest.raises(gfdb.TableError, match="k = 13, where k = 11"):
        gfdb.lookup_kmers(gfdb.count_kmers(TABLE, k=11), gfdb.count_kmers(TABLE, k=13))
    with pytest.raises(gfdb.TableError, match="2 sequences are named 'x'"):
        gfdb.screen(TABLE, sequences(COMMON, PAIRED).with_columns(name=pl.lit("x")))


@pytest.mark.parametrize("k", [21, 40])
@pytest.mark.parametrize("options", [{}, {"min_hits": 30}, {"min_fraction": 0.9}], ids=str)
def test_filter_keeps_pairs_whole(demo, k, options):
    reads, genes = pl.read_parquet("study/reads").head(600), pl.read_parquet("study/genes")
    wanted = kmer_counts(genes["sequence"], k)

    def matches(sequence):
        hits = [word in wanted for word in kmer_list(sequence, k)]
        return sum(hits) >= max(
            options.get("min_hits", 1), options.get("min_fraction", 0) * len(hits)
        )

    reads = reads.with_columns(matches=pl.Series(map(matches, reads["sequence"])))
    keep = pl.col("matches").any().over("fragment")
    kept = gfdb.filter_reads_by_kmers(reads, genes, k=k, **options)
    assert kept.equals(reads.filter(keep))
    assert 0 < len(kept) < len(reads)
    dropped = gfdb.filter_reads_by_kmers(
        reads, gfdb.count_kmers(genes, k=k), invert=True, **options
    )
    assert dropped.equals(reads.remove(keep))


@pytest.mark.parametrize(("depth", "errors"), [(10, 0.002), (30, 0.01), (100, 0.005), (30, 0)])
def test_genome_estimates_match_the_simulation(depth, errors):
    genome = gfdb.simulate_genome(length=200_000, repeats=4, repeat_length=2000, repeat_copies=4)
    kmers = gfdb.count_kmers(gfdb.simulate_reads(genome, depth=depth, error_rate=errors), k=21)
    estimate = gfdb.estimate_genome(kmers, read_length=150)
    assert estimate.equals(gfdb.estimate_genome(gfdb.kmer_spectrum(kmers), read_length=150))
    assert estimate["genome_size"].item() == pytest.approx(200_000, rel=0.03)
    assert estimate["base_depth"].item() == pytest.approx(depth, rel=0.03)
    assert estimate["error_rate"].item() == pytest.approx(errors, rel=0.1, abs=5e-5)


def test_without_a_peak_there_is_no_estimate(caplog):
    reads = gfdb.simulate_reads(gfdb.simulate_genome(), depth=1)
    assert gfdb.estimate_genome(gfdb.count_kmers(reads))["genome_size"].to_list() == [None]
    assert "no peak" in caplog.text


def test_a_planted_motif_ranks_first_and_chance_is_not_significant():
    plain = [random_dna(100, seed, "AACGTT") for seed in range(600)]
    planted = [
        s[: (at := random.Random(s).randrange(90))] + "GACGTCAG" + s[at:] for s in plain[:80]
    ]
    for control in None, sequences(*plain[300:]):
        best = gfdb.enriched_kmers(sequences(*planted, *plain[80:300]), control, k=8).row(
            0, named=True
        )
        assert (best["kmer"], best["q_value"] < 1e-9) == (gfdb.kmer("GACGTCAG"), True)
        assert gfdb.enriched_kmers(sequences(*plain[:300]), control, k=6)["q_value"].min() > 0.05


@pytest.mark.parametrize("canonical", [False, True])
def test_markov_expectations_equal_a_naive_model(canonical):
    text = random_dna(3000, 1, "AACGGGT")
    strands = [text, reverse_complement(text)] if canonical else [text]
    pairs = kmer_counts(strands, 2, False)

    def chance(word):
        steps = (
            pairs[word[at : at + 2]] / sum(pairs[word[at] + b] for b in "ACGT") for at in (1, 2)
        )
        return pairs[word[:2]] / pairs.total() * math.prod(steps)

    result = gfdb.enriched_kmers(sequences(text), k=4, order=1, canonical=canonical)
    words = gfdb.kmer_text(result[:, 1])
    forms = [{word, reverse_complement(word)} if canonical else {word} for word in words]
    assert result["expected"].to_list() == pytest.approx(
        [2997 * sum(map(chance, f)) for f in forms]
    )


def test_a_kmer_that_a_sample_has_twice_is_summed(here):
    once = gfdb.count_kmers(TABLE, k=15, out="once.parquet").collect()
    twice = once.with_columns(pl.col("count") * 2)
    stored = pq.read_table("once.parquet")  # with the footer that says it is sorted
    pq.write_table(pa.concat_tables([stored, stored]), "twice.parquet")
    for operation in gfdb.kmer_spectrum, gfdb.shared_kmers, gfdb.private_kmers, gfdb.kmer_matrix:
        assert operation("twice.parquet").equals(operation(twice))


def test_uneven_shallow_reads_get_no_estimate(shared):
    estimates = gfdb.estimate_genome(gfdb.count_kmers(shared / "data/yeast-rnaseq/*.fq.gz"))
    assert estimates["genome_size"].to_list() == [None, None]

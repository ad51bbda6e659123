"""Distances between sequences, against naive twins, Mash, ape and published trees."""

import itertools
import lzma
import math
import shutil
import subprocess
from collections import Counter

import edlib
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.spatial.distance import jensenshannon

import gfdb
from gfdb import GfdbError
from gfdb.core.table import Table
from gfdb.distance import shared_words, substrings
from gfdb.distance.resampling import resampled_distances

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
WHOLE = ["acs", "ncd", "edit", "alignment"]


def frame(*sequences):
    return pl.DataFrame({"name": [f"s{at}" for at in range(len(sequences))], "sequence": sequences})


def measured(sequences, **options):
    return gfdb.sequence_distances(sequences, **options)["distance"].to_numpy()


def evolved(leaves, length, height=0.05, **options):
    tree = gfdb.simulate_tree(leaves=leaves, height=height, seed=4)
    return gfdb.evolve_sequences(tree, length=length, **options)


def letters_of(taxa):
    return taxa.sort(pl.col("name").str.slice(1).cast(int))["sequence"].to_list()


def pairwise(measure, things):
    return [measure(a, b) for a, b in itertools.combinations(things, 2)]


def turned(dna):
    return dna[::-1].translate(str.maketrans("ACGT", "TGCA"))


def words(sequence, k, letters="ACGT", canonical=True):
    sequence = sequence.upper().replace("-", "")
    found = (sequence[at : at + k] for at in range(len(sequence) - k + 1))
    known = [word for word in found if set(word) <= set(letters)]
    return Counter(min(word, turned(word)) if canonical else word for word in known)


def jaccard(a, b):
    return 1 - len(a.keys() & b.keys()) / len(a | b) if a | b else 1


def divergence(a, b):
    return (
        jensenshannon(*([side[word] for word in a | b] for side in (a, b)), 2) ** 2
        if a and b
        else 1
    )


@given(
    st.lists(st.text("ACGTacgtN-", max_size=40), min_size=2, max_size=9),
    st.integers(1, 5),
    st.booleans(),
)
def test_k_mer_methods_equal_their_definitions(sequences, k, canonical):
    counts = [words(sequence, k, canonical=canonical) for sequence in sequences]
    options = {"k": k, "canonical": canonical, "alphabet": "dna"}
    for method, twin in ("jaccard", jaccard), ("js", divergence):
        found = measured(frame(*sequences), method=method, **options)
        np.testing.assert_allclose(found, pairwise(twin, counts), atol=1e-12)


@pytest.mark.parametrize("k", [11, 31, 40])
def test_sequences_tables_and_whole_sketches_agree(k, monkeypatch):
    monkeypatch.setattr(shared_words, "ENTRIES_AT_A_TIME", 2000)
    taxa = evolved(12, 900)
    counts = [words(sequence, k) for sequence in letters_of(taxa)]
    shared = 1 - np.array(pairwise(jaccard, counts))
    expected = {
        "mash": np.minimum(-np.log(np.maximum(2 * shared / (1 + shared), 1e-99)) / k, 1),
        "sqrt_js": np.sqrt(pairwise(divergence, counts)),
    }
    for method, values in expected.items():
        np.testing.assert_allclose(measured(taxa, method=method, k=k), values)
        for table in gfdb.count_kmers(taxa, k=k), gfdb.sketch(taxa, k=k):
            np.testing.assert_allclose(measured(table, method=method), values)


def test_proteins_are_told_from_dna_and_have_one_strand():
    taxa = evolved(5, 300, 0.2, alphabet="protein")
    for k in None, 12:
        counts = [words(one, k or 4, AMINO_ACIDS, False) for one in letters_of(taxa)]
        np.testing.assert_allclose(measured(taxa, method="jaccard", k=k), pairwise(jaccard, counts))


@pytest.mark.parametrize(("letters", "k"), [("AAAAACGT", 6), ("LLLLLLWKQ", 4)])
def test_common_and_simple_words_are_dropped(letters, k):
    random = np.random.default_rng(0)
    sequences = ["".join(random.choice(list(letters), 500)) for _ in range(3)]
    counts = [words(one, k, letters, "A" in letters) for one in sequences]

    def is_kept(word):
        entropy = -sum(n / k * math.log2(n / k) for n in Counter(word).values())
        return entropy >= 0.9 and all(own[word] <= 4 for own in counts)

    kept = [Counter({word: n for word, n in own.items() if is_kept(word)}) for own in counts]
    found = measured(frame(*sequences), method="js", k=k, max_count=4, min_entropy=0.9)
    np.testing.assert_allclose(found, pairwise(divergence, kept))


@pytest.fixture(scope="module")
def genomes():
    return evolved(6, 120_000, 0.02)


def test_sketches_estimate_the_exact_distance_whatever_their_sizes(genomes):
    exact = measured(genomes, method="jaccard", exact=True)
    old, new = genomes.head(4), genomes.tail(2)
    mixed = pl.concat([gfdb.sketch(old, size=2000), gfdb.sketch(new, size=9000)])
    assert sorted(mixed["sample"].value_counts()["count"]) == [2000] * 4 + [9000] * 2
    for table, size in (genomes, 20_000), (mixed, 2000):
        errors = measured(table, method="jaccard") - exact
        assert 0 < abs(errors / np.sqrt(exact * (1 - exact) / size)).max() < 4
    np.testing.assert_array_equal(measured(gfdb.sketch(genomes)), measured(genomes))
    assert_frame_equal(gfdb.sketch(gfdb.sketch(genomes), size=50), gfdb.sketch(genomes, size=50))


def test_a_sketch_has_the_lowest_hashes_however_the_rows_are_cut():
    sequence = evolved(2, 3000)["sequence"][0]
    pieces = [sequence[at : at + 514] for at in range(0, 3000, 500)] * 9
    chunks = pl.concat([frame(piece) for piece in pieces], rechunk=False)
    found = gfdb.sketch(chunks, k=15, by="sample", size=70)
    whole = gfdb.sketch(frame(sequence), k=15).sort("hash").head(70)
    assert found["hash"].equals(whole["hash"])
    assert found["count"].equals(9 * whole["count"])


def test_sketches_survive_text_files_and_k_mers_may_repeat(genomes, here):
    gfdb.sketch(genomes, size=99, out="sketches.tsv")
    assert (measured("sketches.tsv") == measured(genomes, size=99)).all()
    kmers = gfdb.count_kmers(evolved(3, 99), k=5).drop("count")
    assert (measured(pl.concat([kmers, kmers[:9]], rechunk=True)) == measured(kmers)).all()


def test_stored_sketches_keep_their_meaning():
    def mixed(word):
        word = word * 0xBF58476D1CE4E5B9 % 2**64
        return (word ^ word >> 32) * 0x94D049BB133111EB % 2**64

    [found] = gfdb.sketch(frame("GAT"), k=3, seed=5)["hash"]
    assert found % 2**64 == mixed(0b1_00_11_01 ^ mixed(5 + 1))


@pytest.mark.skipif(not shutil.which("mash"), reason="mash is not installed")
def test_distances_agree_with_mash_within_sampling_error(genomes, here, shell):
    genomes.write_parquet("all.parquet")
    assert shell("convert", "all.parquet", "-o", "genomes/{sample}.fa").status == 0
    files = sorted(path.name for path in (here / "genomes").iterdir())
    command = ["mash", "triangle", "-s", "10000", *files]
    ran = subprocess.run(command, cwd="genomes", capture_output=True, check=True)
    (here / "mash.phy").write_bytes(ran.stdout)
    theirs = gfdb.read_distances("mash.phy").collect()["distance"].to_numpy()
    shared = 1 / (2 * np.exp(21 * theirs) - 1)
    error = np.sqrt(shared * (1 - shared) * (1 / 10_000 + 1 / 20_000)) / (
        21 * shared * (1 + shared)
    )
    assert (abs(measured("genomes") - theirs) < 4 * error).all()


@pytest.mark.parametrize(("depth", "error_rate"), [(12, 0.01), (80, 0.03)])
def test_errors_in_reads_do_not_count(depth, error_rate):
    isolates = evolved(3, 25_000, 0.005)
    reads = gfdb.simulate_reads(isolates, depth=depth, error_rate=error_rate)
    expected = measured(isolates, k=21)
    bare = reads.select("sample", "sequence")
    for table in reads, bare, gfdb.count_kmers(reads, k=21):
        np.testing.assert_allclose(measured(table), expected, atol=0.001)
    assert (measured(reads, min_count=1) > expected + 0.01).all()
    assert gfdb.sketch(reads.filter(sample="t1"), size=500)["sample"].to_list() == ["t1"] * 500


def test_a_genomes_repeats_are_not_taken_for_depth():
    genome = gfdb.simulate_genome(length=30_000, repeats=1, repeat_length=600, repeat_copies=12)[0]
    kmers = gfdb.count_kmers(genome, k=21)
    assert len(gfdb.sketch(kmers, size=50_000)) == len(kmers)


def test_items_are_samples_if_there_are_several():
    table = frame("ACGTTGCA", "GGGATCCA", "ACGTTGCA").with_columns(
        sample=pl.Series(["x", "x", "y"])
    )
    assert gfdb.sequence_distances(table).select("a", "b").rows() == [("x", "y")]
    assert list(measured(table, by="sequence", k=5)) == [1, 0, 1]
    assert len(measured(table.with_columns(sample=pl.lit("x")))) == 3


def common_substring(a, b):
    return np.mean(
        [max(n for n in range(len(a) - at + 1) if a[at : at + n] in b) for at in range(len(a))]
    )


@pytest.mark.parametrize("group", [50, 1000])
@pytest.mark.parametrize("canonical", [True, False])
def test_the_average_common_substring_equals_its_definition(canonical, group, monkeypatch):
    monkeypatch.setattr(substrings, "GROUP_LETTERS", group)
    sequences = letters_of(evolved(5, 60, 0.3, indel_rate=0.2))

    def plain(a, b):
        return 1 / common_substring(a, b + f"|{turned(b)}" * canonical)

    def corrected(a, b):
        return math.log(len(b)) * plain(a, b) - math.log(len(a)) * plain(a, a)

    for twin in plain, corrected:
        found = measured(
            frame(*sequences), method="acs", canonical=canonical, corrected=twin is corrected
        )
        expected = pairwise(lambda a, b, twin=twin: (twin(a, b) + twin(b, a)) / 2, sequences)
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("method", ["mash", "js", *WHOLE])
def test_strand_case_gaps_and_u_change_nothing(method):
    a, b, c = letters_of(evolved(3, 1500, 0.03))
    expected = measured(frame(a, b, c), method=method)
    found = measured(frame(a.lower(), turned(b), c.replace("T", "U-")), method=method)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert measured(frame(a, a), method=method) <= (0.05 if method == "ncd" else 0)


def test_compression_sees_a_copy_further_back_than_usual_windows_reach():
    a, b = (gfdb.simulate_genome(length=70_000, seed=seed)[0]["sequence"][0] for seed in (1, 2))
    twins, strangers, _ = measured(frame(a, a, b), method="ncd")
    first, second, both = (len(lzma.compress(text.encode())) for text in (a, b, a + b))
    assert twins < 0.01
    assert strangers == pytest.approx((both - min(first, second)) / max(first, second), abs=0.02)


def test_edits_equal_edlib_and_alignment_counts_mismatches():
    sequences = letters_of(evolved(4, 300, 0.1, indel_rate=0.3))
    expected = pairwise(lambda a, b: edlib.align(a, b)["editDistance"], sequences)
    assert list(measured(frame(*sequences), method="edit")) == expected
    pair = frame("MKWVTFISLLFLFSSAYSRGV", "MKWVTFLLFLFSSAWSRGV")
    assert measured(pair, method="alignment") == pytest.approx(1 / 19)
    masked = sequences[0][:100] + "N" * 50 + sequences[0][150:]
    assert list(measured(frame(sequences[0], masked, "NN"), method="alignment")) == [0, 1, 1]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_substitution_distances_equal_apes(here):
    random = np.random.default_rng(0)
    letters = np.array([list(one) for one in letters_of(evolved(7, 333, 0.2, kappa=4))])
    holes = random.random(letters.shape) < 0.1
    letters[holes] = random.choice(list("-NRY"), holes.sum())
    taxa = frame(*map("".join, letters))
    (here / "taxa.fa").write_text("".join(f">{name}\n{row}\n" for name, row in taxa.rows()))
    script = """for (model in c("raw", "JC69", "K80")) cat(sprintf("%.14f", ape::dist.dna(
        ape::read.FASTA("taxa.fa"), model, pairwise.deletion = TRUE)), "\\n")"""
    ran = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True)
    for method, line in zip(["p", "jc69", "k80"], ran.stdout.splitlines(), strict=True):
        np.testing.assert_allclose(measured(taxa, method=method), np.array(line.split(), float))


def test_proteins_have_twenty_states_and_saturation_is_finite(caplog):
    pair = frame("MKWVTFISLLX-", "MKWVYFIALLLL")
    assert measured(pair, method="p") == pytest.approx(0.2)
    assert measured(pair, method="jc69") == pytest.approx(-0.95 * math.log(1 - 0.2 / 0.95))
    for method in "jc69", "k80":
        near, far, _ = measured(frame("AAAAAAAA", "AAAACCGG", "CCCCCCCC"), method=method)
        assert near < far < 10


@pytest.mark.parametrize("method", ["k80", "mash", "js"])
def test_replicates_scatter_around_the_distances(method):
    taxa = evolved(4, 2000)

    def replicates(seed):
        found = resampled_distances(Table.of(taxa.to_arrow()), method, None, None, 40, seed)[1]
        return np.array([one.condensed for one in found])

    values, expected = replicates(1), measured(taxa, method=method)
    assert (abs(values.mean(axis=0) - expected) < values.std(axis=0)).all()
    assert (values.std(axis=0) < expected / 5 + 0.001).all()
    assert (replicates(1) == values).all()
    assert (replicates(2) != values).any()


DNA = frame("ACGTTGCAAC", "ACGTTGCAAG")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (lambda: frame("ACGT", "ACGT", "ACG"), {"method": "p"}, "'s2' has 3 letters"),
        (lambda: frame("AC--", "--GT"), {"method": "p"}, "'s0' and 's1' have no column"),
        (lambda: frame("MKWV", "MKWL"), {"method": "k80"}, "k80 is for DNA"),
        (lambda: frame("MKWV", "MKWL"), {"k": 13}, "at most 12"),
        (lambda: frame("ACGT" * 99, "MKWV" * 99), {}, "mix DNA and protein"),
        (lambda: frame("ACGT", ""), {"method": "acs"}, "'s1' has no letters"),
        (lambda: pl.concat([DNA, DNA]), {}, "2 sequences are named 's0'"),
        (lambda: DNA, {"method": "edit", "k": 5}, "k is for the methods"),
        (lambda: DNA, {"size": 5, "exact": True}, "either size or exact"),
        (lambda: DNA.with_columns(quality="sequence"), {"method": "ncd"}, "Assemble them"),
        (
            lambda: frame("AC", "GT", "AA").with_columns(sample=pl.Series(["x", "x", "y"])),
            {"method": "edit"},
            "'x' has 2",
        ),
        (lambda: gfdb.sketch(DNA), {"method": "acs"}, "needs the column sequence"),
        (lambda: gfdb.sketch(DNA, k=4), {"k": 5}, "made with k = 4"),
        (lambda: pl.concat([gfdb.sketch(DNA)] * 2), {}, "several sketches of 's0'"),
        (
            lambda: pl.concat([gfdb.sketch(DNA[:1], k=4), gfdb.sketch(DNA[1:], k=5)]),
            {},
            r"k is 4 \(s0\), 5 \(s1\)",
        ),
    ],
)
def test_refusals_name_the_cause(table, options, message):
    with pytest.raises(GfdbError, match=message):
        gfdb.sequence_distances(table(), **options)


def relative_entropy(pieces, k):
    def frequencies(length):
        found = sum((words(piece, length, canonical=False) for piece in pieces), Counter())
        return {word: n / found.total() for word, n in found.items()} if length else {"": 1}

    whole, ends, middle = (frequencies(k - less) for less in range(3))
    return sum(
        f * math.log2(f * middle[w[1:-1]] / ends[w[1:]] / ends[w[:-1]]) for w, f in whole.items()
    )


@given(st.lists(st.text("AACGTN", min_size=1, max_size=60), min_size=1, max_size=3))
def test_the_evidence_for_k_equals_its_definition(pieces):
    found = gfdb.choose_k(frame(*pieces), by="sample", max_k=5, alphabet="dna")
    counts = [sum((words(p, k, canonical=False) for p in pieces), Counter()) for k in range(1, 6)]
    assert found["words"].to_list() == [len(own) for own in counts]
    assert found["repeated_words"].to_list() == [sum(n > 1 for n in c.values()) for c in counts]
    entropies = [0] + [relative_entropy(pieces, k) for k in range(2, 14)]
    np.testing.assert_allclose(found["relative_entropy"], entropies[:5], atol=1e-9)
    cumulative = [sum(entropies[k:]) for k in range(1, 6)]
    np.testing.assert_allclose(found["cumulative_entropy"], cumulative, atol=1e-9)


def test_k_is_chosen_between_its_bounds():
    chosen = gfdb.choose_k(evolved(3, 16_000)).filter("chosen")
    assert chosen.select("k", "lower", "upper").rows() == [(9, 7, 11)] * 3
    assert chosen["log4_length"][0] == pytest.approx(math.log(16_000, 4))

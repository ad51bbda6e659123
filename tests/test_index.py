"""Suffix arrays, trees, transforms, k-mer places and seeds, against peers and naive twins."""

import itertools
from collections import Counter

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pydivsufsort
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gfdb
from gfdb.core.macros import macros
from gfdb.index import suffix_sorting
from gfdb.index.results import pick
from tests.index_inputs import any_texts, dna_texts, labelled, table
from tests.naive import kmer_code, random_dna, reverse_complement


def fibonacci_word(length):
    a, b = "A", "AC"
    while len(b) < length:
        a, b = b, b + a
    return b


TEXTS = {
    "random": random_dna(200_000),
    "one letter": "A" * 100_000,
    "tandem": "ACGGT" * 20_000,
    "nested tandems": ("AC" * 50 + "G") * 700 + "T" * 999,
    "fibonacci": fibonacci_word(100_000),
    "two copies": random_dna(40_000, 1) * 2,
    "protein": random_dna(50_000, 2, "ACDEFGHIKLMNPQRSTVWY*"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_suffix_arrays_equal_divsufsorts(name):
    text = TEXTS[name].encode()
    order = pydivsufsort.divsufsort(text)
    ours = gfdb.suffix_array(table([TEXTS[name]]), threads=3)
    assert np.array_equal(ours["position"], [len(text) + 1, *(order + 1)])
    assert np.array_equal(ours["lcp"], [0, 0, *pydivsufsort.kasai(text, order)[:-1]])
    assert np.array_equal(ours["rank"], np.arange(len(text) + 1) + 1)
    assert "".join(ours["bwt"]) == gfdb.bwt(TEXTS[name])
    assert gfdb.inverse_bwt("".join(ours["bwt"])) == TEXTS[name]


@given(st.lists(st.text("AB~", max_size=60), max_size=8))
def test_naming_stretches_by_hashing_or_by_sweeps_gives_one_order(monkeypatch, texts):
    text = "".join(f"{one}\0" for one in texts).encode()
    expected = sorted(range(len(text)), key=lambda at: (text[at:].partition(b"\0")[0], at))
    monkeypatch.setattr(suffix_sorting, "LEAST_SHARED_OUT", 0)
    for letters in 1, 1000:
        monkeypatch.setattr(suffix_sorting, "LETTERS_PER_STRETCH", letters)
        assert suffix_sorting.sort_suffixes(np.frombuffer(text, np.uint8)).tolist() == expected


@given(st.lists(st.text(max_size=150), min_size=1, max_size=4), st.lists(st.integers(0, 11)))
def test_labels_of_any_length_are_picked(labels, numbers):
    rows = np.array(numbers, np.int64) % len(labels)
    column = pa.array(["skipped", *labels], pa.large_string())[1:]
    assert pick(column, rows).to_pylist() == [labels[row] for row in rows]


def test_positions_of_64_bits_give_the_same_tables(monkeypatch):
    rows = table([TEXTS["nested tandems"][:3000], "", TEXTS["random"][:3000]])
    narrow = gfdb.suffix_array(rows)
    monkeypatch.setattr(suffix_sorting, "LONGEST_NARROW_TEXT", 0)
    assert suffix_sorting.sort_suffixes(np.zeros(1, np.uint8)).dtype == np.int64
    assert gfdb.suffix_array(rows).equals(narrow)


def shared(a, b):
    return max(n for n in range(min(len(a), len(b)) + 1) if a[:n] == b[:n])


@given(any_texts, st.booleans())
def test_suffix_array_of_many_sequences(texts, ignore_case):
    suffixes = sorted(
        (text[at:].upper() if ignore_case else text[at:], sample, name, at + 1, f"${text}"[at])
        for sample, name, text in labelled(texts)
        for at in range(len(text) + 1)
    )
    words = ["", *(suffix[0] for suffix in suffixes)]
    assert gfdb.suffix_array(table(texts).reverse(), ignore_case=ignore_case).rows() == [
        (rank, sample, name, position, shared(word, words[rank - 1]), before)
        for rank, (word, sample, name, position, before) in enumerate(suffixes, 1)
    ]


@given(any_texts)
def test_bwt_and_its_inverse(texts):
    expected = [
        "".join(f"${text}"[at] for at in sorted(range(len(text) + 1), key=lambda at: text[at:]))
        for text in texts
    ]
    transforms = gfdb.bwt(pl.Series(texts, dtype=pl.String))
    assert transforms.to_list() == expected
    assert gfdb.inverse_bwt(transforms).to_list() == texts


def test_inverse_bwt_takes_exactly_the_transforms():
    known = {gfdb.bwt(text): text for text in map("".join, itertools.product("ab", repeat=3))}
    for word in map("".join, itertools.product("ab$", repeat=4)):
        if word in known:
            assert gfdb.inverse_bwt(word) == known[word]
        else:
            with pytest.raises(gfdb.TableError, match="no Burrows-Wheeler transform"):
                gfdb.inverse_bwt(word)
    assert gfdb.bwt("banana") == "annb$aa"


@given(any_texts, st.booleans())
def test_suffix_tree(texts, compact):
    # Each sequence's end is a letter of its own.
    ended = {(s, n): (*text.upper(), f"${s}{n}") for s, n, text in labelled(texts)}
    suffixes = [text[at:] for text in ended.values() for at in range(len(text))]
    counts = Counter(suffix[:depth] for suffix in suffixes for depth in range(len(suffix) + 1))
    children = Counter(path[:-1] for path in counts if path)
    expected = sorted(path for path in counts if not (compact and path and children[path] == 1))

    paths = {None: ()}
    for row in gfdb.suffix_tree(table(texts), compact=compact, max_label=1000).rows(named=True):
        path = ended[row["sample"], row["chrom"]][row["position"] - 1 :][: row["depth"]]
        assert path[: row["depth"] - row["length"]] == paths[row["parent"]]
        assert row["label"].upper() == "".join(x[0] for x in path[len(paths[row["parent"]]) :])
        assert row["leaves"] == counts[path]
        paths[row["node"]] = path
    assert sorted(list(paths.values())[1:]) == expected


def test_trees_do_not_grow_as_the_square_of_the_text():
    text = random_dna(5000)
    tree = gfdb.suffix_tree(text)
    assert tree["label"].str.len_bytes().max() == 50
    assert tree["chrom"].str.len_bytes().max() < 50
    with pytest.raises(gfdb.TableError, match="over the limit of 10,000,000"):
        gfdb.suffix_tree(text, compact=False)


def naive_kmer_places(texts, k, canonical):
    for sample, name, text in labelled(texts):
        for at in range(len(text) - k + 1):
            word = text[at : at + k].upper().replace("U", "T")
            if set(word) <= set("ACGT"):
                kmer = min(word, reverse_complement(word)) if canonical else word
                yield kmer_code(kmer), sample, name, at + 1, "+" if kmer == word else "-"


@given(dna_texts, st.integers(1, 5), st.booleans())
def test_kmer_index(texts, k, canonical):
    found = gfdb.kmer_index(table(texts), k=k, canonical=canonical)
    assert found.rows() == list(naive_kmer_places(texts, k, canonical))


@pytest.mark.parametrize("k", [31, 33])
def test_kmer_index_of_long_sequences_joins_with_counts(k):
    texts = [random_dna(70_000), "ACGT", random_dna(65_540, 1)]
    places = gfdb.kmer_index(table(texts), k=k)
    assert places.rows() == list(naive_kmer_places(texts, k, True))
    assert len(places.join(gfdb.count_kmers(table(texts), k=k), ["sample", "kmer"])) == len(places)


@pytest.mark.parametrize(("length", "errors"), [(9, 0), (9, 1), (10, 2), (11, 3), (3, 3)])
def test_seed_macros_give_the_worst_case(length, errors):
    reads = [
        "".join("x" if at in wrong else "." for at in range(length)).split("x")
        for wrong in itertools.combinations(range(length), errors)
    ]
    assert gfdb.seed_length(length, errors) == min(max(map(len, read)) for read in reads)
    for k in 1, 2, 3:
        least = min(sum(max(len(piece) - k + 1, 0) for piece in read) for read in reads)
        assert gfdb.error_free_kmers(length, errors, k) == least


def test_seed_macros_run_in_stock_duckdb_and_refuse_negatives():
    connection = duckdb.connect().execute(macros()["seed_length"])
    assert connection.sql("SELECT seed_length(100, 2)").fetchall() == [(33,)]
    with pytest.raises(gfdb.TableError, match="negative"):
        gfdb.seed_length(100, -1)
    with pytest.raises(gfdb.TableError, match="k of 1"):
        gfdb.error_free_kmers(100, 1, 0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table(["banana$"]), "has a \\$"),
        (table(["ok", "café"]), "'é'"),
        (table(["a\0b"]), "ASCII"),
        (pl.DataFrame({"name": ["x", "x"], "sequence": ["A", "C"]}), "named 'x'"),
    ],
)
def test_unfit_sequences_are_refused(rows, message):
    with pytest.raises(gfdb.TableError, match=message):
        gfdb.suffix_array(rows)


def test_a_text_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(suffix_sorting, "default_budget", lambda: 1000)
    with pytest.raises(gfdb.TableError, match="Index fewer sequences"):
        gfdb.suffix_array("ACGT" * 100)

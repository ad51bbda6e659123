"""Patterns, matches and repeats against naive twins, and stored indexes."""

import itertools
import random
from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gfdb
from gfdb.index import fm_tables, matches
from tests.index_inputs import any_texts, dna_texts, labelled, table
from tests.naive import random_dna, reverse_complement

cases = st.one_of(
    st.tuples(st.just("dna"), dna_texts, dna_texts),
    st.tuples(st.just("text"), any_texts, any_texts),
)
thorough = settings(max_examples=100)


def plain(text, alphabet):
    """With `?` for a letter that matches nothing."""
    bases = text.upper().replace("U", "T")
    return "".join(x if x in "ACGT" else "?" for x in bases) if alphabet == "dna" else text.upper()


def strands(text, alphabet, both_strands):
    yield "+", plain(text, alphabet)
    if both_strands and alphabet == "dna":
        yield "-", reverse_complement(plain(text, alphabet))


def naive_places(texts, patterns, allowed, alphabet, both_strands):
    for (*query, pattern), (*chrom, text) in itertools.product(labelled(patterns), labelled(texts)):
        letters = plain(text, alphabet)
        for strand, word in strands(pattern, alphabet, both_strands):
            if word and (strand == "+" or word != plain(pattern, alphabet)):
                for at in range(len(text) - len(word) + 1):
                    wrong = sum(
                        a != b or a == "?" for a, b in zip(word, letters[at:], strict=False)
                    )
                    if wrong <= allowed:
                        yield *query, *chrom, at + 1, at + len(word), strand, wrong


@thorough
@given(cases, st.integers(0, 3), st.booleans(), st.booleans())
def test_locate_and_count(case, allowed, both_strands, stored):
    alphabet, texts, patterns = case
    patterns = [*(pattern[:5] for pattern in patterns), *(text[1:9] for text in texts)]
    expected = sorted(naive_places(texts, patterns, allowed, alphabet, both_strands))
    index = table(texts)
    if stored and texts:
        index = gfdb.fm_index(index, alphabet=alphabet).reverse()
    options = {"mismatches": allowed, "both_strands": both_strands, "alphabet": alphabet}
    assert sorted(gfdb.locate(index, table(patterns), **options).rows()) == expected
    counts = Counter(row[:3] for row in expected)
    assert sorted(gfdb.count_occurrences(index, table(patterns), **options).rows()) == sorted(
        (*query, sample, counts[*query, sample])
        for *query, _ in labelled(patterns)
        for sample in set(table(texts)["sample"])
    )


def test_many_patterns_in_a_stored_index_of_several_blocks(here):
    text = random_dna(150_000)
    starts = list(range(0, len(text) - 30, 7))
    words = [text[at : at + 30] for at in starts]
    patterns = {"sequence": [reverse_complement(w[:9] + "N" + w[10:]) for w in words]}
    gfdb.fm_index(table([text, "ACGT"]), out="index")
    found = gfdb.sql(
        "FROM locate((FROM 'index/*.parquet' ORDER BY hash(block)), patterns, mismatches := 1)",
        patterns=pl.DataFrame(patterns),
    ).pl()
    assert found.select("start", "strand", "mismatches").rows() == [(a + 1, "-", 1) for a in starts]
    assert gfdb.locate("index", "A", both_strands=False).height == text.count("A") + 1


def test_the_alphabet_is_told_from_the_letters():
    assert gfdb.locate(table(["banana"]), "ANA")["start"].to_list() == [2, 4]
    assert gfdb.locate("MKNNTW", "NN")["start"].to_list() == [3]
    assert gfdb.locate("ACNNGT", "NN").is_empty()
    assert gfdb.locate("ccuuugg", "AAA").select("start", "strand").rows() == [(3, "-")]
    assert gfdb.locate(table(["XXXX--TTC"]), "GAA")["strand"].to_list() == ["-"]
    with pytest.raises(gfdb.OptionError, match="built with the alphabet dna"):
        gfdb.locate(gfdb.fm_index("ACGT"), "A", alphabet="text")


@pytest.fixture(scope="module")
def index():
    return gfdb.fm_index(table([random_dna(300, seed) for seed in range(3)]))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda index: index.head(2),
        lambda index: index.tail(2),
        lambda index: index.clear(),
        lambda index: pl.concat([index, index]),
        lambda index: index.drop("sampled_ranks"),
        lambda index: index.with_columns(pl.col("block").reverse()),
        lambda index: index.with_columns(pl.col("bwt_letters").str.replace("A", "C")),
        lambda index: index.with_columns(chrom=pl.lit("all")),
        lambda index: index.with_columns(sampled_ranks=None),
    ],
)
def test_a_changed_index_is_refused(index, spoil):
    with pytest.raises(gfdb.TableError, match=r"damaged index|column|holds no"):
        gfdb.locate(spoil(index), "ACG")


def test_damage_that_passes_the_checksum_cannot_crash(index, monkeypatch):
    monkeypatch.setattr(fm_tables, "_checksum", lambda columns: index["checksum"][0])
    chance, outcomes = random.Random(0), Counter()
    for _ in range(150):
        rows = index.to_dicts()
        row, column = chance.choice(rows), chance.choice(["bwt_letters", "sampled_ranks"])
        at = chance.randrange(len(row[column]))
        new = chance.choice(["", "$", "A", "é", "GG"]) if column == "bwt_letters" else None
        new = chance.randbytes(chance.choice([0, 1, 1, 1])) if new is None else new
        row[column] = row[column][:at] + new + row[column][at + 1 :]
        try:
            gfdb.locate(pl.DataFrame(rows), ["A", "CG"], mismatches=1)
        except gfdb.TableError as error:
            outcomes[str(error).split(": ")[1]] += 1
    assert len(outcomes) == 3, outcomes


def naive_matches(query, target, alphabet, both_strands, least):
    """As (query start, target start, length, strand), from 0."""
    b = plain(target, alphabet)
    for strand, a in strands(query, alphabet, both_strands):
        for i, j in itertools.product(range(len(a)), range(len(b))):
            if not (i and j and a[i - 1] == b[j - 1] != "?"):
                n = 0
                while i + n < len(a) and j + n < len(b) and a[i + n] == b[j + n] != "?":
                    n += 1
                if n >= least:
                    yield i if strand == "+" else len(a) - i - n, j, n, strand


def naive_match_rows(queries, targets, *options):
    return sorted(
        (*query, i + 1, i + n, *target, j + 1, j + n, strand, n)
        for *query, a in labelled(queries)
        for *target, b in labelled(targets)
        for i, j, n, strand in naive_matches(a, b, *options)
    )


@thorough
@given(cases, st.integers(1, 4), st.booleans())
def test_maximal_matches(case, least, both_strands):
    alphabet, queries, targets = case
    found = gfdb.maximal_matches(
        table(queries),
        table(targets),
        min_length=least,
        both_strands=both_strands,
        alphabet=alphabet,
    )
    assert sorted(found.rows()) == naive_match_rows(queries, targets, alphabet, both_strands, least)


@thorough
@given(cases, st.booleans())
def test_longest_common_substring(case, both_strands):
    alphabet, queries, targets = case
    every = naive_match_rows(queries, targets, alphabet, both_strands, 1)
    found = gfdb.longest_common_substring(
        table(queries), table(targets), both_strands=both_strands, alphabet=alphabet
    )
    assert [row[:2] for row in found.rows()] == sorted({row[:2] for row in every})
    texts = {(sample, name): text for sample, name, text in labelled(queries)}
    for *row, substring in found.rows():
        assert tuple(row) in every
        assert (-row[-1], row[2]) == min((-r[-1], r[2]) for r in every if r[:2] == tuple(row[:2]))
        assert substring == texts[row[0], row[1]][row[2] - 1 : row[3]]


def naive_repeats(texts, alphabet, both_strands, least):
    tandems = set()
    for sample, name, text in labelled(texts):
        periods = {}
        for i, j, n, _ in naive_matches(text, text, alphabet, False, 1):
            if 0 < j - i <= n and j + n - i >= least:
                periods.setdefault((i, j + n), j - i)
        for (i, stop), p in periods.items():
            tandems.add((sample, name, name, i + 1, stop, "+"))
            unit = p, (stop - i) / p, text[i : i + p]
            yield sample, name, i + 1, stop, "tandem", stop - i, *unit, None, None, None, None
    for row in naive_match_rows(texts, texts, alphabet, both_strands, least):
        sample, name, start, stop, other_sample, *other, strand, n = row
        is_tandem = (sample, name, other[0], start, other[2], strand) in tandems
        if sample == other_sample and (name, stop) < tuple(other[:2]) and not is_tandem:
            yield sample, name, start, stop, "interspersed", n, None, None, None, *other, strand


@thorough
@given(cases, st.integers(1, 6), st.booleans(), st.sampled_from([None, "tandem", "interspersed"]))
def test_find_repeats(case, least, both_strands, kind):
    alphabet, texts, _ = case
    found = gfdb.find_repeats(
        table(texts), min_length=least, both_strands=both_strands, alphabet=alphabet, type=kind
    )
    expected = naive_repeats(texts, alphabet, both_strands, least)
    assert Counter(found.rows()) == Counter(row for row in expected if kind in (None, row[4]))


def test_long_runs_take_no_quadratic_time(monkeypatch):
    monkeypatch.setattr(matches, "USUAL_MATCHES", 1)
    text = "A" * 300_000 + "N" * 300_000 + "CAG" * 100_000
    assert gfdb.find_repeats(table([text])).select("start", "stop", "unit").rows() == [
        (1, 300_000, "A"),
        (600_001, 900_000, "CAG"),
    ]


@pytest.mark.parametrize(
    "call",
    [
        lambda text: gfdb.locate(text, "A", max_matches=1000),
        lambda text: gfdb.maximal_matches(text, text, min_length=1, max_matches=1000),
        lambda text: gfdb.find_repeats(text, min_length=1, type="tandem", max_matches=1000),
        lambda text: gfdb.find_repeats(text, min_length=1, type="interspersed"),
    ],
)
def test_too_many_matches_are_refused(call):
    with pytest.raises(gfdb.TableError, match="raise max_matches"):
        call(table([random_dna(200_000)]))

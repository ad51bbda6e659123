import random
import re

import edlib
import numpy as np
import parasail
import polars as pl
import pyarrow as pa
import pytest
from Bio.Align import substitution_matrices
from hypothesis import example, given
from hypothesis import strategies as st

import gfdb
from gfdb.alignment import aligner, pairing
from tests.naive import mutated, random_dna, reverse_complement, sequences

MODES = {"global": "nw", "semiglobal": "sg_dx", "overlap": "sg", "local": "sw"}
AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
BLOSUM62 = substitution_matrices.load("BLOSUM62")
every_mode = pytest.mark.parametrize("mode", MODES)

short = st.text("ACGTNacgt", max_size=12)
similar = st.builds(
    lambda length, rate, seed, cut: (
        text := random_dna(length, seed),
        mutated(text, rate, seed)[cut:],
    ),
    st.integers(0, 1500),
    st.sampled_from([0, 0.01, 0.1, 0.4, 1]),
    st.integers(0, 99),
    st.sampled_from([0, 3, 300]),
)


@given(
    st.lists(
        st.tuples(short, short) | similar | similar.map(lambda pair: pair[::-1]),
        min_size=1,
        max_size=20,
    ),
    st.integers(0, 400),
)
def test_distances_equal_edlib_and_parasail(pairs, bound):
    a, b = map(list, zip(*pairs, strict=True))
    upper = [(x.upper(), y.upper()) for x, y in pairs]
    edits = [edlib.align(x, y)["editDistance"] for x, y in upper]
    assert gfdb.edit_distance(a, b).to_list() == edits
    assert gfdb.edit_distance(a, b, bound).to_list() == [d if d <= bound else None for d in edits]
    unit = parasail.matrix_create("ACGTN", 1, 0)
    common = [parasail.nw(x, y, 0, 0, unit).score if x and y else 0 for x, y in upper]
    assert gfdb.lcs_distance(a, b).to_list() == [
        len(x + y) - 2 * n for (x, y), n in zip(pairs, common, strict=True)
    ]
    for x, y in upper:
        size = min(len(x), len(y))
        assert gfdb.hamming_distance(x[:size].lower(), y[:size]) == sum(
            map(str.__ne__, x, y, strict=False)
        )


def test_edit_distance_follows_a_path_far_from_the_diagonal():
    middle = random_dna(6000)
    for a, b in (
        (random_dna(900, 1) + middle, middle + random_dna(800, 2)),
        ("A" * 3000, "C" * 2000),
    ):
        for x, y in (a, b), (b, a):
            distance = edlib.align(x, y)["editDistance"]
            assert [
                gfdb.edit_distance(x, y, bound) for bound in (None, distance, distance - 1)
            ] == [distance, distance, None]


def naive_score(query, target, mode, score, gap_open, gap_extend, band):
    """Every gap length is tried at every cell."""
    cells = {}
    for i in range(len(query) + 1):
        for j in range(len(target) + 1):
            if band is not None and abs(i - j) > band:
                continue
            free = {
                "global": i == j == 0,
                "semiglobal": i == 0,
                "overlap": i * j == 0,
                "local": True,
            }
            options = [0] if free[mode] else []
            if i and j:
                options.append(cells[i - 1, j - 1] + score(query[i - 1], target[j - 1]))
            earlier = [((i - n, j), n) for n in range(1, i + 1)] + [
                ((i, j - n), n) for n in range(1, j + 1)
            ]
            options += [cells[at] - gap_open - n * gap_extend for at, n in earlier if at in cells]
            cells[i, j] = max(options)
    m, n = len(query), len(target)
    ends = {
        "global": lambda i, j: (i, j) == (m, n),
        "semiglobal": lambda i, j: i == m,
        "overlap": lambda i, j: (i == m or j == n) and (i * j > 0 or m * n == 0),
        "local": lambda i, j: True,
    }
    return max(value for at, value in cells.items() if ends[mode](*at))


def rescore(row, query, target, score, gap_open, gap_extend):
    """The score of a row's CIGAR, which must cover just its spans and give its identity."""
    query = query[row["query_start"] - 1 : row["query_stop"]].upper()
    down = iter(reverse_complement(query) if row["strand"] == "-" else query)
    across = iter(target[row["target_start"] - 1 : row["target_stop"]].upper())
    total = equal = columns = 0
    for count, kind in re.findall(r"(\d+)([MID])", row["cigar"]):
        letters = [
            (next(down) if kind != "D" else "", next(across) if kind != "I" else "")
            for _ in range(int(count))
        ]
        total += (
            sum(score(*pair) for pair in letters)
            if kind == "M"
            else -gap_open - len(letters) * gap_extend
        )
        equal, columns = equal + sum(a == b for a, b in letters), columns + len(letters)
    assert (list(down), list(across)) == ([], [])
    assert row["identity"] == (equal / columns if columns else None)
    return total


def check_rows(pairs, expected, score, mode, **options):
    queries, targets = (sequences(*side) for side in zip(*pairs, strict=True))
    rows = gfdb.align(queries, targets, pairing="name", mode=mode, **options)
    assert rows["score"].to_list() == expected
    assert (
        gfdb.alignment_score(queries["sequence"], targets["sequence"], mode, **options).to_list()
        == expected
    )
    for row, (query, target) in zip(rows.iter_rows(named=True), pairs, strict=True):
        assert (
            rescore(row, query, target, score, options["gap_open"], options["gap_extend"])
            == row["score"]
        )
        starts = row["query_start"] == 1, row["target_start"] == 1
        stops = row["query_stop"] == len(query), row["target_stop"] == len(target)
        whole = {"global": all, "semiglobal": lambda ends: ends[0], "overlap": any, "local": len}
        assert whole[mode](starts)
        assert whole[mode](stops)
    return rows


@every_mode
@given(
    st.lists(st.tuples(short, short), min_size=1, max_size=40),
    st.tuples(*[st.integers(0, 6)] * 4),
    st.sampled_from([1, 400, 100_000]),
    st.none() | st.integers(0, 5),
    st.booleans(),
)
@example([("", ""), ("A", ""), ("", "A"), ("A", "a"), ("N", "A")], (2, 3, 5, 2), 1, None, False)
def test_scores_equal_a_naive_twin_and_cigars_rescore(mode, pairs, numbers, scale, band, by_matrix):
    match, mismatch, gap_open, gap_extend = (scale * number for number in numbers)
    options = {"matrix": "BLOSUM62"} if by_matrix else {"match": match, "mismatch": mismatch}

    def score(a, b):
        return (
            BLOSUM62[a.upper(), b.upper()]
            if by_matrix
            else match
            if a.upper() == b.upper()
            else -mismatch
        )

    if band is not None and mode in ("global", "semiglobal"):
        pairs = [(q[: len(t) + band], t[: len(q) + band]) for q, t in pairs]
    expected = [naive_score(*pair, mode, score, gap_open, gap_extend, band) for pair in pairs]
    check_rows(
        pairs, expected, score, mode, gap_open=gap_open, gap_extend=gap_extend, band=band, **options
    )


def varied_pairs(letters, lengths, seed=0):
    draw = random.Random(seed)
    texts = [random_dna(length, at, letters) for at, length in enumerate(lengths)]
    return [
        (
            text,
            random_dna(draw.randrange(30), 1, letters)
            + mutated(text, draw.random() / 2, 0, letters)[draw.randrange(9) :]
            + "A",
        )
        for text in texts
    ]


@every_mode
@pytest.mark.parametrize("trace_bytes", [aligner.TRACE_BYTES, 4096])
@pytest.mark.parametrize("protein", [False, True])
def test_scores_equal_parasail_and_a_pair_aligns_alike_in_any_company(
    monkeypatch, mode, trace_bytes, protein
):
    monkeypatch.setattr(aligner, "TRACE_BYTES", trace_bytes)
    pairs = varied_pairs(
        AMINO_ACIDS if protein else "ACGT", [*range(100, 240, 2), 1, 33, 700, 3100]
    )
    options = {"gap_open": 11, "gap_extend": 1} | (
        {"matrix": "blosum62"} if protein else {"match": 5, "mismatch": 4}
    )
    matrix = parasail.blosum62 if protein else parasail.matrix_create("ACGT", 5, -4)
    expected = [getattr(parasail, MODES[mode])(*pair, 12, 1, matrix).score for pair in pairs]
    score = (lambda a, b: BLOSUM62[a, b]) if protein else lambda a, b: 5 if a == b else -4
    rows = check_rows(pairs, expected, score, mode, **options).drop("query", "target")
    for at in range(0, len(pairs), 9):
        alone = gfdb.align(*pairs[at], mode=mode, **options)
        assert alone.drop("query", "target").row(0) == rows.row(at)


@every_mode
@pytest.mark.parametrize("trace_bytes", [aligner.TRACE_BYTES, 4096])
def test_pruning_keeps_the_best_alignment_of_like_pairs(monkeypatch, mode, trace_bytes):
    monkeypatch.setattr(aligner, "TRACE_BYTES", trace_bytes)
    pairs = []
    for seed in range(128):
        # In a tandem repeat, a shifted alignment far outside the trial band is often the best.
        text = (random_dna(20 + 200 * (seed % 2), seed) * 10)[:200]
        copy = mutated(text, 0.06, seed)
        pairs += [(copy, copy[20:] + text[:20]) if seed % 4 == 0 else (text, copy)]
    matrix = parasail.matrix_create("ACGT", 2, -3)
    expected = [getattr(parasail, MODES[mode])(*pair, 7, 2, matrix).score for pair in pairs]
    rows = check_rows(
        pairs, expected, lambda a, b: 5 * (a == b) - 3, mode, gap_open=5, gap_extend=2
    )
    for at in range(0, len(pairs), 7):
        assert gfdb.align(*pairs[at], mode=mode)["cigar"][0] == rows["cigar"][at]


def test_all_against_all_redoes_the_scores_that_outgrow_a_byte():
    query = random_dna(60, 1, AMINO_ACIDS)
    targets = [query[:length] + random_dna(length, length, AMINO_ACIDS) for length in range(1, 140)]
    expected = [parasail.sw(query, target, 12, 1, parasail.blosum62).score for target in targets]
    rows = gfdb.align(query, targets, mode="local", matrix="BLOSUM62", cigar=False)
    assert rows["score"].to_list() == expected
    assert min(expected) < 100 < 200 < max(expected)


@every_mode
def test_scores_near_the_limit_of_each_lane(mode):
    for length in range(310, 332, 3):
        same, other = "A" * length, "C" * length
        assert gfdb.alignment_score([same] * 40, same, mode, match=100).unique().to_list() == [
            100 * length
        ]
        costs = {"mismatch": 100, "gap_open": 0, "gap_extend": 100}
        expected = {
            "global": -100 * length,
            "semiglobal": -100 * length,
            "overlap": -100,
            "local": 0,
        }
        assert gfdb.alignment_score([same] * 40, other, mode, **costs).unique().to_list() == [
            expected[mode]
        ]
    assert gfdb.alignment_score("A" * 2100, "A" * 2100, mode, match=1_000_000) == 2_100_000_000
    with pytest.raises(gfdb.OptionError, match="overflow"):
        gfdb.alignment_score("A" * 2200, "A" * 2200, mode, match=1_000_000)


@pytest.mark.parametrize("band", [None, 400])
def test_two_sequences_of_100_kb(band):
    query = random_dna(100_000)
    target = mutated(query, 0.05)
    unit = {"match": 0, "mismatch": 1, "gap_open": 0, "gap_extend": 1}
    row = gfdb.align(query, target, band=band, **unit).row(0, named=True)
    assert (
        row["score"]
        == -edlib.align(query, target)["editDistance"]
        == -gfdb.edit_distance(query, target)
    )
    assert rescore(row, query, target, lambda a, b: -(a != b), 0, 1) == row["score"]


@pytest.mark.parametrize(("length", "band"), [(1_200_000, None), (40_000, 39_000)])
def test_a_long_query_is_placed_beyond_the_rows_that_16_bits_count(length, band):
    query = random_dna(length)
    row = gfdb.align(query, query[35_000:35_060], mode="local", band=band).row(0, named=True)
    assert (row["query_start"], row["target_start"], row["cigar"]) == (35_001, 1, "60M")
    assert len(row["query"]) < 100  # a string is its own name, but not in full


def test_pairings_strands_and_filters():
    genes = [random_dna(60, seed) for seed in range(3)]
    queries = sequences("TT" + genes[0], reverse_complement(genes[1]) + "CCC", genes[2][:30])
    targets = pl.concat([sequences(*genes, sample="x"), sequences(*genes[::-1], sample="y")])
    local = {"mode": "local", "both_strands": True}
    assert len(gfdb.align(queries, targets)) == 18
    best = gfdb.align(queries, targets, top=1, **local)
    assert best[
        "query", "target", "target_sample", "strand", "query_start", "query_stop", "cigar"
    ].rows() == [
        ("s0", "s0", "x", "+", 3, 62, "60M"),
        ("s1", "s1", "x", "-", 1, 60, "60M"),
        ("s2", "s2", "x", "+", 1, 30, "30M"),
    ]
    assert len(gfdb.align(queries, targets, min_score=61, **local)) == 4
    assert gfdb.align(queries, targets, pairing=best, **local).equals(best)
    scores = gfdb.align(queries, targets, pairing="name", cigar=False, **local)
    assert scores.filter(target_sample="x")["score", "cigar"].rows() == [
        (120, None),
        (120, None),
        (60, None),
    ]
    with pytest.raises(gfdb.TableError, match="one target named 's0'; there are 2"):
        gfdb.align(queries, targets, pairing=best["query", "target"])


@pytest.mark.parametrize("matrix", [None, "NUC.4.4"])
def test_rna_has_a_reverse_strand(matrix):
    options = {"both_strands": True, "matrix": matrix}
    rows = gfdb.align("AAAGGU", "ACCUUU", **options)
    assert rows["strand", "cigar", "identity"].row(0) == ("-", "6M", 1)
    assert gfdb.alignment_score("aaa", "UUU", **options) == (15 if matrix else 6)
    assert "||||||" in gfdb.format_alignment(rows, "AAAGGU", "ACCUUU")["text"].item()


def test_a_matrix_may_be_a_table(here, shell):
    long = pl.DataFrame({"a": list("AAC"), "b": list("ACC"), "score": [3, -1, 7]})
    pl.DataFrame({"letter": ["A", "c"], "A": [3, -1], "C": [-1, 7]}).write_csv("square.csv")
    for matrix in long, "square.csv":
        assert gfdb.align("ACCA", "ACAA", matrix=matrix)["score"].item() == 12
    assert gfdb.alignment_score("ACCA", "acaa", matrix="square.csv") == 12
    assert shell("align", "ACCA", "ACAA", "--matrix", "square.csv").out.split()[14] == "12"
    with pytest.raises(gfdb.TableError, match="no score for C/C"):
        gfdb.align("A", "A", matrix=long[:2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matrix": "BLOSUM62"}, "'s0' has 'U' at position 4, which the matrix lacks"),
        ({"band": 2}, "band of 2 cannot hold a global alignment of 's0' and 'AC'"),
        ({"matrix": "BLOSUM26"}, "Did you mean blosum62"),
        ({"matrix": "PAM30", "match": 1}, "either a matrix"),
        ({"gap_open": -5}, "gap_open must be from 0"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gfdb.GfdbError, match=message):
        gfdb.align(sequences("ACGUA"), "AC", **options)


def test_format_alignment():
    queries, targets = sequences(reverse_complement("GATTACAGGCTTAC")), sequences("CCGATTCCAGCTTAC")
    rows = gfdb.align(queries, targets, mode="semiglobal", both_strands=True, gap_open=1)
    assert gfdb.format_alignment(rows, queries, targets, width=10)["text"].item().splitlines() == [
        "s0 14 GATTACAGGC 5",
        "      |||| || ||",
        "s0  3 GATTCCA-GC 11",
        "",
        "s0  4 TTAC 1",
        "      ||||",
        "s0 12 TTAC 15",
    ]
    with pytest.raises(gfdb.TableError, match="does not fit"):
        gfdb.format_alignment(rows, queries, sequences("ACGT"))


@pytest.mark.parametrize("keys", [1, 2])
@pytest.mark.parametrize("sizes", [(0, 5), (5, 0), (40, 60), (30, 3)])
def test_matching_keys_equals_a_double_loop(keys, sizes):
    random = np.random.default_rng(sum(sizes))
    sides = [random.choice(["a", "b", "", "d", None], (keys, size)).tolist() for size in sizes]
    asked, known = (list(zip(*side, strict=True)) for side in sides)
    expected = [
        [row for row, other in enumerate(known) if key == other and None not in key]
        for key in asked
    ]
    columns = ([pa.array(column, pa.large_string()) for column in side] for side in sides)
    order, starts, counts = pairing._matches(*columns)
    assert [order[at:][:n].tolist() for at, n in zip(starts, counts, strict=True)] == expected

"""What only other parts of gfdb ask of the aligner, and its fast paths against a naive twin."""

import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gfdb.alignment.aligner import MANY, Aligner
from gfdb.alignment.scoring import choose_scoring
from gfdb.alignment.sides import Side, alignment_rows
from gfdb.core.schemas import TEXT
from gfdb.kernels.alignment import pairwise
from gfdb.kernels.alignment.grouping import plan_groups
from gfdb.kernels.alignment.lanes import NO_BAND
from tests.naive import mutated, random_dna
from tests.test_alignment import rescore, short

NEVER = -(10**9)


def letter_score(scoring):
    def score(a, b):
        a, b = scoring.codes[ord(a)], scoring.codes[ord(b)]
        if scoring.matrix is None:
            return scoring.match if a == b else -scoring.mismatch
        return int(scoring.matrix[a, b])

    return score


def naive_local(query, target, aligner):
    scoring, band, (at_start, at_end) = aligner.scoring, aligner.band, aligner.bonuses
    score, opening = letter_score(scoring), scoring.gap_open
    cells, best = {}, 0
    for i in range(len(query) + 1):
        for j in range(len(target) + 1):
            if band is not None and abs(j - i - aligner.shift) > band:
                continue
            if i * j == 0:
                cells[i, j] = 0 if i else at_start, NEVER, NEVER
                continue
            left, above = (cells.get(at, [NEVER] * 3) for at in ((i, j - 1), (i - 1, j)))
            deletion = max(left[0] - opening, left[1]) - scoring.gap_extend
            insertion = max(above[0] - opening, above[2]) - scoring.gap_extend
            paired = cells[i - 1, j - 1][0] + score(query[i - 1], target[j - 1])
            cells[i, j] = max(0, paired, deletion, insertion), deletion, insertion
            best = max(best, cells[i, j][0] + at_end * (i == len(query)))
    return best


def check(aligner, queries, targets, pairs):
    scoring, pairs = aligner.scoring, np.array(pairs)
    left, right = (Side.of(pa.array(side, TEXT), scoring) for side in (queries, targets))
    expected = [naive_local(queries[a], targets[b], aligner) for a, b in pairs]
    assert aligner.scores(left.letters, right.letters, pairs).tolist() == expected
    aligned = aligner.align(left.letters, right.letters, pairs)
    assert aligned.scores.tolist() == expected
    for row in alignment_rows(left, right, pairs, aligned).to_pylist():
        query, target = row["query"], row["target"]
        assert 0 < row["query_start"] <= row["query_stop"] + 1 <= len(query) + 1
        assert 0 < row["target_start"] <= row["target_stop"] + 1 <= len(target) + 1
        costs = scoring.gap_open, scoring.gap_extend
        ends = row["query_start"] == 1, row["query_stop"] == len(query)
        own = rescore(row, query, target, letter_score(scoring), *costs)
        assert not row["cigar"] or own + np.dot(ends, aligner.bonuses) == row["score"]


@pytest.mark.parametrize("matrix", [None, "BLOSUM62"])
@given(
    st.lists(st.tuples(short, short), min_size=1, max_size=40),
    st.none() | st.integers(0, 6),
    st.integers(0, 6),
    st.sampled_from([(0, 0), (5, 5), (0, 4), (200, 0)]),
)
@example([("", "ACGT"), ("ACGT", ""), ("AC", "GT"), *[("ACGT", "ACGTA")] * 9], None, 0, (200, 0))
def test_shifted_bands_and_bonuses(matrix, pairs, band, shift, bonuses):
    scoring = choose_scoring(None, None, 3, 1, matrix)
    aligner = Aligner(scoring, "local", band, min(shift, band or 0), bonuses)
    check(aligner, *zip(*pairs, strict=True), [(at, at) for at in range(len(pairs))])


@pytest.mark.parametrize("bonuses", [(0, 0), (5, 5), (1000, 0)])
@pytest.mark.parametrize("band", [None, 8])
def test_like_pairs_with_bonuses(band, bonuses):
    queries = [random_dna(64 + seed % 5, seed) for seed in range(40)]
    targets = [random_dna(seed % 9, -seed) + mutated(q, 0.1) for seed, q in enumerate(queries)]
    aligner = Aligner(choose_scoring(*[None] * 5), "local", band, band or 0, bonuses)
    check(aligner, queries, targets, [(at, at) for at in range(40)])


@pytest.mark.parametrize(
    ("options", "band", "bonuses"),
    [
        ((5, 4, 8, 2, None), None, (0, 0)),
        ((30, 5, 2, 1, None), 3, (0, 0)),
        ((9, 0, 0, 0, None), None, (0, 0)),
        ((2, 3, 5, 2, None), None, (200, 0)),
        ((None, None, 5, 1, "PAM30"), None, (0, 0)),
        ((None, None, 11, 1, "BLOSUM62"), 5, (0, 0)),
    ],
)
def test_all_against_all_in_bytes(options, band, bonuses):
    draw, letters = random.Random(0), "ARNDCQEGHILKMFPSTWYVBZX*"
    queries = [random_dna(length, length, letters) for length in (33, 14)]
    targets = [
        mutated(queries[seed % 2], draw.random(), seed, letters)[: draw.randrange(45)]
        for seed in range(MANY + 7)
    ]
    pairs = [(a, b) for a in range(2) for b in range(len(targets))]
    check(Aligner(choose_scoring(*options), "local", band, 0, bonuses), queries, targets, pairs)


@pytest.mark.parametrize("targets", [17, 32, 47])
def test_a_query_with_many_targets_has_full_vectors_to_itself(targets):
    queries = np.repeat(np.arange(3), targets)
    heights, widths = 300 + queries, np.tile(np.arange(400, 400 - targets, -1), 3)
    groups, _ = plan_groups(queries, heights, widths, 16, NO_BAND, True)
    full = groups[groups[:, pairwise.PAIRS] == 16]
    assert groups[:, pairwise.PAIRS].sum() == 3 * targets
    assert len(full) == 3 * (targets // 16)
    assert full[:, pairwise.SHARES_QUERY].all()


def test_short_queries_with_few_targets_share_vectors():
    queries, sizes = np.repeat(np.arange(8), 4), np.full(32, 30)
    groups, _ = plan_groups(queries, sizes, sizes, 16, NO_BAND, True)
    assert groups[:, pairwise.PAIRS].tolist() == [16, 16]


def test_a_long_pair_is_chained_even_beside_an_empty_one():
    heights, widths = np.array([0, 100_000]), np.full(2, 100_000)
    groups, _ = plan_groups(np.arange(2), heights, widths, 8, NO_BAND, False)
    assert groups[:, pairwise.CHAINED].tolist() == [0, 1]

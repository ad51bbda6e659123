import itertools
from collections import Counter

import polars as pl
import pytest
from scipy.stats import binom

import gfdb
from tests.trees import splits

BUILDERS = ["neighbor_joining", "upgma", "parsimony"]


def alignment(**columns):
    """Of the taxa a, b, c and so on, with so many copies of each column."""
    rows = zip(*(column for column, n in columns.items() for _ in range(n)), strict=True)
    return pl.DataFrame(
        [(chr(ord("a") + at), "".join(row)) for at, row in enumerate(rows)],
        ["name", "sequence"],
        orient="row",
    )


def supports(tree):
    return {"".join(sorted(s)): v for s, v in splits(tree, "support", max).items() if v is not None}


@pytest.mark.parametrize("builder", ["neighbor_joining", "parsimony"])
def test_support_is_the_chance_that_a_split_wins_the_draw(builder):
    """Each column is for one of two splits, so the chance is binomial; none can tie."""
    options = {"method": "p"} if builder == "neighbor_joining" else {}
    found = gfdb.bootstrap(alignment(AACC=9, ACAC=6), builder=builder, replicates=300, **options)
    assert supports(found.tree) == {"cd": pytest.approx(100 * binom.sf(7, 15, 9 / 15), abs=7)}


def test_equal_evidence_favours_no_split():
    """Half of the replicates draw one column of each kind, and are ties."""
    found = gfdb.bootstrap(alignment(AACC=1, ACAC=1), method="p", replicates=300)
    assert list(supports(found.tree).values()) == [pytest.approx(50, abs=9)]


@pytest.mark.parametrize("builder", BUILDERS[:2])
def test_identical_sequences_get_no_support_among_them(builder):
    taxa = alignment(AAAACC=20, AAAAAG=5, AAAAGA=5, TTTTTT=70)
    found = supports(gfdb.bootstrap(taxa, builder=builder, replicates=20).tree)
    assert found.pop("ef") == 100
    assert list(found.values()) == [0, 0]


@pytest.fixture(scope="module")
def evolved():
    tree = gfdb.simulate_tree(leaves=9, height=0.1, seed=2)
    return tree, gfdb.evolve_sequences(tree, length=3000)


@pytest.mark.parametrize(
    "options", [*({"builder": builder} for builder in BUILDERS), {"method": "mash", "k": 11}]
)
def test_long_branches_are_supported_and_the_replicates_bear_it_out(evolved, options):
    truth, taxa = evolved
    tree, replicates = gfdb.bootstrap(taxa, replicates=10, **options)
    rooted = options.get("builder") == "upgma"
    found = splits(tree, "support", max, rooted)
    long = [side for side, length in splits(truth, rooted=rooted).items() if length > 0.015]
    assert {found[side] for side in long if 1 < len(side) < 8} == {100}
    drawn = [splits(one, rooted=rooted) for one in replicates.partition_by("tree")]
    counts = Counter(itertools.chain(*({s for s in one if one[s] != 0} for one in drawn)))
    assert len(drawn) == 10
    assert all(support in (None, 10 * counts[side]) for side, support in found.items())


def test_a_given_tree_keeps_its_rows(evolved):
    _, taxa = evolved
    wrong = gfdb.simulate_tree(leaves=9, seed=5)
    labelled = wrong.with_columns(pl.col("name").fill_null("87.5/93"), support=93)
    found = gfdb.bootstrap(taxa, tree=labelled, replicates=5).tree
    assert found.drop("support").equals(wrong.drop("support"))
    assert found["support"].min() == 0
    with pytest.raises(gfdb.TableError, match=r"lacks leaves .* 't9'"):
        gfdb.bootstrap(taxa, tree=gfdb.prune_tree(wrong, drop="t9"))


def test_columns_are_drawn_from_an_alignment_and_kmers_otherwise(evolved):
    _, taxa = evolved
    ragged = taxa.with_columns(pl.col("sequence").str.slice(pl.int_range(pl.len())))
    for table, method in (taxa, "jc69"), (ragged, "mash"):
        chosen = gfdb.bootstrap(table, method=method, replicates=2)
        assert gfdb.bootstrap(table, replicates=2).replicates.equals(chosen.replicates)
    with pytest.raises(gfdb.TableError, match="is no alignment"):
        gfdb.bootstrap(ragged, method="k80")

"""WGCNA, its steps and the dynamic tree cut, against R's and against the tutorial."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import squareform
from scipy.stats import pearsonr
from sklearn.metrics import adjusted_rand_score

import gfdb
from tests.naive import run_peer
from tests.test_hierarchies import embedding

CUTS = [(3, 4, 1), (3, 1, 0), (10, 0, 1), (10, 2, 1), (10, 2, 0), (10, 3, 1), (25, 2, 1)]
SCRIPT = """
suppressMessages(library(WGCNA))
assignInNamespace("collectGarbage", function() NULL, "WGCNA")  # it would take most of the time
keep <- function(x, name) write.table(x, name, row.names = FALSE, col.names = FALSE, na = "nan")
x <- t(as.matrix(read.table("values", na.strings = "nan")))
keep(cor(x, use = "p"), "correlation")
for (type in c("unsigned", "signed")) {
  keep(TOMsimilarity(adjacency(x, type = type, power = 5), verbose = 0), paste0("overlap_", type))
  keep(pickSoftThreshold(x, networkType = type)$fitIndices, paste0("fits_", type))
  found <- blockwiseModules(x, power = 6, networkType = type, TOMType = "unsigned",
    minModuleSize = 15, reassignThreshold = 0, mergeCutHeight = 0.25, numericLabels = TRUE,
    pamRespectsDendro = FALSE)
  keep(found$colors, paste0("modules_", type))
}
planted <- scan("planted")
keep(moduleEigengenes(x, planted)$eigengenes, "eigengenes")
keep(mergeCloseModules(x, planted, cutHeight = 0.25)$colors, "merged")
apart <- dist(read.table("points"))
tree <- hclust(apart, "average")
keep(apply(read.table("cuts"), 1, function(cut) dynamicTreeCut::cutreeHybrid(tree, as.matrix(apart),
  minClusterSize = cut[1], deepSplit = cut[2], pamStage = cut[3] > 0, pamRespectsDendro = FALSE,
  verbose = 0)$labels), "labels")
"""

random = np.random.default_rng(0)
PLANTED = np.repeat([1, 2, 3, 4, 5], [90, 60, 50, 40, 60])
SIGNALS = random.normal(size=(6, 50)) * np.c_[[0, 1, 1, 1, 0.4, 0]]
SIGNALS[4] += SIGNALS[3]  # these two should merge, and the last is noise
VALUES = SIGNALS[PLANTED] * random.uniform(-0.9, 2, (300, 1)) + random.normal(size=(300, 50))
VALUES[random.random(VALUES.shape) < 0.01] = np.nan
POINTS = random.normal(size=(300, 4)) * random.uniform(0.3, 2, (300, 1))
POINTS += 2 * random.normal(size=(9, 4))[random.integers(0, 9, 300)]


def genes(values):
    samples = [f"mouse{n}" for n in range(values.shape[1])]
    return pl.DataFrame(values, samples, orient="row").with_row_index("feature")


def agreement(expected, clusters):
    return adjusted_rand_score(expected, clusters["cluster"].fill_null(0))


@pytest.fixture(scope="module")
def from_r(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    for name, values in {
        "values": VALUES,
        "planted": PLANTED,
        "points": POINTS,
        "cuts": CUTS,
    }.items():
        np.savetxt(folder / name, values)
    run_peer("Rscript", "-", input=SCRIPT, cwd=folder)
    return lambda name: np.loadtxt(folder / name)


def test_every_step_equals_rs(from_r):
    matrix, upper = genes(VALUES), np.triu_indices(len(VALUES), 1)
    correlations = gfdb.correlation(matrix)
    assert correlations["correlation"].to_numpy() == pytest.approx(from_r("correlation")[upper])
    for kind, signed in ("unsigned", False), ("signed", True):
        for given in matrix, correlations:
            overlaps = gfdb.topological_overlap(gfdb.adjacency(given, power=5, signed=signed))
            expected = from_r(f"overlap_{kind}")[upper]
            assert overlaps["weight"].to_numpy() == pytest.approx(expected, rel=1e-5)
            assert overlaps["distance"].to_numpy() == pytest.approx(1 - expected)
        fits, expected = gfdb.scale_free_fit(matrix, signed=signed), from_r(f"fits_{kind}")
        expected[:, 1] *= -np.sign(expected[:, 2])
        assert fits.to_numpy() == pytest.approx(np.delete(expected, 3, axis=1), rel=1e-4)
        found = gfdb.wgcna(matrix, power=6, min_module_size=15, signed=signed).modules
        assert agreement(from_r(f"modules_{kind}"), found) > 0.98

    modules = pl.DataFrame({"item": range(len(VALUES)), "cluster": PLANTED})
    summaries = gfdb.eigengenes(matrix, modules).eigengenes["value"].to_numpy().reshape(-1, 5)
    assert ((summaries * from_r("eigengenes")).sum(axis=0)[:4] > 0.999).all()
    merged = gfdb.merge_modules(matrix, modules)
    assert (agreement(from_r("merged"), merged), merged["cluster"].max()) == (1, 4)

    tree, pairs = gfdb.hierarchical(embedding(POINTS)), gfdb.distances(embedding(POINTS))
    for (size, depth, pam), expected in zip(CUTS, from_r("labels").T, strict=True):
        found = gfdb.cut_tree(tree, pairs, min_size=size, deep_split=depth, pam=bool(pam))
        assert agreement(expected, found) == 1
        assert found["cluster"].is_null().to_list() == (expected == 0).tolist()


def test_the_tutorials_modules_and_their_correlations_with_weight(shared, caplog):
    folder = shared / "data/wgcna-liver"
    with caplog.at_level("INFO", "gfdb"):
        found = gfdb.wgcna(folder / "expression.csv.gz")
    assert "the power is 6," in caplog.text
    assert set(found.modules["power"]) == {6}
    expected = pl.read_csv(folder / "expected_modules.tsv", separator="\t")
    both = found.modules.join(expected, left_on="item", right_on="substanceBXH")
    assert (len(both), both["cluster"].max()) == (3600, 18)
    assert agreement(both["module"], both) >= 0.98
    traits = gfdb.module_traits(found.eigengenes, folder / "traits.csv", label="weight_g")
    weights = dict(traits["module", "correlation"].rows())
    assert (weights["ME3"], weights["ME6"]) == pytest.approx((0.591, 0.510), abs=0.002)


def test_the_steps_feed_each_other():
    matrix = genes(VALUES)
    overlaps = gfdb.topological_overlap(gfdb.adjacency(gfdb.correlation(matrix), power=6))
    branches = gfdb.cut_tree(gfdb.hierarchical(overlaps), overlaps, height=0.995, min_size=15)
    whole = gfdb.wgcna(matrix, power=6, min_module_size=15)
    assert gfdb.robinson_foulds(whole.tree, gfdb.hierarchical(overlaps))["distance"].item() <= 4
    assert (
        agreement(whole.modules["cluster"].fill_null(0), gfdb.merge_modules(matrix, branches)) > 0.8
    )
    again = gfdb.eigengenes(matrix, whole.modules)
    assert again.eigengenes.equals(whole.eigengenes)
    assert again.membership.equals(whole.membership)


def test_a_hard_threshold_keeps_nodes_without_edges():
    similar = np.abs(squareform(gfdb.correlation(genes(VALUES))["correlation"].to_numpy())) >= 0.6
    edges = gfdb.adjacency(genes(VALUES), threshold=0.6)
    assert edges["weight"].sum() == similar.sum() / 2
    assert (edges["weight"] == 0).sum() == (~similar.any(axis=0)).sum() > 0


def test_constant_and_mostly_missing_features_are_set_aside():
    values = np.vstack([VALUES, np.full((3, 50), 0.1)])
    values[-2, 2:], values[-2, 0], values[-1] = np.nan, 5, np.nan
    found, usual = (gfdb.wgcna(genes(v), power=6, min_module_size=15) for v in (values, VALUES))
    assert found.modules["cluster"].to_list() == [*usual.modules["cluster"], None, None, None]
    assert not found.membership["membership"].is_nan().any()
    overlapping = np.array([[1, 1, 1, 2], [3, 4, 6, np.nan], [1, 2, 3, 5], [7, 7, 7, 7]])
    correlations = gfdb.correlation(genes(overlapping))["correlation"]
    assert correlations.is_null().to_list() == [True, False, True, False, True, True]


def test_noise_gives_no_modules_and_says_so(caplog):
    found = gfdb.wgcna(genes(np.random.default_rng(1).normal(size=(20, 300))))
    assert found.modules["cluster"].is_null().all()
    assert found.eigengenes.is_empty()
    assert "no module" in caplog.text
    gfdb.wgcna(genes(np.outer(range(1, 41), range(10))))
    assert "no power has a scale-free fit" in caplog.text


def test_traits_equal_scipys_test():
    samples = [f"mouse{n}" for n in range(50)]
    sexes = ["F", "M"] * 24 + [None, "F"]
    traits = pl.DataFrame({"id": samples, "weight": VALUES[5], "sex": sexes, "tag": samples})
    found = gfdb.module_traits(genes(VALUES[:2]), traits.reverse())
    assert found["trait"].to_list() == ["weight", "sex=F", "sex=M"] * 2
    is_male = (traits["sex"] == "M").cast(pl.Float64).to_numpy()
    for row, trait in (3, VALUES[5]), (5, is_male):
        known = ~np.isnan(VALUES[1] + trait)
        expected = *pearsonr(VALUES[1][known], trait[known]), known.sum()
        assert found["correlation", "p_value", "samples"].row(row) == pytest.approx(expected)


def test_adjacency_takes_any_headings_and_a_correlation_on_its_threshold():
    twins = genes(np.repeat(POINTS[:20], 2, axis=0))
    lettered = twins.rename({"mouse0": "a", "mouse1": "b"})
    listed = gfdb.correlation(twins).rename({"a": "gene1", "b": "gene2"})
    for given in twins, lettered, listed:
        assert gfdb.adjacency(given, threshold=1)["weight"].to_list() == [1] * 20
    with pytest.raises(gfdb.TableError, match="needs 3 samples or more"):
        gfdb.correlation(genes(POINTS[:, :2]))

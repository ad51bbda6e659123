import gzip
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from skbio.stats import composition

import gfdb
from gfdb.core import sparse
from tests.conftest import PUBLIC_FOLDER
from tests.expression_tables import as_array, long, names, wide

RNG = np.random.default_rng(0)
DEPTHS = RNG.uniform(0.3, 3, 130)
CELLS = RNG.poisson(DEPTHS[:, None] * RNG.gamma(0.6, 3, 400) * RNG.gamma(4, 0.25, (130, 400))) * 1.0
BULK = RNG.poisson(DEPTHS[:6, None] * RNG.gamma(0.5, 90, 300) * RNG.gamma(9, 0.1, (6, 300))) * 1.0
CLUSTERS = {"item": names("s", 130), "cluster": [1] * 85 + [2] * 45}
BATCHES = {"sample": names("s", 6), "batch": list("aaabbc"), "dose": [1.0, 2, 4, 1, 3, 2]}
PUBLIC = {
    "mammary": "mouse-mammary/GSE60450_Lactation-GenewiseCounts.txt.gz",
    "pasilla": "pasilla/pasilla_gene_counts.tsv.gz",
}
R_SCRIPT = """
pooled <- scuttle::pooledSizeFactors  # which scran calls
keep <- function(name, values) write(sprintf("%.17g", values), paste0(name, ".txt"))
for (file in Sys.glob("*.mtx")) {
    name <- sub(".mtx", "", file)
    x <- as(Matrix::readMM(file), "CsparseMatrix")
    dense <- as.matrix(x[Matrix::rowSums(x) > 0, ])
    keep(paste0(name, "_tmm"), edgeR::calcNormFactors(dense))
    if (name != "cells") keep(paste0(name, "_deseq"), DESeq2::estimateSizeFactorsForMatrix(dense))
    if (name == "cells") keep("cells_pooling", pooled(x))
    if (name == "cells") keep("clustered", pooled(x, clusters = rep(1:2, c(85, 45))))
    if (name == "bulk") {
        keep("cpm", edgeR::cpm(edgeR::calcNormFactors(edgeR::DGEList(as.matrix(x)))))
        design <- cbind(1, c(1, 2, 4, 1, 3, 2))
        logs <- log1p(as.matrix(x))
        keep("limma", limma::removeBatchEffect(logs, c(1, 1, 1, 2, 2, 3), design = design))
    }
}
"""
both_forms = pytest.mark.parametrize("form", [long, wide])


@pytest.fixture(scope="module")
def from_r(tmp_path_factory):
    """What R makes of the matrices here, and of the public ones if they are there."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    folder = tmp_path_factory.mktemp("r")
    for name, values in {"bulk": BULK, "cells": CELLS}.items():
        scipy.io.mmwrite(folder / f"{name}.mtx", scipy.sparse.coo_array(values.T))
    for name, path in PUBLIC.items() if PUBLIC_FOLDER.is_dir() else ():
        gfdb.convert(gfdb.read_matrix(PUBLIC_FOLDER / "data" / path), folder / f"{name}.mtx")
    (folder / "peers.R").write_text(R_SCRIPT)
    ran = subprocess.run(["Rscript", "peers.R"], cwd=folder, capture_output=True, text=True)
    if "there is no package" in ran.stderr:
        pytest.skip(ran.stderr)
    assert ran.returncode == 0, ran.stderr
    return lambda name: np.loadtxt(folder / f"{name}.txt")


def factors(matrix, method, **options):
    column = "norm_factor" if method == "tmm" else "size_factor"
    return gfdb.size_factors(matrix, method=method, **options)[column].to_numpy()


def test_results_equal_those_of_edger_deseq2_scran_and_limma(from_r):
    for form in long, wide:
        assert_allclose(factors(form(BULK), "tmm"), from_r("bulk_tmm"), 1e-12)
        assert_allclose(factors(form(CELLS), "tmm"), from_r("cells_tmm"), 1e-12)
        assert_allclose(factors(form(BULK), "deseq"), from_r("bulk_deseq"), 1e-12)
        assert_allclose(factors(form(CELLS), "pooling"), from_r("cells_pooling"), 1e-9)
        assert_allclose(factors(form(CELLS), "pooling", labels=CLUSTERS), from_r("clustered"), 1e-9)
        cpm = gfdb.normalize(form(BULK), method="tmm", total=1e6)
        assert_allclose(as_array(cpm).ravel(), from_r("cpm"), 1e-12)
        corrected = gfdb.remove_batch_effect(form(np.log1p(BULK)), BATCHES, keep=["dose"])
        assert_allclose(as_array(corrected).ravel(), from_r("limma"), atol=1e-12)
    if not (shared := PUBLIC_FOLDER / "data").is_dir():
        return
    for name, path in PUBLIC.items():
        for method in "tmm", "deseq":
            assert_allclose(factors(shared / path, method), from_r(f"{name}_{method}"), 1e-8)


def test_factors_of_the_sorted_cells_are_those_that_r_gives(shared):
    """R takes a minute for these. They are of the cells in the order of their names."""
    first_last_least_most_spread = {
        "tmm": [0.961716, 1.034826, 0.4785232, 3.828282, 0.2410807],
        "deseq": [0.9449559, 1.193628, 0.04973452, 5.271859, 0.7424321],
        "pooling": [0.99219, 0.3995946, 0.1301185, 7.252515, 0.7742458],
    }
    cells = gfdb.read_matrix(shared / "data/pbmc-sorted")
    for method, expected in first_last_least_most_spread.items():
        found = factors(cells, method)
        assert_allclose(
            [found[0], found[-1], found.min(), found.max(), found.std()], expected, 1e-6
        )


@both_forms
def test_scaling_by_totals_and_lengths(form):
    counts = np.array([[1, 3, 0], [0, 0, 0], [4, 2, 6.0]])
    lengths = {"gene": ["f3", "f1", "f2", "f9"], "Length": [300, 100, 50, 1]}
    assert_allclose(as_array(gfdb.normalize(form(counts))), [[2, 6, 0], [0] * 3, [8 / 3, 4 / 3, 4]])
    logged = gfdb.normalize(form(counts), method="cpm", log=True)
    assert_allclose(as_array(logged)[0], np.log1p([250_000, 750_000, 0]))
    tpm = gfdb.normalize(form(counts), method="tpm", lengths=lengths)
    assert_allclose(as_array(tpm), np.array([[1 / 7, 6 / 7, 0], [0] * 3, [0.4, 0.4, 0.2]]) * 1e6)
    assert gfdb.size_factors(form(counts), total=2).rows() == [
        ("s1", 2, 4, 1),
        ("s2", 0, 0, None),
        ("s3", 6, 12, 1),
    ]


@both_forms
def test_transforms(form):
    values = np.c_[BULK[:, :9], np.full(6, 0.1)]
    values[0, 0] = 0
    shifted = values + 0.1
    for method, expected in {
        "clr": composition.clr(shifted),
        "ilr": composition.ilr(shifted),
        "alr": composition.alr(shifted, 9),
    }.items():
        assert_allclose(as_array(gfdb.normalize(form(values), method=method)), expected, atol=1e-12)
    against = gfdb.normalize(form(values), method="alr", against="f2", pseudocount=1)
    assert_allclose(as_array(against), composition.alr(values + 1, 1), atol=1e-12)
    values[1, 2] = np.nan
    assert_allclose(as_array(gfdb.normalize(form(values), method="log1p")), np.log1p(values))
    scores = as_array(gfdb.normalize(form(values), method="zscore"))
    varied = np.nanstd(values, 0) > 1e-9
    assert_allclose(
        scores[:, varied], scipy.stats.zscore(values[:, varied], ddof=1, nan_policy="omit")
    )
    assert not scores[:, ~varied].any()


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.eye(3), {"method": "deseq"}, "undefined.*pooling"),
        (np.eye(3), {"method": "tmm"}, "undefined for 's2', 's3'.*pooling"),
        (np.diag([1, 1, 0.0]), {"method": "tmm"}, "no counts for 's3'"),
        (np.diag([1, 1, 0.0]), {"method": "clr"}, "only zeros for 's3'"),
        (np.eye(3), {"method": "clr", "pseudocount": 0}, "must be over 0"),
        (BULK, {"method": "pooling"}, "21 samples or more"),
        (np.log1p(BULK), {"method": "deseq"}, "small fractions.*needs counts"),
        (np.log1p(BULK), {"method": "cpm"}, "small fractions"),
        (BULK / BULK.sum(1)[:, None] * 1e6, {"method": "tmm"}, "add up alike"),
        (np.array([[1, -2.0]]), {}, "-2 at 's1', 'f2'"),
        (np.array([[np.nan, -2.0]]), {"method": "log1p"}, "negative"),
        (np.array([[1, np.nan]]), {}, "missing.*'s1', 'f2'"),
        (np.array([[1, np.inf]]), {"method": "zscore"}, "inf at 's1', 'f2'"),
        (BULK, {"method": "tpm"}, "needs the table lengths"),
        (BULK, {"method": "zscore", "log": True}, "takes no log"),
    ],
)
def test_unfit_values_are_refused(values, options, message):
    with pytest.raises(gfdb.GfdbError, match=message):
        gfdb.normalize(long(values), **options)


def test_estimated_counts_pass_for_counts():
    assert_allclose(factors(wide(BULK * 1.001), "deseq"), factors(wide(BULK), "deseq"))


@given(st.integers(0, 999), st.sampled_from([long, wide]))
def test_statistics_and_filters_equal_numpys(monkeypatch, seed, form):
    monkeypatch.setattr(sparse, "LEAST_CELLS_TO_SHARE", 8)
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 0, 0, 1, 2, 9.5, -1], (12, 15))
    values[rng.integers(12, size=4), rng.integers(15, size=4)] = np.nan
    for by, axis in ("sample", 1), ("feature", 0):
        stats = gfdb.matrix_stats(form(values), by=by, min_value=2)
        naive = np.nansum, np.nanmean, lambda *given: np.nanvar(*given, ddof=1)
        for column, measure in zip(["total", "mean", "variance"], naive, strict=True):
            assert_allclose(stats[column], measure(values, axis), atol=1e-12)
        assert_allclose(stats["detected"], (values >= 2).sum(axis))
        assert_allclose(stats["missing"], np.isnan(values).sum(axis))
    is_detected = np.nan_to_num(values) != 0
    samples = (is_detected.sum(1) >= 6) & (np.nansum(values, 1) <= 50)
    features = (is_detected[samples].sum(0) >= 3) & ~np.isnan(values[samples]).any(0)
    kept = gfdb.filter_matrix(
        form(values), min_features=6, max_total=50, min_samples=3, max_missing=0
    )
    assert_allclose(as_array(kept), values[samples][:, features])
    assert set(kept["feature"]) == set(np.compress(features, names("f", 15)))


def test_a_large_mean_costs_the_variance_no_digits():
    stats = gfdb.matrix_stats(wide(1e12 + np.array([[1.0], [2], [3]])), by="feature")
    assert stats["variance"].to_list() == [1]


def test_the_share_of_some_features_filters_samples():
    counts = {"sample": ["live", "dying"], "MT-CO1": [1, 6], "ACTB": [9, 4]}
    assert gfdb.matrix_stats(counts, pattern="^MT-")["fraction"].to_list() == [0.6, 0.1]
    assert set(gfdb.filter_matrix(counts, pattern="^MT-", max_fraction=0.2)["sample"]) == {"live"}
    with pytest.raises(gfdb.TableError, match=r"no feature .* matches"):
        gfdb.matrix_stats(counts, pattern="^mt-")
    assert gfdb.filter_matrix(counts, min_total=99).is_empty()


@both_forms
def test_variable_features_are_the_overdispersed_ones(form):
    rng = np.random.default_rng(1)
    means = np.tile(np.geomspace(0.5, 30, 600), (200, 1))
    means[:, 5::60] *= np.repeat([0.1, 1.9], 100)[:, None]
    counts = np.c_[rng.poisson(means), np.full(200, 7.0)]
    for values in counts, np.log1p(counts):
        kept, ranking = gfdb.variable_features(form(values), top=10)
        assert set(kept["feature"]) == set(names("f", 600)[5::60])
        assert_allclose(as_array(kept), values[:, 5:600:60])
        assert ranking.row(-1, named=True)["score"] is None
    ranking = gfdb.variable_features(form(counts - 9)).features
    assert_allclose(ranking["score"][:-1], np.sort(counts.var(0, ddof=1))[:0:-1])
    assert ranking["selected"].sum() == 600


def test_batches_with_missing_values_and_confounding():
    values = np.array([[1, 2, 3, 11, 13, 6.0], [1, np.nan, 3, 8, 8, np.nan]]).T
    corrected = as_array(gfdb.remove_batch_effect(long(values), BATCHES))
    assert_allclose(corrected[:, 0], 20 / 3 + np.array([-1, 0, 1, -1, 1, 0]))
    assert_allclose(corrected[:, 1], [4, np.nan, 6, 5, 5, np.nan])
    with pytest.raises(gfdb.TableError, match="batch is confounded with site"):
        gfdb.remove_batch_effect(long(values), BATCHES | {"site": list("xxxyyy")}, keep=["site"])


@both_forms
def test_removing_an_axis_leaves_the_others(form):
    left, sizes, right = np.linalg.svd(BULK - BULK.mean(0), full_matrices=False)
    expected = BULK - sizes[1] * np.outer(left[:, 1], right[1])
    assert_allclose(as_array(gfdb.remove_batch_effect(form(BULK), axes=[2])), expected, atol=1e-8)


def test_layers_are_joined_by_name_and_weigh_alike():
    small = wide(BULK[:, :3] / 1000).reverse()
    joined = as_array(gfdb.join_matrices(long(BULK), small, layers=["rna", "atac"]))
    for block, values in (joined[:, :3], BULK[:, :3]), (joined[:, 3:], BULK):
        assert_allclose(block, values / np.sqrt(values.var(0, ddof=1).sum()))
    scores = as_array(gfdb.join_matrices(small, small, small, method="zscore"))
    assert_allclose(scores.var(0, ddof=1), 1 / 3)
    with pytest.raises(gfdb.TableError, match=r"layer1 has 's1'. Rename them, or set intersect"):
        gfdb.join_matrices(long(BULK), small.head(5))
    shared = gfdb.join_matrices(long(BULK), small.head(5), intersect=True, method="none")
    assert_allclose(as_array(shared), np.c_[BULK, BULK[:, :3] / 1000][1:])


def test_densify_gives_every_cell():
    dense = gfdb.densify(long(np.array([[0, np.nan], [2, 0]])))
    assert dense["value"].to_list() == [0, None, 2, 0]


def test_word_counts(here):
    (here / "a.txt").write_text(
        "The whale, the WHALE!\n\nDon\u2019t 'stop' caf\xe9 cafe\u0301 42\n"
    )
    expected = [("1", "the", 2), ("1", "whale", 2), ("3", "42", 1), ("3", "caf\xe9", 2)]
    assert gfdb.word_counts("a.txt").rows() == [*expected, ("3", "don't", 1), ("3", "stop", 1)]
    table = {"text": ["A b", None, "a"], "sample": ["x", "y", "x"]}
    assert gfdb.word_counts(table, ignore_case=False)["value"].to_list() == [1, 1, 1, 0]


def test_the_passages_have_their_published_words(shared):
    path = shared / "data/passages/passages.txt.gz"
    totals = gfdb.matrix_stats(gfdb.word_counts(path), by="feature")
    assert len(totals) == 19_224
    words = Counter(gzip.decompress(path.read_bytes()).decode().split())
    assert dict(totals.select("feature", "total").rows()) == words


def test_a_pipeline_repeats_to_the_bit_on_any_threads(monkeypatch):
    monkeypatch.setattr(sparse, "LEAST_CELLS_TO_SHARE", 8)
    query = (
        "FROM variable_features(normalize(filter_matrix(cells, min_samples := 9, threads := N), "
        "log := true, threads := N), output := 'features', threads := N)"
    )
    results = (gfdb.sql(query.replace("N", n), cells=long(CELLS)).pl() for n in "13")
    assert_frame_equal(*results, check_exact=True)

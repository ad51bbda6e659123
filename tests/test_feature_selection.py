import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import cross_decomposition, linear_model

import gfdb
from gfdb.core import sparse
from tests.expression_tables import long, names, wide

both_forms = pytest.mark.parametrize("form", [long, wide])


def sheet(labels, column="y"):
    return pl.DataFrame({"sample": names("s", len(labels)), column: labels}).reverse()


def by_feature(frame):
    return frame.sort(pl.col("feature").str.slice(1).cast(int))


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([long, wide]), st.sampled_from([24, 330]))
def test_tests_equal_scipys(monkeypatch, seed, form, count):
    monkeypatch.setattr(sparse, "LEAST_CELLS_TO_SHARE", 8)
    rng = np.random.default_rng(seed)
    values = np.c_[rng.normal(size=(count, 2)), rng.choice([0, 0, 0, 1, 2.5, -1], (count, 4))]
    values[:8, 2:] += rng.normal(size=(8, 4))
    values[rng.integers(count, size=3), rng.integers(6, size=3)] = np.nan
    codes = np.arange(count) % 4
    labels, response = sheet([code or None for code in codes], "cluster"), rng.normal(size=count)

    def known(feature, chosen):
        return values[chosen & ~np.isnan(values[:, feature]), feature]

    def check(found, tests, effects):
        found = by_feature(found)
        assert_allclose(found["p_value"], [test.pvalue for test in tests], 1e-9)
        assert_allclose(found["q_value"], stats.false_discovery_control(found["p_value"]))
        assert_allclose(found["effect"], effects, atol=1e-12)
        return found

    for against, others in ("rest", (codes == 1) | (codes == 3)), ("3", codes == 3):
        pairs = [(known(feature, codes == 2), known(feature, others)) for feature in range(6)]
        welch, wilcoxon = (
            gfdb.rank_features(form(values), labels, method=method, against=against).filter(
                label="2"
            )
            for method in ("welch", "wilcoxon")
        )
        tests = [stats.ttest_ind(*pair, equal_var=False) for pair in pairs]
        cohens = [
            stats.ttest_ind(a, b).statistic * np.sqrt(1 / len(a) + 1 / len(b)) for a, b in pairs
        ]
        found = check(welch, tests, cohens)
        assert_allclose(found["statistic"], [test.statistic for test in tests], atol=1e-12)
        assert_allclose(found["difference"], [a.mean() - b.mean() for a, b in pairs], atol=1e-12)
        assert_allclose(found["other_detected"], [np.mean(b != 0) for _, b in pairs])
        are_exact = [count < 50 and len({*a, *b}) == len(a) + len(b) for a, b in pairs]
        tests = [
            stats.mannwhitneyu(*pair, method="exact" if is_exact else "asymptotic")
            for pair, is_exact in zip(pairs, are_exact, strict=True)
        ]
        areas = [np.mean(np.sign(a[:, None] - b) + 1) / 2 for a, b in pairs]
        check(wilcoxon, tests, areas)

    groups = [[known(feature, codes == code) for code in (1, 2, 3)] for feature in range(6)]
    shares = [
        1 - sum(len(g) * g.var() for g in own) / np.hstack(own).var() / sum(map(len, own))
        for own in groups
    ]
    check(
        gfdb.rank_features(form(values), labels, method="anova"),
        [stats.f_oneway(*own) for own in groups],
        shares,
    )
    response[0] = np.nan
    used = ~np.isnan(values + response[:, None])
    tests = [
        stats.pearsonr(values[own, feature], response[own]) for feature, own in enumerate(used.T)
    ]
    check(gfdb.rank_features(form(values), sheet(response)), tests, [t.statistic for t in tests])


@pytest.mark.parametrize("method", ["welch", "wilcoxon", "anova", "correlation"])
def test_constant_and_absent_features_get_no_test(method):
    values = np.c_[np.zeros(6), np.full(6, 0.1), np.full(6, np.nan), [1, 2, 3, 7, 8, 9.5]]
    with warnings.catch_warnings(action="error"):
        found = gfdb.rank_features(long(values), sheet(list("aaabbb")), method=method)
    assert found["feature"].to_list() == ["f4", "f1", "f2", "f3"]
    assert found["statistic"][0] > 0
    assert found["q_value"].to_list() == [found["p_value"][0], None, None, None]
    assert found["statistic"].null_count() == 3
    if method == "wilcoxon":
        assert found["p_value"][0] == 0.1


def test_labels_that_allow_no_test_are_named():
    values = wide(np.eye(4))
    with pytest.raises(gfdb.TableError, match="one sample each: 'b'"):
        gfdb.rank_features(values, sheet(list("aaab")))
    with pytest.raises(gfdb.TableError, match="at least 2 classes"):
        gfdb.rank_features(values, sheet(list("aaaa")))
    with pytest.raises(gfdb.OptionError, match="rest or one of 'a', 'b'"):
        gfdb.rank_features(values, sheet(list("aabb")), against="c")


def test_golubs_genes_and_the_markers_of_sorted_cells(shared):
    golub = shared / "data/golub"
    first, second = (
        gfdb.rank_features(golub / "expression.tsv.gz", golub / "samples.tsv", top=2)
        .select("label", "against", "feature", pl.col("statistic").round(3))
        .rows()
    )
    assert first == ("AML", "ALL", "X95735_at", 10.578)
    assert second == ("AML", "ALL", "M27891_at", 9.776)
    assert (
        gfdb.select_features(
            golub / "expression.tsv.gz", golub / "samples.tsv", method="pls"
        ).score["score"][0]
        > 0.9
    )
    folder = shared / "data/pbmc-sorted"
    cells = gfdb.normalize(gfdb.read_matrix(folder, names="symbol", duplicates="suffix"), log=True)
    markers = gfdb.rank_features(
        cells, folder / "labels.tsv", label="subpop", method="wilcoxon", top=10
    )
    known = {("T cell", "CD3D"), ("B cell", "CD79A"), ("NK cell", "GNLY"), ("CD14+", "LYZ")}
    assert known <= set(markers.select("label", "feature").rows())


def problem(height, width, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.poisson(0.7, (height, width)) * rng.uniform(0.5, 20, width)
    response = stats.zscore(values[:, :3]) @ [3, -2, 2] + rng.normal(size=height) + 50
    return values, response


@both_forms
@pytest.mark.parametrize("shape", [(60, 12), (30, 50)])
@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({"method": "ols"}, lambda n: linear_model.LinearRegression()),
        ({"method": "ridge", "penalty": 0.3}, lambda n: linear_model.Ridge(0.3 * n)),
        ({"method": "lasso", "penalty": 0.1}, lambda n: linear_model.Lasso(0.1)),
        ({"method": "elastic_net", "penalty": 0.1}, lambda n: linear_model.ElasticNet(0.1)),
        ({"method": "pls", "components": 3}, lambda n: cross_decomposition.PLSRegression(3)),
    ],
)
def test_coefficients_equal_scikit_learns(form, shape, options, model):
    values, response = problem(*shape)
    matrix = form(np.c_[values, np.full(len(values), 0.1)])
    if options["method"] == "ols" and shape[1] > shape[0]:
        with pytest.raises(gfdb.TableError, match="too few for ols"):
            gfdb.select_features(matrix, sheet(response), **options)
        return
    found = by_feature(gfdb.select_features(matrix, sheet(response), **options).features)
    fitted = model(len(values)).fit(stats.zscore(values, ddof=1), stats.zscore(response, ddof=1))
    weights = fitted.coef_.ravel() * response.std(ddof=1)
    assert found["feature"].to_list() == list(np.compress(weights != 0, names("f", shape[1])))
    assert_allclose(found["weight"], weights[weights != 0], atol=1e-3)
    assert_allclose(
        found["coefficient"], (weights / values.std(0, ddof=1))[weights != 0], atol=1e-3
    )


def test_held_out_predictions_equal_a_naive_nested_cross_validation():
    values, response = problem(40, 25)
    _, score, found = gfdb.select_features(wide(values), sheet(response), method="pls", folds=4)
    folds = found["fold"].to_numpy()

    def predict(components, unseen, tested):
        used = ~np.isin(folds, unseen)
        model = cross_decomposition.PLSRegression(components).fit(values[used], response[used])
        return model.predict(values[folds == tested])

    def error(components, fold):
        others = {1, 2, 3, 4} - {fold}
        return sum(
            ((predict(components, [fold, o], o) - response[folds == o]) ** 2).sum() for o in others
        )

    for fold in 1, 2, 3, 4:
        best = min(range(1, 11), key=lambda components: error(components, fold))
        assert_allclose(found["predicted"].filter(folds == fold), predict(best, [fold], fold))
    assert_allclose(
        score["score"], 1 - ((found["predicted"] - response) ** 2).mean() / response.var()
    )


@pytest.mark.parametrize("method", ["lasso", "elastic_net", "ridge", "pls"])
def test_true_features_are_found_and_shuffled_labels_score_as_chance(method):
    rng = np.random.default_rng(2)
    codes = np.arange(60) % 3
    values = rng.normal(size=(60, 90)) + 6 * np.eye(3, 90)[codes]
    labels = [*map(str, codes[:-1]), None]
    features, score, _ = gfdb.select_features(wide(values), sheet(labels), method=method, top=1)
    assert features.select("label", "feature").rows() == [("0", "f1"), ("1", "f2"), ("2", "f3")]
    assert score["score"][0] > 0.7
    shuffles = (sheet(rng.permutation(60) % 2) for _ in range(5))
    scores = [gfdb.select_features(wide(values), y, method=method, folds=3).score for y in shuffles]
    assert pl.concat(scores)["score"].mean() < 0.5 + 2 * np.sqrt(0.25 / 300)


def test_a_small_experiment_needs_no_option():
    values = np.random.default_rng(0).normal(size=(7, 4))
    values[:3, 2] += 20
    found = gfdb.select_features(wide(values), sheet(list("aaabbbb")))
    assert found.features["feature"][0] == names("f", 4)[2]
    assert found.score["score"][0] == 1

"""Distances between the items of a matrix, against scipy."""

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

import gfdb
from gfdb import GfdbError


def centered_logs(values):
    logs = np.log(values + (0 if values.all() else values[values > 0].min()))
    return logs - logs.mean(axis=1, keepdims=True)


ORACLES = {
    "euclidean": pdist,
    "manhattan": lambda values: pdist(values, "cityblock"),
    "cosine": lambda values: pdist(values, "cosine"),
    "correlation": lambda values: pdist(values, "correlation"),
    "spearman": lambda values: pdist(rankdata(values, axis=1), "correlation"),
    "bray_curtis": lambda values: pdist(values, "braycurtis"),
    "jaccard": lambda values: pdist(values != 0, "jaccard"),
    "aitchison": lambda values: pdist(centered_logs(values)),
    "js": lambda values: pdist(values, "jensenshannon") ** 2 / np.log(2),
    "sqrt_js": lambda values: pdist(values, "jensenshannon") / np.sqrt(np.log(2)),
}


def wide(values):
    names = [f"s{at}" for at in range(len(values))]
    return pl.DataFrame(np.asarray(values, float), orient="row").insert_column(
        0, pl.Series("sample", names)
    )


def long(values):
    down, across = np.nonzero(values)
    names = {"sample": [f"s{at}" for at in down], "feature": [f"g{at}" for at in across]}
    return pl.DataFrame(names | {"value": values[down, across]})


@pytest.mark.parametrize("metric", ORACLES)
@pytest.mark.parametrize(("shape", "share"), [((37, 401), 0.7), ((150, 3), 1), ((61, 900), 0.03)])
def test_every_metric_equals_scipy_and_is_zero_for_twins(metric, shape, share):
    random = np.random.default_rng(1)
    values = random.gamma(1, 9, shape) * (random.random(shape) < share)
    values[:, 0] = random.random(len(values))
    values[5] = values[2]
    values = values[:, values.any(axis=0)]
    for table in wide(values), long(values):
        found = gfdb.distances(table, metric=metric)
        np.testing.assert_allclose(found["distance"], ORACLES[metric](values), 1e-9, 1e-11)
        assert found.filter(a="s2", b="s5")["distance"].item() == 0


def test_features_can_be_the_items_and_threads_change_nothing():
    values = np.random.default_rng(2).normal(size=(9, 300))
    one, two = (gfdb.distances(wide(values), by="feature", threads=count) for count in (1, 2))
    assert one.equals(two)
    np.testing.assert_allclose(one["distance"], pdist(values.T))


def test_close_points_far_from_the_origin_keep_their_digits():
    values = 1e9 + np.random.default_rng(3).normal(size=(20, 50))
    np.testing.assert_allclose(gfdb.distances(wide(values))["distance"], pdist(values), 1e-12)


@pytest.mark.parametrize("metric", ["bray_curtis", "jaccard"])
def test_empty_samples_are_alike_and_unlike_all_others(metric):
    found = gfdb.distances(wide([[0, 0], [0, 0], [1, 2]]), metric=metric)
    assert found["distance"].to_list() == [0, 1, 1]


@pytest.mark.parametrize(
    ("metric", "row", "message"),
    [
        ("euclidean", [1, np.nan, 2], "missing.*'s1', 'column_1'"),
        ("euclidean", [1e200, 0, 0], "too large"),
        ("cosine", [0, 0, 0], "only zeros: 's1'"),
        ("js", [0, 0, 0], "only zeros: 's1'"),
        ("correlation", [0.1, 0.1, 0.1], "all equal: 's1'"),
        ("bray_curtis", [1, -1, 2], "negative value at 's1', 'column_1'"),
        ("aitchison", [1, -1, 2], "negative"),
    ],
)
def test_undefined_distances_are_refused_by_name(metric, row, message):
    with pytest.raises(GfdbError, match=message):
        gfdb.distances(wide([[1, 2, 4], row]), metric=metric)

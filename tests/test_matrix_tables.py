"""Long, wide and pairwise tables as arrays, and back."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import pdist

from gfdb import TableError
from gfdb.core.matrices import load_matrix, matrix_table
from gfdb.core.pairs import Distances, distances_table, load_distances
from gfdb.formats.inputs import open_paths
from gfdb.frontends.frames import from_frame, to_frame


def table(frame):
    return from_frame(pl.DataFrame(frame, strict=False), "it")


def long_frame(values, sample="cell{}", feature="a gene with a long name, {}"):
    down, across = np.indices(values.shape).reshape(2, -1)
    names = {"sample": map(sample.format, down), "feature": map(feature.format, across)}
    return pl.DataFrame({key: list(one) for key, one in names.items()} | {"value": values.ravel()})


@pytest.mark.parametrize("shape", [(1, 1), (12, 30), (300, 400)])
def test_a_long_table_in_any_order_gives_the_matrix_and_back(shape):
    values = np.random.default_rng(0).poisson(0.5, shape).astype(float)
    values[-1, -1], values[0], values[:, 0] = np.nan, 0, 0
    frame = long_frame(values).fill_nan(None)
    for rows in frame, frame.sample(fraction=1, shuffle=True, seed=0):
        matrix = load_matrix(table(rows))
        np.testing.assert_array_equal(matrix.dense(), values)
    back = to_frame(matrix_table(matrix))
    assert (back["value"] == 0).sum() <= sum(shape)
    assert back["value"].null_count() == np.isnan(values).sum()
    np.testing.assert_array_equal(load_matrix(table(back)).dense(), values)


@pytest.mark.parametrize("index", [None, "Geneid", "feature"])
def test_the_index_of_a_pandas_frame_names_its_rows(index):
    frame = pd.DataFrame({"s1": [5, 7], "s2": [1, 2]}, pd.Index(["b", "a"], name=index))
    matrix = load_matrix(from_frame(frame, "it"), None if index else "features")
    assert (matrix.items.to_pylist(), matrix.features.to_pylist()) == (["s1", "s2"], ["a", "b"])
    assert matrix.dense().tolist() == [[7, 5], [2, 1]]


def test_counts_are_never_taken_for_names():
    counts = {"x": [5, 7], "y": [1, 2]}
    assert load_matrix(table(counts | {"sample": ["b", "a"]})).dense().tolist() == [[7, 2], [5, 1]]
    assert load_matrix(table({"id": [9, 4]} | counts), "samples").items.to_pylist() == ["4", "9"]
    with pytest.raises(TableError, match="s1, may hold names or values"):
        load_matrix(table({"s1": [3, 4]} | counts), "samples")


def test_wide_tables_say_which_way_they_lie():
    numbers = {"y": [3, 1], "x": [4.5, 2]}
    expected = np.array([[2, 1], [4.5, 3]])
    for first, rows, turned in ("item", None, 0), ("feature", None, 1), ("Gene ID", None, 1):
        matrix = load_matrix(table({first: ["b", "a"]} | numbers), rows)
        np.testing.assert_array_equal(matrix.dense(), expected.T if turned else expected)
    joined = table({"label": [7, 8], "item": [10, 9], "axis_1": [0.5, 1.5]})
    assert load_matrix(joined).dense().tolist() == [[1.5], [0.5]]
    assert load_matrix(joined, columns=["label"]).dense().tolist() == [[8], [7]]
    assert load_matrix(table(numbers), columns=["y", "x"]).items.to_pylist() == ["1", "2"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"name": ["a"], "x": [1]}, "rows='features'"),
        ({"a": ["x"], "b": ["y"], "distance": [1.0]}, "needs points.*kmedoids"),
        ({"item": ["a", "a"], "x": [1, 2]}, "repeated item: 'a'"),
        ({"item": ["a"], "x": [1], "kind": ["T"]}, "column kind does not hold numbers"),
        ({"item": ["a", "b"], "x": [1, None]}, "missing or infinite values .1., as at 'b', 'x'"),
        ({"sample": list("aab"), "feature": list("xxx"), "value": [1, 2, 3]}, "rows for 'a', 'x'"),
        ({"sample": list("bab"), "feature": list("xxx"), "value": [1, 2, 3]}, "rows for 'b', 'x'"),
    ],
)
def test_unfit_matrices_are_refused(frame, message):
    with pytest.raises(TableError, match=message):
        load_matrix(table(frame)).complete()


@pytest.mark.parametrize("count", [2, 7, 300])
def test_distances_once_or_both_ways_give_scipys_order(count):
    expected = pdist(np.random.default_rng(0).normal(size=(count, 2)))
    a, b = zip(*itertools.combinations([f"taxon {n}" for n in range(count)], 2), strict=True)
    once = pl.DataFrame({"a": a, "b": b, "distance": expected})
    both = pl.concat([once.select(a="b", b="a", distance="distance"), once.reverse()])
    for rows in once, both:
        distances = load_distances(table(rows))
        np.testing.assert_array_equal(distances.condensed, expected)
    assert to_frame(distances_table(distances)).equals(once)


@pytest.mark.parametrize(
    ("a", "b", "distance", "message"),
    [
        ("xx", "yz", [1, 2], "no distance for 'y' and 'z'"),
        ("xyy", "yxz", [1, 1, 2], "no distance for 'x' and 'z'"),
        ("x", "y", [float("nan")], "'x' and 'y' is NULL or NaN"),
        ("x", "y", [-1], "0 or more"),
        ("xy", "yx", [1, 2], "given twice"),
        ("xx", "yx", [1, 2], "name repeated"),
    ],
)
def test_unfit_distances_are_refused(a, b, distance, message):
    with pytest.raises(TableError, match=message):
        load_distances(table({"a": list(a), "b": list(b), "distance": distance}))


@pytest.mark.parametrize("form", ["shared text", "copies", "arrow", "categorical", "parquet"])
def test_names_are_told_apart_in_every_layout(form, tmp_path):
    """Names of all lengths differ in one letter, at any place; the first is filtered out."""
    names = ["x" * at + "y" + "x" * (size - at) for size in range(27) for at in range(size + 1)]
    names = pa.array(sorted(names), pa.large_string())
    given = Distances(names, np.random.default_rng(0).random(len(names) * (len(names) - 1) // 2))
    frame = to_frame(distances_table(given)).rechunk()
    if form == "copies":
        frame = frame.with_columns(pl.col("a", "b").str.to_lowercase())
    if form in ("categorical", "parquet"):
        frame = frame.with_columns(pl.col("a", "b").cast(pl.Categorical))
    frame = frame[len(names) - 1 :]
    if form == "parquet":
        pq.write_table(frame.to_arrow(), tmp_path / "pairs.parquet", store_schema=False)
        found = load_distances(open_paths([str(tmp_path / "pairs.parquet")]))
    else:
        found = load_distances(from_frame(frame.to_arrow() if form == "arrow" else frame, "it"))
    places = [names.to_pylist().index(name) for name in found.names.to_pylist()]
    assert sorted(places) == list(range(1, len(names)))
    assert np.array_equal(found.square(), given.square()[places][:, places])

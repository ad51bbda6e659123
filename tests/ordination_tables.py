"""Arrays as the tables that ordinations take, and their results as arrays."""

import numpy as np
import polars as pl


def wide(values, key="sample", stem="s"):
    values = np.asarray(values, float)
    columns = {f"f{at}": column for at, column in enumerate(values.T)}
    return pl.DataFrame({key: [f"{stem}{at}" for at in range(len(values))]} | columns)


def long(values):
    """Sparse, but for the first row and column, which keep every name."""
    kept = values != 0
    kept[0] = kept[:, 0] = True
    down, across = np.nonzero(kept)
    cells = pl.DataFrame({"sample": down, "feature": across, "value": values[kept].astype(float)})
    return cells.with_columns(
        sample=pl.format("s{}", "sample"), feature=pl.format("f{}", "feature")
    )


def sheet(**columns):
    frame = pl.DataFrame(columns)
    return frame.select(pl.format("s{}", pl.int_range(pl.len())).alias("sample"), pl.all())


def axes(frame):
    return frame.select("^axis_.*$").to_numpy()


def filled(matrix):
    """A long table of names that end in their row and column, as an array."""
    down, across = (matrix[key].str.extract(r"(\d+)$").cast(int) for key in ("sample", "feature"))
    values = np.zeros((down.max() + 1, across.max() + 1))
    values[down, across] = matrix["value"]
    return values


def assert_same_axes(ours, theirs, tolerance=1e-8):
    """Up to the sign of each."""
    signs = np.sign((ours * theirs).sum(axis=0))
    np.testing.assert_allclose(ours * signs, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def grouped_counts(height, width, groups=3, depth=1.0, seed=0):
    """Row `i` is of the group `i % groups`."""
    random = np.random.default_rng(seed)
    levels = random.gamma(0.7, depth, (groups, width))
    return random.poisson(levels[np.arange(height) % groups]).astype(float)


def blobs(count, width, groups, apart=3.0, seed=0):
    """Points around some centres, and the group of each."""
    random, truth = np.random.default_rng(seed), np.arange(count) % groups
    return random.normal(random.normal(0, apart, (groups, width))[truth]), truth

"""Arrays of samples by features as tables, and back."""

import numpy as np
import polars as pl


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def wide(values):
    frame = pl.DataFrame(values, names("f", values.shape[1]), orient="row").fill_nan(None)
    return frame.insert_column(0, pl.Series("sample", names("s", len(values))))


def long(values):
    """Without zeros, but for those of the first sample and the first feature."""
    is_given = values != 0
    is_given[0] = is_given[:, 0] = True
    down, across = np.nonzero(is_given)
    columns = {
        "sample": np.take(names("s", len(values)), down),
        "feature": np.take(names("f", values.shape[1]), across),
    }
    return pl.DataFrame(columns | {"value": values[is_given]}).fill_nan(None)


def as_array(frame):
    def places(column):
        ordered = sorted(set(column), key=lambda name: (name.rstrip("0123456789"), len(name), name))
        return column.cast(pl.Enum(ordered)).to_physical().to_numpy(), len(ordered)

    (down, height), (across, width) = places(frame["sample"]), places(frame["feature"])
    values = np.zeros((height, width))
    values[down, across] = frame["value"].to_numpy()
    return values

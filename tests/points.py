"""Points to search and to map."""

import numpy as np
import polars as pl


def embedding(points):
    axes = {f"axis_{number}": axis for number, axis in enumerate(np.transpose(points), 1)}
    return pl.DataFrame({"item": [f"p{item}" for item in range(len(points))]} | axes)


def as_array(frame):
    return frame.drop("item").to_numpy().copy()


def continuum(count, width):
    """A bent, noisy cloud of six dimensions, with no clusters."""
    random = np.random.default_rng(0)
    hidden = random.normal(size=(count, 6)) / np.arange(1, 7)
    return np.tanh(hidden @ random.normal(size=(6, width))) + 0.05 * random.normal(
        size=(count, width)
    )

"""Names as numbers, where the kernel guesses the next one."""

import numpy as np
import polars as pl
import pytest

from gfdb.core.names import Triples
from gfdb.frontends.frames import from_frame


@pytest.mark.parametrize("prefix", ["n", "a name too long for a view "])
def test_names_in_runs_and_in_turn_keep_their_rows(prefix):
    random, rows = np.random.default_rng(0), np.arange(40_000)
    runs, turns = rows // 90, np.where(rows < 30_000, rows % 700, -rows % 701)
    for column in runs, turns:
        column[random.choice(rows, 300)] = random.integers(0, 900, 300)
    named = {key: [f"{prefix}{n}" for n in column] for key, column in [("a", runs), ("b", turns)]}
    table = from_frame(pl.DataFrame(named | {"weight": rows * 1.0}), "edges")
    triples = Triples(table, "edges", ["a", "b", "weight"], are_alike=True)
    first, second, _ = triples.whole()
    assert triples.first_names.take(first).to_pylist() == named["a"]
    assert triples.first_names.take(second).to_pylist() == named["b"]

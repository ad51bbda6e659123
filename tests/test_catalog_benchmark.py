"""The benchmark that walks the catalog must keep up with the catalog."""

import polars as pl
import pytest

from benchmarks.catalog import POWERS, Pair
from benchmarks.jobs import SIZED_BY, Cost
from benchmarks.study import FILES, TABLES, Study
from gfdb.core.catalog import catalog, operations
from gfdb.frontends.examples import Example, TableName


def test_every_example_has_an_input_that_grows():
    for name, entry in operations().items():
        _, positional, named = Example.of(entry.load())
        tables = {value for value in [*positional, *named.values()] if isinstance(value, TableName)}
        assert tables <= TABLES.keys(), f"add a table for {name} to benchmarks/study.py"
        assert tables or name in SIZED_BY or positional[0] in FILES, name
    assert {*" ".join(POWERS.values()).split(), *SIZED_BY} <= catalog().keys()


@pytest.mark.parametrize("table", ["counts", "edges", "pairs"])
def test_a_study_grows_with_its_size(tmp_path, table):
    studies = Study(1, tmp_path), Study(10, tmp_path)
    small, large = (len(pl.read_parquet(study.table(table))) for study in studies)
    assert 9 < large / small < 12


def test_overhead_leaves_out_start_up():
    python = Pair(Cost(0.1, 0, 0), Cost(1.0, 0, 0))
    assert Pair(Cost(0.8, 0, 0), Cost(2.2, 0, 0)).overhead(python) == pytest.approx(1.5)

"""The benchmark that walks the catalog must keep up with the catalog."""

import polars as pl
import pytest

from benchmarks.catalog import POWERS, Check, Pair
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
    for seconds, shown in (1.8, "1.1x"), (2.2, "1.5x, NO: 1.2"):
        shell = Pair(Cost(0.8, 0, 0), Cost(seconds, 0, 0))
        assert str(Check.of_overhead("shell", shell, python)) == shown

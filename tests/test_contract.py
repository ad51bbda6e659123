"""What every declared operation and scalar must do. Each runs its own docstring's example."""

import functools
import shlex
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import gfdb
from gfdb.core.catalog import catalog, operations, scalars
from gfdb.core.resources import PACKAGE
from gfdb.frontends.examples import Example, TableName
from gfdb.frontends.reference import generated_files

pytestmark = pytest.mark.usefixtures("demo")


def example_of(name):
    return Example.of(catalog()[name].load())


def takes_tables(name):
    _, positional, named = example_of(name)
    return any(isinstance(value, TableName) for value in [*positional, *named.values()])


every_operation = pytest.mark.parametrize("name", list(operations()))
every_table_operation = pytest.mark.parametrize("name", list(filter(takes_tables, operations())))
every_scalar = pytest.mark.parametrize("name", list(scalars()))


def in_python(name, prepare=lambda frame: frame, **options):
    """The example's first result, with each of its tables passed through `prepare`."""
    example = example_of(name)

    def value(given):
        is_table = isinstance(given, TableName)
        return prepare(pl.read_parquet(f"study/{given}")) if is_table else given

    named = {key: value(given) for key, given in example.named.items()}
    result = getattr(gfdb, name)(*map(value, example.positional), **named, **options)
    return (result[0] if isinstance(result, tuple) else result).lazy().collect()


@functools.cache
def usual_result(name):
    return in_python(name)


def assert_same_rows(left, right):
    assert_frame_equal(left, right, check_row_order=False, rel_tol=1e-9)


@every_operation
def test_three_interfaces_agree_and_other_tools_read_the_result(name, shell, tmp_path):
    example, expected = example_of(name), usual_result(name)
    assert len(expected) > 0
    relation = gfdb.connect("study").sql(example.sql)
    assert_frame_equal(relation.pl(), expected)
    assert_frame_equal(relation.select("*").pl(), expected)  # through DuckDB
    out = tmp_path / "result.parquet"
    ran = shell(*shlex.split(example.shell)[1:], "-o", out)
    assert ran.status == 0, ran.err
    assert_frame_equal(pl.read_parquet(out), expected)
    assert_frame_equal(duckdb.read_parquet(str(out)).pl(), expected)
    assert_frame_equal(pl.DataFrame(pq.read_table(out, page_checksum_verification=True)), expected)
    assert shell("verify", out).status == 0


@every_operation
def test_threads_change_nothing(name):
    assert_frame_equal(in_python(name, threads=1), in_python(name, threads=3))


def sliced(frame):
    padded = pl.concat([frame.head(3), frame, frame.head(2)]).rechunk().to_arrow()
    return padded.slice(len(frame.head(3)), len(frame))


def chunked(frame):
    return pa.Table.from_batches(frame.to_arrow().to_batches(max(len(frame) // 7, 1) | 1))


FORMS = {
    "shuffled": lambda frame: frame.sample(fraction=1, shuffle=True, seed=1),
    "sliced": sliced,
    "chunked": chunked,
    "lazy": lambda frame: frame.lazy().filter(True),
    "pandas": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "duckdb": lambda frame: duckdb.connect().from_arrow(frame.to_arrow()),
    "views": lambda frame: pa.table(frame),
    "categorical": lambda frame: frame.with_columns(pl.col("^sample$").cast(pl.Categorical)),
}


@every_table_operation
@pytest.mark.parametrize("form", FORMS)
def test_the_form_and_order_of_the_input_change_nothing(name, form):
    assert_same_rows(in_python(name, FORMS[form]), usual_result(name))


@every_table_operation
def test_empty_input_gives_the_columns_or_says_what_is_needed(name):
    try:
        result = in_python(name, lambda frame: frame.clear())
    except gfdb.TableError as error:
        assert "holds no" in str(error)  # noqa: PT017
    else:
        assert result.is_empty()
        assert result.schema == usual_result(name).schema


@every_table_operation
@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: pl.DataFrame({"unrelated": [1.5]}),
        lambda frame: frame.clear(3),
        lambda frame: pl.DataFrame({name: [[1]] for name in frame.columns}),
    ],
    ids=["other columns", "nulls", "wrong types"],
)
def test_unfit_tables_are_refused(name, spoil):
    with pytest.raises(gfdb.TableError, match="column"):
        in_python(name, spoil)


@every_scalar
def test_scalars_agree_in_python_polars_and_sql(name):
    example, function = example_of(name), getattr(gfdb, name)
    expected = function(*example.positional, **example.named)
    assert expected is not None
    assert gfdb.sql(example.sql).fetchall() == [(expected,)]

    frame = pl.DataFrame(
        {f"c{at}": [None, value, value] for at, value in enumerate(example.positional)}
    )
    column = [None, expected, expected]
    expression = function(*map(pl.col, frame.columns), **example.named)
    assert frame.select(expression).to_series().to_list() == column
    assert frame.clear().select(expression).is_empty()
    assert function(*frame[1:].get_columns(), **example.named).to_list() == column[1:]
    options = [f"{key} := {value!r}" for key, value in example.named.items()]
    query = f"SELECT {name}({', '.join([*frame.columns, *options])}) FROM frame"
    assert gfdb.sql(query, frame=frame).pl().to_series().to_list() == column


@every_scalar
def test_scalars_refuse_other_types(name):
    with pytest.raises(gfdb.TableError, match=name):
        getattr(gfdb, name)(*[True] * len(example_of(name).positional))


def test_no_name_hides_a_subpackage_or_a_duckdb_function():
    built_in = {
        name for (name,) in duckdb.sql("SELECT function_name FROM duckdb_functions()").fetchall()
    }
    reserved = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
    modules = {path.stem for path in PACKAGE.iterdir()}
    assert not catalog().keys() & (
        built_in | modules | {w for (w,) in duckdb.sql(reserved).fetchall()}
    )


def test_the_catalog_finds_every_declaration_and_its_summary():
    sources = [path.read_text() for path in PACKAGE.rglob("*.py")]
    declared = sum(text.count("\n@operation") + text.count("\n@scalar") for text in sources)
    assert declared == len(catalog())
    for entry in catalog().values():
        assert entry.load().description.splitlines()[0] == f"{entry.summary}."


@pytest.mark.parametrize(("path", "text"), generated_files().items(), ids=list(generated_files()))
def test_generated_files_are_current(path, text):
    current = Path(__file__).parents[1].joinpath(path).read_text(encoding="utf-8")
    assert current == text, "run: python -m gfdb.frontends.reference"

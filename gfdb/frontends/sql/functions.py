"""Scalar functions in DuckDB: an Arrow function behind a macro, which adds named options."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import duckdb
import duckdb.func
import numpy as np
import pyarrow as pa

from gfdb.core.columns import is_constant
from gfdb.core.declaration import Declaration
from gfdb.core.engine import Engine, quote_name, quote_text
from gfdb.core.schemas import BLOB, TEXT
from gfdb.frontends.scalars import apply_scalar

_SQL_TYPES = {
    TEXT: "VARCHAR",
    BLOB: "BLOB",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
}
_OPTION_TYPES = {int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", str: "VARCHAR"}


def register_scalar(engine: Engine, declaration: Declaration) -> None:
    columns = declaration.column_names
    options = [p for p in declaration.parameters.values() if not p.is_positional]
    given, *others = declaration.overloads
    types = [_SQL_TYPES[given]] * len(columns) + [_OPTION_TYPES[p.type] for p in options]
    engine.connection.create_function(
        f"_{declaration.name}",
        _arrow_function(engine, declaration, len(columns)),
        None if others else [duckdb.sqltype(name) for name in types],  # none takes any type
        duckdb.sqltype(_sql_type(declaration.result_type)),
        type=duckdb.func.PythonUDFType.ARROW,
        null_handling=duckdb.func.FunctionNullHandling.SPECIAL,
    )
    heading = [
        *map(quote_name, columns),
        *(f"{quote_name(p.name)} := {_literal(p.default)}" for p in options),
    ]
    arguments = ", ".join(map(quote_name, declaration.parameters))
    engine.connection.execute(
        f"CREATE MACRO {declaration.name}({', '.join(heading)}) AS _{declaration.name}({arguments})"
    )


def _sql_type(type: pa.DataType) -> str:
    return f"{_sql_type(type.value_type)}[]" if pa.types.is_large_list(type) else _SQL_TYPES[type]


def _literal(value: Any) -> str:
    return quote_text(value) if isinstance(value, str) else "NULL" if value is None else str(value)


def _arrow_function(engine: Engine, declaration: Declaration, width: int) -> Callable[..., Any]:
    names = list(declaration.parameters)[width:]
    schema = pa.schema({"result": declaration.result_type})

    @functools.lru_cache(typed=True)
    def checked(*values: Any) -> dict[str, Any]:
        return {
            name: declaration.parameters[name].check(value, declaration.name)
            for name, value in zip(names, values, strict=True)
        }

    def apply(columns: Sequence[Any], values: Iterable[Any]) -> pa.Array:
        return apply_scalar(declaration, columns, checked(*values))

    def function(*arrays: Any) -> Any:
        """Runs for every 2,048 rows, so each microsecond here counts."""
        columns, options = arrays[:width], arrays[width:]
        try:
            if all(map(is_constant, options)):
                result = apply(columns, [option[0].as_py() for option in options])
                return pa.Table.from_arrays([result], schema=schema)  # quicker than DuckDB does
            # Options arrive as columns, and may differ from row to row.
            groups: dict[tuple[Any, ...], list[int]] = {}
            for row, values in enumerate(zip(*(o.to_pylist() for o in options), strict=True)):
                groups.setdefault(values, []).append(row)
            parts = [apply([c.take(rows) for c in columns], key) for key, rows in groups.items()]
            return pa.concat_arrays(parts).take(np.argsort(np.concatenate(list(groups.values()))))
        except (Exception, KeyboardInterrupt) as error:
            engine.failures.append(error)
            raise

    parameters = [
        inspect.Parameter(n, inspect.Parameter.POSITIONAL_ONLY) for n in declaration.parameters
    ]
    function.__dict__["__signature__"] = inspect.Signature(parameters)
    return function

"""One decorated function declares an operation for Python, SQL, the shell and the reference.

Tables come first and options are keyword-only. The docstring has a one-line summary, then any
detail, `Args:` with a line per parameter that has no `About`, and `Example:` with one call on the
demo's tables.
"""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gfdb.core.errors import OptionError, listing, suggestion
from gfdb.core.parameters import Parameter


@dataclass(frozen=True)
class Declaration:
    function: Callable[..., Any]
    lazy: bool = False
    spreads: bool = False
    # For a scalar: each type that its columns may have, and the one type of its result.
    overloads: Mapping[Any, Any] = field(default_factory=dict)
    is_macro: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def _sections(self) -> dict[str, str]:
        text = inspect.getdoc(self.function) or ""
        pieces = ["", *re.split(r"^(Args|Example):\n", text, flags=re.MULTILINE)]
        return dict(zip(pieces[::2], pieces[1::2], strict=True))

    @property
    def description(self) -> str:
        return self._sections[""].strip()

    @property
    def example(self) -> str:
        return self._sections["Example"].strip()

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter]:
        described = self._sections.get("Args", "")
        lines = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", described, re.MULTILINE)
        about = {name: " ".join(text.split()) for name, text in lines}
        return {
            name: Parameter.declared(parameter, about.get(name))
            for name, parameter in inspect.signature(self.function).parameters.items()
        }

    @property
    def column_names(self) -> list[str]:
        """The parameters of a scalar that take columns; the others are its options."""
        return [name for name, parameter in self.parameters.items() if parameter.is_positional]

    @property
    def result_type(self) -> Any:
        """Of a scalar."""
        [type] = set(self.overloads.values())
        return type

    @property
    def result_names(self) -> tuple[str, ...]:
        """The fields of the named tuple that it returns; none if it returns one table."""
        return getattr(typing.get_type_hints(self.function)["return"], "_fields", ())

    def bind(self, positional: typing.Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """Name each argument, check the options, and fill in the defaults."""
        names = [p.name for p in self.parameters.values() if p.is_positional or self.overloads]
        if len(positional) > len(names):
            raise OptionError(
                f"{self.name} takes {listing(names) or 'nothing'} by position; name the options."
            )
        given = dict(zip(names, positional, strict=False))
        for name, value in named.items():
            if name in given:
                raise OptionError(f"{self.name} got {name} twice.")
            if name not in self.parameters:
                hint = suggestion(name, self.parameters) or f" It has {', '.join(self.parameters)}."
                raise OptionError(f"{self.name} has no option {name}.{hint}")
            given[name] = value
        return {
            name: parameter.check(given.get(name, parameter.default), self.name)
            for name, parameter in self.parameters.items()
        }


def operation[Function: Callable[..., Any]](
    *, lazy: bool = False, spreads: bool = False
) -> Callable[[Function], Function]:
    """Declare a function from tables to a table, or to a named tuple of tables.

    A `lazy` one is a reader: cheap to start again, and so streamed rather than kept. One that
    `spreads` makes its table with `store.spread`, and so takes a Dask `scheduler`.
    """
    return lambda function: _declare(function, Declaration(function, lazy, spreads))


def scalar[Function: Callable[..., Any]](
    overloads: Mapping[Any, Any], *, is_macro: bool = False
) -> Callable[[Function], Function]:
    """Declare a function from Arrow arrays without NULLs to one array of the same length.

    With `is_macro`, SQL uses the macro of that name, which the function itself evaluates.
    """
    return lambda function: _declare(
        function, Declaration(function, overloads=overloads, is_macro=is_macro)
    )


def _declare[Function: Callable[..., Any]](
    function: Function, declaration: Declaration
) -> Function:
    function.__dict__["declaration"] = declaration
    return function

"""What an annotation says about a parameter, and the check of a value against it."""

import inspect
import numbers
import os
import re
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from gfdb.core.errors import OptionError, excerpt, suggestion

REQUIRED = inspect.Parameter.empty
LARGEST = 2**62
MOST_ROUNDS = 1_000_000  # of iterations, restarts or replicates


@dataclass(frozen=True)
class Within:
    """Inclusive bounds on a number."""

    low: float
    high: float = LARGEST

    def __str__(self) -> str:
        if self.high == LARGEST:
            return f"at least {self.low:,}"
        return f"from {self.low:,} to {self.high:,}"


@dataclass(frozen=True)
class Takes:
    """Marks a table parameter. `kinds` choose among the files of a folder.

    With `letters`, a string of sequence letters, or a list of them, stands for a table too.
    Any of `words`, in either case, may be given instead of a table, and is passed on.
    """

    kinds: tuple[str, ...] = ()
    letters: bool = False
    words: tuple[str, ...] = ()


@dataclass(frozen=True)
class About:
    """Describes an option that many operations share, so that their docstrings need not."""

    text: str


Count = Annotated[int, Within(1)]
Natural = Annotated[int, Within(0)]
Rounds = Annotated[int, Within(1, MOST_ROUNDS)]
AnyRounds = Annotated[int, Within(0, MOST_ROUNDS)]
Fraction = Annotated[float, Within(0, 1)]
Seed = Natural
Paths = Annotated[Sequence[str], "paths"]
FilePath = Annotated[str, "path"]
Size = Annotated[str, "size"]

_UNDECODED = re.compile("[\ud800-\udfff]")  # how Python keeps bytes that are no text
_ACCEPTED: dict[Any, tuple[Any, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Number, "a number"),
    bool: (bool, "true or false"),
    str: (str, "text"),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    about: str
    default: Any
    is_positional: bool
    type: Any  # of one value: int, float, bool or str; anything else for tables and columns
    is_optional: bool
    is_repeated: bool
    choices: tuple[Any, ...]
    marks: tuple[Any, ...]

    @classmethod
    def declared(cls, parameter: inspect.Parameter, about: str | None) -> Parameter:
        hint, marks = parameter.annotation, []
        is_optional = get_origin(hint) in (Union, types.UnionType)
        if is_optional:
            hint = get_args(hint)[0]
        if get_origin(hint) is Annotated:
            hint, *marks = get_args(hint)
        is_repeated = get_origin(hint) is Sequence
        if is_repeated:
            hint = get_args(hint)[0]
        choices = get_args(hint) if get_origin(hint) is Literal else ()
        return cls(
            name=parameter.name,
            about=about or next(mark.text for mark in marks if isinstance(mark, About)),
            default=parameter.default,
            is_positional=parameter.kind is not parameter.KEYWORD_ONLY,
            type=type(choices[0]) if choices else hint,
            is_optional=is_optional,
            is_repeated=is_repeated,
            choices=choices,
            marks=tuple(marks),
        )

    @property
    def takes(self) -> Takes | None:
        return next((mark for mark in self.marks if isinstance(mark, Takes)), None)

    @property
    def is_path(self) -> bool:
        return "path" in self.marks or "paths" in self.marks

    def check(self, value: Any, owner: str) -> Any:
        """The value as a plain Python one. Tables and columns pass through."""
        if value is REQUIRED:
            raise OptionError(f"{owner} needs {self.name}. {self.about}")
        if (value is None and self.is_optional) or self.type not in _ACCEPTED:
            return value
        if not self.is_repeated:
            return self._check_one(value, owner)
        values = value if isinstance(value, list | tuple | range) else [value]
        return tuple(self._check_one(one, owner) for one in values)

    def _check_one(self, value: Any, owner: str) -> Any:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        accepted, wanted = _ACCEPTED[self.type]
        if self.type is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if self.type is str and "size" in self.marks and isinstance(value, numbers.Real):
            value = str(value)
        bounds = next((mark for mark in self.marks if isinstance(mark, Within)), None)
        hint = ""
        if isinstance(value, accepted) and isinstance(value, bool) == (self.type is bool):
            value = self.type(value)
            value = next((one for one in self.choices if _plain(one) == _plain(value)), value)
            if self.choices and value not in self.choices:
                wanted = f"one of {', '.join(map(str, self.choices))}"
                hint = suggestion(str(value), map(str, self.choices))
            elif self.type is str and not self.is_path and _UNDECODED.search(value):
                wanted = "UTF-8 text"
            elif bounds and not bounds.low <= value <= bounds.high:
                wanted = f"at most {LARGEST:,}" if value > LARGEST else str(bounds)
            else:
                return value
        raise OptionError(f"{owner}: {self.name} must be {wanted}, not {excerpt(value)}.{hint}")


def _plain(choice: Any) -> str:
    """Neither letter case nor a plural tells two choices apart."""
    return str(choice).lower().removesuffix("s")

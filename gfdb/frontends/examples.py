"""A declaration's one example, spelt for each interface."""

import ast
import shlex
from typing import Any, NamedTuple

from gfdb.core.declaration import Declaration


class TableName(str):
    """One of the demo's tables, as opposed to a string."""


class Example(NamedTuple):
    declaration: Declaration
    positional: list[Any]
    named: dict[str, Any]

    @classmethod
    def of(cls, declaration: Declaration) -> Example:
        call = ast.parse(declaration.example, mode="eval").body
        assert isinstance(call, ast.Call)

        def value(node: ast.expr) -> Any:
            return TableName(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)

        named = {str(keyword.arg): value(keyword.value) for keyword in call.keywords}
        return cls(declaration, list(map(value, call.args)), named)

    @property
    def python(self) -> str:
        return f"gfdb.{self.declaration.example}"

    @property
    def sql(self) -> str:
        def spell(value: Any) -> str:
            return str(value).lower() if isinstance(value, TableName | bool) else repr(value)

        named = (f"{name} := {spell(value)}" for name, value in self.named.items())
        call = f"{self.declaration.name}({', '.join([*map(spell, self.positional), *named])})"
        return f"SELECT {call}" if self.declaration.overloads else f"FROM {call}"

    @property
    def shell(self) -> str:
        words = ["gfdb", dashed(self.declaration.name), *self.positional]
        for name, value in self.named.items():
            if isinstance(value, bool):
                words.append(f"--{'' if value else 'no-'}{dashed(name)}")
            for one in (
                [] if isinstance(value, bool) else value if isinstance(value, list) else [value]
            ):
                words += f"--{dashed(name)}", one
        uses_tables = any(isinstance(word, TableName) for word in words)
        return shlex.join([*map(str, words), *["--db", "study"] * uses_tables])


def dashed(name: str) -> str:
    return name.replace("_", "-")

"""The SQL macros in `sql/`. They need nothing but DuckDB."""

import functools
import re

from gfdb.core.resources import resource_folder

_MACRO = re.compile(r"(?:^--.*\n)*^CREATE OR REPLACE MACRO (\w+)(?s:.*?);$", re.MULTILINE)


@functools.cache
def macros() -> dict[str, str]:
    """Each macro's statement, after those that it uses."""
    files = sorted(resource_folder("sql").glob("*.sql"))
    text = "\n".join(path.read_text(encoding="utf-8") for path in files)
    statements = {match[1]: match[0] for match in _MACRO.finditer(text)}
    ordered: dict[str, str] = {}

    def place(name: str) -> None:
        for used in sorted(calls_in(statements[name]) & statements.keys() - {name, *ordered}):
            place(used)
        ordered[name] = statements[name]

    for name in statements:
        place(name)
    return ordered


def calls_in(sql: str) -> set[str]:
    """Every name before an opening parenthesis, comments aside."""
    return set(re.findall(r"(\w+)\s*\(", re.sub(r"(?m)^\s*--.*", "", sql).lower()))


def macros_for(names: set[str]) -> list[str]:
    """The macros among `names` and those that they use, in an order that they can be made in."""
    needed = set(names)
    for name in reversed(macros()):
        if name in needed:
            needed |= calls_in(macros()[name])
    return [name for name in macros() if name in needed]

"""One call of an operation, whichever interface it came through."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gfdb.core.declaration import Declaration
from gfdb.core.errors import OptionError, excerpt, listing, suggestion
from gfdb.core.parameters import Takes
from gfdb.core.paths import is_address
from gfdb.core.schemas import known_columns
from gfdb.core.table import Table
from gfdb.core.workers import Workers, using
from gfdb.formats.inputs import open_paths
from gfdb.formats.outputs import write_tables
from gfdb.formats.targets import Target
from gfdb.store.provenance import Provenance
from gfdb.store.spread import on_cluster, shared

MOST_THREADS = 4096
_LETTERS = re.compile(r"[ACGTUNacgtun]+|[A-Z*]+")


class Call(NamedTuple):
    """Its results by name; the only result of most operations has the name ''."""

    results: dict[str, Table]
    provenance: Provenance

    @property
    def first(self) -> Table:
        return next(iter(self.results.values()))

    def result(self, name: str | None) -> Table:
        if name is None:
            return self.first
        if not name or name not in self.results:
            known = f" It has {', '.join(self.results)}." if "" not in self.results else ""
            hint = suggestion(str(name), self.results) or known
            raise OptionError(f"{self.provenance.operation} has no output {name!r}.{hint}")
        return self.results[name]

    def write(self, target: Target, overwrite: bool) -> list[list[Any]]:
        """Write the first result to the target and the rest beside it; give each one's paths."""
        targets = result_targets(target, list(self.results), overwrite)
        tables = list(self.results.values())
        if target.format.kind == "unitigs" and "links" in self.results:
            from gfdb.formats.gfa import with_links

            tables[0] = with_links(tables[0], self.results["links"])
        return write_tables(tables, targets, self.provenance, overwrite)


def result_targets(target: Target, names: Sequence[str], overwrite: bool) -> list[Target]:
    targets = [target, *map(target.beside, names[1:])]
    for place in targets:
        place.check(overwrite)
    return targets


def call(
    declaration: Declaration,
    positional: Sequence[Any],
    named: Mapping[str, Any],
    workers: Workers | None = None,
) -> Call:
    with using(workers if declaration.spreads else None):
        return _call(declaration, positional, named)


def _call(declaration: Declaration, positional: Sequence[Any], named: Mapping[str, Any]) -> Call:
    arguments = declaration.bind(positional, named)
    options, inputs = {}, {}
    for name, parameter in declaration.parameters.items():
        if parameter.takes and (word := _word(arguments[name], parameter.takes, name)):
            arguments[name] = options[name] = word
        elif parameter.takes and (arguments[name] is not None or not parameter.is_optional):
            table = as_table(arguments[name], parameter.takes, f"the table {name}")
            is_streamed = as_paths(arguments[name]) and not table.is_cheap  # from its files
            arguments[name] = with_usual_names(table if is_streamed else shared(table))
            if "reads" in parameter.takes.kinds and "flag" in arguments[name].columns:
                from gfdb.formats.mapped_reads import as_reads

                arguments[name] = as_reads(arguments[name])
            inputs[name] = arguments[name].label
        else:
            options[name] = arguments[name]
    result = declaration.function(**arguments)
    results = result._asdict() if declaration.result_names else {"": result}
    if not declaration.lazy:
        results = {
            name: replace(table, label=f"{declaration.name}(...)")
            for name, table in results.items()
        }
    return Call(results, Provenance(declaration.name, options, inputs))


def with_usual_names(table: Table) -> Table:
    """`Sample` is `sample`, as it is in SQL."""
    lower = known_columns().keys() - set(table.columns)
    names = {name: name.lower() for name in table.columns if name.lower() in lower}
    return table.rename(names) if names else table


def _word(value: Any, takes: Takes, name: str) -> str | None:
    if not takes.words or not isinstance(value, str):
        return None
    word = next((word for word in takes.words if word.lower() == value.lower()), None)
    if not word and not is_address(value) and not os.path.lexists(value):
        hint = suggestion(value, map(str.lower, takes.words))
        raise OptionError(
            f"{name} must be a table or one of {', '.join(takes.words)}, not {value!r}.{hint}"
        )
    return word


def as_table(value: Any, takes: Takes, label: str) -> Table:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        value = value[0]  # several results stand for their first, as in SQL
    if isinstance(value, Table):
        return value
    if (texts := as_paths(value)) is None:
        from gfdb.frontends.frames import from_frame

        return from_frame(value, label)
    if (
        takes.letters
        and texts
        and all(_LETTERS.fullmatch(t) and not os.path.lexists(t) for t in texts)
    ):
        return Table.of({"name": texts, "sequence": texts}, label=listing(map(excerpt, texts), 2))
    return open_paths(texts, takes.kinds)


def as_paths(value: Any) -> list[str] | None:
    """A path or a list of them as text, and anything else as none."""
    values = value if isinstance(value, list | tuple) else [value]
    are_paths = all(isinstance(one, str | os.PathLike) for one in values)
    return list(map(os.fspath, values)) if are_paths else None


def cluster_for(
    scheduler: Any, out: Target | None, threads: int | None
) -> AbstractContextManager[Workers | None]:
    """What workers pass on lies beside the output or, without one, in the working folder."""
    return on_cluster(scheduler, out.anchor if out else Path("scratch"), threads)


def check_threads(threads: Any) -> int | None:
    if threads is not None and (type(threads) is not int or not 1 <= threads <= MOST_THREADS):
        raise OptionError(
            f"threads must be a whole number from 1 to {MOST_THREADS}, not {threads!r}."
        )
    return threads

"""The arguments that commands share."""

import argparse
import csv
import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from gfdb.core.errors import OptionError, suggestion
from gfdb.core.parameters import REQUIRED, Parameter
from gfdb.frontends.examples import dashed

if TYPE_CHECKING:
    from gfdb.store.database import TableFolder

_OPTION = re.compile(r"(--[\w-]+)(=.*)?")


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, example: str) -> None:
        super().__init__(
            prog=f"gfdb {dashed(command)}",
            description=description,
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}. See {self.prog} --help.")

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        if "_ARGCOMPLETE" in os.environ:
            from gfdb.frontends.shell.completion import complete_arguments

            complete_arguments(self)
        known = self._option_string_actions
        for word in itertools.takewhile("--".__ne__, arguments):
            if (option := _OPTION.fullmatch(word)) and option[1] not in known:
                hint = suggestion(option[1], known) or f" See {self.prog} --help."
                raise OptionError(f"{self.prog} has no option {option[1]}.{hint}")
        return self.parse_intermixed_args(arguments)

    def add_option(self, parameter: Parameter, offers: Iterable[str] = ()) -> None:
        """An operation's option, left out of the result unless given. Tab also gives `offers`."""
        how: dict[str, Any] = {"type": parameter.type if parameter.type in (int, float) else str}
        if parameter.type is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif parameter.is_repeated:
            how = {"action": "extend", "type": _list_of(how["type"])}
        elif parameter.choices:
            how["metavar"] = f"{{{','.join(map(str, parameter.choices))}}}"
        is_silent = parameter.default in (None, (), REQUIRED)
        about = parameter.about + (
            "" if is_silent else f" (default: {str(parameter.default).lower()})"
        )
        spellings = dict.fromkeys(
            [f"--{dashed(parameter.name)}", *["-k"] * (parameter.name == "k")]
        )
        action = self.add_argument(
            *spellings, default=argparse.SUPPRESS, help=about.replace("%", "%%"), **how
        )
        if not (parameter.takes or parameter.is_path):
            action.__dict__["completer"] = lambda **_: [*map(str, parameter.choices), *offers]

    def add_output(self, required: bool = False, about: str = "") -> None:
        self.add_argument(
            "-o",
            "--out",
            required=required,
            help=about
            or "x.parquet, a folder of parts, or a file such as x.fastq.gz, x.bam or x.tsv; "
            "{column} in the name splits the table",
        )
        self.add_argument("--overwrite", action="store_true", help="replace an existing output")
        self.add_argument(
            "--threads", type=int, help="how many threads to use (default: all cores)"
        )

    def add_scheduler(self) -> None:
        self.add_argument(
            "--scheduler",
            metavar="ADDRESS",
            help="run on the workers of this Dask scheduler, as tcp://HOST:8786",
        )

    def add_databases(self) -> None:
        self.add_argument(
            "--db",
            action="append",
            default=[],
            metavar="[NAME=]FOLDER",
            help="a folder of tables to use by name; with NAME=, they are NAME.table",
        )


def open_databases(given: Sequence[str]) -> dict[str, TableFolder]:
    from gfdb.store.database import TableFolder

    folders = {}
    for text in given:
        name, _, path = text.partition("=")
        if not (name.isidentifier() and path) or Path(text).exists():
            name, path = "main", text
        if name.lower() in folders:
            raise OptionError("each further --db needs a name of its own, as in --db old=study1.")
        folders[name.lower()] = TableFolder(path)
    return folders


def find_stored(word: str, folders: dict[str, TableFolder]) -> str:
    """The path of the table that a word names in one of the databases; otherwise the word."""
    schema, _, name = word.partition(".")
    if schema.lower() in folders and name and not Path(word).exists():
        return str(folders[schema.lower()].locate(name))
    if "main" in folders and word.isidentifier() and not Path(word).exists() and not word.isupper():
        return str(folders["main"].locate(word))
    return str(("main" in folders and folders["main"].find(word)) or word)


def _list_of(type: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """Values are parted by commas, and quoted as in CSV if they hold one."""

    def listed(text: str) -> list[Any]:
        return [type(value) for row in csv.reader([text], skipinitialspace=True) for value in row]

    listed.__name__ = f"list of {type.__name__}"  # for argparse's message
    return listed

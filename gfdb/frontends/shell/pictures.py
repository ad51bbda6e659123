"""`gfdb plot` and `gfdb report`."""

from collections.abc import Sequence

from gfdb.core.declaration import Declaration
from gfdb.core.errors import OptionError
from gfdb.frontends.examples import Example
from gfdb.frontends.pictures import OUTPUT_OPTIONS, PLOT, REPORT, plot, report
from gfdb.frontends.shell.arguments import Parser, find_stored, open_databases
from gfdb.pictures.kinds import KINDS


def run_plot(arguments: Sequence[str]) -> None:
    kinds = "".join(f"\n  {kind.name:12}{kind.about}" for kind in KINDS.values())
    parser = _parser(PLOT, f"{PLOT.description}\n\nkinds:{kinds}", "+")
    parser.add_databases()
    given = vars(parser.parse(arguments))
    folders = open_databases(given.pop("db"))
    tables = [find_stored(word, folders) for word in given.pop("table")]
    for name, word in given.items():
        if PLOT.parameters[name].takes:
            given[name] = find_stored(word, folders)
    plot(tables, **given)


def run_report(arguments: Sequence[str]) -> None:
    parser = _parser(REPORT, REPORT.description, "?")
    parser.add_argument("--db", metavar="FOLDER", help="another way to name the database")
    given = vars(parser.parse(arguments))
    folders = [folder for folder in (given.pop("database"), given.pop("db")) if folder]
    if len(folders) != 1:
        raise OptionError("gfdb report takes one database, as in gfdb report study -o study.html.")
    report(folders[0], **given)


def _parser(declaration: Declaration, about: str, count: str | None = None) -> Parser:
    parser = Parser(declaration.name, about, Example.of(declaration).shell)
    first, *options = declaration.parameters.values()
    parser.add_argument(first.name, nargs=count, help=first.about)
    for option in options:
        if option.name not in OUTPUT_OPTIONS:
            parser.add_option(option, KINDS if option.name == "kind" else ())
    parser.add_output(required=True, about=declaration.parameters["out"].about)
    return parser

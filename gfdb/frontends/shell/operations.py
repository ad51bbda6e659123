"""An operation as a command."""

from collections.abc import Sequence

from gfdb.core.declaration import Declaration
from gfdb.core.executor import thread_limit
from gfdb.core.parameters import REQUIRED
from gfdb.formats.targets import Target
from gfdb.frontends.calls import call, check_threads, cluster_for, result_targets
from gfdb.frontends.examples import Example
from gfdb.frontends.shell.arguments import Parser, find_stored, open_databases


def run_operation(declaration: Declaration, arguments: Sequence[str]) -> None:
    given = vars(_parser(declaration).parse(arguments))
    out, overwrite, output = given.pop("out"), given.pop("overwrite"), given.pop("output", None)
    folders, threads = open_databases(given.pop("db", [])), check_threads(given.pop("threads"))
    for name, parameter in declaration.parameters.items():
        words = given.get(name)
        if parameter.takes and isinstance(words, list):
            given[name] = [find_stored(word, folders) for word in words]
        elif (
            parameter.takes and words and words.lower() not in map(str.lower, parameter.takes.words)
        ):
            given[name] = find_stored(words, folders)
    target = None if out is None else Target(out)
    if target:
        result_targets(target, () if output else declaration.result_names, overwrite)
    scheduler = given.pop("scheduler", None)
    with thread_limit(threads), cluster_for(scheduler, target, threads) as workers:
        made = call(declaration, [], given, workers)
        if output:
            made = made._replace(results={"": made.result(output)})
        if not target:
            from gfdb.frontends.shell.display import show

            show(made.first)
        else:
            made.write(target, overwrite)


def _parser(declaration: Declaration) -> Parser:
    parser = Parser(declaration.name, declaration.description, Example.of(declaration).shell)
    for index, (name, parameter) in enumerate(declaration.parameters.items()):
        # Several paths may stand for the first table, so an optional second one is named.
        if parameter.is_positional and (index == 0 or parameter.default is REQUIRED):
            count = None if index else "+" if parameter.default is REQUIRED else "*"
            parser.add_argument(name, nargs=count, help=parameter.about)
        else:
            parser.add_option(parameter)
    if declaration.result_names:
        parser.add_argument(
            "--output",
            choices=declaration.result_names,
            help="give only this result; by default the first is shown, or -o writes all",
        )
    if any(parameter.takes for parameter in declaration.parameters.values()):
        parser.add_databases()
    parser.add_output()
    if declaration.spreads:
        parser.add_scheduler()
    return parser

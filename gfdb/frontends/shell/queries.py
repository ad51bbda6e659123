"""`gfdb sql` and `gfdb macros`."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from gfdb.core.errors import GfdbError, OptionError, printable
from gfdb.core.executor import thread_limit
from gfdb.core.macros import macros
from gfdb.core.paths import as_path
from gfdb.formats.files import read_text
from gfdb.formats.outputs import write_table
from gfdb.formats.targets import Target
from gfdb.frontends.calls import check_threads, cluster_for
from gfdb.frontends.shell.arguments import Parser, open_databases
from gfdb.frontends.shell.display import show
from gfdb.frontends.shell.interrupts import outlive_interrupts
from gfdb.frontends.shell.main import report_error
from gfdb.frontends.sql.session import MAIN, Session
from gfdb.frontends.sql.tokens import ends_statement

ABOUT = """Run DuckDB SQL in which gfdb's operations and scalars can be called.

With --db, the folder's tables have their names, and CREATE TABLE AS and DROP TABLE act on it."""
HISTORY_LINES = 1000


def run_sql(arguments: Sequence[str]) -> None:
    parser = Parser("sql", ABOUT, 'gfdb sql --db study "FROM kmer_spectrum(kmers) LIMIT 5"')
    parser.add_argument(
        "query", nargs="?", help="statements, or a .sql file; by default standard input or a prompt"
    )
    parser.add_argument("-f", "--file", help="a script to run")
    parser.add_databases()
    parser.add_output()
    parser.add_scheduler()
    given = parser.parse(arguments)
    if given.query and given.file:
        raise OptionError("give a query or a script, not both.")
    target = None if given.out is None else Target(given.out)
    if target:
        target.check(given.overwrite)
    threads, folders = check_threads(given.threads), open_databases(given.db)
    beside = Target(str(folders[MAIN].path / "scratch")) if MAIN in folders else target
    with thread_limit(threads), cluster_for(given.scheduler, beside, threads) as workers:
        session = Session(folders, workers)
        script = given.query
        if given.file or (script and script.lower().endswith(".sql") and "\n" not in script):
            script = read_text(as_path(given.file or script))
        elif script is None and sys.stdin.isatty() and not target:
            return _prompt(session)
        elif script in (None, "-"):
            script = sys.stdin.read()
        return _run_script(session, script, target, given.overwrite)


def _run_script(
    session: Session, script: str, target: Target | None = None, overwrite: bool = False
) -> None:
    """Every result is shown, except that the last statement's goes to `target`."""
    for statement in session.statements(script):
        table = statement.table(narrow=target is not None)
        if target and statement.is_last:
            if table is None:
                raise OptionError("-o needs a query as the last statement.")
            write_table(table, target, statement.provenance, overwrite)
        elif table and table.columns == ["explain_key", "explain_value"]:
            print(*map(printable, table.collect()["explain_value"].to_pylist()))
        elif table:
            show(table)


def _prompt(session: Session) -> None:
    import readline

    outlive_interrupts()
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    history = Path(state) / "gfdb" / "history"
    readline.set_history_length(HISTORY_LINES)
    with contextlib.suppress(OSError):
        history.parent.mkdir(parents=True, exist_ok=True)
        history.touch(0o600)
        readline.read_history_file(history)
    print("End a statement with a semicolon. SHOW TABLES; lists the tables, and Ctrl-D leaves.")
    script = ""
    while True:
        try:
            script += input("  ... " if script.strip() else "gfdb> ") + "\n"
            with contextlib.suppress(OSError):
                readline.write_history_file(history)
            if script.strip(" .;\n").lower() in ("exit", "quit", "\\q"):
                return None
            if not ends_statement(script):
                continue
            _run_script(session, script)
        except EOFError:
            return print()
        except KeyboardInterrupt:
            report_error("interrupted.")
        except (GfdbError, OSError) as error:
            report_error(str(error))
        script = ""


def run_macros(arguments: Sequence[str]) -> None:
    about = "Print the SQL macros that need nothing but DuckDB."
    Parser("macros", about, "gfdb macros > macros.sql && duckdb -init macros.sql").parse(arguments)
    print("\n\n".join(macros().values()))

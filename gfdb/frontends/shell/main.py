"""Picks the command, and turns errors into messages and exit statuses."""

import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from gfdb.core.catalog import FIELDS, operations
from gfdb.core.errors import GfdbError, OptionError, log, printable, suggestion
from gfdb.core.progress import clear_progress
from gfdb.core.version import __version__
from gfdb.frontends.examples import dashed
from gfdb.frontends.shell.imports import WithoutUnusedImports
from gfdb.frontends.shell.interrupts import INTERRUPTED, leave, watch_for_interrupts

# The commands that are not operations: each one's module, and what it does.
COMMANDS = {
    "convert": ("conversion", "Convert FASTQ to Parquet, or any readable format to a writable one"),
    "sql": ("queries", "Run a query or a script, or open a prompt"),
    "macros": ("queries", "Print the SQL macros that stock DuckDB can load"),
    "tables": ("inspection", "List the tables of a database"),
    "describe": ("inspection", "Show a table's columns and where it came from"),
    "verify": ("inspection", "Check tables against their checksums and their schema's rules"),
    "plot": ("pictures", "Draw a table as PNG, SVG or PDF"),
    "report": ("pictures", "Write one page on a database, with figures and pictures"),
    "demo": ("demo", "Run a small simulated study, from reads to a report"),
    "completion": ("completion", "Print the code that makes bash, zsh or fish complete on Tab"),
    "warmup": ("demo", "Compile the kernels now, so that no later run has to"),
}
BROKEN_PIPE = 128 + signal.SIGPIPE


def run() -> NoReturn:
    """The console script: `main`, with what only a whole process may do around it."""
    sys.meta_path.insert(0, WithoutUnusedImports())
    gc.set_threshold(1_000_000)  # collections during the imports would find nothing
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # idle BLAS threads would spin for 0.1 s
    watch_for_interrupts(_report_interrupt)
    leave(main([_completed_command()] if "_ARGCOMPLETE" in os.environ else sys.argv[1:]))


def main(arguments: Sequence[str]) -> int:
    handler = _Notices()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        status = dispatch(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        return BROKEN_PIPE
    except KeyboardInterrupt:
        return _report_interrupt()
    except MemoryError:
        return report_error("out of memory. Try fewer --threads, or a smaller --memory.")
    except (GfdbError, OSError) as error:
        return report_error(str(error), 2 if isinstance(error, OptionError) else 1)
    except SystemExit as help_was_shown:
        sys.stdout.flush()
        return int(help_was_shown.code or 0)
    finally:
        log.removeHandler(handler)


def report_error(message: str, status: int = 1) -> int:
    clear_progress()
    print(f"gfdb: error: {printable(message)}", file=sys.stderr)
    return status


def _report_interrupt() -> int:
    return report_error("interrupted; no output was left half written.", INTERRUPTED)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"gfdb: {printable(record.getMessage())}", file=sys.stderr)


def dispatch(arguments: Sequence[str]) -> int:
    first, *rest = arguments or ["--help"]
    if first == "help" and rest:
        first, rest = rest[0], ["--help"]
    name = first.replace("-", "_")
    if first in ("-h", "--help", "help"):
        print(_overview())
    elif first == "--version":
        print(f"gfdb {__version__}")
    elif name in COMMANDS:
        module = importlib.import_module(f"{__package__}.{COMMANDS[name][0]}")
        return int(getattr(module, f"run_{name}")(rest) or 0)
    elif name in operations():
        from gfdb.frontends.shell.operations import run_operation

        run_operation(operations()[name].load(), rest)
    elif name in ("head", "view", "show", "cat"):
        query = "FROM 'study/reads'"
        raise OptionError(f'there is no command {first}. To see a table: gfdb sql "{query}"')
    else:
        hint = suggestion(first, map(dashed, [*COMMANDS, *operations()])) or " See gfdb --help."
        raise OptionError(f"there is no command {first}.{hint}")
    return 0


def _completed_command() -> str:
    """On Tab, the command gets no further than its parser."""
    from gfdb.frontends.shell.completion import typed_command

    return typed_command({k: v for commands in _groups().values() for k, v in commands.items()})


def _groups() -> dict[str, dict[str, str]]:
    return {"Tables and SQL": {name: about for name, (_, about) in COMMANDS.items()}} | {
        title: {dashed(e.name): e.summary for e in operations().values() if e.field == field}
        for field, title in FIELDS.items()
    }


def _overview() -> str:
    groups = _groups()
    width = max(len(name) for commands in groups.values() for name in commands)
    lines = ["usage: gfdb COMMAND ...", "", "Functional genomics in which everything is a table."]
    for title, commands in groups.items():
        lines += [
            "",
            f"{title}:",
            *(f"  {name:{width}}  {about}" for name, about in commands.items()),
        ]
    return "\n".join([*lines, "", "gfdb COMMAND --help gives a command's options and an example."])

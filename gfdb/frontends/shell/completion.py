"""Completion on Tab. The shell runs gfdb with the line so far, and argcomplete asks the parsers."""

import argparse
import itertools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import argcomplete

from gfdb.core.errors import GfdbError
from gfdb.frontends.shell.arguments import Parser, open_databases


def run_completion(arguments: Sequence[str]) -> None:
    about = """Print the code that makes a shell complete commands, options, tables and paths.

For bash and zsh, put eval "$(gfdb completion bash)" or its like in the start-up file."""
    parser = Parser("completion", about, "gfdb completion fish | source")
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    print(argcomplete.shellcode(["gfdb"], use_defaults=False, shell=parser.parse(arguments).shell))


def typed_command(commands: Mapping[str, str]) -> str:
    """The command on the line. If it is still being typed, this offers the commands and exits."""
    before = _words(int(os.environ["COMP_POINT"]))
    if len(before) < 2 or before[1].replace("_", "-") not in commands:
        parser = argparse.ArgumentParser()
        parser.add_argument("--version", action="store_true")
        parser.add_argument("command").__dict__["completer"] = lambda **_: commands
        argcomplete.autocomplete(parser, always_complete_options=False)
    return before[1]


def complete_arguments(parser: Parser) -> None:
    """Offer what may follow a command, and exit."""
    os.environ["_ARGCOMPLETE"] = "2"  # the arguments start after the second word
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=_Places())


class _Places(argcomplete.completers.BaseCompleter):
    """Paths, and the tables of each `--db` on the line, before or after the cursor."""

    def __call__(self, *, prefix: str, action: argparse.Action, **_: Any) -> list[str]:
        if action.type not in (None, str):
            return []
        paths = argcomplete.FilesCompleter()(prefix)
        if action.dest == "db":
            name, equals, start = prefix.partition("=")
            if equals and not paths:  # a folder's own name may have one, as in `open_databases`
                paths = [f"{name}={path}" for path in argcomplete.FilesCompleter()(start)]
            return [path for path in paths if path.endswith("/")]
        if action.dest in ("out", "query", "file"):
            return paths
        words = [part for word in _words() for part in _option_and_value(word)]
        databases = [value for option, value in itertools.pairwise(words) if option == "--db"]
        with suppress(GfdbError):
            for schema, folder in open_databases(databases).items():
                paths += [f"{schema}.{name}".removeprefix("main.") for name in folder.locations()]
        return paths


def _option_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _words(cursor: int | None = None) -> list[str]:
    """The finished words before the cursor; without one, all of the line's."""
    words: list[str] = argcomplete.split_line(f"{os.environ['COMP_LINE']} ", cursor)[3]
    return words

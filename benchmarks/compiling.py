"""What each example would spend on compiling in a fresh install, from one pass over them all.

Run as a program with an empty kernel cache, in the demo's folder. Each function is compiled once,
and its CPU time is charged to every example that needs it.
"""

import json
import shlex
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from unittest.mock import patch

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from gfdb.core.catalog import catalog
from gfdb.frontends.examples import Example
from gfdb.frontends.shell.main import dispatch


def command_for(name: str) -> list[str]:
    example = Example.of(catalog()[name].load())
    words = ["sql", example.sql] if catalog()[name].is_scalar else shlex.split(example.shell)[1:]
    return [*words, "-o", f"cold/{name}.parquet", "--overwrite"]


class Ledger(event.Listener):
    """Each compiled function's own seconds, and the functions that each one or example calls."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self.callees: defaultdict[str, set[str]] = defaultdict(set)
        self.callers: list[str] = []
        self.kernels: set[Dispatcher] = set()
        self._compile = Dispatcher.compile

    def on_start(self, _: event.Event) -> None:
        self._charge(-time.thread_time())

    def on_end(self, _: event.Event) -> None:
        self._charge(time.thread_time())

    def _charge(self, clock: float) -> None:
        self.seconds[self.callers[-1]] += clock
        if len(self.callers) > 2:  # the first is the example
            self.seconds[self.callers[-2]] -= clock

    def compile(self, function: Dispatcher, types: tuple) -> object:
        """Stands in for numba's method, which sends no event if the function is compiled."""
        name = f"{function.py_func.__module__}.{function.py_func.__qualname__}{types}"
        with global_compiler_lock:
            self.callees[self.callers[-1]].add(name)
            if len(self.callers) == 1:
                self.kernels.add(function)
            self.callers.append(name)
            try:
                return self._compile(function, types)
            finally:
                self.callers.pop()

    def run(self, name: str) -> None:
        self.callers = [name]
        with patch.object(Dispatcher, "compile", lambda *given: self.compile(*given)):
            dispatch(command_for(name))
        while self.kernels:  # so that the next example has to ask for them again
            self.kernels.pop()._reset_overloads()

    def needs(self, name: str) -> dict[str, float]:
        found, waiting = {}, list(self.callees[name])
        while waiting:
            if (function := waiting.pop()) not in found:
                found[function] = self.seconds[function]
                waiting += self.callees[function]
        return found


def main(names: Iterable[str]) -> None:
    ledger = Ledger()
    Path("cold").mkdir(exist_ok=True)
    event.register("numba:compile", ledger)
    for name in names:
        ledger.run(name)
        print(json.dumps([name, ledger.needs(name)]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or catalog())

"""A docstring's example on a study, run through each interface."""

import ctypes
import gc
import re
import resource
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

import gfdb
from benchmarks.harness import GFDB, remove, run
from benchmarks.study import FILES, Study
from gfdb.core.catalog import catalog
from gfdb.frontends.examples import Example, TableName
from gfdb.frontends.shell.main import dispatch

# Operations without a table: the option that sets their size, and its value at size 1.
SIZED_BY = {
    "simulate_genome": ("length", 50_000),
    "simulate_network": ("nodes", 1000),
    "simulate_tree": ("leaves", 200),
}


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.cpu:.3f} CPU, {self.megabytes:,.0f} MB"


class Job:
    """Input is always the stored tables. Each interface is a method that returns its cost."""

    def __init__(self, name: str, study: Study) -> None:
        self.name, self.study, self.out = name, study, study.folder / "out" / "result.parquet"
        self.is_scalar = catalog()[name].is_scalar
        declaration, positional, named = Example.of(catalog()[name].load())
        if name in SIZED_BY:
            option, value = SIZED_BY[name]
            named |= {option: value * study.size}
        if self.is_scalar:
            columns = pl.scan_parquet(study.table("arguments")).collect_schema()
            for at, key in enumerate(list(declaration.parameters)[: len(positional)]):
                if known := [column for column in (f"{name}_{key}", key) if column in columns]:
                    positional[at] = TableName(known[0])
        else:
            positional = [str(study.file(v)) if _is_file(v) else v for v in positional]
        self.example = Example(declaration, positional, named)
        self.positional = list(map(self._argument, positional))
        self.named = {key: self._argument(value) for key, value in named.items()}
        self.query = self.example.sql
        if self.is_scalar:  # named as polars names it, since a column's name decides its encoding
            self.query += f" AS {self._call().collect_schema().names()[0]} FROM arguments"

    def _argument(self, value: Any) -> Any:
        if not isinstance(value, TableName):
            return value
        return pl.col(value) if self.is_scalar else self.study.table(value)

    def _call(self, **options: Any) -> Any:
        result = getattr(gfdb, self.name)(*self.positional, **self.named, **options)
        return self.study.database["arguments"].select(result) if self.is_scalar else result

    def python(self) -> Cost:
        """To a polars frame."""

        def work() -> None:
            result = self._call()
            (result[0] if isinstance(result, tuple) else result).lazy().collect()

        return _in_process(work)

    def sql(self) -> Cost:
        """To a polars frame as well."""
        with gfdb.connect(self.study.database.path) as database:
            database.sql("SELECT 1")
            return _in_process(lambda: database.sql(self.query).pl().lazy().collect())

    def python_out(self) -> Cost:
        """To Parquet, which is the job that the shell has."""
        remove(self.out.parent).mkdir()
        if self.is_scalar:
            return _in_process(lambda: gfdb.convert(self._call(), self.out))
        return _in_process(lambda: self._call(out=self.out))

    def shell(self) -> Cost:
        """The command in this process, which has started up already, as Python's has."""
        words = self._command()
        return _in_process(lambda: dispatch(words))

    def process(self) -> Cost:
        return whole_process([*GFDB, *self._command()])

    def _command(self) -> list[str]:
        remove(self.out.parent).mkdir()
        words = shlex.split(self.example.shell)[1:]
        if self.is_scalar:
            words = ["sql", self.query, "--db", "study"]
        if "--db" in words:
            words[-1] = str(self.study.database.path)
        return [*words, "-o", str(self.out)]


def _is_file(value: Any) -> bool:
    return type(value) is str and value in FILES


def whole_process(command: list[Any]) -> Cost:
    before = _cpu(resource.RUSAGE_CHILDREN)
    seconds, megabytes, _ = run(command)
    return Cost(seconds, _cpu(resource.RUSAGE_CHILDREN) - before, megabytes)


def _in_process(work: Callable[[], object]) -> Cost:
    """The memory is what the work adds, at its peak, to a process that has freed what it can."""
    gc.collect(1)
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak
    held, cpu, start = _peak_megabytes(), _cpu(resource.RUSAGE_SELF), time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    return Cost(seconds, _cpu(resource.RUSAGE_SELF) - cpu, _peak_megabytes() - held)


def _cpu(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

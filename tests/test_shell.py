import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest

import gfdb
from gfdb.core.catalog import operations
from gfdb.core.resources import PACKAGE
from gfdb.core.schemas import TEXT
from gfdb.formats import delimited_export
from gfdb.frontends.shell.main import COMMANDS
from tests.naive import GFDB, files_in


class Terminal:
    """A command on a pseudo-terminal."""

    def __init__(self, *arguments, stdout=None, **environment):
        self.screen, device = pty.openpty()
        self.process = subprocess.Popen(
            [*GFDB, *map(str, arguments)],
            stdin=device,
            stdout=stdout or device,
            stderr=device,
            env=os.environ | {"TERM": "xterm", "COLUMNS": "100"} | environment,
        )
        os.close(device)

    def wait_for(self, text):
        shown, deadline = b"", time.monotonic() + 60
        while text.encode() not in shown:
            assert time.monotonic() < deadline, shown
            if select.select([self.screen], [], [], 1)[0]:
                shown += os.read(self.screen, 4096)
        return shown.decode(errors="replace")

    def type(self, keys):
        os.write(self.screen, keys.encode())


@pytest.mark.parametrize("command", [*COMMANDS, *operations()])
def test_every_command_is_listed_and_has_an_example(shell, command):
    command = command.replace("_", "-")
    assert f"\n  {command} " in shell("--help").out
    assert f"example:\n  gfdb {command}" in shell(command, "--help").out


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numba", "numpy", "pyarrow", "duckdb", "polars"}),
        (
            ["sql", "--db", "study", "SELECT kmer_text(kmer) FROM kmers WHERE kmer > kmer('AC')"],
            {"numba"},
        ),
        (["sql", "--db", "study", "FROM kmer_spectrum(kmers)"], {"numba"}),
        (["tables", "study"], {"numba", "polars"}),
        (["pca", "counts", "--db", "study"], {"numpy.f2py.rules", "unittest", "sklearn"}),
    ],
)
def test_light_commands_load_no_heavy_library(demo, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "gfdb", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "gfdb" in loaded
    assert not loaded & unwanted


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("count-kmer x", "Did you mean count-kmers?"),
        ("count-kmers run --mincount 2", "Did you mean --min-count?"),
        ("count-kmers rnu", "no file or folder 'rnu'"),
        ("count-kmers read --db study", "Did you mean reads?"),
        ("count-kmers study", "name a table in it"),
        ("count-kmers run --k many", "invalid int value"),
        ("count-kmers run --memory lots", "a size such as"),
        ("count-kmers run --threads 0", "threads must be"),
        ("count-kmers run -o study/kmers", "--overwrite"),
        ("count-kmers run -o genome.fa/x", "cannot write"),
        ("kmer-spectrum study/reads", "count_kmers makes a k-mer table"),
    ],
)
def test_mistakes_get_a_message_and_no_output(demo, shell, arguments, message):
    ran = shell(*arguments.split())
    assert (ran.status > 0, ran.out) == (True, "")
    assert message in ran.err


def test_several_paths_stand_for_the_first_table(demo, shell):
    ran = shell("screen", *sorted(Path("run").glob("north*")), "--k", 21, "genome.fa")
    assert ran.out.splitlines()[1].startswith("north\tchr1\t")


def test_further_results_are_written_beside_the_first(here, shell):
    shell("simulate-genome", "--repeats", 1, "-o", "g.parquet")
    shell("mutate", "g.parquet", "-o", "m.fa")
    assert list(files_in(here)) == ["g.parquet", "g_repeats.parquet", "m.fa", "m_variants.tsv"]
    assert (
        shell("mutate", "g.parquet", "--output", "variants").out
        == Path("m_variants.tsv").read_text()
    )


def test_tables_and_describe(demo, shell):
    listed = [line.split("\t") for line in shell("tables", "study").out.splitlines()]
    assert ["reads", "reads", "8000", "convert"] in [row[:3] + row[4:] for row in listed]
    described = shell("describe", "kmers", "--db", "study").out
    assert all(fact in described for fact in ("kind: kmers", '"k": 31', "count\tint64\tHow often"))


def test_scripts_come_from_files_and_standard_input(here, shell):
    Path("s.sql").write_text("CREATE TABLE t AS SELECT ';' AS a;\n-- then\nFROM t;\n")
    assert shell("sql", "--db", "db", "s.sql").out == "a\n;\n"
    piped = subprocess.run(
        [*GFDB, "sql", "--db", "db"], input=b"SELECT a, a FROM t", capture_output=True
    )
    assert piped.stdout == b"a\ta_1\n;\t;\n"


def test_a_closed_pipe_is_no_error_message(demo):
    ran = subprocess.run(
        f"{' '.join(GFDB)} count-kmers run | head -1", shell=True, capture_output=True
    )
    assert (ran.stdout, ran.stderr) == (b"sample\tkmer\tcount\n", b"")


def test_the_prompt_survives_errors_and_remembers(demo, tmp_path):
    for keys in (
        ["FROM nothing;\n", "SELECT 6 *\n", "7 AS n;\n"],
        ["SELECT 6 *\n", "\x1b[A" * 3 + "\n"],
    ):
        terminal = Terminal("sql", "--db", "study", XDG_STATE_HOME=str(tmp_path))
        for line in keys:
            terminal.wait_for("... " if line[0] in "7\x1b" else "gfdb> ")
            terminal.type(line)
        terminal.wait_for("42")
        terminal.type("quit\n")
        assert terminal.process.wait(30) == 0


def test_long_work_shows_progress_and_stops_cleanly(demo, tmp_path):
    gfdb.convert("genome.fa", tmp_path / "reads")
    before = files_in(tmp_path)
    arguments = (
        "simulate-reads",
        "genome.fa",
        "--depth",
        1e6,
        "-o",
        tmp_path / "reads",
        "--overwrite",
    )
    terminal = Terminal(*arguments, stdout=subprocess.PIPE)
    terminal.wait_for("simulating reads")
    terminal.process.send_signal(signal.SIGINT)
    assert "Traceback" not in terminal.wait_for("interrupted")
    assert terminal.process.communicate(timeout=30)[0] == b""
    assert terminal.process.returncode == 130
    assert files_in(tmp_path) == before


def test_the_kernel_cache_follows_imported_kernels(tmp_path):
    for name in "gfdb", "sql", "parquet_schemas":
        shutil.copytree(PACKAGE.parent / name, tmp_path / name)

    def run(install=tmp_path, **environment):
        command = [*GFDB, "sql", "SELECT kmer_text(kmers('AC', 2, false)[1])"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | environment
        ran = subprocess.run(command, cwd=install, env=environment, capture_output=True, text=True)
        return ran.stdout.split()[-1], "compiling" in ran.stderr

    assert [run(), run()] == [("AC", True), ("AC", False)]
    assert run(install=PACKAGE.parent) == ("AC", False)
    callee = tmp_path / "gfdb/kernels/kmer_tables/encoding.py"
    callee.write_text(callee.read_text().replace("(letter >> 2)) & 3", "(letter >> 2)) & 3 ^ 3"))
    assert run() == ("TG", True)
    assert run(NUMBA_CACHE_DIR=str(callee / "unwritable")) == ("TG", True)


def test_a_small_job_imports_neither_pandas_nor_scipys_linear_algebra(demo):
    command = [sys.executable, "-v", "-m", "gfdb", "count-kmers", "genome.fa", "--k", "3"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "import 'numba'" in imports
    assert "import 'pandas'" not in imports
    assert "import 'scipy.linalg'" not in imports


def test_h5ad_is_read_and_written_though_pandas_is_kept_out(demo, tmp_path):
    cells, logs = tmp_path / "cells.h5ad", tmp_path / "logs.h5ad"
    gfdb.to_anndata("study/counts", obs="study/sheet").write_h5ad(cells)
    pooling = ["--method", "pooling", "--labels", cells, "--label", "batch"]
    for words in ["study/counts"], [cells, *pooling, "--overwrite"]:
        subprocess.run([sys.executable, "-m", "gfdb", "normalize", *words, "-o", logs], check=True)
    expected = gfdb.normalize(cells, method="pooling", labels="study/sheet", label="batch")
    assert gfdb.read_matrix(logs).collect().equals(expected)


@pytest.mark.parametrize("separator", ",\t")
def test_a_few_rows_are_written_as_many_are(monkeypatch, separator):
    floats = [sign * 1.2345678912345 * 10.0**power for power in range(-9, 19) for sign in (1, -1)]
    values = [*floats, 0.0, -0.0, 1e15, 3.0, float("nan"), float("inf"), -(2**63), True]
    values += ["", " a b ", "é'\\", "a,b", "a\tb", 'a"', "a\n", "\r"]
    columns = [pa.array([v, None], TEXT if isinstance(v, str) else None) for v in values]
    batches = [pa.record_batch([one] * n, list("ab"[:n])) for one in columns for n in (1, 2)]
    few = [delimited_export.encode_rows(batch, separator) for batch in batches]
    monkeypatch.setattr(delimited_export, "FEW_CELLS", 0)
    assert few == [delimited_export.encode_rows(batch, separator) for batch in batches]

import contextlib
import io
import os
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest

from gfdb.frontends.shell.main import main

hypothesis.settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture],
)
hypothesis.settings.load_profile("quick")

PUBLIC_FOLDER = Path(os.environ.get("GFDB_SHARED", Path(__file__).parents[2] / "shared")).absolute()


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def run_shell(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Ran(status, out.buffer.getvalue().decode(), err.getvalue())


@pytest.fixture
def shell():
    """Runs a `gfdb` command in this process."""
    return run_shell


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def shared():
    if not PUBLIC_FOLDER.is_dir():
        pytest.skip("the public data is not here; set GFDB_SHARED")
    return PUBLIC_FOLDER


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    ran = run_shell("demo", folder)
    assert ran.status == 0, ran.err
    return folder


@pytest.fixture
def demo(demo_folder, monkeypatch):
    """Works in the demo's folder, which tests must leave as it is."""
    monkeypatch.chdir(demo_folder)
    return demo_folder

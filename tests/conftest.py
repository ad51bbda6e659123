import contextlib
import io
import logging
import os
import uuid
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest

from gfdb.frontends.shell.demo import make_study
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
    make_study(folder)
    return folder


@pytest.fixture(scope="session")
def s3_server():
    """A real S3 server on loopback, and settings that lead only to it."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test-key-id",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "NO_PROXY": "127.0.0.1",
    }
    server.stop()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The address of a new bucket."""
    from gfdb.core.paths import storage

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    storage().mkdir(address := f"s3://bucket-{uuid.uuid4().hex}")
    return address


@pytest.fixture
def demo(demo_folder, monkeypatch):
    """Works in the demo's folder, which tests must leave as it is."""
    monkeypatch.chdir(demo_folder)
    return demo_folder

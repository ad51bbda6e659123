import inspect
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gfdb
from tests.naive import write_fastq

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_all_that_the_main_job_needs(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("gfdb-*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert {path.name.split("-")[0] for path in (tmp_path / "site").iterdir()} == {"gfdb"}
    assert (tmp_path / "site/gfdb/py.typed").exists()
    script = """if True:
        import gfdb
        print(gfdb.__file__)
        gfdb.convert("../reads.fq", "reads")
        gfdb.count_kmers("reads", k=21, out="kmers")
        print(gfdb.sql("SELECT sum(count * kmers) FROM kmer_spectrum('kmers')").fetchall())
    """
    write_fastq(tmp_path / "reads.fq")
    shown = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path / "site", text=True
    )
    assert shown.startswith(str(tmp_path))
    assert shown.endswith("[(30,)]\n")


@pytest.fixture
def copy_of_demo(demo_folder, here):
    shutil.copytree(demo_folder, here, dirs_exist_ok=True)


@pytest.mark.parametrize(
    "page",
    [
        page.relative_to(ROOT).as_posix()
        for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
        if re.search("^```(console|python|sql)", page.read_text(), re.M)
    ],
)
def test_the_examples_in_the_docs_run(page, shell, copy_of_demo):
    """Blocks marked `console`, `python` or `sql` run in order, on the demo's FASTQ files."""
    if page == "README.md":
        shutil.rmtree("study")
    blocks = re.findall(
        r"^```(console|python|sql)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S
    )
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            continue
        commands = [
            shlex.split(line, comments=True) for line in re.findall(r"^\$ gfdb (.*)", code, re.M)
        ]
        for command in (
            commands if language == "console" else [["sql", "--db", "study", "--", code]]
        ):
            ran = shell(*command)
            assert ran.status == 0, ran.err


def test_the_translations_run(shell, copy_of_demo):
    page = (ROOT / "docs/translations.md").read_text()
    commands = re.findall(r"`gfdb ([^`]*)`", page)
    assert len(commands) > 30
    for command in commands:
        ran = shell(*shlex.split(command))
        assert ran.status == 0, f"{command}: {ran.err}"


def test_every_public_signature_can_be_inspected():
    public = [*(getattr(gfdb, name) for name in dir(gfdb)), *vars(gfdb.Database).values()]
    assert len([inspect.signature(one) for one in public if inspect.isfunction(one)]) > 190

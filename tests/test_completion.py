"""Tab in real shells."""

import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TYPED = {
    "count-k\t": "count-kmers",
    "count-kmers --min-c\t": "count-kmers --min-count",
    "align --mode semi\t": "align --mode semiglobal",
    "plot x --kind volc\t": "plot x --kind volcano",
    "sql --threads my\t": "sql --threads my",
    "convert my\t": "convert my reads.fq",
    "screen x --db=old=lab old.\t": "screen x --db=old=lab old.trimmed",
    "describe tri --db lab" + "\x02" * 9 + "\t": "describe trimmed --db lab",
    "tables --db old=la\t": "tables --db old=lab/",
    "tables --db year=20\t": "tables --db year=2026/",
    "demo new\t": "demo new",
}


@pytest.fixture
def typing(here, monkeypatch):
    (here / "lab").mkdir()
    (here / "year=2026").mkdir()
    (here / "lab/trimmed.parquet").touch()
    (here / "my reads.fq").touch()
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(here))
    monkeypatch.setenv("TERM", "dumb")


def completed(command, setup, lines):
    """Each line as the shell leaves it: Ctrl-A goes back to put an echo in front."""
    keys = [setup, *(f"gfdb {line}\x01echo GOT: \x05" for line in lines), "exit"]
    screen, device = pty.openpty()
    shell = subprocess.Popen(command, stdin=device, stdout=device, stderr=device)
    os.close(device)
    shown = b""
    for line in keys:
        while shown.count(b"READY") <= keys.index(line):
            shown += os.read(screen, 4096)
        os.write(screen, f"{line}\n".encode())
    shell.wait()
    os.close(screen)
    return re.findall(r"\nGOT: gfdb (.*?)\r", shown.decode())


@pytest.mark.usefixtures("typing")
def test_bash_completes_and_runs_nothing(here):
    command = ["env", "PROMPT_COMMAND=echo READY", "COLUMNS=200", "bash", "--norc"]
    assert completed(command, 'eval "$(gfdb completion bash)"', TYPED) == list(TYPED.values())
    assert not (here / "new").exists()


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
@pytest.mark.usefixtures("typing")
def test_fish_shows_what_a_command_does():
    script = "gfdb completion fish | source; complete -C 'gfdb count-k'"
    shown = subprocess.run(["fish", "-Nc", script], capture_output=True, text=True, check=True)
    assert shown.stdout.startswith("count-kmers\tCount ")

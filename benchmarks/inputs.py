"""The inputs and the peers' environment, each made once."""

import gzip
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import GFDB, WORK, remove, run

EXAMPLE_GENOMES = Path("/usr/share/doc/ragout/examples")  # Debian's ragout-examples
EXAMPLE_PROTEINS = Path("/usr/share/doc/mmseqs2/example-data")  # and mmseqs2-examples
ART_PAIRS = "-ss", "HS25", "-p", "-l", 150, "-m", 400, "-s", 50, "-rs", 1, "-na"
PEERS = Path(__file__).parent / "peers"


def made(name: str, make: Callable[[Path], object]) -> Path:
    """A folder in the work area that `make` has filled."""
    folder = WORK / name
    if not folder.exists():
        unfinished = remove(WORK / f"{name}.unfinished")
        unfinished.mkdir(parents=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def ecoli() -> Path:
    packed = EXAMPLE_GENOMES / "E.Coli/references/MG1655-K12.fasta.gz"
    unpack = lambda folder: (folder / "genome.fa").write_bytes(gzip.decompress(packed.read_bytes()))  # noqa: E731
    return made("ecoli", unpack) / "genome.fa"


def proteins() -> tuple[Path, Path]:
    """500 queries and 20,000 targets from UniProt."""

    def unpack(folder: Path) -> None:
        for name in "QUERY", "DB":
            packed = (EXAMPLE_PROTEINS / f"{name}.fasta.gz").read_bytes()
            (folder / f"{name}.fa").write_bytes(gzip.decompress(packed))

    folder = made("proteins", unpack)
    return folder / "QUERY.fa", folder / "DB.fa"


def large_genome() -> Path:
    def simulate(folder: Path) -> None:
        options = "--length", 50_000_000, "--repeats", 200, "--output", "sequences"
        run([*GFDB, "simulate-genome", *options, "-o", folder / "genome.fa"])

    return made("large", simulate) / "genome.fa"


def illumina_pairs(genome: Path, suffix: str = ".fq.gz") -> list[Path]:
    """30x of 150-base pairs from ART."""

    def sequence(folder: Path) -> None:
        run(["art_illumina", *ART_PAIRS, "-f", 30, "-i", genome, "-o", folder / "reads_"])
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda file: run(["gzip", "-k", file]), list(folder.glob("*.fq"))))

    return sorted(made(f"{genome.parent.name}-reads", sequence).glob(f"*{suffix}"))


def peer_script(name: str) -> list[Path]:
    """The command for a script in `peers/`. Some pin polars, so they have their own environment."""
    python = WORK / "peers" / "bin" / "python"
    if not python.exists():
        run([sys.executable, "-m", "venv", python.parents[1]])
    stamp, wanted = python.parents[1] / "installed.txt", (PEERS / "requirements.txt").read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        run([python, "-m", "pip", "install", "-r", PEERS / "requirements.txt"])
        stamp.write_text(wanted)
    return [python, PEERS / name]

"""Slow and obvious twins of the kernels, and makers of small inputs."""

import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

GFDB = [sys.executable, "-m", "gfdb"]


def reverse_complement(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def kmer_list(sequence, k, canonical=True):
    bases = sequence.upper().replace("U", "T") if sequence.isascii() else sequence
    words = (bases[at : at + k] for at in range(len(bases) - k + 1))
    found = [word for word in words if re.fullmatch("[ACGT]+", word)]
    return [min(word, reverse_complement(word)) for word in found] if canonical else found


def kmer_counts(sequences, k, canonical=True):
    return Counter(word for sequence in sequences for word in kmer_list(sequence, k, canonical))


def kmer_code(bases):
    code = int("1" + bases.translate(str.maketrans("ACGT", "0123")), 4)
    return code if len(bases) <= 31 else code.to_bytes(len(bases) // 4 + 1, "big")


def random_dna(length, seed=0, letters="ACGT"):
    return "".join(random.Random(seed).choices(letters, k=length))


def sequences(*letters, **columns):
    names = [f"s{number}" for number in range(len(letters))]
    return pl.DataFrame({"name": names, "sequence": letters, **columns}).cast(
        {"name": pl.String, "sequence": pl.String}
    )


def fastq_text(names, seed=0, length=30):
    records = (
        f"@{name}\n{random_dna(length, f'{seed}{name}')}\n+\n{random_dna(length, name, '#5:FI')}\n"
        for name in names
    )
    return "".join(records)


def write_fastq(path, names=("a", "b", "c")):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(fastq_text(names, seed=path.name))
    return path


def files_in(folder):
    """Every file below a folder, hidden ones too, with its bytes."""
    paths = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def run_peer(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


def mutated(text, rate, seed=0, letters="ACGT"):
    """A copy with substitutions, and a third as many insertions and deletions each."""
    draw = random.Random(seed)

    def edit(letter):
        other = draw.choice(letters)
        return draw.choice([other, other, other, letter + other, ""])

    return "".join(edit(letter) if draw.random() < rate else letter for letter in text)

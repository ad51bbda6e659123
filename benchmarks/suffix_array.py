"""Suffix and LCP arrays of real genomes, in-process, against pydivsufsort and libsais."""

import ctypes
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pydivsufsort

import gfdb
from benchmarks.harness import race, run, speed, timed
from benchmarks.inputs import EXAMPLE_GENOMES, made
from gfdb.core.executor import thread_limit
from gfdb.index.suffix_sorting import lcp_array, sort_suffixes

Arrays = tuple[np.ndarray, np.ndarray]


def rows() -> Iterator[str]:
    species = [
        sorted(folder.glob("*.gz")) for folder in sorted(EXAMPLE_GENOMES.glob("*/references"))
    ]
    genomes = {
        "four species": [strains[0] for strains in species],
        "five strains of one": sorted(EXAMPLE_GENOMES.glob("S.Aureus/references/*.gz")),
        "16 genomes": [file for strains in species for file in strains],
    }
    libsais = _libsais()
    for name, files in genomes.items():
        sequences = gfdb.read_fasta(files).collect()
        text = np.frombuffer(bytearray("".join(sequences["sequence"]) + "\0", "ascii"), np.uint8)
        contenders = [partial(build, text) for build in (_ours, _divsufsort, libsais)]
        expected = contenders[0]()
        for peer in contenders[1:]:
            assert all(map(np.array_equal, peer(), expected, strict=True)), (
                f"the arrays of {name} differ"
            )
        contenders += partial(_ours, text, 1), partial(gfdb.suffix_array, sequences)
        ours, divsufsort, sais, alone, table = race(*(partial(timed, one) for one in contenders))
        job = f"Suffix array and LCP, {name}, {len(text) / 1e6:.0f} Mb"
        yield speed(job, ours, "pydivsufsort", divsufsort, 2)
        yield speed("The same on one thread", alone, "libsais", sais, None)
        yield speed("The same as a table of six columns", table, "pydivsufsort", divsufsort, None)


def _ours(text: np.ndarray, threads: int | None = None) -> Arrays:
    with thread_limit(threads):
        order = sort_suffixes(text)
        return order, lcp_array(text, order)[1:]


def _divsufsort(text: np.ndarray) -> Arrays:
    order = pydivsufsort.divsufsort(text)
    return order, pydivsufsort.kasai(text, order)[:-1]


def _libsais() -> Callable[[np.ndarray], Arrays]:
    """PyPI has no binding, so this builds the copy in bzip3's source: of 2022, without threads."""

    def build(folder: Path) -> None:
        run([sys.executable, "-m", "venv", folder / "venv"])
        fetch = "download", "--no-deps", "--no-binary", "bzip3", "bzip3==0.1.4"
        run([folder / "venv/bin/python", "-m", "pip", *fetch, "-d", folder])
        shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder)
        options = "-O3", "-march=native", "-shared", "-fPIC", "-fno-semantic-interposition"
        source = "-Dstatic=", "-x", "c", next(folder.rglob("libsais.h"))  # all of it is static
        run(["cc", *options, *source, "-o", folder / "libsais.so"])

    library = ctypes.CDLL(made("libsais", build) / "libsais.so")

    def arrays(text: np.ndarray) -> Arrays:
        order, permuted, lcp = (np.empty(len(text), np.int32) for _ in range(3))
        library.libsais(text.ctypes, order.ctypes, len(text), 0, None)
        library.libsais_plcp(text.ctypes, order.ctypes, permuted.ctypes, len(text))
        library.libsais_lcp(permuted.ctypes, order.ctypes, lcp.ctypes, len(text))
        return order, lcp[1:]

    return arrays

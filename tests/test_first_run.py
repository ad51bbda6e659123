"""The second process that compiles the aligner on a fresh install."""

import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import gfdb
from gfdb.assembly import against_genes
from gfdb.assembly.evaluation import check_one_gene, check_one_reference
from gfdb.core.executor import thread_limit
from gfdb.kernels.alignment import pairwise
from gfdb.mapping import head_start, long_reads, short_reads


@pytest.mark.parametrize(("threads", "is_cached"), [(2, False), (2, True), (1, False)])
def test_it_runs_once_and_only_if_it_helps(here, monkeypatch, threads, is_cached):
    kernel = SimpleNamespace(signatures=[], stats=SimpleNamespace(cache_path=here))
    monkeypatch.setattr(head_start, "align_groups", kernel)
    monkeypatch.setattr(head_start, "_started", [])
    monkeypatch.setattr(head_start, "_SMALL_JOB", "open('ran', 'a').write('x')")
    (here / "ran").touch()
    if is_cached:
        (here / "pairwise.align_groups-1.nbi").touch()
    with thread_limit(threads):
        head_start.start_compiling_aligner()
        head_start.start_compiling_aligner()
    head_start.wait_for_aligner()
    assert (here / "ran").read_text() == "x" * (threads > 1 and not is_cached)


def wait_for_go():
    while not Path("go").exists():
        time.sleep(0.01)
    Path("done").touch()


def test_the_aligner_is_ready_before_the_further_job_ends(here, monkeypatch):
    kernel = SimpleNamespace(signatures=[], stats=SimpleNamespace(cache_path=here))
    monkeypatch.setattr(head_start, "align_groups", kernel)
    monkeypatch.setattr(head_start, "_started", [])
    monkeypatch.setattr(head_start, "_SMALL_JOB", f"import sys; sys.path[:] = {sys.path!r}")
    with thread_limit(2):
        head_start.start_compiling_aligner(wait_for_go)
    head_start.wait_for_aligner()
    (here / "go").touch()
    head_start._started[0].communicate()
    assert (here / "done").exists()


def test_a_later_kernel_is_compiled_for_its_call_but_not_run(monkeypatch):
    monkeypatch.setattr(head_start, "_started", ["a process"])
    numbers = np.ones(3)
    call = partial(numba.njit(lambda values: values.fill(0)), numbers)
    head_start.compile_meanwhile(call)
    assert (len(call.func.signatures), numbers.sum()) == (1, 3)
    call()
    assert (len(call.func.signatures), numbers.sum()) == (1, 0)


def test_the_small_evaluation_runs_the_long_read_mapper(monkeypatch):
    seen, stitch = [], long_reads.stitch
    monkeypatch.setattr(long_reads, "stitch", lambda *given: seen.append(given) or stitch(*given))
    check_one_reference()
    assert len(seen[0][1].data) > 0


def test_the_small_search_has_a_hit_to_extend(monkeypatch):
    seen, search = [], against_genes.search

    def spy(*tables, **options):
        seen.append(search(*tables, **options))
        return seen[-1]

    monkeypatch.setattr(against_genes, "search", spy)
    check_one_gene()
    assert seen[0].collect()["cigar"].to_pylist() == ["1000M"]


def test_it_compiles_the_version_that_the_mapper_needs(monkeypatch):
    kernel, seen = pairwise.align_groups, []

    def spy(*arguments):
        seen.append(tuple(map(kernel.typeof_pyval, arguments)))
        return kernel(*arguments)

    monkeypatch.setattr(pairwise, "align_groups", spy)
    short_reads.align_one_pair()
    genome = gfdb.simulate_genome(length=1000).sequences
    letters = genome["sequence"][0]
    assert "D" in gfdb.map_reads([letters[:70] + letters[73:150]], genome)["cigar"][0]
    assert len(seen) > 1
    assert len(set(seen)) == 1

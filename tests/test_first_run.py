"""The second process that compiles the aligner on a fresh install."""

from types import SimpleNamespace

import pytest

import gfdb
from gfdb.core.executor import thread_limit
from gfdb.kernels.alignment import pairwise
from gfdb.mapping import head_start, short_reads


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

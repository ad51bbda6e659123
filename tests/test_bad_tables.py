"""Whatever is wrong with a table or an option, only a result or a GfdbError comes out."""

import contextlib
import multiprocessing
import os
import random
import resource
import signal

import pyarrow as pa
import pytest

import gfdb
from tests import spoiling

pytestmark = [pytest.mark.usefixtures("demo"), pytest.mark.filterwarnings("ignore")]

QUICK_CASES = 3
SECONDS_PER_CASE, MOST_BYTES = 120, 8 << 30  # the first case of a kind may have to compile


def test_a_sample_of_spoiled_calls_gives_results_or_refusals():
    for text in spoiling.calls():
        cases = list(spoiling.cases(text))
        for case in random.Random(text).sample(cases, min(len(cases), QUICK_CASES)):
            try:
                case.run()
            except gfdb.GfdbError:
                pass
            except Exception as error:
                error.add_note(f"in {text}, with {case.label}")
                raise


def try_all(text, trace):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    spoiling.run(*spoiling.parsed(text))
    for case in spoiling.cases(text):
        trace.write_text(ascii(case.label))
        signal.alarm(SECONDS_PER_CASE)
        with contextlib.suppress(gfdb.GfdbError):
            case.run()


if os.environ.get("GFDB_THOROUGH"):

    @pytest.mark.timeout(0)
    @pytest.mark.parametrize("text", spoiling.calls())
    def test_every_spoiled_call_in_a_process_of_its_own(text, tmp_path):
        trace = tmp_path / "last"
        trace.write_text("nothing wrong")
        child = multiprocessing.get_context("fork").Process(target=try_all, args=(text, trace))
        child.start()
        child.join()
        assert child.exitcode == 0, trace.read_text()


def with_column(text, argument, column, value, type=None):
    name, arguments = spoiling.parsed(text)
    rows = arguments[argument]
    values = pa.array([value] * len(rows), type)
    changed = rows.set_column(rows.column_names.index(column), column, values)
    return spoiling.run(name, arguments | {argument: changed})


@pytest.mark.parametrize(
    ("text", "argument", "column", "value"),
    [
        ("compare_clusters(clusters, sheet, label='type')", "labels", "type", b"\xff"),
        ("compare_clusters(clusters, sheet, label='type')", "labels", "sample", b"\xff"),
        ("compare_clusters(clusters, sheet, label='type')", "clusters", "item", b"\xff"),
        ("rda(counts, sheet, terms=['type'])", "constraints", "type", None),
        ("kmeans(points, k=3)", "points", "item", b"\xff"),
        ("consensus_tree(replicates)", "trees", "tree", b"\xff"),
        ("map_reads(reads, genome)", "reads", "quality", b"\xff"),
        ("map_reads(reads, genome)", "reads", "quality", [1]),
        ("map_reads(reads, genome)", "reads", "quality", "é☃"),
        ("locate(index, genes)", "sequences", "sampled_ranks", 1),
    ],
)
def test_the_unfit_column_is_named(text, argument, column, value):
    with pytest.raises(gfdb.TableError, match=column):
        with_column(text, argument, column, value)


def test_labels_with_no_names_at_all_match_nothing():
    with pytest.raises(gfdb.TableError, match="no row for 'cell1'"):
        with_column("compare_clusters(clusters, sheet, label='type')", "labels", "sample", None)


def test_mappings_with_no_sequence_at_all_are_empty_reads():
    [kmers] = with_column("count_kmers(mappings)", "reads", "sequence", None)
    assert len(kmers) == 0


def test_an_option_that_is_no_text_is_refused():
    with pytest.raises(gfdb.OptionError, match="sample must be UTF-8 text"):
        gfdb.simulate_genome(length=100, sample=os.fsdecode(b"\xff"))


def test_rounds_without_end_are_refused():
    with pytest.raises(gfdb.OptionError, match="restarts must be from 1 to 1,000,000"):
        gfdb.kmeans("study/points", k=3, restarts=2**40)


def test_nonmetric_scaling_of_one_distance_that_dwarfs_the_rest():
    pairs = spoiling.table("pairs").to_pydict()
    for row in range(len(pairs["a"])):
        distances = [*pairs["distance"][:row], 1e30, *pairs["distance"][row + 1 :]]
        points = gfdb.mds(pairs | {"distance": distances}, method="nonmetric", restarts=1)[0]
        assert points["axis_1"].is_finite().all()

"""`gfdb convert`."""

from collections.abc import Sequence

from gfdb.core.catalog import catalog
from gfdb.core.errors import log
from gfdb.core.executor import thread_limit
from gfdb.formats.conversion import convert_paths
from gfdb.formats.inputs import open_paths
from gfdb.formats.targets import Target
from gfdb.frontends.calls import check_threads, cluster_for
from gfdb.frontends.shell.arguments import Parser, find_stored, open_databases

ABOUT = """Convert any readable format to any fitting writable one.

Sample, lane and mate come from the FASTQ file names, or from a sample sheet. Into a folder,
each sample is committed by itself: a bad file fails only its own sample, and a rerun does only
what is missing or changed."""


def run_convert(arguments: Sequence[str]) -> None:
    parser = Parser("convert", ABOUT, "gfdb convert run/ -o study/reads")
    source, *options = catalog()["read_fastq"].load().parameters.values()
    parser.add_argument(source.name, nargs="*", help=source.about)
    _, *matrix_options = catalog()["read_matrix"].load().parameters.values()
    for option in [*options, *matrix_options]:
        parser.add_option(option)
    parser.add_argument(
        "--reference", help="the sequences that CRAM needs, or mappings without their SAM header"
    )
    parser.add_databases()
    parser.add_output(required=True)
    parser.add_scheduler()
    given = vars(parser.parse(arguments))
    folders = open_databases(given.pop("db"))
    sources = [find_stored(word, folders) for word in given.pop("source")]
    target, overwrite = Target(given.pop("out")), given.pop("overwrite")
    threads, scheduler = check_threads(given.pop("threads")), given.pop("scheduler")
    with thread_limit(threads), cluster_for(scheduler, target, threads) as workers:
        if given["reference"] is not None:
            stored = find_stored(given["reference"], folders)
            given["reference"] = open_paths([stored], ["sequences"])
        convert_paths(sources, target, given, overwrite, log.info, workers)

"""`gfdb demo` and `gfdb warmup`: a small simulated study, which every example runs on."""

import contextlib
import io
import itertools
import shlex
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from gfdb.core.catalog import catalog
from gfdb.core.errors import StoreError, log
from gfdb.core.progress import tracked
from gfdb.frontends.examples import Example
from gfdb.frontends.shell.arguments import Parser
from gfdb.frontends.shell.main import dispatch

INPUTS = [
    "gfdb simulate-genome --length 20000 --repeats 2 --repeat-length 300 -o genome.fa",
    "gfdb convert genome.fa -o study/genome",
    """gfdb sql --db study "CREATE TABLE isolates AS FROM mutate((
    SELECT unnest(['north', 'south']) AS sample, name, sequence FROM genome))\"""",
    "gfdb simulate-reads study/isolates -o 'run/{sample}_R{mate}.fastq.gz'",
    """gfdb sql --db study "CREATE TABLE features AS SELECT genome.name AS chrom,
    3000 * n + shift AS start, 3000 * n + shift + size - 1 AS stop, '+' AS strand, type,
    type || n || part AS name, if(part = '', 'ID=gene', 'Parent=gene') || n AS attributes
    FROM genome, range(1, 4) AS numbers(n), (VALUES ('gene', '', 0, 400), ('exon', 'a', 0, 150),
    ('exon', 'b', 250, 150)) AS parts(type, part, shift, size) ORDER BY start, stop DESC\"""",
    "gfdb simulate-tree --leaves 8 --height 0.2 --seed 3 -o study/tree",
    "gfdb evolve-sequences study/tree --length 400 -o study/taxa",
    """gfdb sql --db study "CREATE TABLE sheet AS SELECT 'cell' || n AS sample,
    ['B', 'NK', 'T'][1 + n % 3] AS type, 'day' || 1 + n % 2 AS batch,
    20 + n % 3 * 5 + n % 7 AS size FROM range(1, 61) AS numbers(n)\"""",
    """gfdb sql --db study "CREATE TABLE counts AS FROM (SELECT 'cell' || n AS sample,
    'gene' || g AS feature, (hash(n || ' ' || g) % if(g % 3 = n % 3, 40, 8))::DOUBLE AS value
    FROM range(1, 61) AS cells(n), range(1, 41) AS genes(g) ORDER BY n, g) WHERE value > 0\"""",
]
OPENING = """# Simulate the inputs
run/          paired FASTQ files of two isolates, north and south
genome.fa     their reference, of 20,000 bases; its genes are in study/features
study/taxa    eight related sequences
study/counts  counts of 40 genes in 60 cells, whose three types are in study/sheet"""
# A command without -o only shows something.
STEPS = {
    "Convert the FASTQ files to a table, and check them": [
        "gfdb convert run -o study/reads",
        'gfdb sql --db study "SELECT sample, reads, bases, q30 FROM read_stats(reads)"',
    ],
    "Count k-mers, and estimate the genome's size from them": [
        "gfdb count-kmers study/reads --k 31 -o study/kmers",
        "gfdb estimate-genome study/kmers --read-length 150",
    ],
    "Map the reads, call variants, and look at them with SQL": [
        "gfdb map-reads study/reads study/genome -o study/mappings",
        "gfdb call-variants study/mappings study/genome -o study/variants",
        'gfdb sql --db study "SELECT sample, position, ref, alt, depth FROM variants LIMIT 3"',
    ],
    "Assemble each isolate": [
        "gfdb assemble study/reads -o study/contigs",
        'gfdb sql --db study "SELECT sample, contigs, n50 FROM assembly_stats(contigs)"',
    ],
    "Build a tree of the eight sequences, with bootstrap support": [
        "gfdb bootstrap study/taxa --method k80 --output tree -o study/phylogeny",
    ],
    "Cluster the cells, and compare the clusters with the true types": [
        "gfdb pca study/counts --components 3 -o study/components",
        "gfdb kmeans study/components --k 3 --output clusters -o study/clusters",
        "gfdb compare-clusters study/clusters study/sheet --label type --output contingency",
    ],
}
DRAWINGS = [
    "gfdb plot mappings --features features --variants variants --db study -o depth.png",
    "gfdb report study -o report.html",
]
# What else the examples in the help and the docs need.
EXTRAS = [
    """gfdb sql --db study "CREATE TABLE genes AS SELECT 'gene' || n AS name,
    substr(sequence, 3000 * n, 400) AS sequence FROM genome, range(1, 4) AS numbers(n)\"""",
    "gfdb unitigs study/kmers --min-count 2 --output unitigs -o study/graph",
    "gfdb convert study/graph -o '{sample}.gfa'",
    "gfdb align study/genes study/isolates --mode semiglobal -o study/alignments",
    "gfdb convert study/features -o genes.gff3",
    "gfdb convert study/reads -o reads.bam",
    """gfdb sql --db study "CREATE TABLE points AS SELECT sample AS item,
    sum(value) FILTER (feature[5:]::INT % 3 = 0) AS axis_1,
    sum(value) FILTER (feature[5:]::INT % 3 = 1) AS axis_2
    FROM counts GROUP BY sample ORDER BY sample\"""",
    "gfdb convert study/counts -o cells/matrix.mtx.gz",
    """gfdb sql --db study "CREATE TABLE notes AS SELECT sample,
    'A ' || type || ' cell, sorted on ' || batch || ' as ' || type AS text FROM sheet\"""",
    """gfdb sql --db study "CREATE TABLE modules AS
    FROM wgcna(counts, power := 6, min_module_size := 5)\"""",
    """gfdb sql --db study "CREATE TABLE edges AS SELECT 'cell' || m AS a, 'cell' || n AS b,
    (1 + m * n % 4) / 4 AS weight FROM range(1, 61) AS ones(m), range(1, 61) AS others(n)
    WHERE m < n AND hash(m || ' ' || n) % 100 < if(m % 3 = n % 3, 35, 2) ORDER BY m, n\"""",
    "gfdb tree-distances study/tree -o study/pairs",
    "gfdb neighbor-joining study/pairs -o tree.nwk",
    "gfdb bootstrap study/taxa --replicates 5 --output replicates -o study/replicates",
    "gfdb sequence-distances study/taxa --method k80 -o taxa.phy",
]
# Each of these lengths has kernels of its own.
WARM_K = (5, 63, 95, 127)


def run_demo(arguments: Sequence[str]) -> None:
    about = """Run a small simulated study: from reads to mappings, variants and contigs, then
a tree, clusters, and a report with pictures."""
    parser = Parser("demo", about, "gfdb demo my-demo")
    parser.add_argument("folder", nargs="?", help="a new folder; by default, a temporary one")
    given = parser.parse(arguments).folder
    folder = Path(given or tempfile.mkdtemp(prefix="gfdb-demo-")).absolute()
    with _working_in(folder):
        print(OPENING, flush=True)
        _run_quietly(INPUTS)
        for title, commands in (STEPS | {"Draw one table, and report on all": DRAWINGS}).items():
            print(f"\n# {title}")
            for command in commands:
                print(f"$ {command}", flush=True)
                _run(command)
        _run_quietly(EXTRAS if given else [])
    print(f"\nOpen the report in a browser: {(folder / 'report.html').as_uri()}")
    if given:
        print(f"The examples in the docs, and in each command's --help, run in {given}.")
    else:
        print("gfdb demo FOLDER also makes the tables that the examples in the docs run on.")


def make_study(folder: Path) -> None:
    """The demo's tables and files, without what it shows and draws."""
    steps = [command for commands in STEPS.values() for command in commands if " -o " in command]
    with _working_in(folder):
        _run_quietly([*INPUTS, *steps, *EXTRAS])


def run_warmup(arguments: Sequence[str]) -> None:
    about = "Compile the kernels now, so that no later run has to."
    Parser("warmup", about, "gfdb warmup").parse(arguments)
    commands = [*INPUTS, *itertools.chain(*STEPS.values()), *DRAWINGS, *EXTRAS]
    for entry in catalog().values():
        example = Example.of(entry.load())
        commands.append(
            f"gfdb sql {shlex.quote(example.sql)}" if entry.is_scalar else example.shell
        )
    for k in WARM_K:
        commands.append(f"gfdb filter-reads-by-kmers reads genes --k {k} --db study")
        commands.append(
            f'gfdb sql --db study "FROM lookup_kmers(count_kmers(genes, k := {k}), genes)"'
        )
    with tempfile.TemporaryDirectory() as folder, _working_in(Path(folder)):
        _run_quietly(tracked(commands, "compiling", len(commands)))
    log.info("the kernels are ready.")


def _run(command: str) -> None:
    dispatch(shlex.split(command)[1:])


def _run_quietly(commands: Iterable[str]) -> None:
    log.addFilter(quiet := lambda record: "compiling" in record.getMessage())
    try:
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
            for command in commands:
                _run(command)
    finally:
        log.removeFilter(quiet)


def _working_in(folder: Path) -> contextlib.AbstractContextManager[None]:
    if any(folder.glob("*")):
        raise StoreError(f"{folder} is not empty; give the demo a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    return contextlib.chdir(folder)

"""`gfdb demo` and `gfdb warmup`: a small simulated study, which every example runs on."""

import contextlib
import io
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from gfdb.core.catalog import catalog
from gfdb.core.errors import StoreError, log
from gfdb.core.progress import tracked
from gfdb.frontends.examples import Example
from gfdb.frontends.shell.arguments import Parser
from gfdb.frontends.shell.main import dispatch

STUDY = {
    "Simulate a genome, two isolates of it, and a sequencing run": [
        "gfdb simulate-genome --length 20000 --repeats 2 --repeat-length 300 -o genome.fa",
        "gfdb convert genome.fa -o study/genome",
        """gfdb sql --db study "CREATE TABLE isolates AS FROM mutate((
    SELECT unnest(['north', 'south']) AS sample, name, sequence FROM genome))\"""",
        """gfdb sql --db study "CREATE TABLE genes AS SELECT 'gene' || n AS name,
    substr(sequence, 3000 * n, 400) AS sequence FROM genome, range(1, 4) AS numbers(n)\"""",
        "gfdb simulate-reads study/isolates -o 'run/{sample}_R{mate}.fastq.gz'",
    ],
    "Convert the FASTQ files, and count each sample's k-mers": [
        "gfdb convert run -o study/reads",
        "gfdb count-kmers study/reads --k 31 -o study/kmers",
    ],
    "Map the reads": ["gfdb map-reads study/reads study/genome -o study/mappings"],
    "Compact the k-mers to a graph, and assemble the reads": [
        "gfdb unitigs study/kmers --min-count 2 --output unitigs -o study/graph",
        "gfdb convert study/graph -o '{sample}.gfa'",
        "gfdb assemble study/reads -o study/contigs",
    ],
    "Find the genes in the isolates": [
        "gfdb align study/genes study/isolates --mode semiglobal -o study/alignments",
    ],
    "Annotate the genes, and export them and the reads": [
        """gfdb sql --db study "CREATE TABLE features AS SELECT genome.name AS chrom,
    3000 * n + shift AS start, 3000 * n + shift + size - 1 AS stop, '+' AS strand, type,
    type || n || part AS name, if(part = '', 'ID=gene', 'Parent=gene') || n AS attributes
    FROM genome, range(1, 4) AS numbers(n), (VALUES ('gene', '', 0, 400), ('exon', 'a', 0, 150),
    ('exon', 'b', 250, 150)) AS parts(type, part, shift, size) ORDER BY start, stop DESC\"""",
        "gfdb convert study/features -o genes.gff3",
        "gfdb convert study/reads -o reads.bam",
    ],
    "Make up counts of 40 genes in 60 cells of three types, and a map of the cells": [
        """gfdb sql --db study "CREATE TABLE sheet AS SELECT 'cell' || n AS sample,
    ['B', 'NK', 'T'][1 + n % 3] AS type, 'day' || 1 + n % 2 AS batch,
    20 + n % 3 * 5 + n % 7 AS size FROM range(1, 61) AS numbers(n)\"""",
        """gfdb sql --db study "CREATE TABLE counts AS FROM (SELECT 'cell' || n AS sample,
    'gene' || g AS feature, (hash(n || ' ' || g) % if(g % 3 = n % 3, 40, 8))::DOUBLE AS value
    FROM range(1, 61) AS cells(n), range(1, 41) AS genes(g) ORDER BY n, g) WHERE value > 0\"""",
        """gfdb sql --db study "CREATE TABLE points AS SELECT sample AS item,
    sum(value) FILTER (feature[5:]::INT % 3 = 0) AS axis_1,
    sum(value) FILTER (feature[5:]::INT % 3 = 1) AS axis_2
    FROM counts GROUP BY sample ORDER BY sample\"""",
        "gfdb pca study/counts --components 3 -o study/components",
        "gfdb kmeans study/components --k 3 --output clusters -o study/clusters",
        "gfdb convert study/counts -o cells/matrix.mtx.gz",
        """gfdb sql --db study "CREATE TABLE notes AS SELECT sample,
    'A ' || type || ' cell, sorted on ' || batch || ' as ' || type AS text FROM sheet\"""",
    ],
    "Find the genes that rise and fall together": [
        """gfdb sql --db study "CREATE TABLE modules AS
    FROM wgcna(counts, power := 6, min_module_size := 5)\"""",
    ],
    "Link the cells in a network, mostly within their types": [
        """gfdb sql --db study "CREATE TABLE edges AS SELECT 'cell' || m AS a, 'cell' || n AS b,
    (1 + m * n % 4) / 4 AS weight FROM range(1, 61) AS ones(m), range(1, 61) AS others(n)
    WHERE m < n AND hash(m || ' ' || n) % 100 < if(m % 3 = n % 3, 35, 2) ORDER BY m, n\"""",
    ],
    "Evolve eight sequences along a random tree": [
        "gfdb simulate-tree --leaves 8 --height 0.2 --seed 3 -o study/tree",
        "gfdb evolve-sequences study/tree --length 400 -o study/taxa",
        "gfdb tree-distances study/tree -o study/pairs",
        "gfdb neighbor-joining study/pairs -o tree.nwk",
        "gfdb bootstrap study/taxa --replicates 5 --output replicates -o study/replicates",
        "gfdb sequence-distances study/taxa --method k80 -o taxa.phy",
    ],
    "Ask questions": [
        "gfdb read-stats study/reads",
        "gfdb estimate-genome study/kmers --read-length 150",
        """gfdb sql --db study "SELECT sample, count(*) AS private, min(kmer_text(kmer)) AS first
    FROM private_kmers(kmers, min_count := 5) GROUP BY sample ORDER BY sample\"""",
    ],
}
# Each of these lengths has kernels of its own.
WARM_K = (5, 63, 95, 127)


def run_demo(arguments: Sequence[str]) -> None:
    about = "Simulate reads; convert, count, map and assemble them; and query the results."
    parser = Parser("demo", about, "gfdb demo my-demo")
    parser.add_argument("folder", nargs="?", help="a new folder to keep the study in")
    folder = parser.parse(arguments).folder
    with _working_in(folder):
        for title, commands in STUDY.items():
            print(f"\n# {title}")
            for command in commands:
                print(f"$ {command}", flush=True)
                _run(command)
    kept = f"The study is in {folder}." if folder else "gfdb demo FOLDER keeps the study."
    print(f"\n{kept} The examples in each command's --help run on it.")


def run_warmup(arguments: Sequence[str]) -> None:
    about = "Compile the kernels now, so that no later run has to."
    Parser("warmup", about, "gfdb warmup").parse(arguments)
    commands = [command for commands in STUDY.values() for command in commands]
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
    with _working_in(None), contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        log.addFilter(quiet := lambda record: "compiling" in record.getMessage())
        try:
            for command in tracked(commands, "compiling", len(commands)):
                _run(command)
        finally:
            log.removeFilter(quiet)
    log.info("the kernels are ready.")


def _run(command: str) -> None:
    dispatch(shlex.split(command)[1:])


@contextlib.contextmanager
def _working_in(folder: str | None) -> Iterator[None]:
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as chosen:
        if any(Path(chosen).glob("*")):
            raise StoreError(f"{chosen} is not empty; give the demo a new folder.")
        Path(chosen).mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(chosen):
            yield

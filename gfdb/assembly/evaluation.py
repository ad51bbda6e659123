"""How right an assembly is."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.assembly.against_genes import GENES, against_genes
from gfdb.assembly.against_reads import against_reads
from gfdb.assembly.against_reference import against_reference
from gfdb.assembly.findings import Findings
from gfdb.core.columns import repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, excerpt, listing
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT
from gfdb.core.table import ReadsOrSequences, Sample, Sequences, Table
from gfdb.index.results import as_batch, pick
from gfdb.mapping.head_start import start_compiling_aligner
from gfdb.mapping.reference import Reference, open_reference
from gfdb.store.samples import for_each_sample, samples_of

_FIGURES = {
    "reference": dict.fromkeys(["covered_fraction", "aligned_fraction", "identity"], pa.float64())
    | dict.fromkeys(["misjoins", "collapsed_repeats"], pa.int64())
    | {"duplication": pa.float64()}
    | dict.fromkeys(["snps", "indels", "indel_bases", "long_indels"], pa.int64()),
    "reads": dict.fromkeys(
        ["kmer_completeness", "mapped_fraction", "proper_fraction"], pa.float64()
    )
    | {"disagreements": pa.int64()},
    "genes": {"gene_fraction": pa.float64()},
}
PROBLEMS = pa.schema(
    {"sample": TEXT, "chrom": TEXT, "start": pa.int64(), "stop": pa.int64(), "type": TEXT}
)
NAMED = "name", "sequence"


class Evaluation(NamedTuple):
    summary: Table
    problems: Table
    genes: Table


@operation()
def evaluate_assembly(
    contigs: Sequences,
    reference: Sequences | None = None,
    reads: ReadsOrSequences | None = None,
    genes: Sequences | None = None,
    *,
    min_length: Count = 1,
) -> Evaluation:
    """Judge each sample's contigs against a reference, against the reads, or by core genes.

    `summary` has a row for each sample, with the figures of whichever are given. `problems` has the
    places in the contigs where something is amiss, and `genes` a row for each gene. A reference or
    reads of one sample serve all assemblies; otherwise, the samples' names must match.

    Args:
        contigs: Contigs, with distinct names within a sample.
        reference: The true genome, for the fraction covered, misjoins, collapsed repeats,
            duplication, SNPs, and short and long indels.
        reads: For k-mer completeness, the fraction that maps back, and places where pairs or
            depth disagree.
        genes: DNA or proteins that the organism should have, for the fraction found.
        min_length: Leave out shorter contigs.

    Example:
        evaluate_assembly(isolates, reference=genome, reads=reads, genes=genes)
    """
    given = {"reference": reference, "reads": reads, "genes": genes}
    if not (fields := [field for n in given if given[n] for field in _FIGURES[n].items()]):
        raise OptionError("evaluate_assembly needs reference, reads or genes; see assembly_stats.")
    if reference or reads:
        # In the opposite order to the checks below, so that the two seldom compile the same.
        jobs = [check_one_gene] * bool(genes) + [check_one_reference] * bool(reference)
        start_compiling_aligner(*jobs if reads else ())
    samples = samples_of(contigs.require("sequences", "sample", *NAMED), NAMED)
    reference_of = reference and _by_sample(reference.require("sequences", *NAMED))
    reads_of = reads and _by_sample(reads.require("reads", "sequence"))
    core = genes and genes.require("sequences", *NAMED).select(*NAMED).collect()

    def evaluate(sample: Sample) -> Iterator[tuple[dict[str, Any], list[Any], list[Any]]]:
        rows = sample.table.select(*NAMED).collect()
        rows = rows.filter(pc.greater_equal(pc.binary_length(rows["sequence"]), min_length))
        figures: dict[str, Any] = {"sample": sample.name}
        problems, found = [], []
        if len(rows) and (reference_of or reads_of):
            own = Table.of(rows, label=f"{contigs.label}, sample {sample.name}")
            held, checks = open_reference(own, None), []
            if reads_of:  # first, while a fresh install's second process compiles for the others
                checks.append(against_reads(own, held, reads_of(sample)))
            if reference_of:
                truth = open_reference(reference_of(sample), None)
                checks.insert(0, against_reference(held, truth))
            figures |= {name: value for check in checks for name, value in check.figures.items()}
            problems.append(_problem_rows(sample.name, held, checks))
        if core is not None:
            table = against_genes(sample.name, rows["sequence"].combine_chunks(), core)
            figures["gene_fraction"], found = pc.mean(table["found"]).as_py(), table.to_batches()
        yield figures, problems, found

    results = list(for_each_sample(evaluate, samples, "evaluating"))
    summary = pa.Table.from_pylist(
        [one[0] for one in results], pa.schema([("sample", TEXT), *fields])
    )
    problems, found = ([rows for one in results for rows in one[part]] for part in (1, 2))
    return Evaluation(
        Table.of(summary),
        Table.of(pa.Table.from_batches(problems, PROBLEMS)),
        Table.of(pa.Table.from_batches(found, GENES)),
    )


def check_one_gene() -> None:
    """The least job that compiles the check against genes."""
    evaluate_assembly(_one_contig(), genes=_one_contig())


def check_one_reference() -> None:
    """The least job that compiles the check against a reference."""
    evaluate_assembly(_one_contig(), reference=_one_contig())


def _one_contig() -> Table:
    letters = "".join(np.random.default_rng(0).choice(list("ACGT"), 1000))
    return Table.of({"sample": ["one"], "name": ["one"], "sequence": [letters]})


def _by_sample(table: Table) -> Callable[[Sample], Table]:
    parts = {sample.name: sample.table for sample in samples_of(table, table.columns)}

    def part_for(sample: Sample) -> Table:
        if len(parts) > 1 and sample.name not in parts:
            raise TableError(
                f"{table.label} has the samples {listing(parts)}, and none is "
                f"{excerpt(sample.name)}. Give one sample, or one for each assembly by its name."
            )
        return parts[sample.name] if len(parts) > 1 else next(iter(parts.values()), table)

    return part_for


def _problem_rows(sample: str, contigs: Reference, checks: list[Findings]) -> pa.RecordBatch:
    problems = {kind: spans for check in checks for kind, spans in check.problems.items()}
    starts, stops = map(np.concatenate, zip(*problems.values(), strict=True))
    kinds = np.repeat(np.arange(len(problems)), [len(spans[0]) for spans in problems.values()])
    order = np.argsort(starts, kind="stable")
    owners = np.searchsorted(contigs.genome.starts, starts[order], "right") - 1
    origins = contigs.genome.starts[owners]
    labels = repeated(sample, len(order)), pick(contigs.names, owners)
    spans = starts[order] - origins + 1, stops[order] - origins
    return as_batch(PROBLEMS, [*labels, *spans, pick(pa.array(list(problems), TEXT), kinds[order])])

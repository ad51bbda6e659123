"""Fragments per gene."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, repeated, replace_column
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.executor import for_each
from gfdb.core.parameters import Natural
from gfdb.core.sam_headers import sequence_lengths
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Features, Mappings, Sample, Table
from gfdb.kernels import sam_flags
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.mapping_tables import fragments
from gfdb.kernels.mapping_tables.fields import has_several_hits
from gfdb.mapping_tables.genes import Genes, read_genes
from gfdb.mapping_tables.intervals import LAST_POSITION, check_shared_names
from gfdb.mapping_tables.rows import (
    blocks_of,
    cigars_of,
    fragment_keys,
    integers,
    mapping_samples,
    per_text,
)
from gfdb.mapping_tables.shuffle import ByFragment
from gfdb.store.samples import for_each_sample

SUMMARY = pa.schema({"sample": TEXT, "reason": TEXT, "fragments": pa.int64()})
REASONS = {
    "unmapped": fragments.UNMAPPED,
    "low_mapq": fragments.LOW_MAPQ,
    "multi_mapping": fragments.MULTI_MAPPING,
    "no_feature": fragments.NO_FEATURE,
    "ambiguous": fragments.AMBIGUOUS,
}
SENSES = {"no": 0, "forward": 1, "reverse": -1}


class FeatureCounts(NamedTuple):
    counts: Table
    summary: Table
    lengths: Table


class _Rules(NamedTuple):
    genes: Genes
    sense: int
    min_mapq: int
    label: str
    chroms: set[str]  # collects the names that rows have


@operation()
def count_features(
    mappings: Mappings,
    features: Features,
    *,
    stranded: Literal["no", "forward", "reverse"] = "no",
    type: str | None = None,
    attribute: str | None = None,
    min_mapq: Natural = 0,
) -> FeatureCounts:
    """Count each sample's fragments per gene, as a matrix, and say why the others do not count.

    The rules are those of `featureCounts -p --countReadPairs`. A read or pair counts once, by its
    primary records, for the one gene that its aligned bases touch. A gene that both mates touch
    beats one that a single mate does. Fragments with an NH tag above 1 do not count. `lengths`
    has the bases that each gene's parts cover, which `normalize` needs for TPM.

    Args:
        mappings: A mappings table, in any order.
        features: The annotation.
        stranded: `forward` if single reads and first mates lie on their gene's strand, and
            `reverse` if on the other, as with dUTP libraries.
        type: The type of feature to count. By default, each gene's exons, or else the gene
            itself, or else its CDS; in a table with none of these, every row.
        attribute: The attribute that names a feature's gene. By default `gene_id`, or else the
            `ID` of its topmost parent, or else its name.
        min_mapq: The least mapping quality, which one mate must have.

    Example:
        count_features(mappings, features)
    """
    needed = ["flag", "chrom", "start", "cigar", *["mapq"] * (min_mapq > 0)]
    samples = mapping_samples(mappings, needed, ["lane", "fragment", "tags"])
    genes = read_genes(features, type, attribute)
    rules = _Rules(genes, SENSES[stranded], min_mapq, mappings.label, set())

    def count(sample: Sample) -> Iterator[tuple[pa.RecordBatch, Ints, Ints]]:
        votes, total = ByFragment(fragments.VOTE), len(genes.names)
        counts = fragments.elect_genes(np.empty(0, fragments.VOTE), np.zeros(1, np.int64), total)
        for_each(lambda batch: votes.add(_votes(*batch, rules)), enumerate(sample.table.batches()))
        for some in votes.map(partial(fragments.elect_genes, genes=total)):
            counts += some
        outcomes = np.array([counts[:total].sum(), *counts[list(REASONS.values())]])
        reasons = pa.array(["assigned", *REASONS], TEXT)
        columns = [repeated(sample.name, len(reasons)), reasons, from_numbers(outcomes)]
        found = np.flatnonzero(counts[:total])
        yield pa.record_batch(columns, SUMMARY), found, counts[found]

    results = list(for_each_sample(count, samples, "counting fragments"))
    for header in set(mappings.sam_headers.values()):
        rules.chroms.update(sequence_lengths(header))
    check_shared_names(set(genes.parts.names), features.label, rules.chroms, mappings.label)
    matrix = _matrix([sample.name for sample in samples], genes, [one[1:] for one in results])
    summary = pa.Table.from_batches([one[0] for one in results], SUMMARY)
    lengths = {"feature": genes.names, "length": from_numbers(genes.lengths)}
    return FeatureCounts(Table.of(matrix), Table.of(summary), Table.of(lengths))


def _votes(number: int, batch: pa.RecordBatch, rules: _Rules) -> Array:
    """For each primary row, a vote for each gene that it touches or one for a reason."""
    genes, flags, starts = rules.genes, integers(batch["flag"]), integers(batch["start"])
    is_primary = flags & (sam_flags.SECONDARY | sam_flags.SUPPLEMENTARY) == 0
    is_mapped = (flags & sam_flags.UNMAPPED == 0) & (starts > 0)
    ends = (flags & sam_flags.SECOND_MATE > 0).astype(np.int32)

    def number_of(name: str | None) -> int:
        rules.chroms.update([name] if name else [])
        return genes.parts.names.get(name, len(genes.parts.names))

    chroms = per_text(batch["chrom"], number_of)
    reasons = np.where(is_mapped, np.int32(fragments.NO_FEATURE), np.int32(fragments.UNMAPPED))
    if "tags" in batch.schema.names:
        reasons[has_several_hits(as_text(batch["tags"])) & is_mapped] = fragments.MULTI_MAPPING
    may_count = is_primary & (reasons == fragments.NO_FEATURE)
    places = np.where(may_count, np.minimum(starts, LAST_POSITION) - 1, -1)
    block_rows, *spans = blocks_of(cigars_of(batch, rules.label), places)
    pairs = [np.empty((2, 0), np.int64), *genes.parts.overlaps(chroms[block_rows], *spans)]
    blocks, parts = np.concatenate(pairs, axis=1)
    rows = block_rows[blocks]
    if rules.sense:
        is_flipped = (flags & sam_flags.REVERSE > 0) != ends
        fits = np.where(is_flipped, -rules.sense, rules.sense)[rows] * genes.strands[parts] >= 0
        rows, parts = rows[fits], parts[fits]

    needs_reason = is_primary.copy()
    needs_reason[rows] = False
    others = np.flatnonzero(needs_reason)
    rows = np.concatenate([rows, others])
    if rules.min_mapq:
        is_sure = is_mapped & (integers(batch["mapq"]) >= rules.min_mapq)
        ends += np.where(is_sure, 0, fragments.UNSURE).astype(np.int32)
    votes = np.empty(len(rows), fragments.VOTE)
    votes["key"][:, 0] = fragment_keys(_with_fragments(number, batch, rules.label))[rows]
    votes["gene"] = np.concatenate([genes.owners[parts], reasons[others]])
    votes["end"] = ends[rows] + np.int32(fragments.LEADS) * (np.diff(rows, prepend=-1) != 0)
    return votes


def _with_fragments(number: int, batch: pa.RecordBatch, label: str) -> pa.RecordBatch:
    """Single reads are fragments of their own, even where their names repeat."""
    is_paired = integers(batch["flag"]) & sam_flags.PAIRED > 0
    if "fragment" not in batch.schema.names and is_paired.any():
        raise TableError(f"{label} has pairs but no column fragment, which tells the mates.")
    if is_paired.all():
        return batch
    own = np.arange(len(batch)) - (number + 1 << 32)
    shared = integers(batch["fragment"]) if is_paired.any() else own
    return replace_column(batch, "fragment", from_numbers(np.where(is_paired, shared, own)))


def _matrix(samples: list[str], genes: Genes, counts: list[tuple[Ints, Ints]]) -> pa.Table:
    """A gene or a sample without any fragment keeps one row, of 0."""
    schema, is_unseen = kinds()["matrix"].schema, np.ones(len(genes.names), np.bool_)
    for found, _ in counts:
        is_unseen[found] = False
    batches = []
    for sample, (found, values) in zip(samples, counts, strict=True):
        dense = np.zeros(len(genes.names))
        dense[found] = values
        kept = np.flatnonzero((dense > 0) | is_unseen)
        kept = kept if len(kept) else np.zeros(1, np.int64)
        is_unseen[:] = False
        columns = repeated(sample, len(kept)), genes.names.take(from_numbers(kept))
        batches.append(pa.record_batch([*columns, from_numbers(dense[kept])], schema))
    return pa.Table.from_batches(batches, schema)

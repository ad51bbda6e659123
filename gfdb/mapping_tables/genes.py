"""Which stretches of an annotation make up which gene."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers
from gfdb.core.errors import TableError, listing, log
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.features import attribute as attribute_of
from gfdb.formats.features import decoded
from gfdb.kernels.arrays import Array, Ints
from gfdb.mapping_tables.intervals import IntervalIndex, spans_of
from gfdb.mapping_tables.rows import integers, per_text

# What stands for a gene, best first. Bacterial annotations give exons only to RNA genes.
PART_RANKS = {"exon": 0, "gene": 1, "pseudogene": 1, "ncRNA_gene": 1, "CDS": 2}
OTHER_PART = 3
DEEPEST_NESTING = 8
STRAND_SIGNS = {"+": 1, "-": -1}


class Genes(NamedTuple):
    names: pa.Array  # sorted
    parts: IntervalIndex
    owners: Array  # the gene of each part, in the index's order
    strands: Ints  # its strand: 1, -1, or 0 for either
    lengths: Ints  # of the genes


def read_genes(features: Table, type: str | None, attribute: str | None) -> Genes:
    wanted = {"type": type is not None, "attributes": attribute is not None}
    extras = [
        n
        for n in ("strand", "type", "name", "attributes")
        if n in features.columns or wanted.get(n)
    ]
    columns = ["chrom", "start", "stop", *extras]
    held = features.require("features", *columns).select(*columns).collect()
    if not len(held):
        raise TableError(f"{features.label} holds no features.")
    rows = pa.record_batch([column.combine_chunks() for column in held.columns], held.schema)
    for name in {"strand", "type", "name", "attributes"} - set(extras):
        rows = rows.append_column(name, pa.nulls(len(rows), TEXT))

    ranks = PART_RANKS if type is None else {type: 0}
    types = per_text(rows["type"], lambda name: ranks.get(name, OTHER_PART))
    if type is not None and types.all():
        present = listing(rows["type"].unique().drop_null().to_pylist(), 12) or "no types"
        raise TableError(f"{features.label} has no feature of type {type}; it has {present}.")
    is_part = (types < OTHER_PART) | (types == OTHER_PART).all()
    parts, types = rows.take(from_numbers(np.flatnonzero(is_part))), types[is_part]
    names = _gene_names(parts, rows) if attribute is None else _values(parts, attribute)
    if not any(names):
        raise TableError(f"{features.label}: no feature to count has the attribute {attribute}.")
    if nameless := names.count(None):
        log.warning(f"{nameless:,} features lack the attribute {attribute}, and are left out.")

    genes = sorted({name for name in names if name is not None})
    numbers = {name: at for at, name in enumerate([*genes, None])}
    owners = np.array([numbers[name] for name in names], np.int32)
    best = np.full(len(genes) + 1, OTHER_PART)
    np.minimum.at(best, owners, types)
    kept = np.flatnonzero((types == best[owners]) & (owners < len(genes)))
    parts = parts.take(from_numbers(kept))
    spans, owners = spans_of(parts, features.label), owners[kept]
    index = IntervalIndex(parts["chrom"], *spans)
    lengths = _covered(owners, per_text(parts["chrom"], index.names.__getitem__), *spans)
    strands = per_text(parts["strand"], lambda strand: STRAND_SIGNS.get(strand, 0))
    return Genes(pa.array(genes, TEXT), index, owners[index.rows], strands[index.rows], lengths)


def _covered(owners: Array, chroms: Array, starts: Ints, ends: Ints) -> Ints:
    """The bases that each gene's parts cover; where they overlap, once."""
    owners, places = np.tile(owners, 2), np.concatenate([starts, ends])
    order = np.lexsort((places, np.tile(chroms, 2), owners))
    is_open = np.cumsum(np.where(order < len(starts), 1, -1))[:-1] > 0
    return np.bincount(owners[order][:-1], np.diff(places[order]) * is_open).astype(np.int64)


def _values(rows: pa.RecordBatch, key: str) -> list[str | None]:
    """Each row's value of an attribute; of several, the first."""
    values = attribute_of(rows["attributes"], re.escape(key))
    return list(decoded(pc.replace_substring_regex(values, ",.*", "")).to_pylist())


def _gene_names(parts: pa.RecordBatch, rows: pa.RecordBatch) -> list[str | None]:
    """GTF's `gene_id`, or the `ID` of GFF3's topmost parent, or the name, or the place."""
    gene_ids = _values(parts, "gene_id")
    if all(gene_ids):
        return gene_ids
    identifiers = _values(rows, "ID")
    parents = dict(zip(identifiers, _values(rows, "Parent"), strict=True))
    aliases = dict(zip(identifiers, _values(rows, "gene_id"), strict=True))
    starts, stops = integers(parts["start"]), integers(parts["stop"])
    own = zip(
        _values(parts, "Parent"), _values(parts, "ID"), parts["name"].to_pylist(), strict=True
    )
    names: list[str | None] = []
    for row, (parent, identifier, name) in enumerate(own):
        top = parent or identifier
        for _ in range(DEEPEST_NESTING if top else 0):
            top = parents.get(top) or top
        name = gene_ids[row] or (top and (aliases.get(top) or top)) or name
        names.append(name or f"{parts['chrom'][row]}:{starts[row]}-{stops[row]}")
    return names

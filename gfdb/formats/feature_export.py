"""A features table as GFF3, GTF or BED."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, from_lists
from gfdb.core.errors import TableError, excerpt
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Table
from gfdb.formats.features import BED_EXTRAS, attribute, decoded, encoded
from gfdb.formats.files import BED, GFF3, GTF, Format
from gfdb.formats.joining import joined, text
from gfdb.kernels.arrays import Bytes

_GENE_KEYS = ("locus_tag", "gene", "Parent", "ID")  # for the gene_id that GTF needs
_OPTIONAL = ("strand", "type", "name", "attributes")
# What a reader would take for a comment, a sequence, a missing value or a spreadsheet's quotes.
_NO_CHROM = r'^\s*([#>"]|\.?\s*$|(track|browser) )'
_MISREAD = {
    GFF3: {"chrom": _NO_CHROM},
    GTF: {"chrom": _NO_CHROM + "|%[0-9A-Fa-f]{2}"},
    BED: {"chrom": _NO_CHROM, "name": '^"'},
}


def check_features(features: Table) -> Table:
    present = [name for name in _OPTIONAL if name in features.columns]
    return features.require("features", "chrom", "start", "stop", *present)


def feature_encoder(features: Table, format: Format) -> Callable[[pa.RecordBatch], Bytes]:
    # BED has as many fields in every line, so all features have blocks or none does.
    has_blocks = (
        format == BED
        and "attributes" in features.columns
        and all(
            attribute(batch[0], "blockStarts").null_count == 0
            for batch in features.batches(["attributes"])
        )
    )

    def encode(batch: pa.RecordBatch) -> Bytes:
        columns = {
            name: batch[name] if name in batch.schema.names else pa.nulls(len(batch), TEXT)
            for name in kinds()["features"].columns
        }
        start, stop = columns["start"].to_numpy(), columns["stop"].to_numpy()
        for row in ((start < 1) | (stop < start - 1)).nonzero()[0][:1]:
            raise TableError(
                f"{features.label}: no feature can go from {start[row]} to {stop[row]}."
            )
        if format == GFF3:
            columns["chrom"] = encoded(columns["chrom"], '%\t\n\r\0 #>"')
        for column, pattern in _MISREAD[format].items():
            for name in columns[column].filter(pc.match_substring_regex(columns[column], pattern))[
                :1
            ]:
                raise TableError(
                    f"{format.name} cannot hold the {column} {excerpt(name.as_py())}. Rename it."
                )
        fields = _bed(has_blocks, **columns) if format == BED else _gff(format, **columns)
        lines = joined(*(field.cast(TEXT).fill_null(".") for field in fields), between="\t")
        is_broken = pc.not_equal(pc.count_substring_regex(lines, r"[\t\r\n\x00]"), len(fields) - 1)
        for line in lines.filter(is_broken)[:1].to_pylist():
            raise TableError(
                f"a feature holds a tab, line break or NUL; remove it: {excerpt(line)}."
            )
        return as_text(joined(lines, "\n")).data

    return encode


def _bed(has_blocks: bool, start: pa.Array, attributes: pa.Array, **columns: Any) -> list[pa.Array]:
    return [
        columns["chrom"],
        pc.subtract(start, 1),
        columns["stop"],
        columns["name"],
        attribute(attributes, "score").fill_null("0"),
        columns["strand"],
        *(decoded(attribute(attributes, key)) for key in BED_EXTRAS if has_blocks),
    ]


def _gff(format: Format, attributes: pa.Array, name: pa.Array, **columns: Any) -> list[pa.Array]:
    score, phase = attribute(attributes, "score"), attribute(attributes, "phase")
    attributes = pc.replace_substring_regex(attributes, "(^|;)(score|phase)=[^;]*", "")
    attributes = pc.ascii_ltrim(attributes, ";").fill_null("")
    attributes = _named(attributes, name) if format == GFF3 else _as_gtf(attributes, name)
    stop = pc.max_element_wise(columns["stop"], 1)
    return [
        columns["chrom"],
        pa.nulls(len(name), TEXT),
        columns["type"].fill_null("region"),
        pc.min_element_wise(columns["start"], stop),  # a site between bases is the base before it
        stop,
        score,
        columns["strand"],
        phase,
        pc.if_else(pc.equal(attributes, ""), text(None), attributes),
    ]


def _named(attributes: pa.Array, name: pa.Array) -> pa.Array:
    """With a Name, where reading them would not give the feature's own."""
    read = decoded(pc.coalesce(attribute(attributes, "Name"), attribute(attributes, "ID")))
    is_new = pc.not_equal(read.fill_null(""), name).fill_null(False)
    others = pc.replace_substring_regex(attributes, "(^|;)Name=[^;]*", "")
    return pc.if_else(
        is_new, pc.ascii_ltrim(joined(others, ";Name=", encoded(name)), ";"), attributes
    )


def _as_gtf(attributes: pa.Array, name: pa.Array) -> pa.Array:
    if (is_lacking := attribute(attributes, "gene_id").is_null()).true_count:
        gene = pc.coalesce(*(attribute(attributes, key) for key in _GENE_KEYS), encoded(name))
        added = pc.if_else(is_lacking, joined("gene_id=", gene, ";", attributes), attributes)
        attributes = pc.coalesce(added, attributes)
    for unfit in attributes.filter(pc.match_substring_regex(attributes, r"\\([;,]|$)"))[:1]:
        raise TableError(f"no value in GTF can end in a backslash: {excerpt(unfit.as_py())}.")
    # Each item of a list gets the list's key.
    pairs = pc.split_pattern(pc.replace_substring(attributes, '"', '\\"'), ";")
    found = pc.extract_regex(pairs.values, "(?s)^(?P<key>[^=]+)=?(?P<items>.*)")
    keys, items = found.flatten()
    items = pc.split_pattern(items, ",")
    entries = joined(keys.take(pc.list_parent_indices(items)), ' "', items.flatten(), '";')
    rows = from_lists(entries, items.offsets.to_numpy()[pairs.offsets.to_numpy()])
    return decoded(pc.binary_join(rows, text(" ")))

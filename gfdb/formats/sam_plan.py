"""What must be known of a table before its first line of SAM: header, read groups and order."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.engine import query_rows
from gfdb.core.errors import TableError, excerpt
from gfdb.core.sam_headers import header_for, header_records, merge_headers, sequence_lengths
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.sam_columns import PLACE_TAG, has_mapped_mate
from gfdb.kernels.arrays import Ints

PLACE_COLUMNS = ("flag", "chrom", "start", "cigar", "mate_chrom", "mate_start", "tags")
_LANES = """
    SELECT sample, lane, count(chrom) + count(mate_chrom) > 0 AS is_placed, count(*) AS rows,
        bool_and(mate = 0 OR suffix(name, '/' || mate) OR suffix(name, '.' || mate)) AS is_marked
    FROM mappings GROUP BY ALL ORDER BY ALL
"""


class Lane(NamedTuple):
    group: str | None  # its read group's ID
    is_marked: bool  # its mates are named `x/1` and `x/2`, where SAM needs one name


class Plan(NamedTuple):
    header: str
    lanes: dict[tuple[str, str], Lane]  # by sample and lane
    rows: int


def plan_export(mappings: Table) -> Plan:
    needed = mappings.select("sample", "lane", "name", "mate", "chrom", "mate_chrom")
    lanes = query_rows(_LANES, mappings=needed)
    known = mappings.sam_headers
    shared = next(iter(known.values())) if len(set(known.values())) == 1 else None
    headers = {lane["sample"]: known.get(lane["sample"], shared) for lane in lanes} or known
    for lane in lanes:
        if lane["is_placed"] and headers[lane["sample"]] is None:
            raise TableError(
                f"{mappings.label} has no SAM header for sample {excerpt(lane['sample'])}, so the "
                "export needs the reference. Use add_sam_header(mappings, reference), or give "
                "reference to convert."
            )
    texts = {sample: header_for({}) if text is None else text for sample, text in headers.items()}
    groups, lines = _read_groups(lanes, texts)
    header = merge_headers(texts.values()) if texts else header_for({})
    if lines is not None:
        before, mark, after = re.sub(r"(?m)^@RG.*\n", "", header).partition("\n@PG")
        header = f"{before}\n{lines}@PG{after}" if mark else before + lines
    return Plan(header, groups, sum(lane["rows"] for lane in lanes))


def _read_groups(
    lanes: list[dict[str, Any]], headers: dict[str, str]
) -> tuple[dict[tuple[str, str], Lane], str | None]:
    """Each lane's group, and the header's @RG lines unless they stay as they are."""
    declared = {
        text: {group.get("ID"): group for group in header_records(text, "RG")}
        for text in set(headers.values())
    }
    is_pool, uses = len(headers) > 1, Counter(lane["lane"] for lane in lanes)
    is_from_pool = any(len({g.get("SM") for g in own.values()}) > 1 for own in declared.values())
    groups, records, is_same = {}, {}, len(declared) <= 1
    for lane in lanes:
        sample, name = lane["sample"], lane["lane"]
        group = name
        if is_pool and (not name or uses[name] > 1):
            group = f"{sample}.{name}" if name else sample
        group = _plain(group)
        while group in records:
            group += "+"
        groups[sample, name] = Lane(group or None, lane["is_marked"])
        if group:
            old = declared[headers[sample]].get(name)
            records[group] = (old or {}) | {"ID": group}
            if is_pool or not old:
                records[group]["SM"] = _plain(sample)
            is_same &= records[group] == old
    # One sample's file must not name the samples that it was pooled with.
    if not lanes or (is_same and (is_pool or not is_from_pool)):
        return groups, None
    fields = ("\t".join(map(":".join, record.items())) for record in records.values())
    return groups, "".join(f"@RG\t{line}\n" for line in fields)


def _plain(name: str) -> str:
    return re.sub(r"[\x00-\x1f]", "_", name)


def with_order(header: str, order: str) -> str:
    """The header with no other claim about the order of the records than this one."""
    old = next(iter(header_records(header, "HD")), {"VN": "1.6"})
    if old.get("SO") == order and "GO" not in old:
        return header
    fields = {key: value for key, value in old.items() if key not in ("GO", "SS")} | {"SO": order}
    line = "\t".join(["@HD", *map(":".join, fields.items())])
    return f"{line}\n" + re.sub(r"(?m)^@HD.*\n", "", header)


def truthful_header(plan: Plan, mappings: Table) -> str:
    """A query may have moved the rows since the header said how they are sorted or grouped."""
    claims = next(iter(header_records(plan.header, "HD")), {})
    if plan.rows < 2:
        return plan.header
    if claims.get("SO") == "coordinate" or claims.get("GO") == "reference":
        holds = _is_by_place(mappings, list(sequence_lengths(plan.header)))
    elif claims.get("SO") == "queryname" or claims.get("GO") == "query":
        holds = _is_by_name(mappings)
    else:
        holds = True
    return plan.header if holds else with_order(plan.header, "unsorted")


def placed(batch: pa.RecordBatch) -> tuple[pa.Array, pa.Array, pa.Array, pa.Array]:
    """RNAME, POS, the CIGAR and the tags, once unmapped records have their places."""
    chrom, start, cigar, tags = (batch[name] for name in ("chrom", "start", "cigar", "tags"))
    if not chrom.null_count:
        return chrom, start, cigar, tags
    follows = pc.and_(chrom.is_null(), batch["mate_chrom"].is_valid())
    follows = pc.and_(follows, has_mapped_mate(batch["flag"].to_numpy()))
    is_noted = pc.and_(chrom.is_null(), pc.starts_with(tags, PLACE_TAG)).fill_null(False)
    chrom = pc.if_else(follows, batch["mate_chrom"], chrom)
    start = pc.if_else(follows, batch["mate_start"], start)
    if is_noted.true_count:
        pattern = r"(?P<chrom>[^\t]+),(?P<start>\d{1,10}),(?P<cigar>[^\t,]+)\t?(?P<tags>.*)"
        noted = pc.extract_regex(tags, f"^{PLACE_TAG}{pattern}")
        is_noted = pc.and_(is_noted, noted.is_valid())
        chrom, start, cigar, tags = (
            pc.if_else(is_noted, new.cast(old.type), old)
            for new, old in zip(noted.flatten(), (chrom, start, cigar, tags), strict=True)
        )
    return chrom, start, cigar, tags


def place_keys(chroms: Any, positions: Any) -> Ints:
    """Numbers that sort as SAM's coordinates do; a record without a place has the chrom -1."""
    keys = np.asarray(chroms, np.int64) << 32 | np.asarray(positions, np.int64)
    return np.where(chroms < 0, np.iinfo(np.int64).max, keys)


def _is_by_place(mappings: Table, chroms: list[str]) -> bool:
    names, last = pa.array(chroms, TEXT), 0
    for batch in mappings.batches(PLACE_COLUMNS):
        chrom, start, _, _ = placed(batch)
        numbers = pc.index_in(chrom, names).fill_null(-1).to_numpy()
        keys = place_keys(numbers, start.fill_null(0).to_numpy())
        if keys[0] < last or (keys[1:] < keys[:-1]).any():
            return False
        last = keys[-1]
    return True


def _is_by_name(mappings: Table) -> bool:
    runs, last = 0, None
    for batch in mappings.batches(["name"]):
        names = batch[0]
        runs += (names[0] != last) + pc.not_equal(names[1:], names[:-1]).true_count
        last = names[-1]
    [counted] = query_rows("SELECT count(DISTINCT name) AS n FROM t", t=mappings.select("name"))
    return bool(runs == counted["n"])

"""Assembly graphs in GFA 1."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from gfdb.core.columns import as_text
from gfdb.core.declaration import operation
from gfdb.core.engine import query, query_rows
from gfdb.core.errors import FormatError, TableError, excerpt
from gfdb.core.parameters import Paths
from gfdb.core.schemas import kinds
from gfdb.core.table import Table
from gfdb.formats.files import GFA, find_files, sample_names
from gfdb.formats.text_blocks import read_lines
from gfdb.store.spill import rereadable

_SEGMENT = re.compile(r"S\t+(\S+)\t+([A-Za-z=.]+)((?:\t.*)?)")
_LINK = re.compile(r"L\t+(\S+)\t+([+-])\t+(\S+)\t+([+-])\t+(?:(\d{1,9})M|\*)(?:\t.*)?")
_TAG = re.compile(r"\t(\w\w):[if]:(\d++\.?\d*+(?:[eE][-+]?\d++)?)(?=\t|$)")
_HEADER_TAG = re.compile(r"\t(ks|ss):i:(\d{1,9})(?=\t|$)")
_OTHER_LINE = re.compile(r"[HPWCJAa](\t|$)|#|$")
_TURNED = {"+": "-", "-": "+"}

_SEGMENT_LINES = """
    SELECT concat_ws(chr(9), 'S', name, sequence, 'LN:i:' || strlen(sequence), 'DP:f:' || depth)
        || chr(10)
    FROM graph WHERE name IS NOT NULL
"""
_LINK_LINES = """
    SELECT concat_ws(chr(9), 'L', a, a_strand, b, b_strand, overlap || 'M') || chr(10)
    FROM {links} WHERE a IN (SELECT name FROM graph) AND b IN (SELECT name FROM graph)
"""
_RING_LINES = """
    SELECT concat_ws(chr(9), 'L', name, '+', name, '+', '0M') || chr(10) FROM graph WHERE circular
"""
_FACTS = r"""
    SELECT count(DISTINCT sample) AS samples, any_value(k) AS k, bool_or(canonical) AS canonical,
        count(name) - count(DISTINCT name) AS repeats,
        any_value(name) FILTER (NOT regexp_full_match(name, '[!-)+-<>-~][!-~]*')
            OR NOT regexp_full_match(sequence, '[A-Za-z=.]+')) AS unfit
    FROM graph
"""


class Unitigs(NamedTuple):
    unitigs: Table
    links: Table


@dataclass(frozen=True, kw_only=True)
class Segments(Table):
    """The unitigs of GFA files whose paths were given for a table. They bring the files' links."""

    links: Table


@operation()
def read_gfa(source: Paths) -> Unitigs:
    """Read the segments and links of GFA 1 files; each file is a sample.

    `k` is one more than the links' overlap, if all have the same. `depth` comes from the tags DP,
    km, KC or RC. Paths, walks and other lines are left out.

    Args:
        source: Files, globs or folders; plain or compressed.

    Example:
        read_gfa('north.gfa')
    """
    return Unitigs(
        *(Table.of(rows, label="the graph") for rows in _read_all(find_files(source, [GFA])))
    )


def gfa_tables(files: list[Path], label: str) -> Unitigs:
    segments, rows = _read_all(files)
    links = Table.of(rows, label=label)
    return Unitigs(Segments.of(segments, label=label, links=links), links)


def _read_all(files: list[Path]) -> list[pa.Table]:
    parts = map(_read, files, sample_names(files), strict=True)
    return [pa.concat_tables(own) for own in zip(*parts, strict=True)]


def _read(path: Path, sample: str) -> tuple[pa.Table, pa.Table]:
    segments: dict[str, tuple[str, dict[str, str]]] = {}
    links: dict[tuple[str, ...], tuple[Any, ...]] = {}  # some tools write a link on both strands
    header: dict[str, str] = {}
    mentioned: dict[str, str] = {}
    for block in read_lines(path, has_sequences=True):
        for number, line in enumerate(map(str.strip, block.text.decode().split("\n"))):
            if (segment := _SEGMENT.fullmatch(line)) and segment[1] not in segments:
                segments[segment[1]] = segment[2], dict(_TAG.findall(segment[3]))
            elif link := _LINK.fullmatch(line):
                ends, mirror = (
                    link.groups()[:4],
                    (link[3], _TURNED[link[4]], link[1], _TURNED[link[2]]),
                )
                links.setdefault(min(ends, mirror), (sample, *ends, int(link[5] or 0)))
                mentioned |= {
                    n: block.place(number) for n in (link[1], link[3]) if n not in segments
                }
            elif not _OTHER_LINE.match(line):
                raise FormatError(f"{block.place(number)}: {_fault(line, bool(segment))}")
            elif line.startswith("H"):
                header |= _HEADER_TAG.findall(line)
    for name in sorted(mentioned.keys() - segments.keys())[:1]:
        raise FormatError(f"{mentioned[name]}: a link names {excerpt(name)}, which is no segment.")
    ks = {link[-1] + 1 for link in links.values()} or {int(header.get("ks", 1))}
    k = ks.pop() if len(ks) == 1 and ks != {1} else None
    rows = [
        (sample, name, letters, _depth(tags, len(letters), k), k, header.get("ss") != "1")
        for name, (letters, tags) in segments.items()
    ]
    return _table(rows, kinds()["unitigs"].schema), _table(
        [*links.values()], kinds()["links"].schema
    )


def _fault(line: str, is_repeated: bool) -> str:
    if is_repeated:
        return f"segment {excerpt(line.split()[1])} comes twice."
    wanted = {
        "S": "S, a name and its bases",
        "L": "L, two names with their strands, and an overlap such as 30M",
    }.get(line[0], "a line of GFA 1")
    return f"expected {wanted}, with tabs between; found {excerpt(line)}."


def _depth(tags: dict[str, str], length: int, k: int | None) -> float | None:
    sizes = {"DP": 1, "dp": 1, "km": 1, "KC": max(length - (k or 1) + 1, 1), "RC": length}
    return next((float(tags[tag]) / size for tag, size in sizes.items() if tag in tags), None)


def _table(rows: list[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def with_links(unitigs: Table, links: Table) -> Table:
    """One table of both, which is how they reach `gfa_text` together."""
    return query("FROM unitigs UNION ALL BY NAME FROM links", unitigs=unitigs, links=links)


def gfa_text(table: Table) -> Iterator[Any]:
    """Without rows of links, unitigs are linked wherever they share k - 1 bases."""
    if isinstance(table, Segments):
        table = with_links(table, table.links)
    usual = {"sample": "''", "k": "NULL::BIGINT", "canonical": "true", "depth": "NULL::DOUBLE"}
    usual["circular"] = "false"
    missing = [f"{value} AS {name}" for name, value in usual.items() if name not in table.columns]
    if "a" not in table.columns or "name" not in table.columns:
        table = table.require("unitigs", "name", "sequence")
    graph = rereadable(query(f"SELECT {', '.join(['*', *missing])} FROM t", t=table))
    [facts] = query_rows(_FACTS, graph=graph)
    if facts["samples"] > 1:
        raise TableError("a GFA file holds one sample's graph; write to '{sample}.gfa'.")
    if facts["repeats"] or facts["unfit"] is not None:
        raise TableError(
            f"{table.label}: GFA needs distinct names without spaces, and sequences of letters."
        )
    tags = f"\tks:i:{facts['k']}" * bool(facts["k"]) + "\tss:i:1" * (facts["canonical"] is False)
    yield f"H\tVN:Z:1.0{tags}\n".encode()
    links = "graph" if "a" in table.columns else "unitig_links(graph)"
    for sql in _SEGMENT_LINES, _LINK_LINES.format(links=links), _RING_LINES:
        yield from (as_text(batch[0]).data for batch in query(sql, graph=graph).batches())

"""The report as one page of HTML, which needs no script and asks for nothing."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import pyarrow as pa

from gfdb.core.errors import TableError, listing
from gfdb.core.version import __version__
from gfdb.formats.delimited_export import readable
from gfdb.pictures.style import shown

MOST_ROWS, MOST_COLUMNS, WIDEST_CELL, LONGEST_NOTE = 1000, 24, 48, 600
_FOLDERS = re.compile(r'(?<=[" ])[^", ][^",]*/(?=[^",/])')
_QUOTED = re.compile(r"(?:'[^']*')+|(?:\"[^\"]*\")+")
_QUOTED_FOLDERS = re.compile(r"(?<=^.).+/(?=[^/]{2})", re.DOTALL)
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
section { border-top: 1px solid #ccc; margin-top: 2rem; }
h2 { margin-bottom: .2rem; }
p { margin: .3rem 0; }
a { color: #0072b2; }
.quiet, figcaption, caption { color: #555; font-size: 13px; }
.note { border-left: 3px solid #e69f00; padding-left: .6rem; }
.rows { overflow: auto; margin: .8rem 0; }
section .rows { max-height: 24rem; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
caption { text-align: left; white-space: nowrap; }
th, td { padding: .15rem .7rem; text-align: left; white-space: nowrap; }
th { position: sticky; top: 0; background: #fff; box-shadow: inset 0 -1px #888; }
tbody tr:nth-child(even) { background: #f4f4f4; }
.number { text-align: right; }
.pictures { display: flex; flex-wrap: wrap; gap: 1rem; align-items: start; }
figure { margin: 0; max-width: 100%; max-height: 64rem; overflow: auto; }
img { max-width: 100%; zoom: .85; }
@media print { section .rows, figure { max-height: none; } }
"""


@dataclass
class Section:
    """What is known of one table."""

    name: str
    facts: dict[str, Any] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    shown: pa.Table | None = None
    has_figures: bool = False  # or else its first rows are shown
    pictures: list[tuple[str, bytes]] = field(default_factory=list)  # captions and SVG
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return int(self.facts.get("rows", 0))


def page(title: str, sections: Sequence[Section]) -> str:
    overview = [
        [
            f'<a href="#table-{number}">{_text(one.name)}</a>',
            _text(one.facts.get("kind", "unreadable")),
            *([f"{one.rows:,}", _size(one.facts["bytes"])] if one.facts else ["", ""]),
            _text(one.facts.get("operation") or ""),
        ]
        for number, one in enumerate(sections, 1)
    ]
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,">\n<title>{_text(title)}</title>',
        f"<style>{STYLE}</style>\n</head>\n<body>\n<h1>{_text(title)}</h1>",
        f'<p class="quiet">{_counted(len(sections), "table")}, reported by gfdb {__version__}.</p>',
        _grid(
            {"table": False, "kind": False, "rows": True, "size": True, "made by": False}, overview
        ),
        *(line for number, one in enumerate(sections, 1) for line in _section(number, one)),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)


def _section(number: int, section: Section) -> Iterator[str]:
    yield f'<section id="table-{number}">\n<h2>{_text(section.name)}</h2>'
    if facts := section.facts:
        maker = f", made by <b>{_text(facts['operation'])}</b>" if facts["operation"] else ""
        kind = "table" if facts["kind"] == "table" else f"{facts['kind']} table"
        size = f"{_counted(section.rows, 'row')} in {_size(facts['bytes'])}"
        yield f"<p>{kind.capitalize()} of {size}{maker}.</p>"
        details = {"Columns": listing(section.columns, MOST_COLUMNS)}
        details |= {
            name.title(): _pairs(section.origin.get(name), name == "inputs")
            for name in ("inputs", "options")
        }
        for name, text in details.items():
            yield f'<p class="quiet">{name}: {_text(text)}</p>' if text else ""
    yield from (f'<p class="note">{_text(note)}</p>' for note in section.notes)
    if section.shown is not None:
        total = len(section.shown) if section.has_figures else section.rows
        yield _rows(section.shown, "Key figures" if section.has_figures else "Rows", total)
    yield '<div class="pictures">'
    for caption, svg in section.pictures:
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
        yield f"<figure><figcaption>{_text(caption)}</figcaption>"
        yield f'<img alt="{_text(caption)}" src="{source}"></figure>'
    yield "</div>\n</section>"


def _pairs(given: object, are_paths: bool) -> str:
    """The page is made to be passed on, so it names input files without their folders."""
    pairs = []
    for name, value in given.items() if isinstance(given, dict) else ():
        if name == "query":
            value = _QUOTED.sub(lambda quoted: _QUOTED_FOLDERS.sub("", quoted[0]), str(value))
        text = json.dumps(value, ensure_ascii=False)
        if value not in (None, []):
            is_path = are_paths or name in ("source", "sheet", "reference")
            pairs.append(f"{name} = {_FOLDERS.sub('', text) if is_path else text}")
    return ", ".join(pairs)


def _rows(table: pa.Table, caption: str, total: int) -> str:
    if (count := min(len(table), MOST_ROWS)) < total:
        caption += f": the first {count:,} of {total:,}"
    table = table.select(table.column_names[:MOST_COLUMNS]).slice(0, count).combine_chunks()
    is_number = {
        one.name: pa.types.is_integer(one.type) or pa.types.is_floating(one.type)
        for one in table.schema
    }
    columns = [one.to_pylist() for batch in table.to_batches() for one in _readable(batch).columns]
    return _grid(is_number, (map(_cell, row) for row in zip(*columns, strict=True)), caption)


def _readable(batch: pa.RecordBatch) -> pa.RecordBatch:
    try:
        return readable(batch)
    except TableError:  # such as k-mers in another tool's coding
        return batch


def _grid(is_number: dict[str, bool], rows: Iterable[Iterable[str]], caption: str = "") -> str:
    """The cells are HTML already."""
    classes = [' class="number"' * flag for flag in is_number.values()]

    def line(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(classes, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{one}>{cell}</{tag}>" for one, cell in pairs) + "</tr>\n"

    head, body = line("th", map(_text, is_number)), "".join(line("td", row) for row in rows)
    return (
        f'<div class="rows"><table><caption>{caption}</caption>\n'
        f"<thead>{head}</thead>\n<tbody>{body}</tbody></table></div>"
    )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else escape(shown(str(value)[:LONGEST_NOTE], WIDEST_CELL))


def _text(text: object) -> str:
    return escape(shown(text, LONGEST_NOTE))


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _size(size: float) -> str:
    from rich.filesize import decimal

    return decimal(int(size))

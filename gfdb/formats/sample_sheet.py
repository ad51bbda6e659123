"""A sample sheet says which FASTQ files are which sample, lane and mate."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gfdb.core.errors import FormatError, listing, log
from gfdb.core.names import ROW_NAMES
from gfdb.core.paths import S3Path, as_path
from gfdb.formats.files import FASTQ, format_by_suffix, read_text, shown
from gfdb.formats.grid import find_layout
from gfdb.formats.layout import Lane, lane_name, unique_lanes

_HEADINGS = {
    "sample": r"sample(name|id)?",
    "lane": r"lane",
    "first": r"(fastq|fq|file|reads?|r|path|filename)1?|forward",
    "second": r"(fastq|fq|file|reads?|r|path|filename)2|reverse",
}


def lanes_from_sheet(sheet: Path, candidates: Sequence[Path]) -> list[Lane]:
    """Paths are taken from the sheet's folder, or else are matched to the ends of `candidates`."""
    lanes: list[Lane] = []
    used: dict[Path, int] = {}
    by_name = defaultdict(list)
    for file in candidates:
        by_name[file.name].append(file)
    for line, row in _rows(sheet):
        place = f"{shown(sheet)}, line {line}"
        if not row.get("sample") or not row.get("first"):
            raise FormatError(f"{place}: every row needs a sample and a first FASTQ file.")
        names = filter(None, (row["first"], row.get("second")))
        files = tuple(_locate(name, sheet, by_name, place) for name in names)
        for file in files:
            if file.resolve() in used:
                raise FormatError(f"{place}: {shown(file)} is on line {used[file.resolve()]} too.")
            used[file.resolve()] = line
        lanes.append(Lane(row["sample"], row.get("lane") or lane_name(files[0]), files))
    if not lanes:
        raise FormatError(f"{shown(sheet)} lists no samples.")
    if unlisted := [file for file in candidates if file.resolve() not in used]:
        log.warning(f"left out, as the sheet does not list them: {listing(map(shown, unlisted))}")
    return unique_lanes(lanes)


def _locate(name: str, sheet: Path, by_name: dict[str, list[Path]], place: str) -> Path:
    path = as_path(name.replace("\\", "/"))
    is_whole = path.is_absolute() or isinstance(path, S3Path)
    beside = path if is_whole else (sheet.parent / path).absolute()
    matches = [file for file in by_name[path.name] if file.parts[-len(path.parts) :] == path.parts]
    if beside in matches or (not matches and beside.exists()):
        return beside
    if len(matches) > 1:
        raise FormatError(
            f"{place}: {name} could be {listing(map(shown, matches))}; give its folder."
        )
    if not matches and not path.exists():
        raise FormatError(f"{place}: there is no file {name}. Paths start at the sheet's folder.")
    return (matches or [path])[0].absolute()


def _rows(sheet: Path) -> Iterator[tuple[int, dict[str, str]]]:
    text = read_text(sheet)
    layout = find_layout(text, sheet)
    columns = _columns(layout.names[layout.names[0] == ROW_NAMES :])
    if not {"sample", "first"} <= columns.keys():
        raise FormatError(f"{shown(sheet)} has no header with the columns sample and fastq_1.")
    # Row by row, as sheets are typed by hand and leave out their empty last cells.
    reader = csv.reader(io.StringIO(text), delimiter=layout.separator, skipinitialspace=True)
    for cells in _checked(reader, sheet):
        values = {key: cells[at].strip() for key, at in columns.items() if at < len(cells)}
        is_comment = values.get("sample", "").startswith("#") and not values.get("first")
        if reader.line_num <= layout.header_line or not "".join(cells).strip() or is_comment:
            continue
        for at, cell in enumerate(cells):
            if at not in columns.values() and format_by_suffix(Path(cell.strip() or "_")) == FASTQ:
                raise FormatError(
                    f"{shown(sheet)}, line {reader.line_num}: {cell} is in no column that is read. "
                    "Head the columns sample, fastq_1 and fastq_2, and remove any other FASTQ."
                )
        yield reader.line_num, values


def _checked(reader: Any, sheet: Path) -> Iterator[list[str]]:
    try:
        yield from reader
    except csv.Error as error:
        raise FormatError(f"{shown(sheet)}, line {reader.line_num}: {error}.") from None


def _columns(cells: list[str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    return {
        key: at
        for key, pattern in _HEADINGS.items()
        for at in reversed(range(len(plain)))
        if re.fullmatch(pattern, plain[at])
    }

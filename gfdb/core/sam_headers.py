"""The SAM header of a mappings table: the one thing that its rows do not say."""

import re
from collections.abc import Iterable, Mapping

from gfdb.core.errors import TableError, excerpt
from gfdb.core.version import __version__

_SEQUENCE_LINE = re.compile(r"^@SQ(?=.*\tSN:([^\t\n]+))(?=.*\tLN:(\d{1,18})(?!\d))", re.MULTILINE)
_UNFIT_NAME = re.compile(r"^[*=]?$|[\x00-\x1f]")


def header_for(lengths: Mapping[str, int]) -> str:
    """A header for reference sequences of these names and lengths."""
    for name in filter(_UNFIT_NAME.search, lengths):
        raise TableError(f"SAM cannot hold a sequence named {excerpt(name)}. Rename it.")
    sequences = sequence_lines(lengths)
    return f"@HD\tVN:1.6\tSO:unsorted\n{sequences}@PG\tID:gfdb\tPN:gfdb\tVN:{__version__}\n"


def sequence_lengths(header: str) -> dict[str, int]:
    return {name: int(length) for name, length in _SEQUENCE_LINE.findall(header)}


def sequence_lines(lengths: Mapping[str, int]) -> str:
    return "".join(f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in lengths.items())


def header_records(header: str, kind: str) -> list[dict[str, str]]:
    """The fields of each line of a kind, such as `RG`."""
    lines = re.findall(rf"^@{kind}\t(.*)", header, re.MULTILINE)
    return [{field[:2]: field[3:] for field in line.split("\t") if field} for line in lines]


def merge_headers(headers: Iterable[str]) -> str:
    """One header for the records of all. Of two lines with one name or ID, the first is kept."""
    distinct = list(dict.fromkeys(headers))
    if len(distinct) == 1:
        return distinct[0]
    lengths: dict[str, int] = {}
    lines: dict[str, dict[str, str]] = {kind: {} for kind in ("@HD", "@SQ", "@RG", "@PG", "@CO")}
    for header in distinct:
        for name, length in sequence_lengths(header).items():
            if lengths.setdefault(name, length) != length:
                raise TableError(
                    f"sequence {excerpt(name)} has {lengths[name]:,} bases in one SAM header and "
                    f"{length:,} in another. Keep mappings to different references apart."
                )
        for line in filter(None, header.split("\n")):
            named = None if line.startswith("@CO") else re.search(r"\t(SN|ID):[^\t]*", line)
            key = "" if line.startswith("@HD") else named[0] if named else line
            lines.setdefault(line[:3], {}).setdefault(key, line)
    return "".join(f"{line}\n" for own in lines.values() for line in own.values())

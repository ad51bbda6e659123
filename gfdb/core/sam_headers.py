"""The SAM header of a mappings table: the one thing that its rows do not say."""

import re
from collections.abc import Mapping

from gfdb.core.version import __version__

_SEQUENCE_LINE = re.compile(r"^@SQ(?=.*\tSN:([^\t\n]+))(?=.*\tLN:(\d+))", re.MULTILINE)


def header_for(lengths: Mapping[str, int]) -> str:
    """A header for reference sequences of these names and lengths."""
    sequences = "".join(f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in lengths.items())
    return f"@HD\tVN:1.6\tSO:unsorted\n{sequences}@PG\tID:gfdb\tPN:gfdb\tVN:{__version__}\n"


def sequence_lengths(header: str) -> dict[str, int]:
    return {name: int(length) for name, length in _SEQUENCE_LINE.findall(header)}

"""A checksum of a whole Parquet file, as those of its pages leave out their headers and the footer.

It is an entry of the footer, made while that entry is blank. It holds the file's size too, since
pyarrow copies a footer's entries to other files.
"""

import os
import re
from pathlib import Path

from zlib_ng import zlib_ng

from gfdb.core.memory import MEGABYTE

CHECKSUM, BLANK = "gfdb.checksum", "x" * 24


def sealed(tail: bytes | bytearray, size: int, crc: int) -> bytes | bytearray:
    """A file's end with its checksum filled in. `size` and `crc` are of all before it."""
    before, _, after = tail.rpartition(BLANK.encode())
    return before + b"%016x%08x" % (size + len(tail), zlib_ng.crc32(tail, crc)) + after


def is_damaged(path: Path, tail_bytes: int) -> bool:
    """It looks at bytes, since a damaged footer may be read as one without this entry."""
    with path.open("rb") as file:
        size = file.seek(-tail_bytes, os.SEEK_END)
        tail, crc = file.read(), 0
        if not (found := re.search(b"(?s)%016x.{8}" % (size + len(tail)), tail)):
            return False  # another tool's file
        file.seek(0)
        while piece := file.read(min(size - file.tell(), MEGABYTE)):
            crc = zlib_ng.crc32(piece, crc)
    return tail != sealed(tail.replace(found[0], BLANK.encode()), size, crc)

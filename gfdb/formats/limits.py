"""How much a file may ask of its reader. docs/limits.md states these numbers."""

import io
from typing import Any, BinaryIO

from gfdb.core.errors import FormatError

LONGEST_RECORD = 2_000_000_000  # a Parquet page, and so a value, ends at 2 GiB
LONGEST_LINE = 250_000_000  # without a sequence; the names of ten million cells fit
MOST_EXPANSION = 500  # amplicon reads reach 200, and gzip 1,032 on one repeated letter
# So many bytes may come of any file: a chromosome of N expands without bound.
STREAMED_ALLOWANCE, LOADED_ALLOWANCE = 1_000_000_000, 100_000_000
LOADED_COPIES = 5  # of a text that is read whole: as bytes, as a string, and as cells


def size_text(size: int) -> str:
    return f"{size / 1e9:.3g} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def too_long(place: str, what: str, limit: int) -> FormatError:
    return FormatError(f"{place}: {what} is over the {size_text(limit)} limit.")


def check_expansion(plain: int, packed: int, label: str, is_loaded: bool = False) -> None:
    """`plain` bytes have come of the first `packed` bytes of a file."""
    allowance = LOADED_ALLOWANCE if is_loaded else STREAMED_ALLOWANCE
    if plain > allowance + MOST_EXPANSION * packed:
        raise FormatError(
            f"{label} expands past the limit of {size_text(allowance)} plus {MOST_EXPANSION} "
            "times its size. If the data are real, unpack the file first."
        )


def bounded(stream: BinaryIO, raw: BinaryIO, label: str, is_loaded: bool) -> BinaryIO:
    """The decompressed `stream` of the file `raw`, refused once it has grown too far."""
    return stream if stream is raw else io.BufferedReader(_Bounded(stream, raw, label, is_loaded))


class _Bounded(io.RawIOBase):
    def __init__(self, stream: Any, raw: BinaryIO, label: str, is_loaded: bool) -> None:
        self._stream, self._raw, self._label, self._is_loaded = stream, raw, label, is_loaded
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        count: int = self._stream.readinto(room)
        self._size += count
        check_expansion(self._size, self._raw.tell(), self._label, self._is_loaded)
        return count

"""How much a file may ask of its reader. docs/limits.md states these numbers."""

import io
from typing import Any, BinaryIO

from gfdb.core.errors import FormatError

LONGEST_RECORD = 2_000_000_000  # a Parquet page, and so a value, ends at 2 GiB
LEAST_RECORD_LIMIT = 16_000_000  # above the size of every block
LONGEST_LINE = 250_000_000  # without a sequence; the names of five million cells fit
MOST_COLUMNS, MOST_MATRIX_COLUMNS = 100_000, 5_000_000
MOST_UNNAMED = 10_000_000  # rows or columns of an MTX file that have neither a name nor a value
MOST_EXPANSION = 500  # amplicon reads reach 200, and gzip 1,032 on one repeated letter
# So many bytes may come of any file: a chromosome of N expands without bound.
STREAMED_ALLOWANCE, LOADED_ALLOWANCE = 1_000_000_000, 100_000_000
SUSPECT_BYTES = 4_000_000
LOADED_COPIES = 5  # of a text that is read whole: as bytes, as a string, and as cells


def size_text(size: int) -> str:
    return f"{size / 1e9:.3g} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def longest_record() -> int:
    """A record is in memory several times on its way into a table."""
    from gfdb.core.memory import memory_ceiling

    return min(LONGEST_RECORD, max(memory_ceiling() // 4, LEAST_RECORD_LIMIT))


def too_long(place: str, what: str, limit: int) -> FormatError:
    is_by_memory = limit == longest_record() < LONGEST_RECORD
    why = ", a quarter of the memory" * is_by_memory
    return FormatError(f"{place}: {what} is over the {size_text(limit)} limit{why}.")


def too_wide(place: str, limit: int, remedy: str = "") -> FormatError:
    return FormatError(f"{place}: there are more columns than the limit of {limit:,}.{remedy}")


def check_expansion(plain: int, packed: int, label: str, is_loaded: bool = False) -> None:
    """`plain` bytes have come of the first `packed` bytes of a file."""
    allowance = LOADED_ALLOWANCE if is_loaded else STREAMED_ALLOWANCE
    if plain > allowance + MOST_EXPANSION * packed:
        raise FormatError(
            f"{label} expands past the limit of {size_text(allowance)} plus {MOST_EXPANSION} "
            "times its size. If the data are real, store them uncompressed."
        )


def bounded(stream: BinaryIO, raw: BinaryIO, label: str, is_loaded: bool) -> BinaryIO:
    """The decompressed `stream` of the file `raw`, refused once it has grown too far."""
    return stream if stream is raw else io.BufferedReader(_Bounded(stream, raw, label, is_loaded))


class _Bounded(io.RawIOBase):
    def __init__(self, stream: Any, raw: BinaryIO, label: str, is_loaded: bool) -> None:
        self._stream, self._raw, self._label, self._is_loaded = stream, raw, label, is_loaded
        self._size, self._has_looked_ahead = 0, False

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        count = self._read(room)
        if self._is_suspect() and not self._has_looked_ahead:
            self._look_ahead()
        return count

    def _read(self, room: Any) -> int:
        count: int = self._stream.readinto(room)
        self._size += count
        check_expansion(self._size, self._raw.tell(), self._label, self._is_loaded)
        return count

    def _is_suspect(self) -> bool:
        return self._size > SUSPECT_BYTES + MOST_EXPANSION * self._raw.tell()

    def _look_ahead(self) -> None:
        """Reach the limit, if the file does, before any parser spends time and memory on it."""
        place, room = self._size, bytearray(1 << 18)
        while self._is_suspect() and self._read(room):
            pass
        self._stream.seek(place)
        self._size, self._has_looked_ahead = place, True

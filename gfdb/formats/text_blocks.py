"""Reads a text file of any size as blocks of whole lines."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gfdb.core.errors import FormatError
from gfdb.core.memory import MEGABYTE
from gfdb.formats import limits
from gfdb.formats.files import opened, shown

BLOCK_LETTERS = 4 * MEGABYTE


class Lines(NamedTuple):
    """UTF-8 text in which every line ends in a newline."""

    path: Path
    text: bytes
    first_line: int
    file_bytes: int  # how far into the file, as stored, it reaches
    was_unended: bool  # the file stops without a line break

    def place(self, line: int) -> str:
        return f"{shown(self.path)}, line {self.first_line + line}"


def read_lines(
    path: Path, letters: int = BLOCK_LETTERS, has_sequences: bool = False
) -> Iterator[Lines]:
    line, longest = 1, limits.longest_record() if has_sequences else limits.LONGEST_LINE
    with (
        opened(path) as (stream, raw),
        io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape") as file,
    ):
        while text := file.read(letters):
            if (rest := _rest_of_line(file, longest - len(text) + text.rfind("\n") + 1)) is None:
                line += text.count("\n")
                raise limits.too_long(f"{shown(path)}, line {line}", "the line", longest)
            text += rest
            is_unended = not text.endswith("\n")
            try:
                data = (text + "\n" * is_unended).encode()
            except UnicodeEncodeError as error:
                line += text.count("\n", 0, error.start)
                raise FormatError(
                    f"{shown(path)}, line {line}: the text is not UTF-8. Save it as UTF-8."
                ) from None
            yield Lines(path, data, line, raw.tell(), is_unended)
            line += data.count(b"\n")


def _rest_of_line(file: io.TextIOWrapper, room: int) -> str | None:
    """None if it has more than `room` letters. Its pieces are joined only if it does not."""
    pieces = []
    while piece := file.readline(BLOCK_LETTERS):
        pieces.append(piece)
        if (room := room - len(piece.removesuffix("\n"))) < 0:
            return None
        if piece.endswith("\n"):
            break
    return "".join(pieces)

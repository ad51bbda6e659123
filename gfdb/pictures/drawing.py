"""From tables to a figure, and from a figure to a file."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

from gfdb.core.errors import OptionError
from gfdb.core.table import Table
from gfdb.pictures.kinds import Kind
from gfdb.pictures.rows import only_samples
from gfdb.pictures.style import SETTINGS, shown
from gfdb.store.staging import check_file_target, commit_file, staging

DOTS_PER_INCH = 150
# Without a date, the same table gives the same file.
METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_FILE_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "gfdb", "pdf.fonttype": 42}


class Picture(Figure):
    """A figure that shows in a notebook without pyplot."""

    def draw(self, renderer: RendererBase) -> None:
        with matplotlib.rc_context(SETTINGS):  # ticks are made only now
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", 100)


def picture_of(
    kind: Kind, table: Table, sample: Sequence[str] = (), title: str = "", **options: Any
) -> Picture:
    with matplotlib.rc_context(SETTINGS):
        figure = Picture((7.5, 4.2), layout="constrained")
        kind.draw(figure, only_samples(table, sample) if sample else table, **options)
        if title:
            figure.suptitle(shown(title, 200))
    return figure


def rendered(figure: Figure, format: str, dots_per_inch: int = DOTS_PER_INCH) -> bytes:
    with matplotlib.rc_context(_FILE_SETTINGS), io.BytesIO() as file:
        figure.savefig(file, format=format, dpi=dots_per_inch, metadata=METADATA[format])
        return file.getvalue()


def picture_format(target: Path, overwrite: bool) -> str:
    """Asked before anything is drawn, so that a mistake costs no time."""
    format = target.suffix.lower().removeprefix(".")
    if format not in METADATA:
        raise OptionError(f"{target} must end in .png, .svg or .pdf.")
    check_file_target(target, overwrite)
    return format


def write_file(content: bytes, target: Path, overwrite: bool) -> None:
    with staging(target) as stage:
        (stage / "file").write_bytes(content)
        commit_file(stage / "file", target, overwrite)

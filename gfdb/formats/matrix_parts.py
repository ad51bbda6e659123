"""What the readers of matrices are told, and what they give back."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from gfdb.core.errors import FormatError, OptionError, excerpt, listing
from gfdb.core.matrices import Rows


class Reading(NamedTuple):
    """The options of `read_matrix`."""

    rows: Rows = None
    columns: Sequence[str] | None = None
    duplicates: str = "refuse"
    header: bool | None = None
    decimal: str | None = None
    names: str | None = None
    feature_type: str | None = None
    layer: str | None = None

    def only(self, format: str, *options: str) -> None:
        """Refuse the options that mean nothing for a format."""
        given = [name for name, value in self._asdict().items() if value is not None]
        if unused := [name for name in given if name not in ("duplicates", *options)]:
            raise OptionError(f"{listing(unused)} cannot be set for {format} input.")


class Names(NamedTuple):
    """Samples or features as a file lists them; `place` says where one is, for a message."""

    names: pa.Array
    place: Callable[[int], str]


class FileMatrix(NamedTuple):
    """A matrix in its file's order, in which names may repeat."""

    samples: Names
    features: Names
    values: Any  # samples by features, float64: an array, or a `csr_array` in any order
    feature_types: pa.Array | None = None  # of 10x files
    is_in_order: bool = False  # by name already, and with sorted indices


def repeated_cell(label: str, sample: pa.Scalar) -> FormatError:
    return FormatError(f"{label} has two values for one feature of {excerpt(sample.as_py())}.")

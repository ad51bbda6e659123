"""Lines of text from columns."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.schemas import TEXT


def text(value: str | None) -> pa.Scalar:
    return pa.scalar(value, TEXT)


def joined(*pieces: Any, between: str = "", nulls: str = "emit_null") -> pa.Array:
    """Columns and strings end to end. `nulls` may also be `skip`, or `replace` (by nothing)."""
    columns = (text(piece) if isinstance(piece, str) else piece for piece in pieces)
    return pc.binary_join_element_wise(*columns, text(between), null_handling=nulls)

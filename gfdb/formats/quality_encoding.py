"""Old FASTQ files add 64 to their qualities. Tables always hold Phred+33."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_text, row_at
from gfdb.core.errors import FormatError, log
from gfdb.formats.blocks import Block, text_column
from gfdb.formats.files import shown

QualityEncoding = Literal["phred33", "phred64", "solexa"]

_SCORES = np.arange(256) - 64
_AS_PHRED33 = {
    "phred64": (_SCORES + 33).astype(np.uint8),
    # Solexa scores are log-odds.
    "solexa": (np.rint(10 * np.log10(10 ** (_SCORES / 10) + 1)) + 33).astype(np.uint8),
}
_LOWEST = {"phred64": ord("@"), "solexa": ord(";")}


def guess_encoding(blocks: Sequence[Block]) -> QualityEncoding:
    """Phred+64 if a file's first block has nothing below `@`, and tops out at Q32 to Q41."""
    letters = as_text(text_column(blocks, "quality")).data
    if not ord("`") <= letters.max(initial=0) <= ord("i"):
        return "phred33"
    name, lowest = shown(blocks[0].path), letters.min()
    if lowest >= _LOWEST["phred64"]:
        log.warning(f"{name}: converting Phred+64 qualities; quality_encoding=phred33 keeps them.")
        return "phred64"
    if lowest >= _LOWEST["solexa"]:
        log.warning(f"{name}: read as Phred+33; if it is from Solexa, set quality_encoding=solexa.")
    return "phred33"


def as_phred33(quality: pa.Array, encoding: QualityEncoding, blocks: Sequence[Block]) -> pa.Array:
    if encoding not in _AS_PHRED33:
        return quality
    text = as_text(quality)
    if text.data.min(initial=255) < _LOWEST[encoding]:
        position = int((text.data < _LOWEST[encoding]).argmax())
        record, turn = divmod(row_at(text, position), len(blocks))
        raise FormatError(
            f"{blocks[turn].place(record, 3)}: read {blocks[turn].name(record)!r} has the quality "
            f"{chr(text.data[position])!r}, which is too low for {encoding}. If the whole file is "
            "Phred+33, set quality_encoding=phred33."
        )
    return from_text(_AS_PHRED33[encoding][text.data], text.offsets)

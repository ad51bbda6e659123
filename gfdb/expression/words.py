"""Text as a matrix of counts, which behaves much as counts of genes do."""

from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.declaration import operation
from gfdb.core.engine import evaluate, quote_text
from gfdb.core.errors import TableError, listing
from gfdb.core.executor import parallel_map
from gfdb.core.matrices import Matrix, matrix_table
from gfdb.core.names import coded, numbered
from gfdb.core.parameters import Takes
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array

Lines = Annotated[Table, Takes(("lines",))]

LINES_PER_BLOCK = 1 << 12
_WORD = r"[\pL\pN][\pL\pN\pM]*(?:'[\pL\pN][\pL\pN\pM]*)*"


@operation()
def word_counts(lines: Lines, *, ignore_case: bool = True) -> Table:
    """Count the words in each line of a text, as a matrix with the lines as samples.

    A word is a run of letters and digits, with any apostrophes inside it. Lines are named by their
    numbers; in a table, by its column `sample` if it has one, and rows of one name count together.

    Args:
        lines: A text file, whose empty lines are skipped; or a table with a column `text`.
        ignore_case: Whether `Whale` and `whale` are one word.

    Example:
        word_counts(notes)
    """
    from scipy.sparse import csr_array

    if "text" not in lines.columns or lines.schema.field("text").type != TEXT:
        raise TableError(
            f"{lines.label} needs a column text, of text. Its columns are {listing(lines.columns)}."
        )
    is_named = "sample" in lines.columns
    table = lines.require("matrix", "sample").select("sample", "text").collect()
    samples = coded(table["sample"].combine_chunks() if is_named else numbered(len(table)))
    blocks = (
        table["text"].slice(at, LINES_PER_BLOCK) for at in range(0, len(table), LINES_PER_BLOCK)
    )
    parts = list(parallel_map(lambda block: _words(block, ignore_case), blocks))
    if not any(len(words) for _, words in parts):
        raise TableError(f"{lines.label} holds no words.")
    words = coded(pa.concat_arrays([words.dictionary for _, words in parts]))
    starts = np.cumsum([0, *(len(own.dictionary) for _, own in parts)])
    across = [words.codes[at:][own.indices] for at, (_, own) in zip(starts, parts, strict=False)]
    down = np.repeat(samples.codes, np.concatenate([sizes for sizes, _ in parts]))
    shape = len(samples.names), len(words.names)
    counts = csr_array((np.ones(len(down)), (down, np.concatenate(across))), shape)
    return matrix_table(Matrix(samples.names, words.names, counts))


def _words(texts: pa.ChunkedArray, ignore_case: bool) -> tuple[Array, pa.DictionaryArray]:
    """How many words each line has, and all the words."""
    plain = pc.replace_substring(texts.fill_null(""), "\u2019", "'")
    letters = "lower(nfc_normalize(text))" if ignore_case else "nfc_normalize(text)"
    words = evaluate(f"regexp_extract_all({letters}, {quote_text(_WORD)})", {"text": plain})
    return np.asarray(pc.list_value_length(words)), words.flatten().dictionary_encode()

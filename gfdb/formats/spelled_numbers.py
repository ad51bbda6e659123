"""Numbers as spreadsheets spell them: with either decimal mark, and with grouped thousands."""

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.errors import excerpt
from gfdb.core.schemas import TEXT
from gfdb.kernels.arrays import Floats

NUMBER = r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?"
_MISSING = ["", "na", "n/a", "#n/a", "#nv", "<na>", "nan", "null", "none"]
_SPACES = " '\xa0\u202f\u2019"
_MARKS = {"point": (".", f",{_SPACES}"), "comma": (",", f".{_SPACES}")}


class NotNumberError(Exception):
    def __init__(self, at: int, message: str) -> None:
        super().__init__(message)
        self.at = at


def is_missing(cells: pa.Array) -> pa.Array:
    plain = pc.ascii_lower(pc.utf8_trim_whitespace(cells.fill_null("")))
    return pc.is_in(plain, pa.array(_MISSING, TEXT))


def parse_numbers(cells: pa.Array, separator: str, decimal: str | None = None) -> Floats:
    """NaN stands for missing. Without `decimal`, the mark is the one that fits all cells."""
    if decimal == "point" or (not decimal and separator != ";"):
        with contextlib.suppress(pa.ArrowInvalid):
            return _floats(_without_na(cells))
    encoded = cells.dictionary_encode()
    texts = pc.replace_substring(pc.utf8_trim_whitespace(encoded.dictionary), "\u2212", "-")
    texts = pc.if_else(is_missing(texts), None, texts)

    def fault(is_at_fault: pa.Array, message: str) -> NotNumberError:
        first = pc.index(is_at_fault.take(encoded.indices), True).as_py()
        return NotNumberError(first, f"{excerpt(cells[first].as_py())} {message}")

    usual = ["comma", "point"] if separator == ";" else ["point", "comma"]
    unfit = {mark: _unfit(texts, mark) for mark in ([decimal] if decimal else usual)}
    counts = {mark: flags.true_count for mark, flags in unfit.items()}
    mark = min(counts, key=counts.__getitem__)
    if counts[mark]:
        raise fault(unfit[mark], "is not a number. For a missing value, write NA.")
    doubtful = pc.match_substring_regex(texts, "[.,]" if separator == ";" else ",")
    if list(counts.values()) == [0, 0] and separator != "," and doubtful.true_count:
        raise fault(
            doubtful,
            "may be thousands or a fraction. Give read_matrix decimal='point' or decimal='comma'.",
        )
    point, groups = _MARKS[mark]
    plain = pc.replace_substring(pc.replace_substring_regex(texts, f"[{groups}]", ""), point, ".")
    return _floats(plain.cast(pa.float64()).take(encoded.indices))


def _without_na(cells: pa.Array) -> pa.Array:
    is_na = pc.equal(cells, "NA")
    return pc.if_else(is_na, None, cells) if is_na.true_count else cells


def _floats(cells: pa.Array) -> Floats:
    numbers: Floats = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers


def _unfit(texts: pa.Array, mark: str) -> pa.Array:
    point, groups = _MARKS[mark]
    whole = rf"\d+|[1-9]\d?\d?([{groups}]\d\d\d)+"
    number = rf"(?i)^[+-]?((({whole})([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?|inf|infinity)$"
    return pc.invert(pc.match_substring_regex(texts, number))

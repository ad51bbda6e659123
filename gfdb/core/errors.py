"""The one family of errors, and the logger for notices."""

import difflib
import logging
import re
from collections.abc import Iterable

log = logging.getLogger("gfdb")


class GfdbError(Exception):
    """A refusal. Its message names the place, the cause and the remedy."""


class OptionError(GfdbError, ValueError):
    """An argument is missing, unknown or out of range."""


class FormatError(GfdbError, ValueError):
    """A file is not what its format allows."""


class TableError(GfdbError, ValueError):
    """A table lacks a column, or holds a value that the operation cannot use."""


class StoreError(GfdbError):
    """A path cannot be read or written as asked."""


class SqlError(GfdbError):
    """A SQL statement cannot run."""


class ClusterError(GfdbError):
    """The Dask scheduler or its workers cannot do the work."""


class BatchError(GfdbError):
    """Some samples failed; the others were committed."""

    def __init__(self, message: str, failures: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.failures = failures or {}


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    nearest = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0.7)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def listing(items: Iterable[object], most: int = 6) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def excerpt(value: object, most: int = 60) -> str:
    """A value in quotes, cut short, for a message."""
    text = repr(value)
    return text if len(text) <= most else f"{text[:most]}..."


def printable(text: str) -> str:
    """Text for a terminal, to which control characters would be commands."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)

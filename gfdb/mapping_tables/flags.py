"""The bits of SAM's flag, and its tags. The macros in `sql/flags.sql` do the work."""

import functools

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_flags, from_numbers
from gfdb.core.declaration import scalar
from gfdb.core.engine import evaluate
from gfdb.core.schemas import TEXT
from gfdb.kernels.arrays import Flags

_OF_FLAG = {pa.int64(): pa.bool_()}
FLAG_VALUES = 1 << 12


@functools.cache
def _answers(macro: str) -> Flags:
    flags = {"flag": from_numbers(np.arange(FLAG_VALUES))}
    return np.asarray(evaluate(f"{macro}(flag)", flags).to_numpy(zero_copy_only=False))


def _look_up(macro: str, flag: pa.Array) -> pa.Array:
    """A query for each batch would take ten times as long."""
    return from_flags(_answers(macro).take(flag.to_numpy() & FLAG_VALUES - 1))


@scalar(_OF_FLAG, is_macro=True)
def is_paired(flag: pa.Array) -> pa.Array:
    """Whether a read is one of a pair.

    Args:
        flag: A record's flag.

    Example:
        is_paired(99)
    """
    return _look_up("is_paired", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_proper_pair(flag: pa.Array) -> pa.Array:
    """Whether the mapper took a read and its mate for a normal fragment.

    Args:
        flag: A record's flag.

    Example:
        is_proper_pair(99)
    """
    return _look_up("is_proper_pair", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_mapped(flag: pa.Array) -> pa.Array:
    """Whether a read has a place on the reference.

    Args:
        flag: A record's flag.

    Example:
        is_mapped(99)
    """
    return _look_up("is_mapped", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_mate_mapped(flag: pa.Array) -> pa.Array:
    """Whether a read has a mate, and that has a place on the reference.

    Args:
        flag: A record's flag.

    Example:
        is_mate_mapped(99)
    """
    return _look_up("is_mate_mapped", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_reverse(flag: pa.Array) -> pa.Array:
    """Whether a read lies on the reverse strand.

    Args:
        flag: A record's flag.

    Example:
        is_reverse(99)
    """
    return _look_up("is_reverse", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_mate_reverse(flag: pa.Array) -> pa.Array:
    """Whether a read's mate lies on the reverse strand.

    Args:
        flag: A record's flag.

    Example:
        is_mate_reverse(99)
    """
    return _look_up("is_mate_reverse", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_first_mate(flag: pa.Array) -> pa.Array:
    """Whether a read is the first of its pair.

    Args:
        flag: A record's flag.

    Example:
        is_first_mate(99)
    """
    return _look_up("is_first_mate", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_second_mate(flag: pa.Array) -> pa.Array:
    """Whether a read is the second of its pair.

    Args:
        flag: A record's flag.

    Example:
        is_second_mate(99)
    """
    return _look_up("is_second_mate", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_secondary(flag: pa.Array) -> pa.Array:
    """Whether a record is a further place for its read.

    Args:
        flag: A record's flag.

    Example:
        is_secondary(99)
    """
    return _look_up("is_secondary", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_qc_failed(flag: pa.Array) -> pa.Array:
    """Whether a read failed the sequencer's quality checks.

    Args:
        flag: A record's flag.

    Example:
        is_qc_failed(99)
    """
    return _look_up("is_qc_failed", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_duplicate(flag: pa.Array) -> pa.Array:
    """Whether a read is marked as a copy of another.

    Args:
        flag: A record's flag.

    Example:
        is_duplicate(99)
    """
    return _look_up("is_duplicate", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_supplementary(flag: pa.Array) -> pa.Array:
    """Whether a record is a further part of a split read.

    Args:
        flag: A record's flag.

    Example:
        is_supplementary(99)
    """
    return _look_up("is_supplementary", flag)


@scalar(_OF_FLAG, is_macro=True)
def is_primary(flag: pa.Array) -> pa.Array:
    """Whether a record is its read's main one: neither secondary nor supplementary.

    Args:
        flag: A record's flag.

    Example:
        is_primary(99)
    """
    return _look_up("is_primary", flag)


@scalar({TEXT: TEXT}, is_macro=True)
def sam_tag(tags: pa.Array, name: pa.Array) -> pa.Array:
    """The value of one tag as text, or NULL if the record lacks it.

    In SQL, `sam_tag(tags, 'XS')::INT` makes it a number. NM and AS are the columns `edits` and
    `score`.

    Args:
        tags: A record's tags.
        name: The tag's two letters.

    Example:
        sam_tag('XS:i:20', 'XS')
    """
    return evaluate("sam_tag(tags, name)", {"tags": tags, "name": name})

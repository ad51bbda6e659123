"""Sample sheets, labels and clusters, matched to items by name and never by order."""

import re
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.errors import OptionError, TableError, listing, log, suggestion
from gfdb.core.names import (
    ANY_HEADING,
    ROW_NAMES,
    SAMPLE_HEADING,
    coded,
    refuse_repeats,
    shown_names,
)
from gfdb.core.parameters import About, Takes
from gfdb.core.schemas import BLOB, TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats, Ints

Labels = Annotated[
    Table,
    Takes(("clusters",)),
    About("A sample sheet or clusters, matched by name on item, sample or the first column."),
]
Label = Annotated[str, About("The column of the labels to use, if they have several.")] | None

NO_CLASS = -1
_KEYS = ("item", "sample", "feature")
_USUAL_LABELS = ("label", "cluster")
_NUMBERED = re.compile(
    r"(.*[\W_])?(cluster|label|class|group|batch|type|leiden|louvain)(e?s|[\W_]?id)?", re.IGNORECASE
)
_SPELLED_MISSING = ("NA", "N/A", "#N/A")


class Classes(NamedTuple):
    """Item `i` is of the class `names[codes[i]]`; a NULL label has the code `NO_CLASS`."""

    names: pa.Array  # text, in `name_order`; each has at least one item
    codes: Ints

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes[self.codes != NO_CLASS], minlength=len(self.names))

    def indicators(self) -> Floats:
        """Items by classes: 1 where an item is of a class, and else 0."""
        flags: Floats = np.equal.outer(self.codes, np.arange(len(self.names))).astype(np.float64)
        return flags


class Design(NamedTuple):
    """Items by terms, with no intercept. A class's term is named `column=class`."""

    terms: list[str]
    values: Floats


class LabelColumn(NamedTuple):
    """One column of a sheet, in the order of `items`."""

    name: str
    values: pa.Array
    items: pa.Array
    source: str

    @property
    def is_numeric(self) -> bool:
        """Whether it can be taken for quantities. Clusters are numbered, but never are."""
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        return self.name != "cluster" and any(is_kind(self.values.type) for is_kind in kinds)

    @property
    def holds_quantities(self) -> bool:
        """Whole numbers in a column named like `group` or `batch` are classes, unless asked."""
        is_numbered = pa.types.is_integer(self.values.type) and _NUMBERED.fullmatch(self.name)
        return self.is_numeric and not is_numbered

    def complete(self) -> LabelColumn:
        """The column, if every item has a value."""
        if self.values.null_count:
            lacking = shown_names(self.items.filter(self.values.is_null()))
            raise TableError(
                f"{self.source} has no {self.name} for {lacking}. Fill it in, or filter them out."
            )
        return self

    def classes(self, least: int = 0) -> Classes:
        """Each distinct value is a class, of which there must be at `least` so many."""
        names, known = coded(self.values.drop_null().cast(TEXT))
        if len(names) < least:
            raise TableError(
                f"{self.source}: column {self.name} must sort the items into at least {least} "
                f"classes, and has {shown_names(names) or 'none'}."
            )
        codes = np.full(len(self.values), NO_CLASS)
        codes[self.values.is_valid().to_numpy(zero_copy_only=False)] = known
        return Classes(names, codes)

    def numbers(self) -> Floats:
        """The quantities, with NaN for NULL."""
        if not self.is_numeric:
            raise TableError(f"{self.source}: column {self.name} must hold quantities.")
        numbers: Floats = self.values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if np.isinf(numbers).any():
            infinite = shown_names(self.items.filter(pa.array(np.isinf(numbers))))
            raise TableError(f"{self.source}: {self.name} is infinite for {infinite}.")
        return numbers

    def design(self, as_classes: bool = False) -> Design:
        """The quantities, or an indicator for each class but the first."""
        if self.complete().holds_quantities and not as_classes:
            return Design([self.name], self.numbers()[:, None])
        classes = self.classes()
        terms = [f"{self.name}={name}" for name in classes.names.to_pylist()]
        return Design(terms[1:], classes.indicators()[:, 1:])


def load_label(table: Table, items: pa.Array, label: Label = None) -> LabelColumn:
    """The column `label`; by default the only one, or the one named label or cluster."""
    others = _other_columns(table, _key_column(table, items))
    usual = [name for usual in _USUAL_LABELS for name in others if name.lower() == usual]
    if label is None and len(others) > 1 and not usual:
        columns = listing(others, 12)
        raise OptionError(f"{table.label} has the columns {columns}; name one as the option label.")
    return load_labels(table, items, [label or (usual or others)[0]])[0]


def labelled_items(table: Table) -> pa.Array:
    """The names that a table of labels has a row for, in order."""
    key = _usual_keys(table)[0]
    names = _readable(table, key)[key]
    if names.null_count or pa.types.is_nested(names.type):
        raise TableError(f"{table.label}: column {key} must have a name in every row.")
    return coded(names.cast(TEXT).combine_chunks()).names


def load_labels(table: Table, items: pa.Array, columns: Sequence[str] | None) -> list[LabelColumn]:
    """These columns, or all. Every item needs a row; rows of other names are ignored."""
    key = _key_column(table, items)
    chosen = [_column(table, name) for name in columns] if columns else _other_columns(table, key)
    held = _readable(table, *dict.fromkeys([key, *chosen]))
    _refuse_nested(held, table.label)
    held = held.filter(held[key].is_valid())
    if pc.count_distinct(held[key]).as_py() < len(held):  # as in a sheet with a row for each lane
        held = held.group_by(held.column_names, use_threads=False).aggregate([])
    names = _names(held[key], items)
    refuse_repeats(names, table.label, f"{key} whose rows differ", "Keep one row of each.")
    places = pc.index_in(items, names)
    if places.null_count:
        unused = names.filter(pc.invert(pc.is_in(names, items)))
        hint = f" These in its column {key} match nothing: {shown_names(unused)}."
        raise TableError(
            f"{table.label} has no row for {shown_names(items.filter(places.is_null()))}."
            + (hint if len(unused) else " Add them, or filter them out.")
        )
    held = held.take(places)
    return [_tidied(LabelColumn(name, held[name], items, table.label)) for name in chosen]


def own_label(rows: pa.Table, name: str, items: pa.Array, source: str) -> LabelColumn:
    """A column that stands beside its items already."""
    _refuse_nested(rows.select([name]), source)
    return _tidied(LabelColumn(name, rows[name], items, source))


def _refuse_nested(rows: pa.Table, source: str) -> None:
    if nested := [field.name for field in rows.schema if pa.types.is_nested(field.type)]:
        raise TableError(f"{source}: column {nested[0]} must hold text or numbers.")


def load_design(table: Table, items: pa.Array, columns: Sequence[str] | None = None) -> Design:
    """The terms of these columns, or of all, side by side."""
    parts = [column.design() for column in load_labels(table, items, columns)]
    terms = [term for part in parts for term in part.terms]
    return Design(terms, np.hstack([part.values for part in parts]))


def _readable(table: Table, *columns: str) -> pa.Table:
    """Bytes count as text, and so does a column of nothing but NULL."""
    untyped = (field.name for field in table.schema if field.type in (BLOB, pa.null()))
    return table.with_text(*untyped).select(*columns).collect()


def _key_column(table: Table, items: pa.Array) -> str:
    """The usual column of names, unless it has none of the items and another has some.

    A sheet of cells has their donor in `sample`, and R writes row numbers first.
    """
    usual = _usual_keys(table)
    texts = [field.name for field in table.schema if field.type == TEXT]
    for name in dict.fromkeys([*usual, *texts]):
        is_plain = not pa.types.is_nested(table.schema.field(name).type)
        if is_plain and pc.is_in(items, _names(_readable(table, name)[0], items)).true_count:
            return name
    return usual[0]


def _usual_keys(table: Table) -> list[str]:
    if len(table.columns) < 2:
        raise TableError(f"{table.label} needs a column of names, and one of labels.")
    first = table.columns[_has_row_numbers(table)]
    return [*(name for name in _KEYS if name in table.columns), first, table.columns[0]]


def _has_row_numbers(table: Table) -> bool:
    """Whether they stand before both the names and a label."""
    first, second, *others = table.schema
    is_headed = any(one.fullmatch(second.name) for one in (SAMPLE_HEADING, ANY_HEADING))
    is_unheaded = first.name in (ROW_NAMES, "column_1") and pa.types.is_integer(first.type)
    return is_unheaded and bool(others) and (second.type == TEXT or is_headed)


def _names(column: pa.ChunkedArray, items: pa.Array) -> pa.Array:
    """Spaces around a name count only if an item has them too."""
    names = column.cast(TEXT).combine_chunks()
    return pc.if_else(pc.is_in(names, items), names, pc.utf8_trim_whitespace(names))


def _other_columns(table: Table, key: str) -> list[str]:
    return [name for name in table.columns[_has_row_numbers(table) :] if name != key]


def _column(table: Table, name: str) -> str:
    """Letter case matters only where it tells two columns apart, as in SQL."""
    alike = [column for column in table.columns if column.lower() == name.lower()]
    if not alike:
        hint = suggestion(name, table.columns) or f" It has {listing(table.columns, 12)}."
        raise TableError(f"{table.label} has no column {name}.{hint}")
    return name if name in alike else alike[0]


def _tidied(column: LabelColumn) -> LabelColumn:
    """With NULL for what is missing, however it is spelled; and without spaces around text."""
    values = column.values.combine_chunks()
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    elif values.type == TEXT:
        values = pc.utf8_trim_whitespace(values)
        is_spelled = pc.is_in(values, pa.array(_SPELLED_MISSING, TEXT))
        if is_spelled.true_count:
            log.warning(
                f"{column.source}: {values.filter(is_spelled)[0]} in column {column.name} is taken "
                "for missing. If it is a class, rename it."
            )
        values = pc.if_else(pc.or_(is_spelled, pc.equal(values, "")), None, values)
    return column._replace(values=values)

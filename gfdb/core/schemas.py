"""The kinds of table, as the files in `parquet_schemas/` define them."""

import functools
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from gfdb.core.resources import resource_folder

TEXT, BLOB, VIEWS = pa.large_string(), pa.large_binary(), pa.string_view()
KMER_COLUMNS = ("kmer", "stranded_kmer")


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # `text`, `kmer`, or the name of an Arrow type
    storage: str  # one of the ways in `store.row_groups`
    about: str
    nullable: bool = False
    alias: str | None = None
    is_everyday: bool = False  # a word that users' own tables may have for something else
    is_setting: bool = False  # a copy of an option, whose name means nothing in other tables

    @functools.cached_property
    def arrow_type(self) -> pa.DataType:
        """The column's type; for k-mers, that of the short ones."""
        return pa.type_for_alias(
            {"text": "large_string", "kmer": "int64"}.get(self.type, self.type)
        )

    def fits(self, given: pa.DataType) -> bool:
        """Whether values of a type mean the same, however wide they are stored."""
        wanted = self.arrow_type
        return bool(
            given in (wanted, pa.null())
            or (self.type == "kmer" and given == BLOB)
            or (pa.types.is_integer(given) and wanted != TEXT)
            or (pa.types.is_floating(given) and pa.types.is_floating(wanted))
        )


@dataclass(frozen=True)
class Kind:
    name: str
    about: str
    columns: dict[str, Column]
    identified_by: Sequence[str]
    key: Sequence[str] = ()
    sorted_within: Sequence[str] = ()
    sorted_by: Sequence[str] = ()
    rules: Sequence[str] = ()  # SQL conditions that every row meets
    constants: Sequence[str] = ()  # SQL expressions with one value over the whole table

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return pa.schema({name: column.arrow_type for name, column in self.columns.items()})

    def columns_in(self, schema: pa.Schema) -> dict[str, Column]:
        """This kind's columns that a table has, under the names that it has them by."""
        return {
            name: column
            for column in self.columns.values()
            for name in (column.name, column.alias)
            if name and name in schema.names and column.fits(schema.field(name).type)
        }


@functools.cache
def kinds() -> dict[str, Kind]:
    found = {}
    for path in sorted(resource_folder("parquet_schemas").glob("*.toml")):
        fields = tomllib.loads(path.read_text(encoding="utf-8"))
        columns = {name: Column(name, **column) for name, column in fields.pop("columns").items()}
        found[path.stem] = Kind(path.stem, columns=columns, **fields)
    return found


@functools.cache
def known_columns() -> dict[str, Column]:
    """The columns of all kinds by name, but for those of one letter, which may be anything."""
    columns = [column for kind in kinds().values() for column in kind.columns.values()]
    columns = [column for column in columns if not column.is_setting]
    named = {name: column for column in columns for name in (column.name, column.alias)}
    return {name: column for name, column in named.items() if name and len(name) > 1}


@functools.lru_cache
def kind_of(schema: pa.Schema) -> Kind | None:
    """The kind that a table's columns show it to be; of several, the one that explains most."""
    present = {name: kind.columns_in(schema).values() for name, kind in kinds().items()}
    fitting = [
        kind
        for name, kind in kinds().items()
        if set(kind.identified_by) <= {column.name for column in present[name]}
    ]
    return max(fitting, key=lambda kind: len(present[kind.name]), default=None)


def plain_type(given: pa.DataType) -> pa.DataType:
    """The one layout that gfdb keeps each type in: no views, no dictionaries, 64-bit offsets."""
    if pa.types.is_primitive(given):
        return given
    if pa.types.is_dictionary(given):
        return plain_type(given.value_type)
    if given in (pa.string(), VIEWS):
        return TEXT
    if given in (pa.binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(given):
        return BLOB
    if pa.types.is_list(given) or pa.types.is_large_list(given):
        return pa.large_list(plain_type(given.value_type))
    if pa.types.is_struct(given):
        return pa.struct({field.name: plain_type(field.type) for field in given})
    return given


def plain_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, plain_type(field.type)) for field in schema])

"""A table as operations see it: a stream of Arrow batches that can be opened again."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pyarrow as pa

from gfdb.core.columns import repeated
from gfdb.core.errors import TableError, listing
from gfdb.core.executor import limited, parallel_map
from gfdb.core.memory import MEGABYTE
from gfdb.core.parameters import Takes
from gfdb.core.schemas import BLOB, TEXT, VIEWS, kinds, plain_schema

Batches = Iterator[pa.RecordBatch]

BATCH_BYTES = 8 * MEGABYTE  # large enough to hide Python's cost, small enough to share out
COLUMN_BYTES = 1 << 14  # each piece of a column has a cost too, so a wide table gets larger batches
DEFAULT_SAMPLE = "sample"


class Sample(NamedTuple):
    """One sample's rows; `size` is about how many bytes they take where they are."""

    name: str
    table: Table
    size: int
    sources: Mapping[str, tuple[Path, ...]] | None = None  # the text files of each lane
    # Its rows in about so many runs, which part no mates of reads; and the rows of one lane.
    cuts: Callable[[int], list[Table]] | None = None
    lane: Callable[[str], Table] | None = None

    def changed(self, change: Callable[[Table], Table]) -> Sample:
        """With a change that treats each row by itself."""
        cuts, lane = self.cuts, self.lane
        return self._replace(
            table=change(self.table),
            cuts=(lambda count: list(map(change, cuts(count)))) if cuts else None,
            lane=(lambda name: change(lane(name))) if lane else None,
        )


class Recognised(ABC):
    """A scan that its reader may know a quicker way around, so that nothing may wrap it."""

    @abstractmethod
    def __call__(self, columns: list[str]) -> Batches: ...


class Held(Recognised):
    """The scan of a table that is held as arrays, which the next operation takes as they are."""

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many rows they spell out."""


@dataclass(frozen=True)
class Table:
    schema: pa.Schema
    scan: Callable[[list[str]], Iterable[pa.RecordBatch]]  # at least the named columns
    label: str = "the table"
    sam_headers: Mapping[str, str] = field(default_factory=dict)  # of mappings, by sample
    # What the source happens to know, for the fast paths:
    parquet_files: tuple[str, ...] = ()
    samples: Callable[[], list[Sample] | None] = lambda: None
    is_sorted: bool = False  # by construction, in its kind's order and with its key unique
    is_cheap: bool = False  # to read again

    def __post_init__(self) -> None:
        twice = [name for name, count in Counter(self.schema.names).items() if count > 1]
        if twice:
            raise TableError(f"{self.label} has two columns named {twice[0]}; rename one.")

    @classmethod
    def stream(cls, schema: pa.Schema, batches: Callable[[], Iterable[Any]], **known: Any) -> Table:
        return cls(plain_schema(schema), lambda _: batches(), **known)

    @classmethod
    def of(cls, data: Any, schema: pa.Schema | None = None, **known: Any) -> Table:
        """From a dict of columns, or anything else that `pyarrow.table` takes."""
        held = pa.table(data, schema=schema)
        return cls.stream(held.schema, held.to_batches, is_cheap=True, **known)

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def batches(
        self,
        columns: Sequence[str] | None = None,
        keep_views: bool = False,
        keep_dictionaries: bool = False,
    ) -> Batches:
        """Batches of just these columns, in the schema's types, none empty and none huge.

        With `keep_views`, text that the source has as string views, as polars does, stays so. With
        `keep_dictionaries`, so does text that it has as a dictionary, as Parquet does.
        """
        names = self.columns if columns is None else list(columns)
        schema = pa.schema([self.schema.field(name) for name in names])
        scan = self.scan
        if keep_dictionaries:
            scan = getattr(scan, "with_dictionaries", scan)

        def is_kept(has: pa.DataType, usual: pa.DataType) -> bool:
            is_coded = keep_dictionaries and usual == TEXT and pa.types.is_dictionary(has)
            return bool(is_coded or (keep_views and has == VIEWS))

        for batch in scan(names):
            batch = batch.select(names)
            wanted = schema
            if keep_views or keep_dictionaries:
                pairs = zip(batch.schema, schema, strict=True)
                wanted = pa.schema(a if is_kept(a.type, b.type) else b for a, b in pairs)
            if batch.schema != wanted:
                batch = batch.cast(wanted)
            pieces = round(batch.nbytes / max(BATCH_BYTES, len(names) * COLUMN_BYTES)) or 1
            rows = -(-batch.num_rows // pieces) or 1
            for start in range(0, batch.num_rows, rows):
                yield batch.slice(start, rows)

    def collect(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def map(self, schema: pa.Schema, work: Callable[[pa.RecordBatch], pa.RecordBatch]) -> Table:
        """Change each batch, on all threads."""
        mapped = Table.stream(schema, lambda: parallel_map(work, self.batches()), label=self.label)
        return mapped.with_headers(self.sam_headers) if "chrom" in schema.names else mapped

    def with_headers(self, sam_headers: Mapping[str, str], sample: str | None = None) -> Table:
        """The table with these SAM headers; or, if it is one sample, with only that one's."""
        own = {sample: sam_headers[sample]} if sample and sample in sam_headers else sam_headers
        return replace(self, sam_headers=own)

    def on_threads(self, threads: int | None) -> Table:
        """The same table, made with this many threads whoever reads it."""
        if threads is None or isinstance(self.scan, Recognised):
            return self
        return replace(self, scan=lambda columns: limited(self.batches(columns), threads))

    def select(self, *columns: str) -> Table:
        return replace(self, schema=pa.schema([self.schema.field(name) for name in columns]))

    def rename(self, names: Mapping[str, str]) -> Table:
        old = {names.get(name, name): name for name in self.columns}
        schema = pa.schema([(new, self.schema.field(name).type) for new, name in old.items()])

        def scan(columns: list[str]) -> Batches:
            for batch in self.batches([old[name] for name in columns]):
                yield batch.rename_columns(columns)

        return Table(schema, scan, self.label, self.sam_headers, is_cheap=self.is_cheap)

    def require(self, kind: str, *columns: str) -> Table:
        """The table with these columns of `kind` sure to be there, of its types, and not NULL.

        Without a `sample` column, all rows are one sample. Other columns are kept.
        """
        wanted = {name: self._type_for(kind, name) for name in columns}
        never_null = {name for name in columns if not kinds()[kind].columns[name].nullable}
        return self._conformed(wanted, never_null)

    def with_text(self, *columns: str) -> Table:
        """The table with those of these columns that it has as text, whatever their type."""
        wanted = {f.name: TEXT for f in self.schema if f.name in columns and f.type != TEXT}
        return self._conformed(wanted, set()) if wanted else self

    def _conformed(self, wanted: dict[str, pa.DataType], never_null: set[str]) -> Table:
        fields = dict(zip(self.columns, self.schema.types, strict=True)) | wanted

        def scan(names: list[str]) -> Batches:
            present = [name for name in names if name in self.columns]
            for batch in self.batches(present or self.columns[:1]):
                arrays = [
                    self._checked(batch[name], name, fields[name], name in never_null)
                    if name in present
                    else repeated(DEFAULT_SAMPLE, batch.num_rows)
                    for name in names
                ]
                yield pa.record_batch(arrays, names)

        def samples() -> list[Sample] | None:
            known = self.samples()
            return known and [
                sample.changed(lambda one: one._conformed(wanted, never_null)) for sample in known
            ]

        # Files that gfdb sorted itself hold no surprises, and DuckDB can skip most of their rows.
        files = self.parquet_files if self.is_sorted and pa.schema(fields) == self.schema else ()
        return replace(
            self, schema=pa.schema(fields), scan=scan, parquet_files=files, samples=samples
        )

    def _type_for(self, kind: str, name: str) -> pa.DataType:
        column = kinds()[kind].columns[name]
        if name not in self.columns:
            if name == "sample":
                return TEXT
            raise TableError(
                f"{self.label} has no column {name}, as a {kind} table has. "
                f"Its columns are {listing(self.columns, 12)}."
            )
        given = self.schema.field(name).type
        is_label = column.storage != "letters" and pa.types.is_integer(given)
        # Whether fractions are whole shows when they are cast.
        is_number = column.type.startswith(("int", "float")) and (
            pa.types.is_floating(given) or pa.types.is_decimal(given)
        )
        if not (column.fits(given) or is_label or is_number):
            raise TableError(f"{self.label}: column {name} must be {column.type}, not {given}.")
        return given if column.type == "kmer" and given == BLOB else column.arrow_type

    def _checked(self, array: pa.Array, name: str, type: pa.DataType, never_null: bool) -> pa.Array:
        if never_null and array.null_count:
            raise TableError(f"{self.label}: column {name} has NULLs; filter those rows out.")
        try:
            return array if array.type == type else array.cast(type)
        except pa.ArrowInvalid as error:
            raise TableError(f"{self.label}: column {name}: {error}.") from None
        except pa.ArrowNotImplementedError:
            wanted = "text" if type == TEXT else type
            raise TableError(
                f"{self.label}: column {name} must be {wanted}, not {array.type}."
            ) from None


Reads = Annotated[Table, Takes(("reads",))]
Sequences = Annotated[Table, Takes(("sequences",))]
ReadsOrSequences = Annotated[Table, Takes(("reads", "sequences"))]
Queries = Annotated[Table, Takes(("reads", "sequences"), letters=True)]
Alignments = Annotated[Table, Takes(("alignments",))]
Mappings = Annotated[Table, Takes(("mappings",))]
Features = Annotated[Table, Takes(("features",))]
Kmers = Annotated[Table, Takes(("kmers",))]

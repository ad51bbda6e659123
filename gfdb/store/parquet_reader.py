"""Reads Parquet files as one table, a row group per thread, checking page checksums."""

import itertools
import os
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gfdb.core.errors import StoreError, TableError, listing, log
from gfdb.core.executor import parallel_map
from gfdb.core.memory import MEGABYTE
from gfdb.core.paths import S3Path, pinned
from gfdb.core.progress import tracked
from gfdb.core.schemas import TEXT, plain_schema
from gfdb.core.table import BATCH_BYTES, Batches, Sample, Table
from gfdb.store.folder import own_parts
from gfdb.store.provenance import Footer, read_footer

FOOTER_FRAME_BYTES = 8
HUGE_GROUP_BYTES = 128 * MEGABYTE  # other tools write groups that should not be loaded whole


def file_version(path: Path) -> tuple[int, int, int]:
    """What changes when a file is replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class ParquetFile:
    """A file's footer, and the means to read it as it was when that was read."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        with self._reporting():
            self.path = pinned(path)
            self._identity = file_version(self.path)
            with self._opened() as file:
                self.metadata = pq.read_metadata(file)
            self.schema = plain_schema(self.metadata.schema.to_arrow_schema())
        self.footer: Footer = read_footer(self.metadata.metadata, str(path))

    def read(self, group: int, columns: list[str], keep_dictionaries: bool = False) -> Batches:
        described = self.metadata.row_group(group)
        chunks = map(described.column, range(described.num_columns) if keep_dictionaries else ())
        coded = [chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page]
        pieces = max(described.total_byte_size // BATCH_BYTES, 1) if self.is_huge(group) else 1
        with (
            self._reporting(),
            self._opened() as opened,
            pq.ParquetFile(
                opened,
                pre_buffer=False,
                metadata=self.metadata,
                page_checksum_verification=True,
                read_dictionary=coded,
                binary_type=None if coded else pa.large_binary(),  # it would undo dictionaries
            ) as file,
        ):
            rows = described.num_rows // pieces + 1
            yield from file.iter_batches(rows, [group], columns, use_threads=False)

    @property
    def is_sorted(self) -> bool:
        pages = self._identity[1] - self.metadata.serialized_size - FOOTER_FRAME_BYTES
        return bool(self.footer.sorted_bytes == pages)

    def is_huge(self, group: int) -> bool:
        return bool(self.metadata.row_group(group).total_byte_size > HUGE_GROUP_BYTES)

    def sole_sample(self, group: int) -> str | None:
        """The group's sample, if its statistics prove that it has only one."""
        described = self.metadata.row_group(group)
        for chunk in map(described.column, range(described.num_columns)):
            if chunk.path_in_schema == "sample" and (known := chunk.statistics):
                exact = known.has_min_max and known.has_null_count and not known.null_count
                # Writers may cut long values short, but then round the greatest one up.
                return known.min if exact and known.min == known.max else None
        return None

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        is_remote = isinstance(self.path, S3Path)
        with self.path.open("rb", 0) if is_remote else pa.OSFile(os.fsencode(self.path)) as file:
            if file_version(self.path) != self._identity:
                raise FileNotFoundError
            yield file

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise StoreError(
                f"{self.path} was replaced or removed while open; try again."
            ) from None
        except PermissionError:
            raise StoreError(f"{self.path} cannot be read: permission denied.") from None
        except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
            raise StoreError(f"{self.path} is damaged or is not Parquet: {error}") from None


class _Group(NamedTuple):
    file: ParquetFile
    number: int


def read_parquet(paths: Sequence[Path], label: str) -> Table:
    files = [ParquetFile(path) for path in paths]
    schema = files[0].schema
    for file in files:
        if set(file.schema) != set(schema):
            raise TableError(
                f"{label} holds tables with different columns: {files[0].path} has "
                f"{_columns(schema)}, and {file.path} has {_columns(file.schema)}. Name one."
            )
    groups = [
        _Group(file, number)
        for file in files
        for number in range(file.metadata.num_row_groups)
        if file.metadata.row_group(number).num_rows
    ]

    headers = dict(ChainMap(*(file.footer.sam_headers for file in files)))

    def samples() -> list[Sample] | None:
        if "sample" not in schema.names or schema.field("sample").type != TEXT:
            return None
        by_name = defaultdict(list)
        for group in groups:
            if (name := group.file.sole_sample(group.number)) is None:
                return None
            by_name[name].append(group)
        return [
            Sample(
                name, _table(schema, own, label).with_headers(headers, name), sum(map(_size, own))
            )
            for name, own in sorted(by_name.items())
        ]

    # Several files are one sorted table only as the parts of one commit, which share no sample.
    folder = paths[0].parent
    is_commit = {path.name for path in paths} == {part.name for part in own_parts(folder)}
    is_one_table = len(files) == 1 or (is_commit and all(path.parent == folder for path in paths))
    if is_commit and (fault := missing_parts(files)):
        log.warning(f"{label}: {fault}.")
    return replace(
        _table(schema, groups, label),
        sam_headers=headers,
        parquet_files=tuple(str(file.path) for file in files),
        samples=samples,
        is_sorted=is_one_table and all(file.is_sorted for file in files),
    )


def missing_parts(files: Sequence[ParquetFile]) -> str | None:
    expected = max(file.footer.provenance.get("parts", 0) for file in files)
    if len(files) >= expected:
        return None
    return f"a part is missing (failed or removed): {len(files)} of {expected} samples are here"


def _columns(schema: pa.Schema) -> str:
    return listing((f"{field.name} ({field.type})" for field in schema), most=10)


def _size(group: _Group) -> int:
    return int(group.file.metadata.row_group(group.number).total_byte_size)


def _table(schema: pa.Schema, groups: list[_Group], label: str) -> Table:
    return Table(schema, _Scan(groups, label), label, is_cheap=True)


@dataclass(frozen=True)
class _Scan:
    groups: list[_Group]
    label: str

    def __call__(self, columns: list[str], keep_dictionaries: bool = False) -> Batches:
        def read(group: _Group) -> Batches | list[pa.RecordBatch]:
            batches = group.file.read(group.number, columns, keep_dictionaries)
            return batches if group.file.is_huge(group.number) else list(batches)

        loaded = tracked(parallel_map(read, self.groups), f"reading {self.label}", len(self.groups))
        return itertools.chain.from_iterable(loaded)

    def with_dictionaries(self, columns: list[str]) -> Batches:
        return self(columns, keep_dictionaries=True)

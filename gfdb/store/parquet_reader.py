"""Reads Parquet files as one table, a row group per thread, checking page checksums."""

import itertools
import os
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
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

    def __reduce__(self) -> Any:
        """A footer can be large, so another process reads it for itself."""
        return _reopened, (self.path, self._identity)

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

    def bounds(self, group: int, column: str) -> tuple[Any, Any] | None:
        """The group's values lie between these, if its statistics prove it.

        Writers may cut long values short, but then round the greatest one up.
        """
        described = self.metadata.row_group(group)
        for chunk in map(described.column, range(described.num_columns)):
            if chunk.path_in_schema == column and (known := chunk.statistics):
                exact = known.has_min_max and known.has_null_count and not known.null_count
                return (known.min, known.max) if exact else None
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
            raise _overtaken(self.path) from None
        except PermissionError:
            raise StoreError(f"{self.path} cannot be read: permission denied.") from None
        except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
            raise StoreError(f"{self.path} is damaged or is not Parquet: {error}") from None


def _overtaken(path: Path) -> StoreError:
    return StoreError(f"{path} was replaced or removed while open; try again.")


@lru_cache(maxsize=64)
def _reopened(path: Path, identity: tuple[int, int, int]) -> ParquetFile:
    file = ParquetFile(path)
    if file._identity != identity:
        raise _overtaken(path)
    return file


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
            bounds = group.file.bounds(group.number, "sample")
            if not bounds or bounds[0] != bounds[1]:
                return None
            by_name[bounds[0]].append(group)

        def sample(name: str, own: list[_Group]) -> Sample:
            table = replace(_table(schema, own, label), is_sorted=is_sorted)
            cuts, lane = partial(_cuts, table, own), partial(_lane, table, own)
            return Sample(
                name, table.with_headers(headers, name), sum(map(_size, own)), None, cuts, lane
            )

        return [sample(*named) for named in sorted(by_name.items())]

    # Several files are one sorted table only as the parts of one commit, which are in order.
    folder = paths[0].parent
    is_commit = {path.name for path in paths} == {part.name for part in own_parts(folder)}
    is_one_table = len(files) == 1 or (is_commit and all(path.parent == folder for path in paths))
    is_sorted = is_one_table and all(file.is_sorted for file in files)
    if is_commit and (fault := missing_parts(files)):
        log.warning(f"{label}: {fault}.")
    return replace(
        _table(schema, groups, label),
        sam_headers=headers,
        parquet_files=tuple(str(file.path) for file in files),
        samples=samples,
        is_sorted=is_sorted,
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


def _cuts(whole: Table, groups: list[_Group], count: int) -> list[Table]:
    """Runs of row groups. A second mate at the start of one belongs to the run before."""

    def parted_mate(at: int, columns: list[str]) -> list[pa.RecordBatch]:
        if at in (0, len(groups)) or "mate" not in whole.columns:
            return []
        file, number = groups[at]
        is_second = next(file.read(number, ["mate"]))[0][0].as_py() == 2
        return [next(file.read(number, columns))[:1]] if is_second else []

    def scan(start: int, stop: int, columns: list[str]) -> Batches:
        batches = _Scan(groups[start:stop], whole.label)(columns)
        yield next(batches)[len(parted_mate(start, ["mate"])) :]
        yield from batches
        yield from parted_mate(stop, columns)

    stops = sorted({len(groups) * share // count for share in range(count + 1)})
    return [replace(whole, scan=partial(scan, *run)) for run in itertools.pairwise(stops)]


def _lane(whole: Table, groups: list[_Group], name: str) -> Table:
    def may_hold(group: _Group) -> bool:
        bounds = group.file.bounds(group.number, "lane")
        return not bounds or not isinstance(bounds[0], str) or bounds[0] <= name <= bounds[1]

    def scan(columns: list[str]) -> Batches:
        import pyarrow.compute as pc

        likely = _Scan(list(filter(may_hold, groups)), whole.label)
        for batch in likely(list({*columns, "lane"})):
            yield batch.filter(pc.equal(batch["lane"].cast(TEXT), pa.scalar(name, TEXT)))

    return replace(whole, scan=scan)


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

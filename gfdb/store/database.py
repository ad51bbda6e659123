"""A database is a folder of tables. It has no catalog: the file names are the table names."""

import os
from pathlib import Path

from gfdb.core.errors import StoreError, listing, suggestion
from gfdb.core.paths import LONGEST_NAME, as_path, pinned
from gfdb.core.table import Table
from gfdb.store.folder import drop_table, own_parts
from gfdb.store.parquet_reader import file_version, read_parquet
from gfdb.store.provenance import Provenance
from gfdb.store.tables import store_table, table_files


class TableFolder:
    """Names are matched without regard to case, as SQL matches them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path).absolute()
        self._opened: dict[Path, tuple[object, Table]] = {}  # footers are slow to read again
        if self.path.is_file() or own_parts(self.path):
            raise StoreError(f"{path} is not a folder of tables; did you mean {self.path.parent}?")

    def locations(self) -> dict[str, list[Path]]:
        """Where each name is stored. More than one place is a clash."""
        found: dict[str, list[Path]] = {}
        spellings: dict[str, str] = {}
        for path in sorted(self.path.glob("[!.]*")):
            if any(path.glob("[!._]*.parquet")) if path.is_dir() else path.suffix == ".parquet":
                name = path.name.removesuffix(".parquet")
                found.setdefault(spellings.setdefault(name.lower(), name), []).append(path)
        return found

    def find(self, name: str) -> Path | None:
        for known, places in self.locations().items():
            if known.lower() == name.lower():
                if len(places) > 1:
                    raise StoreError(f"{listing(places)} have one table name; rename one of them.")
                return places[0]
        return None

    def locate(self, name: str) -> Path:
        if place := self.find(name):
            return place
        if not self.path.is_dir():
            raise StoreError(f"there is no table {name}: the folder {self.path} does not exist.")
        known = self.locations()
        hint = suggestion(name, known) or f" It has {listing(known, 12) or 'no tables'}."
        raise StoreError(f"{self.path} has no table {name}.{hint}")

    def open(self, name: str) -> Table:
        place = self.locate(name)
        files = table_files(place)
        try:
            files = list(map(pinned, files))
            versions = [(file, file_version(file)) for file in files]
        except OSError:
            versions = []  # reading says what is wrong
        known = self._opened.get(place)
        if not known or known[0] != versions:
            known = self._opened[place] = versions, read_parquet(files, str(place))
        return known[1]

    def check_free(self, name: str, overwrite: bool) -> Path:
        """Where a table of this name would be written, if it may be."""
        unsafe = not name or name.startswith(".") or name.lower().endswith((".parquet", ".pq"))
        if (
            unsafe
            or "/" in name
            or "\\" in name
            or not name.isprintable()
            or len(name.encode()) > LONGEST_NAME
        ):
            raise StoreError(f"{name!r} cannot name a table, as it is no plain name for a folder.")
        place = self.find(name)
        if place and not overwrite:
            raise StoreError(f"table {name} exists already. Use CREATE OR REPLACE to replace it.")
        return self._own(place) if place else self.path / name

    def write(self, name: str, table: Table, provenance: Provenance, overwrite: bool) -> None:
        store_table(table, self.check_free(name, overwrite), provenance, overwrite)

    def drop(self, name: str) -> None:
        place = self._own(self.locate(name))
        drop_table(place) if place.is_dir() else place.unlink()

    @staticmethod
    def _own(place: Path) -> Path:
        if place.is_dir() and not own_parts(place):
            raise StoreError(
                f"{place} was written by another tool; gfdb removes only its own parts."
            )
        return place

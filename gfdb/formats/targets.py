"""What `-o` says: the suffix picks the format, and `{column}` splits the table."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gfdb.core.errors import OptionError, StoreError, listing
from gfdb.core.paths import as_path, is_address, matching
from gfdb.formats.files import (
    BAM,
    COMPRESSIONS,
    CRAM,
    FORMATS,
    H5AD,
    HDF5,
    PARQUET,
    Format,
    format_by_suffix,
    stem,
)
from gfdb.store.samples import Key
from gfdb.store.staging import check_file_target
from gfdb.store.tables import check_target

_FIELD = re.compile(r"\{(\w+)\}")
_UNSAFE = re.compile(r"[/\\%\x00-\x1f\x7f-\x9f]|^[.~]")


class Target(NamedTuple):
    """An output path, which may have `{column}` fields."""

    template: str
    folder: str = ""  # where a relative path starts, if not in the working folder

    @property
    def path(self) -> Path:
        return self._path(self.template)

    def _path(self, text: str) -> Path:
        return as_path(text) if is_address(text) else self.folder / as_path(text)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(_FIELD.findall(self.template)))

    @property
    def format(self) -> Format:
        if self.path.is_dir() or self.template.endswith("/"):
            return PARQUET
        known = format_by_suffix(self.path)
        is_compressed = self.path.suffix.lower() in COMPRESSIONS
        has_suffix = is_compressed or re.fullmatch(r"\.[a-zA-Z]+|\.h5ad", self.path.suffix)
        if (known == PARQUET and is_compressed) or (has_suffix and not known):
            suffixes = listing(
                (format.suffixes[0] for format in FORMATS if format not in (CRAM, HDF5)), most=30
            )
            raise OptionError(
                f"cannot tell what to write to {self.template}. Use one of {suffixes}, "
                "or end the name with / for a folder of parts."
            )
        if known == CRAM or (known == BAM and is_compressed):
            raise OptionError(f"gfdb cannot write {self.template}. Use .bam, .sam or .sam.gz.")
        if known == HDF5 or (known == H5AD and is_compressed):
            raise OptionError(f"gfdb cannot write {self.template}. Use .h5ad, .mtx or .mtx.gz.")
        return known or PARQUET

    def filled(self, key: Key) -> Path:
        """The path for some values of the columns. No value can reach another folder."""
        values = {
            name: _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", str(value)) or "%00"
            for name, value in zip(self.columns, key, strict=True)
        }
        return self._path(_FIELD.sub(lambda match: values[match[1]], self.template))

    def paths(self, keys: Sequence[Key]) -> list[Path]:
        """A path of its own for each key."""
        paths: dict[Path, Key] = {}
        for key in keys:
            if (other := paths.setdefault(self.filled(key), key)) != key:
                raise StoreError(f"{other} and {key} would both be written to {self.filled(key)}.")
        return list(paths)

    @property
    def anchor(self) -> Path:
        """A path in the deepest folder that holds all of the output."""
        return as_path(_FIELD.split(str(self.path))[0] + "x") if self.columns else self.path

    def existing(self) -> list[Path]:
        """The paths that any values of the columns could have made."""
        return matching(as_path("*".join(map(glob.escape, _FIELD.split(str(self.path))[::2]))))

    def beside(self, result: str) -> Target:
        """Where a further result goes: `pca.parquet` gives `pca_loadings.parquet`."""
        name = self.path.name
        base = stem(self.path) if format_by_suffix(self.path) else name
        suffix = ".tsv" if self.format.kind else name.removeprefix(base)
        return Target(str(self.path.with_name(f"{base}_{result}{suffix}")))

    def check(self, overwrite: bool) -> None:
        """Refuse now what would be refused after the work."""
        check = check_target if self.format == PARQUET else check_file_target
        if self.template in ("", "-"):
            raise OptionError(
                "the output needs a path; without -o, a table goes to standard output."
            )
        if not self.columns:
            check(self.path, overwrite)

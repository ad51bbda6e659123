"""Paths on this machine and in S3, behind the interface of `pathlib.Path`."""

import fnmatch
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PosixPath
from types import SimpleNamespace
from typing import Any

from gfdb.core.errors import StoreError, excerpt

_ADDRESS = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://([^/]*)")
_BUCKET = re.compile(r"[\w.-]+", re.ASCII)
_WITH_SECRET = re.compile(r"(?is)s3://([^/]*@|[^/]*:.*@|.*\?[\w-]+=)")  # a key may hold slashes
_ONLY_A_KEY = (
    "an S3 address is s3://BUCKET/KEY and no more. Keys and the endpoint go in the usual "
    "AWS settings, such as AWS_PROFILE and AWS_ENDPOINT_URL."
)
READ_AHEAD_BYTES = 8 << 20
LONGEST_NAME, LONGEST_PATH = 255, 4000  # bytes


def is_address(text: str) -> bool:
    return bool(_ADDRESS.match(text))


def as_path(text: str | os.PathLike[str]) -> Path:
    """What a user's text names. No message repeats an address, which may hold a password."""
    address = _ADDRESS.match(os.fspath(text))
    if not address or isinstance(text, S3Path):
        return text if isinstance(text, S3Path) else _local(os.fspath(text))
    if address[1].lower() != "s3":
        raise StoreError(f"gfdb cannot open {address[1]}:// addresses, only paths and s3://.")
    check_no_secret(address.string)
    if not _BUCKET.fullmatch(address[2]):
        raise StoreError(_ONLY_A_KEY)
    return S3Path(f"s3://{address.string[address.start(2) :]}")


def check_no_secret(text: str) -> None:
    if _WITH_SECRET.match(text):
        raise StoreError(_ONLY_A_KEY)


def _local(text: str) -> Path:
    data = text.encode(errors="replace")
    if "\0" in text or len(data) > LONGEST_PATH or max(map(len, data.split(b"/"))) > LONGEST_NAME:
        raise StoreError(
            f"{excerpt(text)} cannot be a path: a file's name has at most {LONGEST_NAME} bytes, "
            "and no NUL."
        )
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib raises for an unknown user)


def storage() -> Any:
    """S3 as an fsspec file system."""
    try:
        from gfdb.core.s3 import Storage
    except ImportError:
        raise StoreError("s3:// needs the extra s3: pip install 'gfdb[s3]'.") from None
    return Storage.usual()


class S3Path(PosixPath):
    """An object, or the prefix of some. Folders are neither made nor removed.

    One that came from a listing or from `pinned` is that version of the object: asking for its size
    costs no request, and it cannot be read once it is replaced.
    """

    _listed: dict[str, Any] | None = None

    def __str__(self) -> str:
        return re.sub(r"^s3:/?", "s3://", super().__str__())

    def __reduce__(self) -> Any:
        return S3Path, (str(self),), {"_listed": self._listed}

    @classmethod
    def _of(cls, entry: dict[str, Any]) -> S3Path:
        path = cls(f"s3://{entry['name']}")
        path._listed = entry
        return path

    def pinned(self) -> S3Path:
        return self if self._listed else self._of(storage().info(str(self)))

    def stat(self, **_: Any) -> Any:
        entry = self.pinned()._listed or {}
        changed = int(entry["LastModified"].timestamp()) * 10**9 if "LastModified" in entry else 0
        return SimpleNamespace(st_size=entry["size"], st_mtime_ns=changed, st_ino=entry.get("ETag"))

    def _type(self) -> str | None:
        with suppress(FileNotFoundError):
            return str((self.pinned()._listed or {})["type"])
        return None

    def exists(self, **_: Any) -> bool:
        return self._type() is not None

    def is_dir(self, **_: Any) -> bool:
        return self._type() == "directory"

    def is_file(self, **_: Any) -> bool:
        return self._type() == "file"

    def iterdir(self) -> Any:
        # Some tools mark a folder by an empty object of its name.
        return filter(self.__ne__, map(self._of, storage().ls(str(self), detail=True)))

    def glob(self, pattern: Any, **_: Any) -> Any:
        first, _, rest = pattern.partition("/")
        for child in self.iterdir():
            if fnmatch.fnmatchcase(child.name, first):
                yield from child.glob(rest) if rest else [child]

    def descendants(self) -> Iterator[S3Path]:
        entries = storage().find(str(self), detail=True)
        return (self._of(entry) for name, entry in entries.items() if not name.endswith("/"))

    def matches(self) -> list[Path]:
        """What this names as a pattern with wildcards."""
        return list(map(self._of, storage().glob(str(self), detail=True).values()))

    def open(self, mode: str = "rb", buffering: int = -1, *_: Any, **__: Any) -> Any:
        assert mode == "rb", "objects are written whole, from staged files"
        entry = self.pinned()._listed or {}  # its name may have `//`, which a path drops
        cache = "readahead" if buffering else "none"
        file = storage().open(
            entry["name"], size=entry["size"], block_size=READ_AHEAD_BYTES, cache_type=cache
        )
        file.read_kw = {"IfMatch": entry.get("ETag")}
        return file

    def unlink(self, missing_ok: bool = False) -> None:
        storage().rm_file(str(self))

    def _itself(self, *_: Any, **__: Any) -> S3Path:
        return self

    def _nothing(self, *_: Any, **__: Any) -> None:
        pass

    absolute = resolve = expanduser = _itself
    mkdir = rmdir = _nothing


def matching(pattern: Path) -> list[Path]:
    """The files and folders that a pattern with wildcards names, in order."""
    import glob

    if isinstance(pattern, S3Path):
        return sorted(pattern.matches())
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def pinned(path: Path) -> Path:
    return path.pinned() if isinstance(path, S3Path) else path.absolute()


def names_in(folder: Path) -> list[str]:
    """Nothing for a file, or for a folder that is missing."""
    if isinstance(folder, S3Path):
        return [path.name for path in folder.iterdir()]
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(folder)  # noqa: PTH208 (paths are slow to make)
    return []

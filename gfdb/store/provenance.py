"""What a Parquet footer says about its table, and where the table came from."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gfdb.core.errors import StoreError
from gfdb.core.schemas import kind_of
from gfdb.core.table import Table
from gfdb.core.version import FORMAT_VERSION, __version__

# In an address in a query: a user and password, and what follows `?`, where signatures go.
_SECRET = re.compile(r"""(?<=\w)(://)(?:[^\s'"\\/]*@)?([^\s'"\\?]*)(?:\?[\w-]+=[^\s'"\\]*)?""")


@dataclass(frozen=True)
class Provenance:
    operation: str
    options: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    gfdb_version: str = __version__
    # For a part that holds one converted sample: its files, and how many such parts should exist.
    files: Sequence[Mapping[str, str]] | None = None
    parts: int | None = None


class Footer(NamedTuple):
    """All fields are empty for a file that another tool wrote."""

    kind: str | None
    format_version: int | None
    sorted_bytes: int  # see `footer_entries`
    provenance: dict[str, Any]
    sam_headers: dict[str, str]


def footer_entries(table: Table, provenance: Provenance, size: int) -> dict[str, str]:
    """`size` is that of the file's pages. It ties the claim of order to these very pages, since
    pyarrow copies a footer's entries to a file of other rows.
    """
    kind = kind_of(table.schema)
    facts = {name: value for name, value in vars(provenance).items() if value is not None}
    entries = {
        "gfdb.kind": kind.name if kind else "table",
        "gfdb.format_version": str(FORMAT_VERSION),
        "gfdb.sorted_bytes": str(size * table.is_sorted),
        "gfdb.provenance": _SECRET.sub(r"\1\2", json.dumps(facts, default=str)),
    }
    samples_by_header = defaultdict(list)  # a header can be long, and is mostly shared
    for sample, header in table.sam_headers.items():
        samples_by_header[header].append(sample)
    if samples_by_header:
        entries["gfdb.sam_headers"] = json.dumps(samples_by_header)
    return entries


def read_footer(entries: Mapping[bytes, bytes] | None, path: str) -> Footer:
    if not entries or b"gfdb.format_version" not in entries:
        return Footer(None, None, 0, {}, {})
    try:
        version = int(entries[b"gfdb.format_version"])
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{path} has format version {version}, and this gfdb reads up to version "
                f"{FORMAT_VERSION}. Upgrade gfdb."
            )
        provenance = dict(json.loads(entries[b"gfdb.provenance"]))
        headers = dict(json.loads(entries.get(b"gfdb.sam_headers", b"{}")))
        _check_types(provenance, headers)
        return Footer(
            entries[b"gfdb.kind"].decode(),
            version,
            int(entries[b"gfdb.sorted_bytes"]),
            provenance,
            {sample: header for header, samples in headers.items() for sample in samples},
        )
    except KeyError, TypeError, ValueError, RecursionError:
        raise StoreError(f"{path} has a damaged footer; write the table again.") from None


def _check_types(provenance: dict[str, Any], headers: dict[str, Any]) -> None:
    """Raises TypeError, KeyError or ValueError unless all is of the type that gfdb writes."""
    files = provenance.get("files", [])
    wanted = [
        (dict, provenance["options"]),
        (int, provenance.get("parts", 0)),
        *((list, value) for value in (files, *headers.values())),
        *((str, file[key]) for file in files for key in ("path", "version")),
    ]
    if not all(isinstance(value, kind) for kind, value in wanted):
        raise TypeError
    texts = [provenance["operation"], *headers, *itertools.chain(*headers.values())]
    "".join(texts).encode()  # JSON can hold halves of characters

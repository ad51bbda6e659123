"""What a stored table's footers say of it, without reading its rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gfdb.core.schemas import kind_of
from gfdb.store.parquet_reader import ParquetFile


def summary_of(paths: Sequence[Path]) -> dict[str, Any]:
    files = [ParquetFile(path) for path in paths]
    kind = kind_of(files[0].schema)
    return {
        "kind": kind.name if kind else "table",
        "rows": sum(file.metadata.num_rows for file in files),
        "bytes": sum(path.stat().st_size for path in paths),
        "operation": files[0].footer.provenance.get("operation"),
    }

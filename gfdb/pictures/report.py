"""What the report says of each table of a database."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from gfdb.core.engine import query_rows
from gfdb.core.errors import GfdbError, StoreError, log
from gfdb.core.names import name_order
from gfdb.core.progress import tracked
from gfdb.core.table import Sample, Table
from gfdb.pictures.drawing import picture_of, rendered
from gfdb.pictures.key_figures import key_figures
from gfdb.pictures.kinds import KINDS, subject_of
from gfdb.pictures.page import Section
from gfdb.pictures.rows import Rows, of_samples, sample_sql
from gfdb.store.database import TableFolder
from gfdb.store.parquet_reader import ParquetFile
from gfdb.store.summary import summary_of
from gfdb.store.tables import table_files

FIRST_ROWS = 8  # of a table that has no key figures
READS_SHARE = 10  # a short read takes about as long as so many other rows
SHORT_READ_BYTES = 150  # as stored, at most; a longer read counts as several
LEAST_READS = 1000  # of each sample
# Where the usual picture alone is not the best choice.
PICTURES = {
    "reads": ("quality", "lengths"),
    "mappings": ("depth", "inserts"),
    "edges": ("network", "degrees"),
    "figures": (),
    "wide": (),
}
# Other tables of the database that a picture may show too: its option, and what they hold.
OVERLAYS = {"labels": "clusters", "features": "features", "variants": "variants"}


def sections_of(folder: TableFolder, max_rows: int) -> list[Section]:
    sections = [Section(name) for name in folder.locations()]
    if not sections:
        raise StoreError(f"{folder.path} holds no tables.")
    tables = {}
    for section in sections:
        with _noting(section, "It cannot be read"):
            files = table_files(folder.locate(section.name))
            section.facts = summary_of(files)
            section.origin = ParquetFile(files[0]).footer.provenance
            tables[section.name] = replace(folder.open(section.name), label=section.name)
            section.columns = tables[section.name].columns
    small = {
        s.name: tables[s.name] for s in sections if 0 < s.rows <= max_rows and s.name in tables
    }
    for section in tracked(sections, "drawing", len(sections)):
        if section.name in tables and section.rows:
            with _noting(section, "It cannot be summed up"):
                _fill(section, tables[section.name], small, max_rows)
        section.notes = [note.replace(f"{folder.path}/", "") for note in section.notes]
    return sections


@contextmanager
def _noting(section: Section, complaint: str) -> Iterator[None]:
    """Whatever is wrong with one table or picture, the page still shows the rest."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, GfdbError) else repr(error)
        section.notes.append(f"{complaint}: {cause}")
        if not isinstance(error, GfdbError) or isinstance(error, StoreError):
            log.warning(f"{section.name}: {cause}")


def _holds(table: Table) -> str:
    is_features = {"chrom", "start", "stop", "type"} <= set(table.columns)
    return "features" if is_features and not subject_of(table).kinds else subject_of(table).name


def _fill(section: Section, whole: Table, others: Mapping[str, Table], max_rows: int) -> None:
    table, figures = _affordable(section, whole, max_rows), None
    if table and _holds(table) == "kmers":
        from gfdb.kmer_tables.spectrum import kmer_spectrum

        table = Table.of(kmer_spectrum(table).collect(), label=table.label)
    if table:
        with _noting(section, "It has no key figures"):
            found = whole if _holds(table) == "figures" else key_figures(_holds(table), table)
            figures = found.collect() if found else None
    if figures is None:
        section.shown = _first_rows(whole, FIRST_ROWS)
    else:
        if table and _holds(table) == "reads" and table is not whole:
            figures = _with_all_reads(figures, whole)
        if "sample" in figures.column_names:
            figures = figures.take(name_order(Rows(Table.of(figures), "sample").text("sample")))
        section.shown, section.has_figures = figures, True
    if table is None:
        return
    subject = subject_of(table)
    with _noting(section, "Its samples cannot be compared"):
        if subject.name == "matrix":
            from gfdb.expression.summaries import matrix_stats

            figures = matrix_stats(table).select("sample", "total", "detected").collect()
        if figures is not None and "sample" in figures.column_names and len(figures) > 2:
            section.pictures.append(_drawn(Table.of(figures), "samples", {}))
    for kind in PICTURES.get(subject.name, subject.kinds[:1]):
        with _noting(section, f"It has no picture {kind}"):
            section.pictures.append(_with_overlays(table, kind, others))


def _with_all_reads(figures: pa.Table, whole: Table) -> pa.Table:
    """The figures of some reads, with the counts of all; their bases are not known."""
    sizes = _sample_sizes(whole)
    counts = [sizes.get(name, sizes.get("")) for name in figures["sample"].to_pylist()]
    return figures.drop_columns(["reads", "bases"]).add_column(1, "all_reads", pa.array(counts))


def _sample_sizes(table: Table) -> dict[str, int]:
    sql = f"SELECT {sample_sql(table)}, count(*) AS size FROM given GROUP BY ALL"
    return {row["sample"]: row["size"] for row in query_rows(sql, given=table)}


def _first_rows(table: Table, count: int) -> pa.Table:
    batches = []
    for batch in table.batches():
        batches.append(batch.slice(0, count))
        if (count := count - len(batch)) <= 0:
            break
    return pa.Table.from_batches(batches, table.schema)


def _affordable(section: Section, table: Table, max_rows: int) -> Table | None:
    """As much of a table as is to be read. The section is told what that leaves out."""
    are_reads = _holds(table) == "reads"
    length = max(section.facts["bytes"] // section.rows // SHORT_READ_BYTES, 1)
    if section.rows <= (most := max_rows // (READS_SHARE * length if are_reads else 1)):
        return table
    samples = table.samples() if _holds(table) != "matrix" else None
    if are_reads:
        each = max(most // len(samples or [table]), LEAST_READS // length, 1)
        whose = "each sample" if samples else "the table"
        section.notes.append(f"Figures and pictures are of the first {each:,} reads of {whose}.")
        if not samples:
            return Table.of(_first_rows(table, each), label=table.label)
        heads = [Table.of(_first_rows(one.table, each), label=table.label) for one in samples]
        return of_samples(
            table, [Sample(s.name, t, 0) for s, t in zip(samples, heads, strict=True)]
        )
    kept = []
    if samples:
        sizes = _sample_sizes(table)
        totals = itertools.accumulate(sizes[one.name] for one in samples)
        kept = [one for one, total in zip(samples, totals, strict=True) if total <= max_rows]
    if samples and kept:
        left = f"Figures and pictures are of the first {len(kept):,} of {len(samples):,} samples"
    else:
        left = "It has no figures or pictures"
    section.notes.append(f"{left}, as it has over {max_rows:,} rows. Raise max_rows for all.")
    return of_samples(table, kept) if kept else None


def _with_overlays(table: Table, kind: str, others: Mapping[str, Table]) -> tuple[str, bytes]:
    """With the database's clusters, features or variants, where their names match the table's."""
    fitting = {
        option: [one for one in others.values() if _holds(one) == held and one.label != table.label]
        for option, held in OVERLAYS.items()
        if option in KINDS[kind].options
    }
    tries = [{"labels": one} for one in fitting.pop("labels", [])]
    if kind not in ("embedding", "network", "tree") or "cluster" in table.columns:
        tries = []
    if only := {option: found[0] for option, found in fitting.items() if len(found) == 1}:
        tries.append(only)
    for overlays in tries:
        with suppress(GfdbError):
            return _drawn(table, kind, overlays)
    return _drawn(table, kind, {})


def _drawn(table: Table, kind: str, overlays: Mapping[str, Any]) -> tuple[str, bytes]:
    chosen = KINDS[kind]
    names = " and ".join(one.label for one in overlays.values())
    caption = chosen.about + f"; with the table{'s' * (len(overlays) > 1)} {names}" * bool(names)
    return caption, rendered(picture_of(chosen, table, **overlays), "svg")

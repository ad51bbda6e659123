"""Finding the reads and pairs that are copies of one molecule."""

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, replace_column
from gfdb.core.declaration import operation
from gfdb.core.executor import for_each, parallel_map
from gfdb.core.table import Batches, Mappings, Table
from gfdb.kernels import sam_flags
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.mapping_tables.cigars import clipped_lengths
from gfdb.kernels.mapping_tables.fields import quality_sums
from gfdb.kernels.mapping_tables.fragments import KEY
from gfdb.mapping_tables.rows import (
    cigars_of,
    fragment_keys,
    hash_text,
    integers,
    mix,
    numbered,
    per_text,
)
from gfdb.mapping_tables.shuffle import ByFragment
from gfdb.store.spill import rereadable

LEAST_SCORED_QUALITY = 15
NOT_AN_END = (
    sam_flags.UNMAPPED | sam_flags.SECONDARY | sam_flags.SUPPLEMENTARY | sam_flags.QC_FAILED
)
_OPTIONAL = ("sample", "lane", "quality", "mate_start")
# A mapped read: the key is its molecule, and `starts` the sum of its own start and its mate's.
_END = np.dtype([KEY, *((name, np.int64) for name in ("row", "mate", "starts", "place", "score"))])
# A molecule: the key is the lower of its places. A pair also leaves a mark at the other one.
_MOLECULE = np.dtype([KEY, *((name, np.int64) for name in ("molecule", "kind", "other", "score"))])
SINGLE, PAIR, MARK = range(3)


@operation()
def mark_duplicates(mappings: Mappings, *, remove: bool = False) -> Table:
    """Set the duplicate flag of reads and pairs that repeat another of their sample.

    As in Picard and `samtools markdup`, copies have the same strands and the same 5' ends,
    clipped bases included. The one with the best base qualities stays unmarked, and a pair beats
    a single read. All rows of a fragment get the same mark, and older marks are dropped.

    Args:
        mappings: A mappings table. Its order and its extra columns are kept.
        remove: Leave the duplicates out instead.

    Example:
        mark_duplicates(mappings)
    """
    optional = [name for name in _OPTIONAL if name in mappings.columns]
    columns = ["fragment", "flag", "chrom", "start", "cigar", *optional]
    rows = rereadable(mappings.require("mappings", *columns))
    by_place, parted_rows, parted = _gather_molecules(rows, columns)
    copies = np.concatenate([np.empty(0, np.int64), *by_place.map(_copies)])
    copies.sort()

    def mark(numbered_batch: tuple[int, pa.RecordBatch]) -> pa.RecordBatch:
        first, batch = numbered_batch
        molecules = _molecules(batch)
        own = slice(*np.searchsorted(parted_rows, [first, first + len(batch)]))
        molecules[parted_rows[own] - first] = parted[own]
        is_copy = np.zeros(len(batch), np.bool_)
        if len(copies):
            is_copy = copies.take(np.searchsorted(copies, molecules), mode="clip") == molecules
        flags = integers(batch["flag"]) & ~sam_flags.DUPLICATE
        flags[is_copy & (flags & sam_flags.UNMAPPED == 0)] |= sam_flags.DUPLICATE
        batch = replace_column(batch, "flag", from_numbers(flags))
        return batch.filter(~is_copy) if remove else batch

    def batches() -> Batches:
        return parallel_map(mark, numbered(rows, rows.columns))

    return Table.stream(rows.schema, batches, label=rows.label, sam_headers=rows.sam_headers)


def _gather_molecules(rows: Table, columns: list[str]) -> tuple[ByFragment, Ints, Ints]:
    """The molecules by place; then the rows parted from namesakes, and those rows' molecules."""
    ends, molecules = ByFragment(_END), ByFragment(_MOLECULE)
    for_each(lambda some: ends.add(_ends(*some, rows.label)), numbered(rows, columns))

    def gather(some: Array, offsets: Ints) -> Array:
        some, offsets, parted = _part_namesakes(some, offsets)
        molecules.add(_join_ends(some, offsets))
        return parted

    parted = np.concatenate([np.empty((2, 0), np.int64), *ends.map(gather)], axis=1)
    parted_rows, own = parted[:, np.argsort(parted[0])]
    return molecules, parted_rows, own


def _part_namesakes(ends: Array, offsets: Ints) -> tuple[Array, Ints, Array]:
    """From SAM, reads of one name are one fragment. The later ones become molecules of their own.

    Mates have the sum of their starts in common, and so come in the same turn. Reads without
    a mapped mate come last, where they shift no pair.
    """
    seconds = np.add.reduceat(ends["mate"], offsets[:-1])
    if max(seconds.max(), (np.diff(offsets) - seconds).max()) <= 1:
        return ends, offsets, np.empty((2, 0), np.int64)
    ends = _sorted(ends, "mate", "starts", "score", "place", "row")
    keys, runs = ends["key"][:, 0], _runs(ends, "mate")
    turns = np.arange(len(ends)) - np.repeat(runs[:-1], np.diff(runs))
    later = np.flatnonzero(turns)
    keys[later] = mix(keys[later] + mix(turns[later]))
    parted = np.stack([ends["row"][later], keys[later].view(np.int64)])
    ends = _sorted(ends)
    return ends, _runs(ends), parted


def _join_ends(ends: Array, offsets: Ints) -> Array:
    firsts, is_pair = offsets[:-1], np.diff(offsets) > 1
    molecules = np.empty(len(firsts), _MOLECULE)
    molecules["key"][:, 0] = mix(np.minimum.reduceat(ends["place"], firsts))
    molecules["molecule"] = ends["key"][firsts, 0].view(np.int64)
    molecules["kind"] = np.where(is_pair, PAIR, SINGLE)
    molecules["other"] = np.maximum.reduceat(ends["place"], firsts)
    molecules["score"] = np.add.reduceat(ends["score"], firsts)
    both = molecules.take(np.concatenate([np.arange(len(firsts)), np.flatnonzero(is_pair)]))
    marks = both[len(firsts) :]
    marks["key"][:, 0], marks["kind"] = mix(marks["other"]), MARK
    return both


def _copies(molecules: Array, offsets: Ints) -> Ints:
    """All but the best of those with the same places, and single reads where a pair ends."""
    sizes, kinds = np.diff(offsets), molecules["kind"]
    is_beaten = (kinds == SINGLE) & np.repeat(np.maximum.reduceat(kinds, offsets[:-1]) > 0, sizes)
    may_stay = (kinds != MARK) & ~is_beaten
    is_crowded = np.repeat(np.add.reduceat(may_stay, offsets[:-1]) > 1, sizes)
    rivals = _sorted(molecules[may_stay & is_crowded], "other", "score", "molecule")
    worse = np.delete(rivals["molecule"], _runs(rivals, "other")[1:] - 1)
    return np.concatenate([molecules["molecule"][is_beaten], worse])


def _sorted(records: Array, *fields: str) -> Array:
    """By the key, and then by these fields."""
    return records.take(np.lexsort(_columns(records, fields)[::-1]))


def _runs(records: Array, *fields: str) -> Ints:
    """The offsets of the runs of records with the same key and fields."""
    is_border = np.zeros(len(records) + 1, np.bool_)
    is_border[[0, -1]] = True
    for values in _columns(records, fields):
        is_border[1:-1] |= values[1:] != values[:-1]
    return np.flatnonzero(is_border)


def _columns(records: Array, fields: tuple[str, ...]) -> list[Array]:
    return [records["key"][:, 0], *(records[name] for name in fields)]


def _in_sample(batch: pa.RecordBatch, keys: Array) -> Array:
    return keys ^ per_text(batch["sample"], hash_text) if "sample" in batch.schema.names else keys


def _molecules(batch: pa.RecordBatch) -> Array:
    return _in_sample(batch, fragment_keys(batch).view(np.int64))


def _ends(first: int, batch: pa.RecordBatch, label: str) -> Array:
    """For each mapped read, a hash of the sample, sequence, strand and position of its 5' end."""
    flags, starts = integers(batch["flag"]), integers(batch["start"])
    cigars = cigars_of(batch, label)
    left, right = clipped_lengths(cigars)
    is_reverse = flags & sam_flags.REVERSE > 0
    ends = np.where(is_reverse, starts + cigars.spans - 1 + right, starts - left)
    chroms = per_text(batch["chrom"], lambda name: hash_text(f"chrom {name}"))
    places = _in_sample(batch, chroms + 2 * ends + is_reverse)
    scores = np.zeros(len(batch), np.int64)
    if "quality" in batch.schema.names:
        scores = quality_sums(as_text(batch["quality"]), LEAST_SCORED_QUALITY)
    kept = (flags & NOT_AN_END == 0) & (starts > 0)
    mates = flags & sam_flags.SECOND_MATE > 0
    both = starts + integers(batch["mate_start"]) if "mate_start" in batch.schema.names else starts
    has_mate = flags & (sam_flags.PAIRED | sam_flags.MATE_UNMAPPED) == sam_flags.PAIRED
    both = np.where(has_mate, both, np.iinfo(np.int64).max)
    records = np.empty(np.count_nonzero(kept), _END)
    records["key"][:, 0] = _molecules(batch).view(np.uint64)[kept]
    values = {"mate": mates, "starts": both, "place": places, "score": scores}
    for name, column in {"row": first + np.arange(len(batch)), **values}.items():
        records[name] = column[kept]
    return records

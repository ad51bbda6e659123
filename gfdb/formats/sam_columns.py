"""Checked BAM records as the columns of a mappings table."""

import functools
from pathlib import Path

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, from_text, offsets_of, read_only, repeated, slices
from gfdb.core.errors import FormatError, excerpt
from gfdb.core.memory import empty, scratch
from gfdb.core.schemas import TEXT
from gfdb.formats.files import shown
from gfdb.formats.sam_records import record_heads
from gfdb.kernels import sam_flags
from gfdb.kernels.arrays import Array, Flags, Ints, Text
from gfdb.kernels.formats import bam
from gfdb.kernels.formats.lines import PADDING
from gfdb.kernels.formats.numbers import NO_NUMBER

# An unmapped record has no place in a table, and export puts it at its mapped mate. If the file
# had it elsewhere, or gave it a CIGAR, its first tag says so: `zp:Z:RNAME,POS,CIGAR`.
PLACE_TAG = "zp:Z:"
_FAULTS = {
    bam.BAD_SIZES: "is shorter than its parts",
    bam.BAD_TAG: "has a broken tag",
    bam.BAD_CIGAR: "has an unknown CIGAR operation",
    bam.OTHER_LENGTH: "has a CIGAR that does not fit its bases",
}


def has_mapped_mate(flag: Array) -> Flags:
    return np.asarray(flag & (sam_flags.PAIRED | sam_flags.MATE_UNMAPPED) == sam_flags.PAIRED)


class Columns:
    """Each column but `sample` and `comment` is the method of its name."""

    def __init__(self, records: Text, chroms: pa.Array, path: Path) -> None:
        self._records, self._chroms, self._path = records, chroms, path
        self._data, self.count = records.data, len(records.offsets) - 1
        facts = empty(bam.FACT_ROWS * self.count, np.int64).reshape(bam.FACT_ROWS, -1)
        fault, row = bam.inspect_records(*records, facts)
        if fault:
            raise self._corrupt(row, _FAULTS[fault])
        self._facts, self._heads = read_only(facts), record_heads(records)
        for field in "chrom", "mate_chrom":
            for row in np.flatnonzero(self._heads[field] >= len(chroms))[:1]:
                raise self._corrupt(row, "is on a sequence that the header lacks")
        self._flag = self._heads["flag"].astype(np.int32)
        self._flag[(self._heads["chrom"] < 0) | (self._heads["position"] < 0)] |= sam_flags.UNMAPPED
        self._is_mapped = self._flag & sam_flags.UNMAPPED == 0

    def _corrupt(self, row: int, problem: str) -> FormatError:
        name = self._data[self._records.offsets[row] + bam.HEAD_BYTES :][:255].tobytes()
        read = excerpt(name.partition(b"\0")[0].decode(errors="replace"))
        return FormatError(f"{shown(self._path)} is corrupt: read {read} {problem}.")

    def _utf8(self, column: pa.Array) -> pa.Array:
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            raise FormatError(f"{shown(self._path)} has a name or tag that is not UTF-8.") from None
        return column

    def lane(self) -> pa.Array:
        if not (lengths := self._facts[bam.GROUP_LENGTH]).any():
            return repeated("", self.count)
        return self._utf8(slices(self._data, self._facts[bam.GROUP_TAG] + 3, lengths))

    def fragment(self) -> pa.Array:
        return from_numbers(self._facts[bam.FRAGMENT].copy())

    def mate(self) -> pa.Array:
        ends = self._flag >> 6 & 3  # both bits, or none, mark neither the first nor the last read
        return from_numbers((ends % 3 * (self._flag & sam_flags.PAIRED)).astype(np.int8))

    def name(self) -> pa.Array:
        starts = self._records.offsets[:-1] + bam.HEAD_BYTES
        return self._utf8(slices(self._data, starts, self._heads["name_size"].astype(np.int64) - 1))

    def sequence(self) -> pa.Array:
        offsets = read_only(offsets_of(self._facts[bam.LENGTH]))
        text = empty(offsets[-1] + PADDING, np.uint8)
        bam.write_sequences(self._data, self._facts[bam.SEQUENCE], offsets, text)
        return _nonempty(text, offsets)

    def quality(self) -> pa.Array:
        lengths = self._facts[bam.LENGTH]
        starts = read_only(self._facts[bam.SEQUENCE] + (lengths + 1 >> 1))
        offsets = read_only(offsets_of(lengths * (self._data[starts] != bam.NO_QUALITY)))
        text = empty(offsets[-1] + PADDING, np.uint8)
        bam.write_qualities(self._data, starts, offsets, text)
        return _nonempty(text, offsets)

    def flag(self) -> pa.Array:
        return from_numbers(self._flag)

    def chrom(self) -> pa.Array:
        return self._chroms.take(from_numbers(self._heads["chrom"], self._is_mapped))

    def start(self) -> pa.Array:
        return from_numbers(self._heads["position"].astype(np.int64) + 1, self._is_mapped)

    def stop(self) -> pa.Array:
        return from_numbers(self._heads["position"] + self._facts[bam.SPAN], self._is_mapped)

    def strand(self) -> pa.Array:
        signs = np.frombuffer(b"+-", np.uint8)[self._flag >> 4 & 1]
        return from_text(signs, np.arange(self.count + 1), self._is_mapped)

    def mapq(self) -> pa.Array:
        return from_numbers(self._heads["mapq"].astype(np.int32))

    def cigar(self) -> pa.Array:
        text, offsets = self._cigars
        return from_text(text, offsets, self._is_mapped & (offsets[1:] > offsets[:-1]))

    @functools.cached_property
    def _cigars(self) -> Text:
        room = bam.TEXT_PER_OPERATION * self._facts[bam.CIGAR_LENGTH].sum()
        text, offsets = scratch("cigars", room, np.uint8), np.zeros(self.count + 1, np.int64)
        bam.write_cigars(self._data, self._facts, text, offsets[1:])
        return Text(text[: offsets[-1]].copy(), offsets)

    def edits(self) -> pa.Array:
        return from_numbers(self._facts[bam.EDITS].copy(), self._facts[bam.EDITS] != NO_NUMBER)

    def score(self) -> pa.Array:
        return from_numbers(self._facts[bam.SCORE].copy(), self._facts[bam.SCORE] != NO_NUMBER)

    def mate_chrom(self) -> pa.Array:
        numbers = self._heads["mate_chrom"]
        return self._chroms.take(from_numbers(numbers, numbers >= 0))

    def mate_start(self) -> pa.Array:
        positions = self._heads["mate_position"].astype(np.int64) + 1
        return from_numbers(positions, positions > 0)

    def template_length(self) -> pa.Array:
        return from_numbers(self._heads["template_length"].astype(np.int64))

    def tags(self) -> pa.Array:
        room = bam.TEXT_PER_TAG_BYTE * (self._records.offsets[1:] - self._facts[bam.TAGS]).sum()
        text, offsets = (
            scratch("tags", room + PADDING, np.uint8),
            np.zeros(self.count + 1, np.int64),
        )
        bam.write_tags(self._records, self._facts, text, offsets[1:])
        kept = empty(offsets[-1], np.uint8)
        kept[:] = text[: offsets[-1]]
        tags = _nonempty(kept, offsets)
        return self._with_places(self._utf8(tags) if kept.max(initial=0) > 127 else tags)

    def _with_places(self, tags: pa.Array) -> pa.Array:
        heads = self._heads
        follows = has_mapped_mate(self._flag) & (heads["mate_chrom"] >= 0)
        is_odd = ~self._is_mapped & (
            (heads["chrom"] != np.where(follows, heads["mate_chrom"], -1))
            | (heads["position"] != np.where(follows, heads["mate_position"], -1))
            | (heads["operations"] > 0)
        )
        if not is_odd.any():
            return tags
        import pyarrow.compute as pc

        from gfdb.formats.joining import joined

        place = joined(
            self._chroms.take(from_numbers(heads["chrom"], heads["chrom"] >= 0)).fill_null("*"),
            from_numbers(np.maximum(heads["position"].astype(np.int64) + 1, 0)).cast(TEXT),
            _nonempty(*self._cigars).fill_null("*"),
            between=",",
        )
        return pc.if_else(
            is_odd, joined(joined(PLACE_TAG, place), tags, between="\t", nulls="skip"), tags
        )


def _nonempty(text: Array, offsets: Ints) -> pa.Array:
    valid = offsets[1:] > offsets[:-1]
    return from_text(text, offsets, None if valid.all() else valid)

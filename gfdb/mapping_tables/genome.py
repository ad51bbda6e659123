"""The reference sequences end to end, so that one number from 0 names any position."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, lengths_of, offsets_of, read_only, repeated
from gfdb.core.errors import OptionError, TableError, excerpt, listing
from gfdb.core.sam_headers import sequence_lengths
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels import sam_flags
from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.mapping_tables.events import POSITION_SHIFT
from gfdb.kernels.mapping_tables.pileup import BASE_CODES, LETTERS
from gfdb.mapping_tables.rows import integers, per_text

MOST_BASES = 1 << (63 - POSITION_SHIFT)
UNCOUNTED = sam_flags.UNMAPPED | sam_flags.SECONDARY | sam_flags.QC_FAILED | sam_flags.DUPLICATE
NOWHERE, UNKNOWN = -1, -2
_PLAIN_LETTERS = LETTERS[BASE_CODES].tobytes()


class Places(NamedTuple):
    """For each row. The start is negative where the row does not count."""

    starts: Ints
    chroms: Ints
    origins: Ints
    limits: Ints


@dataclass
class Genome:
    lengths: Mapping[str, int]
    label: str
    letters: Bytes | None = None  # only A, C, G, T and N

    def __post_init__(self) -> None:
        if (total := sum(self.lengths.values())) >= MOST_BASES:
            raise TableError(f"{self.label} has {total:,} bases; the limit is {MOST_BASES:,}.")
        self.size = total
        self.offsets = offsets_of(np.fromiter(self.lengths.values(), np.int64))
        self.names = pa.array(list(self.lengths), TEXT)
        self._numbers = {name: number for number, name in enumerate(self.lengths)}

    def numbers(self, chroms: pa.Array) -> Ints:
        return per_text(chroms, lambda name: self._numbers.get(name, UNKNOWN) if name else NOWHERE)

    def place(self, batch: pa.RecordBatch, min_mapq: int, label: str) -> Places:
        """Where the rows lie that count: not secondary, duplicate or failed ones."""
        chroms, starts = self.numbers(batch["chrom"]), integers(batch["start"])
        counts = (integers(batch["flag"]) & UNCOUNTED == 0) & (chroms != NOWHERE) & (starts > 0)
        if min_mapq:
            counts &= integers(batch["mapq"]) >= min_mapq
        origins = self.offsets.take(chroms, mode="clip")
        limits = self.offsets.take(chroms + 1, mode="clip")
        for row in np.flatnonzero(counts & (starts > limits - origins))[:1]:
            name = batch["chrom"][row].as_py()
            fault = (
                f"its sequence {name} has only {self.lengths[name]:,} bases"
                if name in self.lengths
                else f"it has only {listing(self.lengths)}"
            )
            raise TableError(
                f"{label} has a read at {name}:{starts[row]}, which is not in {self.label}: "
                f"{fault}. Give the reference that the reads were mapped to."
            )
        places = np.where(counts, origins + starts - 1, -1), chroms, origins, limits
        return Places(*map(read_only, places))

    def locate(self, places: Ints) -> tuple[pa.Array, pa.Array]:
        """The columns chrom and position for rising places."""
        first, last = np.searchsorted(self.offsets, places[[0, -1]], "right") - 1
        if first == last:
            names = repeated(self.names[first].as_py(), len(places))
            return names, from_numbers(places - (self.offsets[first] - 1))
        chroms = np.searchsorted(self.offsets, places, "right") - 1
        positions = places - self.offsets[chroms] + 1
        return self.names.take(from_numbers(chroms)), from_numbers(positions)


def genomes(mappings: Table, reference: Table | None, letters: bool) -> Callable[[str], Genome]:
    """A function that gives each sample's genome, from its header or from the reference."""
    given = _read_reference(reference, letters) if reference else None

    @functools.lru_cache(maxsize=4)
    def for_header(header: str) -> Genome | None:
        lengths = sequence_lengths(header)
        if given and lengths and lengths != given.lengths:
            raise TableError(_disagreement(lengths, mappings.label, given))
        return given or (Genome(lengths, f"the header of {mappings.label}") if lengths else None)

    def for_sample(name: str) -> Genome:
        if genome := for_header(mappings.sam_headers.get(name, "")):
            return genome
        raise OptionError(
            f"{mappings.label} has no SAM header for sample {name}, as after SQL or polars, so "
            "the sequences' lengths are unknown. Give them with reference."
        )

    return for_sample


def _read_reference(reference: Table, letters: bool) -> Genome:
    lengths: dict[str, int] = {}
    bases = bytearray()
    for batch in reference.require("sequences", "name", "sequence").batches(["name", "sequence"]):
        text = as_text(batch["sequence"])
        for name, length in zip(batch["name"].to_pylist(), lengths_of(text).tolist(), strict=True):
            if name in lengths:
                raise TableError(
                    f"{reference.label} has two sequences named {excerpt(name)}. Rename one."
                )
            lengths[name] = length
        if letters:
            bases += plain_letters(text.data)
    if not lengths:
        raise TableError(f"{reference.label} holds no sequences.")
    held = read_only(np.frombuffer(bases, np.uint8)) if letters else None
    return Genome(lengths, reference.label, held)


def plain_letters(letters: Bytes) -> bytes:
    return letters.tobytes().translate(_PLAIN_LETTERS)


def _disagreement(lengths: Mapping[str, int], label: str, given: Genome) -> str:
    name = next(n for n in [*lengths, *given.lengths] if lengths.get(n) != given.lengths.get(n))
    sizes = [f"{one[name]:,} bases" if name in one else "none" for one in (lengths, given.lengths)]
    return (
        f"{label} was not mapped to {given.label}: of sequence {name}, its header has "
        f"{sizes[0]} and the reference {sizes[1]}. Give the one that was mapped to."
    )

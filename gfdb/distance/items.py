"""The things to compare, each a sample or one named sequence, and what their letters are."""

import statistics
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.alignment.alphabets import Alphabet
from gfdb.alignment.columns import GAP_LETTERS
from gfdb.core.columns import as_text, from_numbers, lengths_of
from gfdb.core.errors import TableError, excerpt
from gfdb.core.memory import require_memory
from gfdb.core.names import name_order
from gfdb.core.parameters import About, Takes
from gfdb.core.schemas import TEXT
from gfdb.core.table import Sample, Table
from gfdb.index.alphabets import is_dna
from gfdb.index.collection import check_letters
from gfdb.kernels.arrays import Bytes
from gfdb.store.samples import for_each_sample, items_as_samples, samples_of
from gfdb.store.spread import shared_samples

Compared = Annotated[Table, Takes(("reads", "sequences", "kmers", "sketches"))]
ItemKind = Annotated[
    Literal["sample", "sequence"],
    About(
        "Whether an item is a sample or a named sequence. By default samples, where there are "
        "several or they hold reads."
    ),
]
Letters = Annotated[Alphabet, About("By default `dna` if 90% of the letters are ACGTUN.")]

LONG_ITEM = 100_000  # letters; organelles and most viruses have fewer
LETTERS_JUDGED = 1000


class Survey(NamedTuple):
    alphabet: Alphabet
    length: int  # the items' median; LONG_ITEM if any is that long


@dataclass(frozen=True)
class Items:
    """The samples are in `name_order`."""

    samples: list[Sample]
    are_reads: bool
    label: str

    @classmethod
    def of(cls, sequences: Table, by: str | None) -> Items:
        are_reads = not {"quality", "fragment"}.isdisjoint(sequences.columns)
        if not by and (are_reads or len(sequences.samples() or ()) > 1):
            by = "sample"
        used = [name for name in ("sample", "name", "comment") if name in sequences.columns]
        table = sequences.require("sequences", "sequence").select(*used, "sequence")

        def find() -> list[Sample]:
            is_named = by == "sample"  # naming would keep a copy of all the letters
            return samples_of(table if is_named else items_as_samples(table, by), ["sequence"])

        return cls.in_order(shared_samples(find), are_reads and by != "sequence", sequences.label)

    @classmethod
    def in_order(cls, samples: list[Sample], are_reads: bool, label: str) -> Items:
        order = name_order(pa.array([sample.name for sample in samples], TEXT))
        return cls([samples[at] for at in order], are_reads, label)

    @property
    def names(self) -> pa.Array:
        return pa.array([sample.name for sample in self.samples], TEXT)

    def require_pairs(self, bytes_per_pair: int) -> None:
        count = len(self.samples)
        remedy = "Use fewer items; to compare whole files, set by to sample."
        require_memory(bytes_per_pair * count**2 / 2, f"comparing {count:,} items", remedy)

    def survey(self, alphabet: Alphabet | None) -> Survey:
        """Reads only as far as the first long item."""
        seen, lengths = [np.empty(0, np.uint8)], []
        for sample in sorted(self.samples, key=lambda sample: -sample.size):
            length = 0
            for batch in sample.table.batches(["sequence"]):
                letters = as_text(batch[0]).data
                seen.append(spread(letters).copy())
                gaps = sum(np.count_nonzero(letters == ord(gap)) for gap in GAP_LETTERS)
                if (length := length + len(letters) - int(gaps)) >= LONG_ITEM:
                    break
            if length >= LONG_ITEM:
                lengths = [LONG_ITEM]
                break
            lengths.append(length)
        guess: Alphabet = "protein" if is_dna(np.concatenate(seen)) is False else "dna"
        return Survey(alphabet or guess, statistics.median_high(lengths or [0]))

    def sequences(self) -> list[pa.Array]:
        """`letters_of` each item."""
        loaded = for_each_sample(lambda one: [letters_of(one, self.label)], self.samples, "reading")
        return list(loaded)


def letters_of(sample: Sample, label: str) -> pa.Array:
    """An item's sequences in capitals, without gaps, and sorted. None is empty."""
    rows = sample.table.select("sequence").collect()[0].combine_chunks()
    check_letters(rows, label)
    rows = pc.ascii_upper(rows)
    for gap in GAP_LETTERS:
        rows = pc.replace_substring(rows, gap, "")
    if not len(filled := np.flatnonzero(lengths_of(as_text(rows)))):
        raise TableError(f"{label}: {excerpt(sample.name)} has no letters. Filter it out.")
    return rows.take(from_numbers(filled)).sort()


def spread(letters: Bytes) -> Bytes:
    """Enough letters, from all over, to tell the alphabet by."""
    return letters[:: len(letters) // LETTERS_JUDGED + 1]

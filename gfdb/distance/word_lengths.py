"""Which k suits some sequences (Sims, Jun, Wu and Kim 2009), from one suffix array of each."""

import math
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from gfdb.alignment.alphabets import Alphabet
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, log
from gfdb.core.kmer_codes import DEFAULT_K, LONGEST_K
from gfdb.core.parameters import Within
from gfdb.core.schemas import TEXT
from gfdb.core.table import ReadsOrSequences, Sample, Table
from gfdb.distance.items import ItemKind, Items, Letters, letters_of
from gfdb.distance.substrings import plain_text, run_lengths
from gfdb.distance.words import LONGEST_PROTEIN_K
from gfdb.index.suffix_sorting import gathered, lcp_array, sort_suffixes
from gfdb.kernels.arrays import Bytes, Floats, Ints
from gfdb.kernels.distance.substrings import recurring_words
from gfdb.store.samples import for_each_sample

EVIDENCE = pa.schema(
    {"item": TEXT}
    | dict.fromkeys(["k", "words", "repeated_words"], pa.int64())
    | dict.fromkeys(["relative_entropy", "cumulative_entropy", "log4_length"], pa.float64())
    | {"lower": pa.int64(), "upper": pa.int64(), "chosen": pa.bool_()}
)
NEAR_ZERO = 0.02  # bits: a hundredth of what a base can tell
FURTHER = 8  # lengths past the last that the cumulative entropy takes in


@operation()
def choose_k(
    sequences: ReadsOrSequences,
    *,
    max_k: Annotated[int, Within(1, LONGEST_K)] | None = None,
    by: ItemKind | None = None,
    alphabet: Letters | None = None,
) -> Table:
    """Give the evidence for each k-mer length in each item, and mark the one that is `chosen`.

    `words` are the distinct k-mers as they are written, and `repeated_words` those that occur at
    least twice; `lower` is the k with the most of these. `relative_entropy` is the Kullback-Leibler
    divergence, in bits, of the k-mers' frequencies from those that the two shorter lengths predict.
    `cumulative_entropy` is its sum over longer words, and `upper` the first k at which that is
    under 0.02. One k is chosen for all items, midway between the medians of the two bounds.

    Args:
        sequences: DNA or protein.
        max_k: The longest k to show; by default 31, or 12 for proteins.

    Example:
        choose_k(taxa, max_k=10)
    """
    items = Items.of(sequences, by)
    if items.are_reads:
        raise TableError(
            f"{items.label} holds reads, in which every word recurs. Assemble them, or use k = 21."
        )
    letters: Alphabet = items.survey(alphabet).alphabet
    longest = max_k or (DEFAULT_K if letters == "dna" else LONGEST_PROTEIN_K)

    def evidence(sample: Sample) -> list[dict[str, Any]]:
        text = plain_text(letters_of(sample, items.label), letters, False, items.label)
        words, repeated, entropies = word_statistics(text, longest + FURTHER)
        cumulative = np.cumsum(entropies[:0:-1])[::-1][:longest]
        lower = 1 + int(repeated[:longest].argmax())
        upper = 1 + int(np.append(cumulative[:-1] < NEAR_ZERO, True).argmax())
        constants = math.log(int(np.count_nonzero(text)) or 1, 4), lower, max(lower, upper), False
        rows = zip(range(1, longest + 1), words, repeated, entropies, cumulative, strict=False)
        return [dict(zip(EVIDENCE.names, (sample.name, *r, *constants), strict=True)) for r in rows]

    rows = list(for_each_sample(evidence, items.samples, "counting words"))
    if rows:
        lower, upper = (np.median([row[bound] for row in rows]) for bound in ("lower", "upper"))
        choice = math.ceil((lower + upper) / 2)
        log.info(f"k = {choice} is chosen, between {lower:g} and {upper:g}.")
        rows = [row | {"chosen": row["k"] == choice} for row in rows]
    return Table.of(pa.Table.from_pylist(rows, EVIDENCE))


def word_statistics(text: Bytes, longest: int) -> tuple[Ints, Ints, Floats]:
    """For k from 1: the distinct words, those that recur, and the relative entropy (0 below 2)."""
    runs = run_lengths(text)
    totals = np.array([np.maximum(runs - k + 1, 0).sum() for k in range(longest + 1)])
    totals[0] = totals[1]  # the empty word, once for each letter
    # For each place: twice the letters left in its run, and 1 if it is not the run's first.
    left = np.repeat(np.cumsum(runs + 1) - 1, runs + 1) - np.arange(len(text))
    shapes = 2 * left.clip(max=longest + 1).astype(np.int32) + (np.roll(text, 1) != 0)
    order = sort_suffixes(text)
    tallies = recurring_words(lcp_array(text, order), gathered(shapes, order), longest)
    repeated, occurrences, of_all, of_prefixes, of_suffixes, of_middles = tallies.T
    logs = np.log2(np.maximum(totals, 1))
    of_middles[0] = totals[2] * logs[0]
    # The mean over all places of log f(word) + log f(middle) - log f(prefix) - log f(suffix).
    sums = of_all[2:] + of_middles[:-2] - of_prefixes[1:-1] - of_suffixes[1:-1]
    entropies = sums / np.maximum(totals[2:], 1) + 2 * logs[1:-1] - logs[2:] - logs[:-2]
    words = totals - occurrences + repeated
    entropies = np.append(0, np.where(totals[2:] > 0, entropies, 0))
    return words[1:].astype(np.int64), repeated[1:].astype(np.int64), entropies

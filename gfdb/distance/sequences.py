"""Distances between sequences, with or without an alignment."""

from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.alignment.columns import load_alignment
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, excerpt, listing, log
from gfdb.core.pairs import Distances, distances_table
from gfdb.core.parameters import About, Count, Seed, Within
from gfdb.core.table import Table
from gfdb.distance.items import Compared, ItemKind, Items, Letters
from gfdb.distance.shared_words import WordSets
from gfdb.distance.sketches import DEFAULT_SIZE, Canonical, MinCount, Options, WordLength
from gfdb.distance.words import ALL, NO_LIMIT
from gfdb.kernels.arrays import Floats

WORD_METHODS = ("mash", "jaccard", "js", "sqrt_js")
COLUMN_METHODS = ("p", "jc69", "k80")
Method = Annotated[
    Literal[
        "mash", "jaccard", "js", "sqrt_js", "acs", "ncd", "edit", "alignment", "p", "jc69", "k80"
    ],
    About("How to measure the distance between sequences."),
]
BYTES_PER_PAIR = 48  # for the square tables of acs


@operation()
def sequence_distances(
    sequences: Compared,
    *,
    method: Method = "mash",
    k: WordLength | None = None,
    by: ItemKind | None = None,
    size: Count | None = None,
    exact: bool = False,
    min_count: MinCount | None = None,
    max_count: Count | None = None,
    min_entropy: Annotated[float, Within(0, 4)] = 0.0,
    canonical: Canonical = True,
    corrected: bool = True,
    alphabet: Letters | None = None,
    seed: Seed = 0,
) -> Table:
    """Give the distance between each two genomes, genes, proteins or sets of reads.

    From k-mers: `jaccard` is the share that is not shared, and `mash` the substitutions per site
    that would give it, up to 1. `js` is the Jensen-Shannon divergence of their frequencies in bits,
    and `sqrt_js` its root. From whole sequences: `acs`, the average common substring; `ncd`, the
    normalised compression distance; `edit`, the number of edits; and `alignment`, the share of
    mismatches in a global alignment. From a multiple alignment: `p`, the share of sites that
    differ, and its corrections `jc69` and `k80`; a pair's gaps and ambiguity codes are left out.

    Args:
        sequences: DNA or protein sequences. The k-mer methods also take reads, k-mer tables and
            sketches.
        size: How many k-mers of each item to sample. By default 20,000 for `mash` and `jaccard` of
            sequences or reads, and otherwise all.
        exact: Use all k-mers.
        max_count: Drop the k-mers that any item has more often than this.
        min_entropy: Drop the k-mers whose letters have less entropy, in bits: `AAAA` has 0, `ACAC`
            has 1, and `ACGT` 2.
        corrected: Without it, `acs` is the plain 1 / ACS, which is not 0 for equal sequences.
        seed: The seed of the hash function that samples k-mers.

    Example:
        sequence_distances(taxa, method='mash')
    """
    if exact and size:
        raise OptionError("give either size or exact.")
    if not corrected and method != "acs":
        raise OptionError(f"corrected is for the method acs, not {method}.")
    size_used = ALL if exact else size or usual_size(sequences, method)
    options = Options(k, by, size_used, min_count, canonical, alphabet, seed)
    if method in WORD_METHODS:
        sets = WordSets.load(sequences, options).without(max_count, min_entropy)
        if exact and any(words.limit < NO_LIMIT for words in sets.items):
            raise OptionError(f"exact needs all k-mers, and {sequences.label} holds sketches.")
        found = sets.distances(method)
    else:
        counts = {"min_count": min_count, "max_count": max_count}
        refuse_unused(method, {"k": k, "size": size, "min_entropy": min_entropy, **counts})
        require_letters(sequences, method)
        if method in COLUMN_METHODS:
            from gfdb.distance.substitutions import substitution_distances

            found = substitution_distances(load_alignment(sequences, alphabet, by), method)
        else:
            found = _of_whole_items(Items.of(sequences, by), method, options, corrected)
    if len(found.names) == 1:
        log.warning(
            f"{sequences.label} holds just one item, {excerpt(found.names[0].as_py())}, and so no "
            "pair. Items are told apart by the column sample or name."
        )
    return distances_table(found)


def refuse_unused(method: str, word_options: dict[str, float | None]) -> None:
    for name in filter(word_options.get, word_options):
        raise OptionError(f"{name} is for the methods {listing(WORD_METHODS)}, not {method}.")


def usual_size(sequences: Table, method: str) -> int:
    return (
        DEFAULT_SIZE if method in ("mash", "jaccard") and "sequence" in sequences.columns else ALL
    )


def require_letters(sequences: Table, method: str) -> None:
    if "sequence" not in sequences.columns:
        raise TableError(
            f"{method} needs the column sequence, which {sequences.label} lacks. For k-mers and "
            f"sketches, the methods are {listing(WORD_METHODS)}."
        )


def _of_whole_items(items: Items, method: str, options: Options, corrected: bool) -> Distances:
    if items.are_reads:
        raise TableError(f"{method} cannot compare sets of reads. Assemble them, or use mash.")
    items.require_pairs(BYTES_PER_PAIR)
    if len(items.samples) < 2:
        return Distances(items.names, np.empty(0))
    return Distances(items.names, _from_letters(items, method, options, corrected))


def _from_letters(items: Items, method: str, options: Options, corrected: bool) -> Floats:
    alphabet, rows = items.survey(options.alphabet).alphabet, items.sequences()
    both_strands = options.canonical and alphabet == "dna"
    if method == "acs":
        from gfdb.distance.substrings import plain_text, substring_distances

        texts = [plain_text(own, alphabet, both_strands, items.label) for own in rows]
        return substring_distances(texts, 1 + both_strands, corrected)
    from gfdb.distance import whole_sequences

    if alphabet == "dna":
        rows = [pc.replace_substring(own, "U", "T") for own in rows]
    if both_strands:
        rows = whole_sequences.on_one_strand(rows)
    if method == "ncd":
        return whole_sequences.compression_distances(rows, items.label)
    for sample, own in zip(items.samples, rows, strict=True):
        if len(own) > 1:
            raise TableError(
                f"{items.label}: {method} needs one sequence of each item, and "
                f"{excerpt(sample.name)} has {len(own):,}. Set by to sequence, or use mash or acs."
            )
    if method == "edit":
        return whole_sequences.edit_distances(pa.concat_arrays(rows))
    return whole_sequences.alignment_distances(pa.concat_arrays(rows), alphabet)

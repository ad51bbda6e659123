"""Majority consensus: map the reads to a draft, and let them vote on every position."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.assembly.contigs import Contigs
from gfdb.assembly.read_sets import ReadSet
from gfdb.core.columns import as_text, from_text, offsets_of, read_only, run_starts, slices
from gfdb.core.names import numbered
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Table
from gfdb.kernels.arrays import Array, Flags, Floats, Ints
from gfdb.kernels.assembly.voting import GAP, RANK_BITS, cast_votes
from gfdb.mapping.mapper import map_reads
from gfdb.mapping_tables.rows import cigars_of
from gfdb.store.spread import in_shares

LETTERS = np.frombuffer(b"ACGTNN", np.uint8)
PLACES = pa.schema({"chrom": TEXT, "start": pa.int64(), "cigar": TEXT, "sequence": TEXT})
SHORTEST_POLISHED = 30  # shorter reads are taken to be exact
# Noisy reads do not all align a missing base at one place. So trial rounds put in what a few have,
# and the next round's majority takes it out again if it was wrong.
TRIAL_ROUNDS, TRIAL_SHARE = 5, 0.2
SETTLED = 0.02  # a trial that changes a smaller share of the bases is the last


def polished(draft: Contigs, reads: ReadSet) -> Contigs:
    """Depths become those of the mapped reads, where there are any."""
    if not len(draft.sequences) or reads.lengths.max() < SHORTEST_POLISHED:
        return draft
    sequences = draft.sequences
    for _ in range(TRIAL_ROUNDS if reads.is_long else 0):
        sequences, _, changed = _majority(sequences, *_votes(sequences, reads), TRIAL_SHARE)
        sequences = _rotated(sequences, draft.is_circular)
        if changed < SETTLED:
            break
    sequences, depths, _ = _majority(sequences, *_votes(sequences, reads), inserting=0.5)
    return Contigs(sequences, np.where(depths > 0, depths, draft.depths), draft.is_circular)


def _rotated(sequences: pa.Array, is_circular: Flags) -> pa.Array:
    """Reads cannot vote on the join of a circle's ends, so it moves a third of the way round."""
    letters, offsets = as_text(sequences)
    cuts = offsets[:-1] + np.diff(offsets) // 3 * is_circular
    starts, stops = np.column_stack([cuts, offsets[:-1]]), np.column_stack([offsets[1:], cuts])
    return from_text(
        as_text(slices(letters, starts.ravel(), (stops - starts).ravel())).data, offsets
    )


def _mapped(draft: pa.Array, reads: ReadSet, share: int, shares: int) -> Batches:
    """Where one share of the reads lies. They are the longest first, so shares take turns."""
    numbers = np.arange(share, len(reads.lengths), shares)
    sequences = reads.sequences.take(numbers) if shares > 1 else reads.sequences
    rows = Table.of({"fragment": numbers, "sequence": sequences})
    contigs = Table.of({"name": numbered(len(draft)), "sequence": draft})
    return map(pc.drop_null, map_reads(rows, contigs, long=reads.is_long).batches(PLACES.names))


def _votes(draft: pa.Array, reads: ReadSet) -> tuple[Array, Ints]:
    origins = as_text(draft).offsets
    votes, inserted = np.zeros((origins[-1], GAP + 1), np.int32), [np.empty(0, np.int64)]
    mappings = in_shares(PLACES, partial(_mapped, draft, reads))
    for mapped in mappings.batches():
        starts = origins[mapped["chrom"].cast(pa.int64()).to_numpy() - 1]
        starts = read_only(starts + mapped["start"].to_numpy() - 1)
        letters = as_text(mapped["sequence"])
        room = np.empty(len(letters.data), np.int64)
        count = cast_votes(cigars_of(mapped, mappings.label), letters, starts, votes, room)
        inserted.append(room[:count].copy())
    return votes, np.concatenate(inserted)


def _majority(
    draft: pa.Array, votes: Array, inserted: Ints, inserting: float
) -> tuple[pa.Array, Floats, float]:
    """The new sequences, their depths, and the share of changes. The draft wins ties.

    A base is put in if more than the share `inserting` of the reads have one there.
    """
    letters, offsets = as_text(draft)
    depths = votes.sum(axis=1)
    scores = 2 * votes[:, :GAP] + (letters[:, None] == LETTERS[:GAP])
    called = np.where(depths > 0, LETTERS[scores.argmax(axis=1)], letters)
    stays = 2 * votes[:, GAP] <= depths

    keys, counts = np.unique(inserted, return_counts=True)
    firsts = run_starts(keys >> 2)
    commonest = 3 - (np.maximum.reduceat(counts << 2 | 3 - (keys & 3), firsts) & 3)
    places = keys[firsts] >> 2 + RANK_BITS
    is_made = np.add.reduceat(counts, firsts) > np.maximum(inserting * depths[places], 1)
    places, added = places[is_made], LETTERS[commonest[is_made]]

    kept_before = offsets_of(stays.astype(np.int64))
    result = np.insert(called[stays], kept_before[places + 1], added)
    bounds = kept_before[offsets] + np.searchsorted(places, offsets)
    changes = ((called != letters) | ~stays).sum() + len(added)
    means = np.diff(offsets_of(depths)[offsets]) / np.diff(offsets)
    return from_text(result, bounds), means, changes / len(letters)

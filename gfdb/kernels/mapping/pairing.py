"""The last stage for short reads: weigh the places of each read or pair, and choose among them.

A place's weight is the chance of the read given that place, times that of its insert size. MAPQ is
the Phred-scaled share of the weight that lies elsewhere.
"""

import math
from typing import NamedTuple

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.mapping.gapless import CLIP, MISMATCH
from gfdb.kernels.mapping.places import Place, Strands, luck_of, mixed
from gfdb.kernels.sam_flags import PROPER_PAIR, REVERSE, SECONDARY

RANDOM, FIRST, ALL, NONE = range(4)
HIGHEST_MAPQ = 60
LEAST_SCORE = 30  # of a mapped read
LEAST_LIKELY_SCORE = 18  # of one beside its mate, or too short to score more
LEAST_ERROR_RATE = 0.004  # however few edits a read has
APART = 1e-7  # the weight of mates that do not pair, against the likeliest insert size
EQUAL = 1 - 1e-9


class Inserts(NamedTuple):
    """A size runs from the forward mate's start to the reverse one's stop; it can be negative."""

    is_known: bool
    mean: float
    deviation: float
    least: int
    most: int


class Choice(NamedTuple):
    multi: int
    luck: int
    min_identity: float
    chance_score: float  # what the best place that the seeds missed may score


@inline
def insert_size(one: Place, other: Place) -> int:
    return int(one.stop - other.start if one.flag & REVERSE else other.stop - one.start)


@inline
def could_pair(inserts: Inserts, one: Place, other: Place) -> bool:
    are_opposed = one.chrom == other.chrom and (one.flag ^ other.flag) & REVERSE != 0
    return bool(are_opposed and inserts.least <= insert_size(one, other) <= inserts.most)


@inline
def _pair_weight(inserts: Inserts, one: Place, other: Place) -> float:
    """Real insert sizes have longer tails than a normal distribution's; this is Student's."""
    if not could_pair(inserts, one, other):
        return APART
    spread = 1 + ((insert_size(one, other) - inserts.mean) / inserts.deviation) ** 2 / 7
    return 1 / (spread * spread) ** 2 if inserts.is_known else 1.0


@kernel
def choose_places(
    reads: Strands,
    places: Array,
    offsets: Ints,
    doubts: Floats,
    has_mate: Array,
    inserts: Inserts,
    choice: Choice,
    likelihoods: Floats,
) -> None:
    """Set `is_kept`, `weight`, `mapq` and the flags. `likelihoods` has room for two per place."""
    read, count = as_int(0), len(places)
    while read < len(has_mate):
        last = read + has_mate[read]
        own = places[offsets[read] : offsets[last + 1]]
        split = offsets[read + 1] - offsets[read]
        alone, joint = likelihoods[: len(own)], likelihoods[count : count + len(own)]
        missed = _weigh_alone(reads, own, split, inserts, choice, alone)
        _weigh_together(own, split, inserts, alone, missed, joint)
        first, second = _best_pair(reads, read, own, split, inserts, choice, alone, joint)
        doubt = (doubts[read] + doubts[last]) / 2
        are_kept = _keep(own[:split], joint[:split], first, doubt, choice)
        are_kept &= _keep(own[split:], joint[split:], second - split, doubt, choice)
        if are_kept and could_pair(inserts, own[first], own[second]):
            own[first].flag |= PROPER_PAIR
            own[second].flag |= PROPER_PAIR
        read = last + 1


@inline
def _weigh_alone(
    reads: Strands, places: Array, split: int, inserts: Inserts, choice: Choice, alone: Floats
) -> tuple[float, float]:
    """Each place's likelihood against its read's best; returns those of a missed place.

    A mismatch tells less where a read has many. Places too poor to report get 0.
    """
    bests, edits, columns = (0, 0), 0, 1
    for mate in range(2):
        best, top = -1, 0
        for at in range(split if mate else 0, len(places) if mate else split):
            place = places[at]
            others = places[:split] if mate else places[split:]
            alone[at] = _is_credible(reads, place, others, inserts, choice.min_identity)
            if alone[at] and place.score > top:
                best, top = at, place.score
        if best >= 0:
            edits, columns = edits + places[best].edits, columns + places[best].columns
        bests = (bests[0], top) if mate else (top, 0)
    rate = min(max(edits / columns, LEAST_ERROR_RATE), 0.25)
    per_point = math.log(3 * (1 - rate) / rate) / (1 + MISMATCH)
    for at in range(len(places)):
        behind = bests[int(at >= split)] - places[at].score
        if alone[at] and behind:
            alone[at] = math.exp(-per_point * behind)
    first, second = choice.chance_score - bests[0], choice.chance_score - bests[1]
    return math.exp(per_point * first), math.exp(per_point * second)


@inline
def _is_credible(
    reads: Strands, place: Place, mates: Array, inserts: Inserts, min_identity: float
) -> bool:
    """A weak place needs a strong one of its mate: mates that overlap share chance matches."""
    score, needed = _score_and_need(reads, place)
    for mate in mates[: len(mates) * (score < needed)]:
        mate_score, mate_needs = _score_and_need(reads, mate)
        if mate_score >= mate_needs and could_pair(inserts, place, mate):
            needed = LEAST_LIKELY_SCORE
    return bool(score >= needed and place.columns - place.edits >= min_identity * place.columns)


@inline
def _score_and_need(reads: Strands, place: Place) -> tuple[int, int]:
    """A place's score with free clips, and what a read of its length needs to be mapped alone."""
    length = reads.offsets[place.read + 1] - reads.offsets[place.read]
    score = place.score + CLIP * (int(place.read_start > 0) + int(place.read_stop < length))
    return score, min(max(2 * length // 3, LEAST_LIKELY_SCORE), LEAST_SCORE)


@inline
def _weigh_together(
    places: Array,
    split: int,
    inserts: Inserts,
    alone: Floats,
    missed: tuple[float, float],
    joint: Floats,
) -> None:
    """Sum each place's `weight` over its mate's places; `joint` gets the greatest of the terms."""
    for mate in range(2):
        own = range(split, len(places)) if mate else range(split)
        total, mate_total = 0.0, 0.0
        for other in range(split) if mate else range(split, len(places)):
            mate_total += alone[other]
        for at in own:
            weight = best = 0.0 if mate_total else APART
            for other in range(split) if mate else range(split, len(places)):
                term = alone[other] * _pair_weight(inserts, places[at], places[other])
                weight, best = weight + term, max(best, term)
            places[at].weight, joint[at] = alone[at] * weight, alone[at] * best
            total += places[at].weight
        total += missed[mate] * APART * max(mate_total, 1)
        for at in own:
            places[at].weight /= total


@inline
def _best_pair(
    reads: Strands,
    read: int,
    places: Array,
    split: int,
    inserts: Inserts,
    choice: Choice,
    alone: Floats,
    joint: Floats,
) -> tuple[int, int]:
    """The first mate's best place, and the second's best given that; -1 for none."""
    first = _best_place(reads, read, places[:split], joint[:split], choice)
    for at in range(split, len(places) * (first >= 0)):
        alone[at] *= _pair_weight(inserts, places[first], places[at])
    second = _best_place(reads, read, places[split:], alone[split:], choice)
    return first, second + split if second >= 0 else -1


@subroutine
def _best_place(reads: Strands, read: int, places: Array, weights: Floats, choice: Choice) -> int:
    """Of equal places, the first, or the one that the read's luck picks."""
    best = -1
    for at in range(len(places)):
        if weights[at] == 0 or (best >= 0 and weights[at] < EQUAL * weights[best]):
            continue
        if best >= 0 and weights[best] >= EQUAL * weights[at]:
            one, other = places[at].start, places[best].start
            if choice.multi != FIRST:
                luck = luck_of(reads, read, choice.luck)
                one, other = mixed(luck + one), mixed(luck + other)
            if one >= other:
                continue
        best = at
    return best


@subroutine
def _keep(places: Array, joint: Floats, best: int, doubt: float, choice: Choice) -> bool:
    """Mark a read's chosen place, and its equals if all are wanted. Returns whether it has one."""
    if best < 0:
        return False
    equals = 0
    for at in range(len(places)):
        if at != best and joint[at] >= EQUAL * joint[best]:
            equals += 1
            places[at].is_kept, places[at].mapq = choice.multi == ALL, 0
            places[at].flag |= SECONDARY
    phred = min(-10 * math.log10(max(1 - places[best].weight, 1e-9)), HIGHEST_MAPQ)
    places[best].mapq = 0 if equals else int(phred * (1 - doubt) + 0.5)
    places[best].is_kept = not (equals and choice.multi == NONE)
    return bool(places[best].is_kept)

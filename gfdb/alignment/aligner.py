"""Aligns given pairs: picks the lanes' width, groups pairs of like size, and shares them out."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from gfdb.alignment.scoring import Mode, Scoring
from gfdb.core.columns import slices
from gfdb.core.errors import OptionError
from gfdb.core.executor import parallel_map
from gfdb.core.memory import MEGABYTE, scratch
from gfdb.core.progress import tracked
from gfdb.core.schemas import TEXT
from gfdb.kernels.alignment import pairwise
from gfdb.kernels.alignment.grouping import plan_groups
from gfdb.kernels.alignment.lanes import NO_BAND, Letters, Rules
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.simd import VECTOR_BYTES

TASK_CELLS = 1 << 22  # counted once per vector: a few milliseconds
MANY = 64  # targets for each query
BYTE_STEP = 40  # steps from here on leave a byte no room
TRACE_BYTES = 48 * MEGABYTE


class Aligned(NamedTuple):
    """A row per pair; see `kernels.alignment.pairwise` for the columns of `results`."""

    results: Ints
    cigars: pa.Array

    @classmethod
    def of_scores(cls, scores: Ints) -> Aligned:
        results = np.zeros((len(scores), pairwise.RESULT_COLUMNS), np.int64)
        results[:, pairwise.BEST_SCORE] = scores
        return cls(results, pa.nulls(len(scores), TEXT))

    @property
    def scores(self) -> Ints:
        return self.results[:, pairwise.BEST_SCORE]


class Aligner(NamedTuple):
    scoring: Scoring
    mode: Mode
    band: int | None = None
    shift: int = 0  # the band's middle, as target position less query position; from 0 to `band`
    bonuses: tuple[int, int] = (0, 0)  # in local mode, for reaching the query's start, and its end

    def scores(self, queries: Letters, targets: Letters, pairs: Ints) -> Ints:
        """`pairs` has a row of query and target each. The band must be able to hold them."""
        # Of all against all, most pairs are unrelated, and their local scores fit in a byte.
        is_many = len(pairs) >= MANY * (len(queries.offsets) - 1)
        if not (is_many and self.mode == "local" and self._step < BYTE_STEP) or any(self.bonuses):
            return self._run(queries, targets, pairs, traced=False).scores
        scores = self._run(queries, _coded(targets), pairs, traced=False, in_bytes=True).scores
        high = np.flatnonzero(scores > np.iinfo(np.int8).max - self.scoring.best)
        scores[high] = self._run(queries, targets, pairs[high], traced=False).scores
        return scores

    def align(self, queries: Letters, targets: Letters, pairs: Ints) -> Aligned:
        return self._run(queries, targets, pairs, traced=True)

    def first_outside_band(self, heights: Ints, widths: Ints) -> int | None:
        """The first pair of these lengths that no alignment within the band could span."""
        if self.band is None or self.mode in ("overlap", "local"):
            return None
        excess = abs(heights - widths) if self.mode == "global" else heights - widths
        return int((excess > self.band).argmax()) if (excess > self.band).any() else None

    def _run(
        self, queries: Letters, targets: Letters, pairs: Ints, traced: bool, in_bytes: bool = False
    ) -> Aligned:
        heights = np.diff(queries.offsets)[pairs[:, 0]]
        widths = np.diff(targets.offsets)[pairs[:, 1]]
        longest = max(heights.max(initial=0), widths.max(initial=0))
        if self.band is not None and self.band >= longest + self.shift:
            # It holds every cell, and would only keep a long pair to one lane.
            return self._replace(band=None, shift=0)._run(queries, targets, pairs, traced, in_bytes)
        columns = pairwise.RESULT_COLUMNS if traced else pairwise.BEST_SCORE + 1
        results = np.zeros((len(pairs), columns), np.int64)

        def work(task: tuple[Rules, Ints, Ints]) -> tuple[Ints, Ints, Array]:
            rules, chosen, groups = task
            rows = groups[:, pairwise.ROWS].clip(max=2 * rules.band + 1).max()
            step_bytes = (rows + 1) * VECTOR_BYTES // rules.matrix.itemsize // 2
            steps = min(TRACE_BYTES // step_bytes, groups[:, pairwise.STEPS].max()) + 1
            trace = scratch("trace", steps * step_bytes * traced, np.uint8)
            letters = (heights[chosen] + widths[chosen]).sum() if traced else 0
            text = scratch("cigars", 2 * letters, np.uint8)
            found = np.zeros((len(chosen), columns), np.int64)
            size = pairwise.align_groups(
                queries, targets, pairs.take(chosen, axis=0), groups, rules, trace, found, text
            )
            return chosen, found, text[:size].copy()

        tasks = list(self._tasks(pairs[:, 0], heights, widths, in_bytes))
        texts, size = [np.empty(0, np.uint8)], 0
        for chosen, found, text in tracked(parallel_map(work, tasks), "aligning", len(tasks)):
            if traced:
                found[:, pairwise.CIGAR_START] += size
            results[chosen], size = found, size + len(text)
            texts.append(text)
        if not traced:
            return Aligned(results, pa.nulls(len(pairs), TEXT))
        spans = results[:, pairwise.CIGAR_START], results[:, pairwise.CIGAR_LENGTH]
        return Aligned(results, slices(np.concatenate(texts), *spans))

    def _tasks(
        self, queries: Ints, heights: Ints, widths: Ints, in_bytes: bool
    ) -> Iterator[tuple[Rules, Ints, Ints]]:
        """Each task's rules, its pairs' numbers, and their groups. Other pairs' results are 0."""
        reach = self._reach(heights, widths)
        if reach.max(initial=0) >= self._limit(np.int32):
            raise OptionError("scores this large could overflow 32 bits; scale the scoring down.")
        is_narrow = reach < self._limit(np.int16)
        is_wanted = np.ones_like(is_narrow)
        if self.mode == "local":
            is_wanted = heights * widths > 0  # or else a bonus would be paid for padding
            is_narrow &= self._rows_per_step(heights) <= np.iinfo(np.int16).max
        narrow_type = np.int8 if in_bytes else np.int16
        for dtype, fits in (narrow_type, is_wanted & is_narrow), (np.int32, is_wanted & ~is_narrow):
            if not fits.any():
                continue
            rules, chosen = self._rules(dtype), np.flatnonzero(fits)
            # By height, so that a query's pairs stay together, and then widest first, so that
            # those left over for a partial group are cheap.
            narrowness = widths.max() - widths[chosen]
            keys = narrowness, queries[chosen] * rules.uses_matrix, heights[chosen]
            chosen = chosen[np.lexsort([_narrowed(key) for key in keys])]
            sizes = queries[chosen], heights[chosen], widths[chosen]
            groups, costs = plan_groups(
                *sizes, VECTOR_BYTES // rules.matrix.itemsize, rules.band, rules.uses_matrix
            )
            cuts = np.flatnonzero(np.diff(np.cumsum(costs) // TASK_CELLS)) + 1
            for some in np.split(groups, cuts):
                first = some[0, pairwise.FIRST_PAIR]
                some[:, pairwise.FIRST_PAIR] -= first
                yield rules, chosen[first : first + some[:, pairwise.PAIRS].sum()], some

    def _rows_per_step(self, heights: Ints) -> Ints:
        """At most, in lanes of 16 bits. A lane also holds the row of a step's best cell."""
        if self.band is None:
            return heights // (VECTOR_BYTES // 2) + 1  # so tall a pair is chained
        return heights.clip(max=2 * self.band + 1)

    def _reach(self, heights: Ints, widths: Ints) -> Ints:
        """How far from zero any of a pair's cells can be."""
        scoring, shorter = self.scoring, np.minimum(heights, widths)
        if self.mode == "local":
            return np.asarray(shorter * scoring.best + sum(self.bonuses))
        # A cell is no worse than the diagonal, and one gap to it.
        lowest = shorter * scoring.worst + abs(heights - widths) * scoring.gap_extend
        if self.band is None:
            lowest = np.minimum(lowest, (heights + widths) * scoring.gap_extend)
        lowest = np.maximum(lowest, np.maximum(heights, widths) * scoring.gap_extend)
        return np.asarray(np.maximum(shorter * scoring.best, lowest))

    def _limit(self, dtype: Any) -> int:
        """The reach that lanes of a type can hold, with room for a step below minus infinity."""
        return int(np.iinfo(dtype).max) - 6 * self._step

    @property
    def _step(self) -> int:
        """More than one letter can change a score by."""
        scoring = self.scoring
        return scoring.gap_open + scoring.gap_extend + scoring.worst + scoring.best + 1

    def _rules(self, dtype: Any) -> Rules:
        scoring, lanes = self.scoring, VECTOR_BYTES // np.dtype(dtype).itemsize
        if scoring.matrix is None:
            matrix = np.empty((255, 0), dtype)  # pads with a code that no ASCII letter has
        else:
            letters, others = scoring.matrix.shape
            matrix = np.full((others + 1, letters + lanes), -scoring.worst, dtype)
            matrix[:others, :letters] = scoring.matrix.T
        return Rules(
            matrix,
            scoring.matrix is not None,
            scoring.match,
            scoring.mismatch,
            scoring.best,
            scoring.typical,
            scoring.gap_open,
            scoring.gap_extend,
            get_args(Mode).index(self.mode),
            NO_BAND if self.band is None else self.band,
            self.shift,
            *self.bonuses,
            lowest=3 * self._step - np.iinfo(dtype).max,
        )


def _coded(letters: Letters) -> Letters:
    """The same letters as their own codes, which go into the lanes a vector at a time."""
    if not len(letters.codes):
        return letters
    data = letters.data.tobytes().translate(letters.codes.astype(np.uint8))
    return Letters(np.frombuffer(data, np.uint8), letters.offsets, letters.codes[:0])


def _narrowed(numbers: Ints) -> Array:
    """numpy sorts integers of up to 16 bits in linear time."""
    return numbers.astype(np.min_scalar_type(numbers.max()))

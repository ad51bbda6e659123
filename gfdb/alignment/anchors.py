"""The first stage of a search: index the queries' words, and scan the database for anchors."""

from typing import NamedTuple

import numpy as np

from gfdb.alignment.scoring import Scoring
from gfdb.core.columns import copy_slices, read_only, take_rows
from gfdb.core.executor import parallel_map
from gfdb.core.progress import tracked
from gfdb.index.suffix_sorting import gathered
from gfdb.kernels.alignment import seeds
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.alignment.seeds import CLASS_SHIFT, MARGIN, NO_WORD, SEPARATOR, Seeding
from gfdb.kernels.arrays import Array, Bytes, Ints

SCANNED_LETTERS = 1 << 19  # per task
OTHER = SEPARATOR - (1 << CLASS_SHIFT)  # the code of a letter that seeds nothing


class Seeder(NamedTuple):
    """The settings that trade a search's speed against its sensitivity."""

    classes: str  # groups of like letters
    shapes: tuple[str, ...]  # 1 for each letter of a word
    like_words: int | None  # the score at which another word seeds too
    repeat_word: int  # low complexity is told by words of this length,
    repeat_window: int  # in a window of so many,
    repeat_pairs: int  # of which more than so many pairs are equal
    least_alike: int  # around a word: equal letters plus letters of one class, of 48
    least_anchor: int  # at most; a small search, whose hits score less, takes weaker anchors
    indexed_letters: int  # queries are indexed in portions that stay in the cache
    drop: int = 20  # how far an anchor's extension may fall below its best

    @property
    def letters(self) -> str:
        return self.classes.replace(" ", "")

    @property
    def letter_codes(self) -> list[int]:
        groups = enumerate(self.classes.split())
        return [number << CLASS_SHIFT | at for number, group in groups for at in range(len(group))]


PROTEIN_SEEDER = Seeder(
    classes="A ST C G P H KR DENQ ILVM FYW",
    shapes=("11101", "1100101"),
    like_words=19,
    repeat_word=1,
    repeat_window=12,
    repeat_pairs=16,
    least_alike=23,
    least_anchor=40,
    indexed_letters=1 << 19,
)
DNA_SEEDER = Seeder(
    classes="A C G T",
    shapes=("1" * 11,),
    like_words=None,
    repeat_word=3,
    repeat_window=32,
    repeat_pairs=62,
    least_alike=46,
    least_anchor=34,
    indexed_letters=1 << 20,
)


class Anchors(NamedTuple):
    """Stretches without gaps; positions count from 0 within their sequences."""

    query: Ints
    target: Ints
    query_start: Ints
    target_start: Ints
    length: Ints
    score: Ints

    def take(self, rows: Array) -> Anchors:
        return take_rows(self, rows)

    @property
    def diagonal(self) -> Ints:
        return self.target_start - self.query_start


class LaidOut(NamedTuple):
    """Sequences as `kernels.alignment.seeds` takes them."""

    codes: Bytes
    starts: Ints

    @classmethod
    def of(cls, letters: Letters, seeder: Seeder, scoring: Scoring) -> LaidOut:
        table = np.full(256, OTHER, np.uint8)
        for letter, code in zip(seeder.letters, seeder.letter_codes, strict=True):
            table[scoring.codes == scoring.codes[ord(letter)]] = code
        starts = letters.offsets + MARGIN * np.arange(1, len(letters.offsets) + 1)
        codes = np.full(starts[-1] + MARGIN, SEPARATOR, np.uint8)
        copy_slices(
            gathered(table, letters.data),
            letters.offsets[:-1],
            np.diff(letters.offsets),
            codes,
            starts,
        )
        return cls(read_only(codes), starts)

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        rows = np.searchsorted(self.starts, positions, side="right") - 1
        return rows, positions - self.starts[rows]


def find_anchors(
    queries: LaidOut, targets: LaidOut, seeder: Seeder, scoring: Scoring, least_score: int
) -> Anchors:
    radix, codes = len(seeder.letters), seeder.letter_codes
    digits = np.full(256, NO_WORD, np.int32)
    digits[codes] = range(radix)
    letter_scores = _letter_scores(seeder, scoring)
    scores = np.full(
        (SEPARATOR + 1,) * 2, -1 if scoring.matrix is not None else -scoring.mismatch, np.int8
    )
    scores[np.ix_(codes, codes)] = letter_scores
    scores[SEPARATOR], scores[:, SEPARATOR] = -128, -128
    seeding = Seeding(scores, seeder.least_alike, seeder.drop, least_score)
    halves = np.add.outer(letter_scores, letter_scores).transpose(0, 2, 1, 3).reshape(radix**2, -1)

    def words_of(text: Bytes, first: int, stop: int, shape: str) -> Array:
        words = np.empty(min(stop, len(text) - MARGIN) - first, np.int32)
        seeds.spaced_words(
            read_only(text[first:]), digits, radix, np.flatnonzero([*map(int, shape)]), words
        )
        return words

    size = len(queries.codes)
    marked = np.zeros(size, np.bool_)
    short_words = words_of(queries.codes, 0, size, "1" * seeder.repeat_word)
    seeds.mark_repetitive(
        short_words, radix**seeder.repeat_word, seeder.repeat_window, seeder.repeat_pairs, marked
    )
    masked = np.where(marked, OTHER, queries.codes).astype(np.uint8)

    halves = halves if seeder.like_words else halves[:0]
    ranked = np.argsort(-halves, axis=1, kind="stable")

    def index(shape: str) -> seeds.WordIndex:
        words, kinds = words_of(masked, 0, size, shape), radix ** shape.count("1")
        return seeds.index_words(words, kinds, halves, ranked, seeder.like_words or 0)

    indexes = dict(zip(seeder.shapes, parallel_map(index, seeder.shapes), strict=True))

    def scan(task: tuple[str, int]) -> Ints:
        shape, first = task
        words = words_of(targets.codes, first, first + SCANNED_LETTERS, shape)
        return seeds.find_anchors(
            queries.codes, indexes[shape], targets.codes, first, words, seeding
        )

    firsts = range(0, len(targets.codes) - MARGIN, SCANNED_LETTERS)
    tasks = [(shape, first) for shape in seeder.shapes for first in firsts]
    found = np.concatenate(list(tracked(parallel_map(scan, tasks), "seeding", len(tasks)))).T
    query, query_start = queries.locate(found[seeds.QUERY_POSITION])
    target, target_start = targets.locate(found[seeds.TARGET_POSITION])
    return Anchors(
        query,
        target,
        query_start,
        target_start,
        found[seeds.ANCHOR_LENGTH],
        found[seeds.ANCHOR_SCORE],
    )


def _letter_scores(seeder: Seeder, scoring: Scoring) -> Ints:
    if scoring.matrix is None:
        return np.where(np.eye(len(seeder.letters)), scoring.match, -scoring.mismatch)
    rows = scoring.codes[list(seeder.letters.encode())]
    return np.asarray(scoring.matrix[np.ix_(rows, rows)])

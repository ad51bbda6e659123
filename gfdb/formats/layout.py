"""Which FASTQ files are one sample, one lane and a pair, judged by their names."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gfdb.core.errors import FormatError, GfdbError, listing, log
from gfdb.formats.files import opened, shown, stem


class Lane(NamedTuple):
    sample: str
    name: str
    files: tuple[Path, ...]  # one, or the first and second mates


class _Pattern(NamedTuple):
    """A file's name around its mate mark: what mates have in common."""

    folder: Path
    before: str
    mark: str | None  # `R` for reads, `I` for index reads, nothing before a bare number
    after: str


class _Guess(NamedTuple):
    """A lane, and the signs of whether another lane of that sample name is the same sample."""

    lane: Lane
    home: Path | None  # its folder; none if a sequencer named it, whose samples span flow cells
    variant: str = ""  # a suffix such as `.trimmed`
    number: str | None = None  # its row in the sequencer's sample sheet


_MARKS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<before>.*)(?:^|[._-])(?P<mark>R|read_?|I)(?P<number>[1-4])(?P<after>(?:[._-].*)?)",
        r"(?P<before>.+)[._](?P<mark>)(?P<number>\d{1,2})(?P<after>P?(?:[._][a-z]+)*)",
    )
]
_TRIM_GALORE = re.compile(r"_val_[12]$")
_DIRECTION = re.compile(r"(?<=[._-])(forward|reverse|fwd|rev)(?![^._-])", re.IGNORECASE)
_ILLUMINA = re.compile(r"(.+?)(?:_S(\d+))?(?:[._](L\d{3}))?", re.DOTALL)
_CHUNK = re.compile(r"_\d{3}(?!\d)")
_BARCODE = re.compile(r"barcode\d+|unclassified", re.IGNORECASE)
_PASSED, _FAILED = "fastq_pass", "fastq_fail"


def lanes_from_names(files: Sequence[Path], sample: str | None = None) -> list[Lane]:
    """With `sample`, all files are that one sample."""
    guesses = list(_guess(files, is_one_sample=sample is not None))
    if sample is not None:
        return unique_lanes(guess.lane._replace(sample=sample) for guess in guesses)
    by_sample = defaultdict(list)
    for guess in guesses:
        by_sample[guess.lane.sample].append(guess)
    for name, own in by_sample.items():
        paths = [guess.lane.files[0] for guess in own]
        numbers = {(path.parent, guess.number) for path, guess in zip(paths, own, strict=True)}
        is_numbered_twice = len(numbers) > len({path.parent for path in paths})
        if is_numbered_twice or len({(guess.home, guess.variant) for guess in own}) > 1:
            raise _ambiguous(paths, f"may or may not be one sample, {name}")
        # A sequencer's read names are unique, so equal ones mark a trimmed or saved copy.
        firsts = [
            name for name in map(_first_read, paths if paths[1:] else []) if name.count(b":") >= 6
        ]
        if len(set(firsts)) < len(firsts):
            raise _ambiguous(paths, "hold the same reads twice")
    return unique_lanes(guess.lane for guess in guesses)


def _first_read(path: Path) -> bytes:
    with contextlib.suppress(GfdbError), opened(path) as (stream, _):
        return stream.read(200).partition(b"\n")[0]
    return b""  # the sample fails when it is read


def unique_lanes(lanes: Iterable[Lane]) -> list[Lane]:
    """Where a sample has two lanes of one name, add the folders or files that tell them apart."""
    clashes = defaultdict(list)
    for lane in lanes:
        clashes[lane.sample, lane.name].append(lane)
    unique = []
    for same in clashes.values():
        paths = [lane.files[0] for lane in same]
        root = next(above for above in paths[0].parents if all(above in p.parents for p in paths))
        by_folder = len({path.parent for path in paths}) == len(paths)
        for lane, path in zip(same, paths, strict=True):
            longer = f"{path.parent}/{lane.name}" if by_folder else str(path)
            name = longer.removeprefix(f"{root}/") if same[1:] else lane.name
            unique.append(lane._replace(name=name))
    return unique


def lane_name(path: Path) -> str:
    """The lane that a file's name gives, or else its stem."""
    pattern, _ = _cut(path)
    return _named(pattern, (path,)).lane.name if pattern.mark else stem(path)


def _ambiguous(files: Iterable[Path], problem: str) -> FormatError:
    return FormatError(
        f"the file names are ambiguous: {listing(map(shown, files), 4)} {problem}. List the files "
        "in a sample sheet (--sheet) with the columns sample, fastq_1 and fastq_2."
    )


def _cut(path: Path) -> tuple[_Pattern, int]:
    """A name's pattern and its mate number, which is 0 if it has none."""
    name = _TRIM_GALORE.sub("", stem(path))
    name = _DIRECTION.sub(lambda match: "R1" if match[0][0] in "fF" else "R2", name)
    for mark in _MARKS:
        if match := mark.fullmatch(name):
            parts = match["before"], match["mark"][:1].upper(), match["after"]
            return _Pattern(path.parent, *parts), int(match["number"])
    return _Pattern(path.parent, stem(path), None, ""), 0


def _named(pattern: _Pattern, files: tuple[Path, ...]) -> _Guess:
    match = _ILLUMINA.fullmatch(pattern.before or pattern.folder.name or "sample")
    assert match
    sample, number, lane = match.groups()
    chunk = _CHUNK.match(pattern.after)
    if number and not lane and not chunk:
        sample, number = match[0], None  # not the sequencer's `_S1`, but the user's own
    name = (lane or ("single" if pattern.mark is None else "1")) + pattern.after.removeprefix(
        "_001"
    )
    home = None if lane or number else pattern.folder
    return _Guess(
        Lane(sample, name, files), home, pattern.after[chunk.end() if chunk else 0 :], number
    )


def _guess(files: Sequence[Path], is_one_sample: bool) -> Iterator[_Guess]:
    groups: dict[_Pattern, dict[int, Path]] = defaultdict(dict)
    left_out = _failed_reads(files)
    for file in sorted(set(files) - left_out):
        pattern, number = _cut(file)
        if not pattern.mark and (sample := _nanopore_sample(file)):
            yield _Guess(Lane(sample, stem(file), (file,)), file.parent)
        elif (twin := groups[pattern].setdefault(number, file)) != file:
            raise _ambiguous([twin, file], "look like copies of one file")
    reads = {pattern: group for pattern, group in groups.items() if pattern.mark == "R"}
    paired_marks = {pattern.mark for pattern, group in groups.items() if sorted(group) == [1, 2]}
    has_first_mates = any(1 in group for group in reads.values())

    for pattern, group in groups.items():
        numbers, paths = sorted(group), tuple(path for _, path in sorted(group.items()))
        guess = _named(pattern, paths)
        if pattern.mark == "I" and pattern._replace(mark="R") in reads:
            left_out.update(paths)
        elif numbers == [1, 2] and pattern.mark != "I":
            yield guess
        elif numbers in ([1], [2]) and pattern.mark in paired_marks - {"I"}:
            raise _ambiguous(paths, "lacks the file of its mates, which the others have")
        elif pattern.mark == "R" and len(numbers) == 1:
            if numbers != [1] and has_first_mates:
                raise _ambiguous(paths, "lacks the file of its mates")
            yield guess
        elif pattern.mark == "R" or ({1, 2} < set(numbers) and not is_one_sample):
            raise _ambiguous(paths, "may be mates, replicates or index reads")
        else:
            yield from (_named(_Pattern(p.parent, stem(p), None, ""), (p,)) for p in paths)
    if left_out:
        names = listing(map(shown, sorted(left_out)))
        log.warning(f"left out as index reads or failed reads: {names}")


def _nanopore_sample(file: Path) -> str | None:
    """A Nanopore run writes each sample as many numbered files in one folder."""
    if _BARCODE.fullmatch(file.parent.name):
        return file.parent.name
    return re.sub(r"_\d+$", "", stem(file)) if file.parent.name in (_PASSED, _FAILED) else None


def _failed_reads(files: Sequence[Path]) -> set[Path]:
    """The files that a Nanopore run set aside, if its good ones are here too."""

    def run_of(file: Path, folder: str) -> Path | None:
        return next((above.parent for above in file.parents if above.name == folder), None)

    runs = {run_of(file, _PASSED) for file in files} - {None}
    return {file for file in files if runs and run_of(file, _FAILED) in runs}

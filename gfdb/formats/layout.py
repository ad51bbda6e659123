"""Which FASTQ files are one sample, one lane and a pair, judged by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gfdb.core.errors import FormatError, listing, log
from gfdb.formats.files import shown, stem


class Lane(NamedTuple):
    sample: str
    name: str
    files: tuple[Path, ...]  # one, or the first and second mates


class _Marked(NamedTuple):
    """A file name, cut at its mate mark. Mates differ only in `number`."""

    folder: Path
    before: str
    mark: str  # `R` for reads, `I` for index reads, nothing for a bare number
    after: str
    number: int | None
    path: Path


_MARKS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<before>.*)(?:^|[._-])(?P<mark>R|read_?|I)(?P<number>[1-4])(?P<after>(?:[._-].*)?)",
        r"(?P<before>.+)[._](?P<mark>)(?P<number>\d{1,2})(?P<after>P?(?:[._][a-z]+)*)",
    )
]
_TRIM_GALORE = re.compile(r"_val_[12]$")
_ILLUMINA = re.compile(r"(.+?)(?:_S(\d+))?(?:[._](L\d{1,3}))?")
_CHUNK = re.compile(r"_\d{3}(?!\d)")
_NANOPORE_SAMPLE = re.compile(r"barcode\d+|unclassified", re.IGNORECASE)


def lanes_from_names(files: Sequence[Path], sample: str | None = None) -> list[Lane]:
    found = list(_lanes(files, sample))
    if sample is not None:
        return unique_lanes(lane._replace(sample=sample) for lane, _ in found)
    by_sample = defaultdict(list)
    for lane, origin in found:
        by_sample[lane.sample].append((lane, origin))
    for name, own in by_sample.items():
        if len({origin for _, origin in own}) > 1:
            raise _ambiguous(
                [lane.files[0] for lane, _ in own], f"may or may not be one sample, {name}"
            )
    return unique_lanes(lane for lane, _ in found)


def unique_lanes(lanes: Iterable[Lane]) -> list[Lane]:
    """Where a sample has two lanes of one name, add the folders, or files, that tell them apart."""
    clashes = defaultdict(list)
    for lane in lanes:
        clashes[lane.sample, lane.name].append(lane)
    unique = []
    for same in clashes.values():
        paths = [lane.files[0] for lane in same]
        root = Path(os.path.commonpath(paths))
        by_folder = len({path.parent for path in paths}) == len(paths)
        for lane, path in zip(same, paths, strict=True):
            longer = path.with_name(lane.name.replace("/", "_")) if by_folder else path
            unique.append(lane._replace(name=str(longer.relative_to(root))) if same[1:] else lane)
    return unique


def lane_name(path: Path) -> str:
    """The lane that a file's name gives, or else its stem."""
    marked = _mark(path)
    return _sample_lane(marked)[1] if marked.mark else stem(path)


def _ambiguous(files: Sequence[Path], problem: str) -> FormatError:
    return FormatError(
        f"the file names are ambiguous: {listing(map(shown, files), 4)} {problem}. List the files "
        "in a sample sheet (--sheet) with the columns sample, fastq_1 and fastq_2."
    )


def _mark(path: Path) -> _Marked:
    name = _TRIM_GALORE.sub("", stem(path))
    for pattern in _MARKS:
        if match := pattern.fullmatch(name):
            mark, number = match["mark"][:1].upper(), int(match["number"])
            return _Marked(path.parent, match["before"], mark, match["after"], number, path)
    return _Marked(path.parent, stem(path), "", "", None, path)


def _sample_lane(marked: _Marked) -> tuple[str, str, object]:
    """The sample, the lane, and what must be equal for files to be surely of one sample."""
    match = _ILLUMINA.fullmatch(marked.before or marked.folder.name or "sample")
    assert match
    sample, number, lane = match.groups()
    chunk = _CHUNK.match(marked.after)
    if number and not lane and not chunk:
        sample, number = match[0], None  # not the sequencer's `_S1`, but the user's own
    rest = marked.after.removeprefix("_001")
    # Lane marks let a sample span flow cells; otherwise two folders may hold two samples.
    origin = None if lane or number else marked.folder
    return sample, (lane or "1") + rest, (origin, marked.after[chunk.end() if chunk else 0 :])


def _lanes(files: Sequence[Path], sample: str | None) -> Iterator[tuple[Lane, object]]:
    passed = {
        file.parts[: file.parts.index("fastq_pass")] for file in files if "fastq_pass" in file.parts
    }
    groups: dict[tuple[object, ...], list[_Marked]] = defaultdict(list)
    left_out = []
    for file in files:
        marked = _mark(file)
        if "fastq_fail" in file.parts and file.parts[: file.parts.index("fastq_fail")] in passed:
            left_out.append(file)
        elif _NANOPORE_SAMPLE.fullmatch(file.parent.name) and not marked.mark:
            yield Lane(file.parent.name, stem(file), (file,)), file.parent
        elif file.parent.name in ("fastq_pass", "fastq_fail") and not marked.mark:
            yield Lane(re.sub(r"_\d+$", "", stem(file)), stem(file), (file,)), file.parent
        else:
            groups[marked[:4]].append(marked)
    for (folder, before, mark, after), group in groups.items():
        if mark == "I" and (folder, before, "R", after) in groups:
            left_out += [marked.path for marked in group]
        else:
            yield from _group_lanes(sorted(group, key=lambda one: one.number or 0), groups, sample)
    if left_out:
        log.warning(f"left out as index reads or failed reads: {listing(map(shown, left_out))}")


def _group_lanes(
    group: list[_Marked], groups: dict[tuple[object, ...], list[_Marked]], sample: str | None
) -> Iterator[tuple[Lane, object]]:
    """The lanes of files whose names differ only in the number after the mate mark."""
    first, paths = group[0], tuple(marked.path for marked in group)
    numbers = [marked.number for marked in group]
    name, lane, origin = _sample_lane(first)
    is_mate = first.mark == "R"
    if len(set(numbers)) < len(numbers):
        raise _ambiguous(paths, "look like copies of one file")
    if numbers == [1, 2] and first.mark != "I":
        yield Lane(name, lane, paths), origin
    elif is_mate and len(group) == 1:
        has_pairs = any(
            len(other) == 2 and _sample_lane(other[0])[0] == name for other in groups.values()
        )
        has_firsts = any(marked.number == 1 for other in groups.values() for marked in other)
        if has_pairs or (numbers != [1] and has_firsts):
            raise _ambiguous(paths, "lacks the file of its mates")
        yield Lane(name, lane, paths), origin
    elif is_mate or (numbers[:2] == [1, 2] and sample is None):
        raise _ambiguous(paths, "may be mates, replicates or index reads")
    else:
        for marked in group:
            whole = marked._replace(before=stem(marked.path), after="")
            name, lane, origin = _sample_lane(whole)
            yield Lane(name, lane if lane != "1" else "single", (marked.path,)), origin

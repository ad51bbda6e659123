"""Quick looks at the text columns of mappings."""

import numpy as np

from gfdb.kernels.arrays import Flags, Ints, Text
from gfdb.kernels.jit import kernel
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, first_lanes, load

_HITS_TAG = np.frombuffer(b"NH:i:", np.uint8)
_TAB, _ONE, _PHRED_ZERO = ord("\t"), ord("1"), ord("!")


@kernel
def run_starts(text: Text) -> Ints:
    """Rows that start runs of equal texts, and then the number of rows. Long texts stand alone."""
    data, offsets = text
    starts, count = np.empty(len(offsets), np.int64), 1
    starts[0] = 0
    for row in range(1, len(offsets) - 1):
        before, at, end = offsets[row - 1], offsets[row], offsets[row + 1]
        differences = (end - at) ^ (at - before)
        if end - at < VECTOR_BYTES and at + VECTOR_BYTES <= len(data):
            differences |= bitmask(load(data, before) != load(data, at)) & first_lanes(end - at)
        else:
            differences = 1
        starts[np.uint64(count)] = row
        count += differences != 0
    starts[count] = len(offsets) - 1
    return starts[: count + 1]


@kernel
def has_several_hits(tags: Text) -> Flags:
    """Whether each row has an NH tag of 2 or more."""
    data, offsets = tags
    several = np.zeros(len(offsets) - 1, np.bool_)
    for row in range(len(several)):
        start, end = offsets[row], offsets[row + 1]
        for at in range(start, end - len(_HITS_TAG)):
            if data[np.uint64(at)] != _HITS_TAG[0] or (at > start and data[at - 1] != _TAB):
                continue
            same = 1
            while same < len(_HITS_TAG) and data[at + same] == _HITS_TAG[same]:
                same += 1
            if same == len(_HITS_TAG):
                digit = at + same
                is_long = digit + 1 < end and data[digit + 1] != _TAB
                several[row] = data[digit] > _ONE or (is_long and data[digit] == _ONE)
                break
    return several


@kernel
def quality_sums(quality: Text, least: int) -> Ints:
    """The sum of each row's Phred scores of at least `least`."""
    sums = np.empty(len(quality.offsets) - 1, np.int64)
    for row in range(len(sums)):
        total = 0
        for at in range(quality.offsets[row], quality.offsets[row + 1]):
            score = quality.data[np.uint64(at)] - _PHRED_ZERO
            total += score if score >= least else 0
        sums[row] = total
    return sums

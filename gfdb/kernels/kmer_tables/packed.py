"""Third stage of counting: k-mers wait to be sorted with their counts inside their keys.

A k-mer's partition stands for its marker and its prefix, which leaves room for `COUNT_BITS` more
at any k. A count that does not fit takes several rows, which sorting brings together again.
"""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import kernel
from gfdb.kernels.sorting import counts_to_starts
from gfdb.kernels.wide import as_key, key_at, low_word, set_key

PREFIX_BITS = 12
COUNT_BITS = PREFIX_BITS + 2
MOST_COUNT = (1 << COUNT_BITS) - 1


@kernel
def pack_by_prefix(counted: Array, k: int, packed: Array) -> Ints:
    """Pack (key, count) rows in the order of their prefixes, and return the prefixes' offsets.

    `packed` needs a row for each, and one more for every `MOST_COUNT` in their counts' sum.
    """
    offsets = np.zeros((1 << PREFIX_BITS) + 1, np.int64)
    places, shift, mask = offsets[1:], 2 * k - PREFIX_BITS, (1 << PREFIX_BITS) - 1
    for row in range(len(counted)):
        count = counted[row]["count"]
        rows = 1 if count <= MOST_COUNT else (count - 1) // MOST_COUNT + 1
        places[low_word(key_at(counted, row) >> shift) & mask] += rows
    counts_to_starts(places, len(places))
    for row in range(len(counted)):
        kmer, count = key_at(counted, row), counted[row]["count"]
        prefix = low_word(kmer >> shift) & mask
        while count > 0:
            set_key(packed, places[prefix], kmer << COUNT_BITS | min(count, MOST_COUNT))
            places[prefix] += 1
            count -= MOST_COUNT
    return offsets


@kernel
def unpack(rows: Array, bounds: Ints, first_prefix: int, k: int, counts: Ints) -> int:
    """Turn the sorted rows of some prefixes into k-mers, in place; return how many there are.

    `counts`, which has a place for each row, gets theirs.
    """
    used, last = 0, as_key(rows, 0)
    for index in range(len(bounds) - 1):
        head = as_key(rows, 1 << PREFIX_BITS | first_prefix + index) << 2 * k - PREFIX_BITS
        for row in range(bounds[index], bounds[index + 1]):
            packed = key_at(rows, row)
            kmer, count = head | packed >> COUNT_BITS, low_word(packed) & MOST_COUNT
            if kmer == last:
                counts[used - 1] += count
            else:
                set_key(rows, used, kmer)
                counts[np.uint64(used)], last, used = count, kmer, used + 1
    return used

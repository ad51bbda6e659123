"""NCBI's genetic codes, as tables over codons that may be ambiguous."""

import functools
import itertools

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.errors import OptionError
from gfdb.kernels.arrays import Bytes

BASES = "TCAG"
STANDARD = "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG"

# How each code differs from the standard one.
CHANGES = {
    1: "",
    2: "AGA* AGG* ATAM TGAW",
    3: "ATAM CTTT CTCT CTAT CTGT TGAW",
    4: "TGAW",
    5: "AGAS AGGS ATAM TGAW",
    6: "TAAQ TAGQ",
    9: "AAAN AGAS AGGS TGAW",
    10: "TGAC",
    11: "",
    12: "CTGS",
    13: "AGAG AGGG ATAM TGAW",
    14: "AAAN AGAS AGGS TAAY TGAW",
    15: "TAGQ",
    16: "TAGL",
    21: "AAAN AGAS AGGS ATAM TGAW",
    22: "TCA* TAGL",
    23: "TTA*",
    24: "AGAS AGGK TGAW",
    25: "TGAG",
    26: "CTGA",
    27: "TAAQ TAGQ TGAW",
    28: "TAAQ TAGQ TGAW",
    29: "TAAY TAGY",
    30: "TAAE TAGE",
    31: "TAAE TAGE TGAW",
    32: "TAGW",
    33: "AGAS AGGK TAAY TGAW",
}


def _base_sets() -> Bytes:
    """Each IUPAC letter as four bits, one for each of BASES that it may stand for."""
    table = np.zeros(256, np.uint8)
    meanings = "TT CC AA GG UT RAG YCT KGT MAC SCG WAT BCGT DAGT HACT VACG NACGT"
    for letter, *bases in map(list, meanings.split()):
        table[[ord(letter), ord(letter.lower())]] = sum(1 << BASES.index(base) for base in bases)
    return read_only(table)


BASE_SETS = _base_sets()


@functools.cache
def amino_acids(code: int) -> Bytes:
    """The letter for each codon of three base sets, the first highest."""
    if code not in CHANGES:
        raise OptionError(f"code must be one of {', '.join(map(str, CHANGES))}, not {code}.")
    codons = dict(zip(map("".join, itertools.product(BASES, repeat=3)), STANDARD, strict=True))
    codons |= {change[:3]: change[3] for change in CHANGES[code].split()}
    members = [[base for bit, base in enumerate(BASES) if bits >> bit & 1] for bits in range(16)]
    table = bytearray()
    for sets in itertools.product(members, repeat=3):
        readings = {codons["".join(codon)] for codon in itertools.product(*sets)}
        table.append(ord(readings.pop() if len(readings) == 1 else "X"))
    return read_only(np.frombuffer(table, np.uint8))

"""usage: header|records [FASTA] < CRAM > BAM

A program of its own, so that htslib has an environment of its own and cannot take gfdb down.
"""

import sys

import pysam


def decode(part: str, reference: str | None = None) -> None:
    with (
        pysam.AlignmentFile("-", "rc", reference_filename=reference, check_sq=False) as cram,
        pysam.AlignmentFile("-", "wbu", template=cram) as bam,
    ):
        for record in cram.fetch(until_eof=True) if part == "records" else ():
            bam.write(record)


if __name__ == "__main__":
    decode(*sys.argv[1:])

"""Makes the inputs, runs gfdb beside its peers, checks the answers, and prints the ratios."""

import argparse
import compileall
import importlib
import os
from pathlib import Path

import gfdb
from benchmarks.harness import GFDB, describe_machine, run

JOBS = [
    "convert",
    "bam",
    "count",
    "samples",
    "cluster",
    "lookup",
    "scalars",
    "alignment",
    "suffix_array",
    "search",
    "mapping",
    "mapping_accuracy",
    "quantification",
    "coverage",
    "assembly",
    "assembly_accuracy",
    "parsimony",
    "trees",
    "coexpression",
    "distances",
    "distance_accuracy",
    "expression",
    "single_cell",
    "ordination",
    "density",
    "maps",
    "networks",
    "centers",
    "shapes",
    "out_of_core",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    jobs = parser.parse_args().jobs or JOBS
    if unknown := set(jobs) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()}")
    # These would slow Python's start and numpy, for gfdb and peers alike.
    for name in "PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    compileall.compile_dir(Path(gfdb.__file__).parent, quiet=1)
    run([*GFDB, "warmup"])
    print(describe_machine())
    print("\n| Job | gfdb | Compared with | Theirs | Result | Target | Met |\n" + "|---" * 7 + "|")
    for job in jobs:
        for row in importlib.import_module(f"benchmarks.{job}").rows():
            print(row, flush=True)


if __name__ == "__main__":
    main()

"""Makes the inputs, runs gfdb beside its peers, checks the answers, and prints the ratios."""

import argparse
import importlib

from benchmarks.harness import prepare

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
    prepare()
    print("\n| Job | gfdb | Compared with | Theirs | Result | Target | Met |\n" + "|---" * 7 + "|")
    for job in jobs:
        for row in importlib.import_module(f"benchmarks.{job}").rows():
            print(row, flush=True)


if __name__ == "__main__":
    main()

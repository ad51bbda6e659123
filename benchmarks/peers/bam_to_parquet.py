"""usage: BAM OUT  Prints the seconds that converting took, imports not counted."""

import sys
import time

import oxbow
import polars  # noqa: F401

if __name__ == "__main__":
    source, target = sys.argv[1:]
    start = time.perf_counter()
    oxbow.from_bam(source).with_tags().pl(lazy=True).sink_parquet(target)
    print(time.perf_counter() - start)

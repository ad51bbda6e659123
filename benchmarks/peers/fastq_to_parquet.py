"""usage: LIBRARY OUT FASTQ...  Prints the seconds that converting took, imports not counted.

Each file gets a process of its own, which is the fastest way to use either library on a pair.
"""

import importlib
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def convert(library: str, source: str, target: Path) -> float:
    module = importlib.import_module(library)
    importlib.import_module("polars")
    start = time.perf_counter()
    if library == "oxbow":
        module.from_fastq(source).pl(lazy=True).sink_parquet(target)
    else:
        module.scan_fastq(source).sink_parquet(target)
    return time.perf_counter() - start


if __name__ == "__main__":
    library, out, *sources = sys.argv[1:]
    Path(out).mkdir()
    targets = [Path(out, f"{number}.parquet") for number in range(len(sources))]
    with ProcessPoolExecutor(len(sources), get_context("spawn")) as pool:
        print(max(pool.map(convert, [library] * len(sources), sources, targets)))

"""usage: nj DISTANCES.npy OUT.nwk | LINKAGE POINTS.npy OUT.npy  Prints the seconds of the call."""

import sys
import time

import fastcluster
import numpy as np
import skbio
from scipy.spatial.distance import squareform

if __name__ == "__main__":
    job, source, target = sys.argv[1:]
    given = np.load(source)
    if job == "nj":
        square = squareform(given)
        given = skbio.DistanceMatrix(square, [f"t{n + 1}" for n in range(len(square))])
    start = time.perf_counter()
    result = skbio.tree.nj(given) if job == "nj" else fastcluster.linkage(given, job)
    print(time.perf_counter() - start)
    result.write(target) if job == "nj" else np.save(target, result)

"""usage: POINTS.npy K THREADS SEED  Prints the seconds of FasterPAM alone, and its loss."""

import sys
import time

import kmedoids
import numpy as np
from sklearn.metrics import pairwise_distances

if __name__ == "__main__":
    k, threads, seed = map(int, sys.argv[2:])
    square = pairwise_distances(np.load(sys.argv[1])).astype(np.float32)
    start = time.perf_counter()
    loss = kmedoids.fasterpam(square, k, random_state=seed, n_cpu=threads).loss
    print(time.perf_counter() - start, loss)

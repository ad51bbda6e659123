"""usage: POINTS.npy K THREADS SEED...  Prints the seconds for the distances and for FasterPAM with
each seed in turn, and its mean loss."""

import sys
import time

import kmedoids
import numpy as np
from sklearn.metrics import pairwise_distances

if __name__ == "__main__":
    points = np.load(sys.argv[1])
    k, threads, *seeds = map(int, sys.argv[2:])
    start = time.perf_counter()
    square = pairwise_distances(points.astype(np.float32))
    measured = time.perf_counter()
    losses = [kmedoids.fasterpam(square, k, random_state=s, n_cpu=threads).loss for s in seeds]
    print(measured - start, (time.perf_counter() - measured) / len(seeds), np.mean(losses))

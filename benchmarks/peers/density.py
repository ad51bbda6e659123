"""usage: hdbscan POINTS.npy SIZE | leiden EDGES.npy SEED | scanpy FOLDER SEEDS

Saves the labels as labels.npy, and prints the seconds of the call.
"""

import random
import sys
import time

import numpy as np


def hdbscan(source, size):
    from fast_hdbscan import fast_hdbscan

    def cluster(points):  # its min_samples leaves out the point itself
        return fast_hdbscan(points, min_samples=size - 1, min_cluster_size=size)[0]

    points = np.load(source)
    cluster(points[:2000])
    return lambda: cluster(points)


def leiden(source, seed):
    import igraph

    edges = np.load(source)
    graph, weights = igraph.Graph(edges[:, :2].astype(int).tolist()), edges[:, 2].tolist()
    random.seed(seed)
    return lambda: graph.community_leiden("modularity", weights, n_iterations=2).membership


def scanpy(source, seeds):
    import scanpy as sc

    def cluster():
        cells = sc.read_10x_mtx(source)
        sc.pp.normalize_total(cells, target_sum=1e4)
        sc.pp.log1p(cells)
        sc.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True)
        sc.pp.pca(cells, 50)
        sc.pp.neighbors(cells)
        for seed in range(seeds):
            sc.tl.leiden(cells, flavor="igraph", n_iterations=2, random_state=seed)
            yield cells.obs["leiden"].astype(int).to_numpy()

    return lambda: list(cluster())


if __name__ == "__main__":
    job, source, number = sys.argv[1:]
    call = globals()[job](source, int(number))
    start = time.perf_counter()
    labels = call()
    print(time.perf_counter() - start)
    np.save("labels.npy", labels)

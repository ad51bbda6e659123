"""usage: PEER SETTING POINTS OUT  Prints the seconds that a warmed-up peer took on a .npy file."""

import sys
import time

import numpy as np

NEIGHBORS = 15


def faiss(points: np.ndarray, probes: int) -> np.ndarray:
    import faiss

    index = faiss.index_factory(points.shape[1], f"IVF{int(len(points) ** 0.5)},Flat")
    index.train(points)
    index.add(points)
    index.nprobe = probes
    return index.search(points, NEIGHBORS + 1)[1]


def pynndescent(points: np.ndarray, neighbors: int) -> np.ndarray:
    from pynndescent import NNDescent

    return NNDescent(points, n_neighbors=neighbors, n_jobs=-1).neighbor_graph[0][:, : NEIGHBORS + 1]


def umap_learn(points: np.ndarray, neighbors: int) -> np.ndarray:
    from umap import UMAP

    return UMAP(n_neighbors=neighbors, compatibility_layout=False).fit_transform(points)


def opentsne(points: np.ndarray, perplexity: int) -> np.ndarray:
    from openTSNE import TSNE

    return np.asarray(TSNE(perplexity=perplexity, n_jobs=-1, random_state=0).fit(points))


if __name__ == "__main__":
    name, setting, source, target = sys.argv[1:]
    peer, points = globals()[name.lower().replace("-", "_")], np.load(source)
    # The others compile kernels, and choose them by the number of points.
    peer(points[: 200 if peer is opentsne else 30_000], int(setting))
    start = time.perf_counter()
    result = peer(points, int(setting))
    print(time.perf_counter() - start)
    np.save(target, result)

"""scanpy's pipeline, or its markers: JOB WARM_UP FOLDER REPEATS. Prints the median seconds."""

import statistics
import sys
import time

import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse

# scanpy 1.11 expects of pynndescent a csr_matrix, and since 0.8 gets a csr_array.
sparse.csr_array.getnnz = lambda self, axis=None: sparse.csr_matrix(self).getnnz(axis)


def normalized(folder):
    data = sc.read_10x_mtx(folder, var_names="gene_ids")
    sc.pp.filter_cells(data, min_genes=200)
    sc.pp.filter_genes(data, min_cells=3)
    sc.pp.normalize_total(data, target_sum=1e4)
    sc.pp.log1p(data)
    return data


def pipeline(folder):
    start = time.perf_counter()
    data = normalized(folder)
    sc.pp.highly_variable_genes(data, n_top_genes=2000, subset=True)
    sc.pp.pca(data, 50, svd_solver="covariance_eigh")  # faster here than its default
    sc.pp.neighbors(data, 15)
    sc.tl.umap(data)
    seconds = time.perf_counter() - start
    axes = {"item": data.obs_names, "axis_1": data.obsm["X_umap"][:, 0]}
    pd.DataFrame(axes | {"axis_2": data.obsm["X_umap"][:, 1]}).to_csv("scanpy_map.csv", index=False)
    np.savetxt("scanpy_genes.txt", data.var_names, "%s")
    return seconds


def markers(folder):
    data = normalized(folder)
    data.obs["type"] = pd.read_csv(f"{folder}/types.csv", index_col=0)["type"].astype("category")
    start = time.perf_counter()
    sc.tl.rank_genes_groups(data, "type", method="wilcoxon", tie_correct=False)
    seconds = time.perf_counter() - start
    sc.get.rank_genes_groups_df(data, None).groupby("group").head(20).to_csv("scanpy_markers.csv")
    return seconds


name, warm_up, folder, repeats = sys.argv[1:]
job = {"pipeline": pipeline, "markers": markers}[name]
sc.settings.n_jobs = -1
job(warm_up)
print(statistics.median(job(folder) for _ in range(int(repeats))))

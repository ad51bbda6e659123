"""Readers of matrices and feature selection beside the libraries for them.

gfdb's readers also put the names in order and check the values; the peers' do not.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import io, sparse
from sklearn import cross_decomposition, linear_model, model_selection, pipeline, preprocessing

import gfdb
from benchmarks.harness import WORK, race, remove, speed, timed
from benchmarks.inputs import made
from benchmarks.ordination import WRAPPER, wide
from benchmarks.single_cell import simulate
from gfdb.store.staging import sync

CELLS, GENES = 15_000, 20_000


def in_every_format(folder: Path) -> None:
    simulate(folder, CELLS, GENES)
    values = sparse.csr_matrix(
        io.mmread(folder / "matrix.mtx.gz", spmatrix=False).T, dtype=np.float32
    )
    barcodes, genes = (
        pd.read_csv(folder / f"{name}.tsv.gz", sep="\t", header=None)[0].to_list()
        for name in ("barcodes", "features")
    )
    data = anndata.AnnData(values, pd.DataFrame(index=barcodes), pd.DataFrame(index=genes))
    data.write_h5ad(folder / "plain.h5ad")
    data.write_h5ad(folder / "gzip.h5ad", compression="gzip")
    data[:1500].to_df().astype(int).T.rename_axis("gene").to_csv(folder / "wide.csv")
    arrays = {"data": values.data.astype(np.int32), "indices": values.indices.astype(np.int64)}
    arrays |= {"indptr": values.indptr, "barcodes": np.array(barcodes, "S")}
    arrays |= {f"features/{name}": np.array(genes, "S") for name in ("id", "name")}
    arrays["features/feature_type"] = np.array(["Gene Expression"] * GENES, "S")
    with h5py.File(folder / "cells.h5", "w") as file:  # packed as Cell Ranger does
        for name, array in arrays.items():
            chunks = (min(len(array), 80_000),)
            file.create_dataset(
                f"matrix/{name}", data=array, chunks=chunks, compression=4, shuffle=True
            )


def read_10x(path: Path) -> sparse.csr_array:
    with h5py.File(path) as file:
        return sparse.csr_array(
            tuple(file[f"matrix/{name}"][:] for name in ("data", "indices", "indptr"))
        )


def file_rows() -> Iterator[str]:
    folder = made("matrix_files", in_every_format)
    peers = {
        "matrix.mtx.gz": ("scipy", lambda path: io.mmread(path, spmatrix=False).T.tocsr(), None),
        "wide.csv": ("pandas", partial(pd.read_csv, index_col=0), None),
        "cells.h5": ("h5py", read_10x, WRAPPER),
        "gzip.h5ad": ("anndata", lambda path: anndata.read_h5ad(path).X, WRAPPER),
        "plain.h5ad": ("anndata", lambda path: anndata.read_h5ad(path).X, WRAPPER),
    }
    for name, (peer, read, target) in peers.items():
        reads = partial(gfdb.read_matrix, folder / name), partial(read, folder / name)
        assert gfdb.matrix_stats(reads[0]())["total"].sum() == reads[1]().astype(float).sum().sum()
        ours, theirs = race(*(partial(timed, one) for one in reads), warm_up=False)
        yield speed(f"`read_matrix`, `{name}`", ours, peer, theirs, target)
    cells, path = gfdb.read_matrix(folder / "cells.h5"), WORK / "written.h5ad"
    data = gfdb.to_anndata(cells)

    def write_theirs() -> None:
        data.write_h5ad(remove(path))
        sync(path)

    ours, theirs = race(
        partial(timed, lambda: gfdb.convert(cells, remove(path))), partial(timed, write_theirs)
    )
    yield speed("Write h5ad", ours, "anndata", theirs, WRAPPER)


def selection_rows() -> Iterator[str]:
    """Both sides tune within each of five folds, and fit once more to all samples."""
    random = np.random.default_rng(0)
    for height, width in (150, 5000), (5000, 300):
        values = random.normal(size=(height, width)) + random.normal(size=(height, 1)) / 2
        response = values[:, :10].sum(axis=1) + random.normal(size=height) * 2
        table = wide(values)
        labels = table.select("sample").with_columns(response=response)
        grid = {"alphas": 21, "eps": 1e-2} if width > height else {"alphas": 41, "eps": 1e-4}
        pls = cross_decomposition.PLSRegression()
        peers = {
            "lasso": linear_model.LassoCV(cv=4, n_jobs=-1, **grid),
            "elastic_net": linear_model.ElasticNetCV(cv=4, n_jobs=-1, **grid),
            "ridge": linear_model.RidgeCV(np.geomspace(1e-2, 1e7, 33)),
            "pls": model_selection.GridSearchCV(pls, {"n_components": range(1, 11)}, cv=4),
        }
        for method, tuned in peers.items():
            model, scores = pipeline.make_pipeline(preprocessing.StandardScaler(), tuned), {}

            def select(method=method, table=table, labels=labels, scores=scores) -> None:
                scores["ours"] = gfdb.select_features(table, labels, method=method).score["score"][
                    0
                ]

            def nested(model=model, data=(values, response), scores=scores) -> None:
                scores["theirs"] = model_selection.cross_val_score(model, *data).mean()
                model.fit(*data)

            ours, theirs = race(partial(timed, select), partial(timed, nested), warm_up=False)
            assert scores["ours"] >= scores["theirs"] - 0.03, f"{method}: {scores}"
            job = f"`select_features`, `{method}`, {height:,} by {width:,}"
            is_wrapper = method in ("lasso", "elastic_net")
            yield speed(job, ours, "scikit-learn", theirs, WRAPPER if is_wrapper else None)


def rows() -> Iterator[str]:
    with warnings.catch_warnings(action="ignore"):
        yield from file_rows()
        yield from selection_rows()

"""Against R: prcomp, MASS and vegan, on the data that they come with."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist

import gfdb
from tests.naive import run_peer
from tests.ordination_tables import assert_same_axes, axes, long, sheet, wide

SCRIPT = """
suppressMessages({library(MASS); library(vegan)})
data(varespec, varechem, dune, dune.env, mite)
save <- function(name, x) write.csv(x, paste0(name, ".csv"), row.names = FALSE)
for (name in c("crabs", "varespec", "varechem", "dune", "dune.env")) save(name, get(name))
for (scale in c(FALSE, TRUE)) {
  fit <- prcomp(crabs[4:8], scale. = scale)
  save(paste0("prcomp", scale), rbind(fit$sdev^2, fit$rotation, fit$x))
}
fit <- lda(crabs[4:8], paste(crabs$sp, crabs$sex))
save("lda", rbind(fit$svd^2, predict(fit)$x))
fit <- wcmdscale(vegdist(varespec), eig = TRUE)
save("pcoa", rbind(fit$eig[1:4], eigenvals(fit)[1:4] / sum(fit$eig), fit$points[, 1:4]))

constrained <- function(name, fit) {
  both <- function(bound, free) cbind(bound, free[, 1:2])
  roots <- sqrt(c(fit$CCA$eig, fit$CA$eig[1:2]))
  save(name, rbind(roots^2, fit$tot.chi, both(fit$CCA$v, fit$CA$v), both(fit$CCA$wa, fit$CA$u)))
  save(paste0(name, "_fitted"), rbind(fit$CCA$u, fit$CCA$biplot))
}
constrained("rda_varespec", rda(varespec ~ Al + P + K, varechem))
constrained("rda_dune", rda(dune ~ A1 + Management, dune.env, scale = TRUE))
constrained("cca_varespec", cca(varespec ~ Al + P + K, varechem))
constrained("cca_dune", cca(dune ~ A1 + Management, dune.env))

sets <- list(crabs = dist(crabs[4:8]), swiss = dist(swiss), cities = eurodist,
  varespec = vegdist(varespec), dune = vegdist(dune), mite = vegdist(mite),
  iris = dist(unique(iris[1:4])))
for (name in names(sets)) {
  d <- sets[[name]]
  pairs <- t(combn(attr(d, "Size"), 2))
  save(paste0("pairs_", name), data.frame(a = pairs[, 1], b = pairs[, 2], distance = c(d)))
  save(paste0("stress_", name), data.frame(
    sammon = sammon(d, trace = FALSE)$stress, mds = isoMDS(d, trace = FALSE)$stress / 100))
}
"""


@pytest.fixture(scope="module")
def from_r(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    run_peer("Rscript", "-", input=SCRIPT, cwd=folder)
    return lambda name: pl.read_csv(folder / f"{name}.csv", infer_schema_length=None)


@pytest.mark.parametrize("scale", [False, True])
def test_pca_of_the_crabs_equals_prcomp(from_r, scale):
    theirs = from_r(f"prcomp{str(scale).upper()}").to_numpy()
    ours = gfdb.pca(wide(from_r("crabs")[:, 3:]), components=5, scale=scale)
    assert ours.variance["variance"].to_numpy() == pytest.approx(theirs[0])
    assert_same_axes(np.vstack([axes(ours.loadings), axes(ours.scores)]), theirs[1:], 1e-12)


def test_lda_of_the_crabs_equals_mass(from_r):
    crabs, theirs = from_r("crabs"), from_r("lda").to_numpy()
    labels = sheet(kind=crabs["sp"] + crabs["sex"])
    ours = gfdb.lda(wide(crabs[:, 3:]), labels, components=3, shrinkage=0)
    assert ours.variance["ratio"].to_numpy() == pytest.approx(theirs[0])
    assert_same_axes(axes(ours.scores), theirs[1:], 1e-6)


def test_pcoa_equals_vegan(from_r):
    theirs = from_r("pcoa").to_numpy()
    for ours in (
        gfdb.pcoa(from_r("pairs_varespec"), components=4),
        gfdb.pcoa(wide(from_r("varespec")), components=4, metric="bray_curtis"),
    ):
        assert pytest.approx(theirs[:2]) == ours.variance["eigenvalue", "explained"].to_numpy().T
        assert_same_axes(axes(ours.scores), theirs[2:])


@pytest.mark.parametrize("method", ["rda", "cca"])
@pytest.mark.parametrize("form", [wide, long])
@pytest.mark.parametrize(
    ("name", "environment", "terms", "bound"),
    [("varespec", "varechem", ["Al", "P", "K"], 3), ("dune", "dune.env", ["A1", "Management"], 4)],
)
def test_constrained_axes_equal_vegan(from_r, method, form, name, environment, terms, bound):
    values, constraints = from_r(name).to_numpy(), sheet(**from_r(environment).to_dict())
    options = {"scale": True} if (method, name) == ("rda", "dune") else {}
    ours = getattr(gfdb, method)(
        form(values), constraints.reverse(), terms=terms, components=bound + 2, **options
    )
    eigenvalues, total, *theirs = from_r(f"{method}_{name}").to_numpy()
    assert ours.variance["eigenvalue"].to_numpy() == pytest.approx(eigenvalues)
    assert ours.variance["explained"].to_numpy() == pytest.approx(eigenvalues / total)
    assert ours.variance["constrained"].to_list() == [True] * bound + [False] * 2
    sizes = np.sqrt(eigenvalues * (len(values) - 1 if method == "rda" else 1))
    assert_same_axes(np.vstack([axes(ours.loadings), axes(ours.scores) / sizes]), np.array(theirs))
    fitted = np.vstack([axes(ours.fitted) / sizes, axes(ours.biplot)])[:, :bound]
    assert_same_axes(fitted, from_r(f"{method}_{name}_fitted").to_numpy())


@pytest.mark.parametrize("name", ["crabs", "swiss", "cities", "varespec", "dune", "mite", "iris"])
def test_stress_is_no_worse_than_mass(from_r, name):
    pairs, theirs = from_r(f"pairs_{name}"), from_r(f"stress_{name}")
    given = pairs["distance"].to_numpy()

    ours = gfdb.sammon(pairs)
    stress = ((pdist(axes(ours.scores)) - given) ** 2 / given).sum() / given.sum()
    assert ours.fit["stress"][0] == pytest.approx(stress)
    assert stress <= theirs["sammon"][0]

    ours = gfdb.mds(pairs, method="nonmetric")
    mapped = pdist(axes(ours.scores))
    mapped = mapped[np.lexsort([mapped, given.round(10)])]
    stress = np.linalg.norm(mapped - isotonic_regression(mapped).x) / np.linalg.norm(mapped)
    assert ours.fit["stress"][0] == pytest.approx(stress)
    assert stress <= theirs["mds"][0]

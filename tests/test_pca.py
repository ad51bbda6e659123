import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import spearmanr

import gfdb
from gfdb.ordination import centering, spectra
from tests.ordination_tables import assert_same_axes, axes, filled, grouped_counts, long, wide


def naive_pca(values, count, scale=False):
    values = values - values.mean(axis=0)
    if scale:
        spreads = values.std(axis=0, ddof=1)
        values = values / np.where(spreads > 1e-12, spreads, np.inf)
    left, sizes, right = np.linalg.svd(values, full_matrices=False)
    return (left * sizes)[:, :count], right[:count].T, (sizes**2 / (sizes**2).sum())[:count]


@pytest.fixture(params=["exact", "cross products", "lanczos", "round trips"])
def method(request, monkeypatch):
    """Takes a small matrix down each path of a large one."""
    monkeypatch.setattr(centering, "CELLS_PER_BLOCK", 4000)
    monkeypatch.setattr(centering, "ENTRIES_PER_BLOCK", 1500)
    monkeypatch.setattr(centering, "ROUGH_ROWS", 20)
    monkeypatch.setattr(centering, "LEAST_CELLS_FOR_KERNELS", 0)
    if request.param in ("lanczos", "round trips"):
        monkeypatch.setattr(centering, "WIDEST_SUMMED", 50)
        monkeypatch.setattr(centering, "ROWS_PER_STRIP", 16)
        monkeypatch.setattr(spectra, "LEAST_SIZE_FOR_LANCZOS", 0)
    if request.param == "round trips":
        monkeypatch.setattr(spectra, "WIDEST_CROSS_PRODUCTS", 0)
    return "exact" if request.param == "exact" else "truncated"


@pytest.mark.parametrize("shape", [(300, 66), (66, 300)])
@pytest.mark.parametrize(("form", "scale"), [(wide, False), (long, False), (long, True)])
def test_every_path_equals_the_svd_and_repeats_exactly(method, shape, form, scale):
    values = grouped_counts(*shape, groups=5, depth=0.2)
    values[:, 3], values[:, 4], values[:, 5] = 0.1, 0, values[:, 5] + 1e7
    options = {"components": 4, "scale": scale, "method": method}
    ours = gfdb.pca(table := form(values), **options, threads=1)
    scores, loadings, explained = naive_pca(values, 4, scale)
    assert_same_axes(axes(ours.scores), scores, 1e-7)
    assert_same_axes(axes(ours.loadings), loadings, 1e-7)
    assert ours.variance["explained"].to_numpy() == pytest.approx(explained)
    assert all(map(pl.DataFrame.equals, ours, gfdb.pca(table, **options, threads=3), strict=True))


def test_a_sparse_matrix_is_not_filled():
    size, heights = 200_000, np.arange(200_000) % 7 + 1.0
    heights[:2] = 900, 500
    names = pl.int_range(size, eager=True).cast(str)
    diagonal = pl.DataFrame({"sample": names, "feature": names, "value": heights})
    assert axes(gfdb.pca(diagonal).scores)[:2] == pytest.approx(np.diag([900, 500]), abs=0.1)
    with pytest.raises(gfdb.TableError, match="GB of memory"):
        gfdb.pca(diagonal, method="exact")


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.integers(-3, 3)),
    st.booleans(),
)
def test_all_the_components_rebuild_any_matrix(values, scale):
    result = gfdb.pca(long(values), components=9, scale=scale)
    rebuilt = gfdb.reconstruct(result.scores, result.loadings)
    assert filled(rebuilt) == pytest.approx(values, abs=1e-9)
    projected = gfdb.project(wide(values), result.loadings)
    assert axes(projected) == pytest.approx(scores := axes(result.scores), abs=1e-9)
    assert (scores.max(axis=0) >= -scores.min(axis=0) - 1e-5).all()


def test_signs_follow_the_farthest_item_and_then_the_first():
    assert axes(gfdb.pca(wide([[-9], [1], [2]]), components=1).scores).ravel().tolist() == [
        7,
        -3,
        -4,
    ]
    for sign in 1, -1:
        assert axes(gfdb.pca(wide([[sign * 0.1], [sign * 0.7]])).scores)[0, 0] > 0


def test_faint_axes_are_kept(monkeypatch):
    monkeypatch.setattr(spectra, "MOST_EXACT_STEPS", 0)
    random = np.random.default_rng(1)
    values = random.normal(size=(50, 3)) * [1e9, 1, 0.1] @ np.linalg.qr(random.random((3, 3)))[0]
    ours = axes(gfdb.pca(wide(values), components=3).scores)
    assert_same_axes(ours[:, 1:], naive_pca(values, 3)[0][:, 1:], 1e-4)


def test_repeated_eigenvalues_are_all_found():
    spectrum = np.r_[[1.3] * 3, 1.2, np.linspace(1, 0, 496)]
    values, vectors = spectra.leading_eigenpairs(np.diag(spectrum), 4)
    assert values == pytest.approx(spectrum[:4])
    assert vectors[:4].T @ vectors[:4] == pytest.approx(np.eye(4), abs=1e-9)


def test_golub(shared):
    table = pl.read_csv(shared / "data/golub/expression.tsv.gz", separator="\t")
    explained = gfdb.pca(table, rows="features", components=3).variance["explained"]
    assert (100 * explained).round(2).to_list() == [16.45, 9.93, 8.49]


def test_passages(shared):
    path = shared / "data/passages/passages.txt.gz"
    words = gfdb.pca(gfdb.word_counts(path), by="feature", scale=True, components=3)
    published = {
        "her": [-594.34798, -369.50681, -320.553975],
        "the": [-1938.848597, 679.25472, -15.8599522],
        "whale": [-52.409687, 72.64643, 18.4030059],
    }
    ours = words.scores.filter(pl.col("item").is_in(list(published))).sort("item")
    assert_same_axes(axes(ours), np.array(list(published.values())), 1e-8)

    sources = pl.read_csv(path.with_name("passage_sources.tsv"), separator=" ")
    assert spearmanr(words.loadings["axis_1"], sources["nchar"]).statistic > 0.55
    assert ((words.loadings["axis_2"] > 0) == (sources["source"] == "md")).mean() > 0.94


def test_project_matches_features_by_name(caplog):
    values = grouped_counts(30, 12)
    trained = gfdb.pca(wide(values), scale=True)
    new = wide(values[:2]).select(pl.first(), pl.nth(range(12, 0, -1)), other=None * pl.lit(1.0))
    assert axes(gfdb.project(new, trained.loadings)) == pytest.approx(axes(trained.scores)[:2])
    one = long(values).filter(sample="s7")
    assert axes(gfdb.project(one, trained.loadings)) == pytest.approx(axes(trained.scores)[7:8])
    assert "count as 0" in caplog.text
    with pytest.raises(gfdb.TableError, match=r"lacks .* 'f3'"):
        gfdb.project(new.drop("f3"), trained.loadings)
    with pytest.raises(gfdb.TableError, match="lacks"):
        gfdb.project(one.with_columns(pl.col("feature").str.to_uppercase()), trained.loadings)
    with pytest.raises(gfdb.TableError, match="output loadings"):
        gfdb.project(new, trained)


def test_features_as_items_come_back_the_same_way_round():
    values = grouped_counts(5, 12)
    result = gfdb.pca(wide(values), by="feature", components=5)
    assert result.loadings.columns[0] == "sample"
    assert filled(gfdb.reconstruct(result, result.loadings)) == pytest.approx(values, abs=1e-9)
    assert axes(gfdb.project(long(values), result.loadings)) == pytest.approx(axes(result.scores))


def test_reconstruct_takes_some_axes_or_features():
    values = grouped_counts(30, 12)
    result, (scores, loadings, _) = gfdb.pca(wide(values), components=3), naive_pca(values, 3)
    first = filled(gfdb.reconstruct(result.scores, result.loadings, components=1))
    assert first == pytest.approx(scores[:, :1] @ loadings[:, :1].T + values.mean(axis=0))
    rest = filled(gfdb.reconstruct(result.scores.drop("axis_1"), result.loadings.head(4)))
    assert rest == pytest.approx((scores[:, 1:] @ loadings[:, 1:].T + values.mean(axis=0))[:, :4])


@pytest.mark.parametrize("form", [wide, long])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_groups_give_one_significant_component_fewer(form, groups):
    values = grouped_counts(120, 40, groups)
    tested = gfdb.significant_components(form(values), components=6, scale=True, alpha=0.01)
    assert tested["significant"].to_list() == [axis < groups for axis in range(1, 7)]
    assert tested["explained"].to_numpy() == pytest.approx(naive_pca(values, 6, True)[2])


@pytest.mark.parametrize("form", [wide, long])
def test_noise_has_uniform_p_values(form):
    tables = (form(grouped_counts(30, 8, groups=1, seed=seed)) for seed in range(40))
    firsts = [gfdb.significant_components(one, replicates=9)["p_value"][0] for one in tables]
    assert np.mean(firsts) == pytest.approx(0.55, abs=0.12)


def test_shuffling_cannot_make_one_feature_significant():
    assert gfdb.significant_components(wide(grouped_counts(50, 1)))["p_value"].to_list() == [1]

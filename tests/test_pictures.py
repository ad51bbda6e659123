"""What is drawn, read back from the artists, against figures that are worked out here."""

import collections
import io
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import polars as pl
import pytest
from scipy import spatial, stats
from scipy.cluster import hierarchy

import gfdb
from gfdb.pictures.kinds import KINDS, SUBJECTS

pytestmark = [pytest.mark.usefixtures("demo"), pytest.mark.filterwarnings("error::RuntimeWarning")]
AWKWARD = ["_first", r"$\frac{a$ and $b", "<b>&amp;</b>", "bell\a--"]


def stored(name):
    return pl.read_parquet(f"study/{name}")


def wide_counts():
    wide = stored("counts").pivot("feature", index="sample", values="value").fill_null(0)
    return wide["sample"].to_list(), wide.columns[1:], wide.drop("sample").to_numpy()


def texts(artists):
    return [artist.get_text() for artist in artists]


def keys(figure):
    return texts(figure.legends[0].get_texts())


def strokes(line):
    """The two ends of each straight piece."""
    return line.get_xydata().reshape(-1, 3, 2)[:, :2]


def svg_texts(figure):
    from gfdb.pictures.drawing import rendered

    svg = ElementTree.fromstring(rendered(figure, "svg"))
    return [text.text for text in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_the_docs_and_the_table_of_subjects_have_every_kind():
    assert {kind for _, _, kinds in SUBJECTS for kind in kinds.split()} == set(KINDS)
    page = Path(__file__).parents[1].joinpath("docs/pictures.md").read_text()
    assert [kind for kind in KINDS if f"`{kind}`" not in page] == []


def test_quality_by_position():
    reads = stored("reads").filter(sample="north", mate=2)
    scores = np.array([list(text.encode()) for text in reads["quality"]]) - 33
    both = gfdb.plot("study/reads")
    assert keys(both) == ["north", "south"]
    np.testing.assert_allclose(both.axes[1].lines[0].get_ydata(), scores.mean(axis=0))
    median = gfdb.plot("study/mappings", kind="quality", sample="north").axes[1].lines[0]
    expected = np.quantile(scores, 0.5, axis=0, method="inverted_cdf")
    np.testing.assert_allclose(median.get_xydata(), np.c_[1:151, expected])


def test_lengths_and_cumulative_lengths():
    contigs = pl.DataFrame({"name": list("abcd"), "sequence": ["A" * n for n in (3, 9, 5, 5)]})
    line = gfdb.plot(contigs).axes[0].lines[0]
    assert np.interp(range(5), *line.get_data()).tolist() == [0, 9, 14, 19, 22]
    points = gfdb.plot(contigs, kind="lengths").axes[0].lines[0].get_xydata()
    assert {x: y for x, y in points if y} == {3: 1, 5: 2, 9: 1}


def test_the_spectrum_has_no_line_where_no_kmer_is():
    counts = collections.Counter(stored("kmers").filter(sample="south")["count"])
    axes = gfdb.plot("study/kmers").axes[0]
    points = axes.lines[1].get_xydata()
    assert dict(points[~np.isnan(points[:, 0])].tolist()) == counts
    assert np.nanmax(np.diff(points[:, 0])) == 1
    assert axes.get_ylabel() == "Distinct 31-mers"


def test_insert_sizes_say_what_is_left_out():
    sizes = stored("mappings").filter(sample="north", mate=1)["template_length"].abs()
    x, y = gfdb.plot("study/mappings", kind="inserts").axes[0].lines[0].get_data()
    assert y.sum() == len(sizes)
    assert np.average(x, weights=y) == pytest.approx(sizes.mean(), abs=0.5)
    far = gfdb.plot(pl.DataFrame({"insert_size": [200, 210, 10**6], "pairs": [500, 499, 1]}))
    assert far.axes[0].get_xlim()[1] < 300
    assert "1 of 1,000 pairs" in far.get_supxlabel()


def test_the_evidence_for_k():
    evidence = gfdb.choose_k("study/taxa")
    axes = gfdb.plot("study/taxa", kind="choose_k").axes[0]
    assert list(axes.lines[0].get_ydata()) == evidence.filter(item="t1")["repeated_words"].to_list()
    assert axes.lines[-1].get_xdata()[0] == evidence.filter("chosen")["k"][0]


def test_depth_is_the_same_from_each_table_and_has_its_tracks():
    depth = gfdb.depth("study/mappings")
    north = depth.filter(sample="north")["depth"].to_numpy()
    for table in "study/mappings", depth, gfdb.coverage("study/mappings", window_size=10):
        drawn = gfdb.plot(table).axes[0].patches[0].get_data()
        np.testing.assert_allclose(drawn.values, north.reshape(-1, 20).mean(axis=1), atol=1e-9)
    overlays = {"features": "genes.gff3", "variants": "study/variants"}
    figure = gfdb.plot("study/mappings", sample="north", region="chr1:2,101-3100", **overlays)
    depths, variants, genes = figure.axes
    np.testing.assert_allclose(depths.patches[0].get_data().values, north[2100:3100])
    assert depths.get_xlim() == (2100.5, 3100.5)
    called = stored("variants").filter(sample="north")["position"]
    called = called.filter(called.is_between(2101, 3100))
    assert sorted(x for line in variants.lines for x in line.get_xdata()) == sorted(called) != []
    assert texts(genes.texts) == ["gene1"]
    x = genes.collections[0].get_paths()[0].vertices[:, 0]
    assert (x.min(), x.max()) == (2999.5, 3100.5)


def test_sequences_lie_end_to_end_and_many_samples_are_rows():
    rows = [(f"s{n}", c, p, n + p) for n in range(8) for c in ("c10", "c9") for p in (1, 3)]
    depth = pl.DataFrame(rows, ["sample", "chrom", "position", "depth"], orient="row")
    axes = gfdb.plot(depth).axes[0]
    assert axes.images[0].get_array()[5].tolist() == [6, 0, 8] * 2
    assert texts(axes.get_xticklabels()) == ["c9", "c10"]
    variants = pl.DataFrame({"chrom": ["c9", "c10"], "position": [5, 2], "ref": "A", "alt": "AT"})
    assert sorted(gfdb.plot(variants).axes[0].lines[1].get_xdata()) == [5, 7]


def test_dense_variants_are_counted_in_windows():
    positions = np.r_[np.random.default_rng(1).choice(9999, 3000, replace=False) + 1, 10_000]
    variants = pl.DataFrame({"chrom": "c", "position": positions, "ref": "A", "alt": "C"})
    [counts] = gfdb.plot(variants).axes[0].images[0].get_array()
    assert counts.tolist() == np.bincount((positions - 1) // 40).tolist()


def test_a_dot_plot_shows_an_inversion():
    genome = stored("taxa").head(1)
    text = genome["sequence"][0]
    turned = genome.with_columns(sequence=pl.lit(text[:200] + gfdb.revcomp(text[200:])))
    same, reverse = gfdb.plot(turned, reference=genome).axes[0].lines
    np.testing.assert_allclose(strokes(same), [[[1, 1], [200, 200]]], atol=3)
    np.testing.assert_allclose(strokes(reverse), [[[201, 400], [400, 201]]], atol=3)


def test_linked_unitigs_meet_at_the_right_ends(tmp_path):
    (path := tmp_path / "graph.gfa").write_text(
        "".join(
            f"S\t{name}\t{'A' * size}\n" for name, size in zip("abc", (400, 100, 100), strict=True)
        )
        + "L\ta\t+\tb\t-\t0M\nL\tc\t+\ta\t+\t0M\n"
    )
    axes = gfdb.plot(path).axes[0]
    a, b, c = (path.vertices for path in axes.collections[0].get_paths())
    np.testing.assert_allclose(strokes(axes.lines[0]), [[a[-1], b[-1]], [c[-1], a[0]]])
    spans = [np.linalg.norm(points[0] - points[-1]) for points in (a, b)]
    assert spans[0] / spans[1] == pytest.approx(2, rel=0.1)
    assert len(gfdb.plot("study/graph", sample="north").axes[0].collections[0].get_paths()) == len(
        stored("graph").filter(sample="north")
    )


def test_a_tree_has_its_lengths_names_and_support(tmp_path):
    (path := tmp_path / "tree.nwk").write_text("((a:1,b:2)95:3,c:0.5);")
    axes = gfdb.plot(path).axes[0]
    level = [piece.tolist() for piece in strokes(axes.lines[0]) if piece[0, 0] != piece[1, 0]]
    assert level == [[[0, 0.5], [3, 0.5]], [[3, 0], [4, 0]], [[3, 1], [5, 1]], [[0, 2], [0.5, 2]]]
    assert [(one.get_text(), one.get_position()[1]) for one in axes.texts[:3]] == [
        (" a", 0),
        (" b", 1),
        (" c", 2),
    ]
    assert (axes.texts[3].get_text(), list(axes.texts[3].xy)) == ("95", [3, 0.5])
    assert "95" in texts(gfdb.plot(path, kind="dendrogram").axes[0].texts)


def test_a_dendrogram_has_the_heights_of_scipy_and_a_strip_of_classes():
    figure = gfdb.plot("study/counts", kind="dendrogram", labels="study/sheet", label="type")
    tree, strip = figure.axes
    heights = np.unique(strokes(tree.lines[0])[:, :, 1].round(6))[1:]
    merges = hierarchy.linkage(wide_counts()[2], "average")
    np.testing.assert_allclose(heights, np.unique(merges[:, 2].round(6)), atol=2e-6)
    types = dict(stored("sheet").select("sample", "type").rows())
    leaves = [types[name] for name in texts(strip.get_xticklabels())]
    for name, bars in zip(texts(strip.get_yticklabels()), strip.collections, strict=True):
        [x] = (path.vertices[:, 0] + 0.5 for path in bars.get_paths())
        assert leaves[int(x.min()) : int(x.max())] == [name] * 20


def cells_of(figure):
    [axes] = (axes for axes in figure.axes if axes.images)
    return texts(axes.get_yticklabels()), texts(axes.get_xticklabels()), axes.images[0].get_array()


def test_a_heatmap_has_scaled_rows_in_the_order_of_both_dendrograms():
    samples, genes, values = wide_counts()
    figure = gfdb.plot("study/counts", top=12)
    down, across, drawn = cells_of(figure)
    assert set(down) == {genes[at] for at in np.argsort(-values.var(axis=0))[:12]}
    chosen = values[np.ix_([*map(samples.index, across)], [*map(genes.index, down)])].T
    np.testing.assert_allclose(drawn, stats.zscore(chosen, axis=1))
    for axes, points in zip(figure.axes[:2], (drawn, drawn.T), strict=True):
        assert len(strokes(axes.lines[0])) == 4 * (len(points) - 1)
        groups = hierarchy.fcluster(hierarchy.linkage(points, "complete"), 3, "maxclust")
        assert np.count_nonzero(np.diff(groups)) == 2


def test_a_heatmap_of_a_text_file_leaves_out_lengths_and_keeps_gaps(tmp_path):
    (path := tmp_path / "x.tsv").write_text("Geneid\tLength\ts1\ts2\ng1\t9\t1\tNA\ng2\t9\t3\t3\n")
    down, across, drawn = cells_of(gfdb.plot(path, scale=False))
    assert (down, across, drawn.tolist()) == (["g1", "g2"], ["s1", "s2"], [[1, None], [3, 3]])
    assert cells_of(gfdb.plot(path))[2].tolist() == [[0, None], [0, 0]]


def test_distances_and_correlations():
    down, across, drawn = cells_of(gfdb.plot("study/pairs"))
    for a, b, distance in stored("pairs").rows():
        assert drawn[down.index(a), across.index(b)] == distance
    _, genes, values = wide_counts()
    down, _, drawn = cells_of(gfdb.plot(gfdb.correlation("study/counts")))
    expected = np.corrcoef(values[:, [*map(genes.index, down)]].T)
    np.testing.assert_allclose(drawn, expected, atol=1e-6)


def test_modules_against_traits():
    samples, genes, values = wide_counts()
    sheet = stored("sheet").select("sample", "size")
    down, across, drawn = cells_of(gfdb.plot("study/counts", traits=sheet.reverse()))
    sizes = [dict(sheet.rows())[name] for name in samples]
    expected = [stats.pearsonr(values[:, genes.index(name)], sizes)[0] for name in down]
    assert across == ["size"]
    np.testing.assert_allclose(drawn[:, 0], expected, atol=1e-6)


def test_traits_of_a_wide_table_whose_heading_does_not_say_what_its_rows_are(tmp_path):
    (modules := tmp_path / "modules.tsv").write_text("Mice\tME1\tME2\na\t1\t3\nb\t2\t2\nc\t3\t1\n")
    weights = pl.DataFrame({"Mice": ["a", "b", "c"], "weight": [1.5, 2.5, 3.5]})
    down, _, drawn = cells_of(gfdb.plot(modules, traits=weights, rows="samples"))
    assert (down, drawn[:, 0].round(6).tolist()) == (["ME1", "ME2"], [1, -1])


def points_of(axes):
    return {frozenset(map(tuple, line.get_xydata())) for line in axes.lines}


def test_embeddings_are_coloured_by_name():
    sheet, result = stored("sheet"), gfdb.pca("study/counts", components=3)
    joined = result.scores.join(sheet, left_on="item", right_on="sample")

    def groups(*columns):
        return {frozenset(part.select(columns).rows()) for part in joined.partition_by("type")}

    figure = gfdb.plot(result, labels=sheet.reverse(), label="type", axes=[3, 1])
    assert points_of(figure.axes[0]) == groups("axis_3", "axis_1")
    assert figure.axes[0].get_ylabel() == f"Axis 1 ({result.variance['explained'][0]:.1%})"
    assert keys(figure) == ["B", "NK", "T"]
    for line in figure.axes[0].lines:
        [key] = (k for k in figure.legends[0].legend_handles if k.get_color() == line.get_color())
        name = keys(figure)[figure.legends[0].legend_handles.index(key)]
        assert set(line.get_ydata()) == set(joined.filter(type=name)["axis_1"])
    assert points_of(gfdb.plot(joined, kind="pairs", label="Type").axes[2]) == groups(
        "axis_2", "axis_3"
    )
    cube = gfdb.plot(joined, kind="cube", label="type")
    solid = {frozenset(zip(*line.get_data_3d(), strict=True)) for line in cube.axes[0].lines}
    assert solid == groups("axis_1", "axis_2", "axis_3")
    assert "Axis 3" in svg_texts(cube)


def test_embeddings_are_coloured_by_a_feature():
    points = gfdb.plot("study/points", labels="study/counts", label="gene7").axes[0].collections[0]
    samples, genes, values = wide_counts()
    places = {item: (x, y) for item, x, y in stored("points").rows()}
    expected = zip(map(places.get, samples), values[:, genes.index("gene7")], strict=True)
    drawn = zip(map(tuple, points.get_offsets().data), points.get_array(), strict=True)
    assert sorted(drawn) == sorted(expected)


def test_scree_and_loadings():
    _, genes, values = wide_counts()
    _, singular, directions = np.linalg.svd(values - values.mean(axis=0))
    bars = gfdb.plot("study/counts", kind="scree").axes[0].patches
    shares = 100 * singular**2 / (singular**2).sum()
    np.testing.assert_allclose([bar.get_height() for bar in bars], shares[:20], atol=1e-6)
    axes = gfdb.plot(gfdb.pca("study/counts"), kind="loadings", axes=[2], top=5).axes[0]
    names = texts(axes.get_yticklabels())
    assert set(names) == {genes[at] for at in np.argsort(-abs(directions[1]))[:5]}
    expected = abs(directions[1, [*map(genes.index, names)]])
    np.testing.assert_allclose([abs(bar.get_width()) for bar in axes.patches], expected)


def test_a_volcano_has_the_tests_of_scipy():
    samples, genes, values = wide_counts()
    is_b = np.isin(samples, stored("sheet").filter(type="B")["sample"])
    tests = stats.ttest_ind(values[is_b], values[~is_b], equal_var=False)
    points = np.c_[values[is_b].mean(axis=0) - values[~is_b].mean(axis=0), -np.log10(tests.pvalue)]
    is_higher = (stats.false_discovery_control(tests.pvalue) < 0.05) & (points[:, 0] > 0)
    axes = gfdb.plot("study/counts", kind="volcano", labels="study/sheet", label="type").axes[0]
    assert axes.get_title() == "B against rest"
    np.testing.assert_allclose(
        np.sort(axes.lines[2].get_xydata(), 0), np.sort(points[is_higher], 0)
    )
    assert axes.texts[0].get_text() == genes[tests.pvalue.argmin()]


def test_elbow_silhouettes_and_sizes():
    from sklearn.metrics import silhouette_samples

    joined = stored("points").join(stored("clusters"), "item")
    points = joined.select("axis_1", "axis_2").to_numpy()
    curve, *_, pick = gfdb.plot("study/points", kind="elbow").axes[0].lines
    assert curve.get_ydata()[0] == pytest.approx(len(points) * points.var(axis=0).sum())
    assert pick.get_xdata()[0] == 3
    scores = silhouette_samples(points, joined["cluster"])
    axes = gfdb.plot("study/points", kind="silhouette", labels="study/clusters").axes[0]
    assert keys(gfdb.plot(gfdb.cluster_quality("study/points", "study/clusters"))) == [
        f"mean: {scores.mean():.2f}"
    ]
    for cluster, steps in enumerate(axes.patches, 1):
        expected = -np.sort(-scores[joined["cluster"].to_numpy() == cluster])
        np.testing.assert_allclose(steps.get_data().values, expected, atol=1e-6)
    clusters = pl.DataFrame({"item": list("abcd"), "cluster": [2, 1, 1, None]})
    axes = gfdb.plot(clusters).axes[0]
    assert texts(axes.get_yticklabels()) == ["(none)", "1", "2"]
    assert [bar.get_width() for bar in axes.patches] == [1, 2, 1]


def test_samples_are_compared_on_what_differs():
    figures = pl.DataFrame({"sample": ["s10", "s9"], "n50": [7, 5], "gc": 0.5})
    [axes] = gfdb.plot(figures).axes
    assert (axes.get_xlabel(), texts(axes.get_yticklabels())) == ("n50", ["s9", "s10"])
    assert [bar.get_width() for bar in axes.patches] == [5, 7]


def test_a_network_keeps_linked_nodes_near():
    edges, *groups = gfdb.plot("study/edges", labels="study/clusters").axes[0].lines
    ends, nodes = strokes(edges), np.vstack([line.get_xydata() for line in groups])
    assert (len(ends), len(nodes)) == (len(stored("edges")), 60)
    spans = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
    assert spans.mean() < 0.6 * spatial.distance.pdist(nodes).mean()
    apart = pl.DataFrame({"source": list("abde"), "target": list("bcef")})
    axes = gfdb.plot(apart).axes[0]
    assert sorted(texts(axes.texts)) == list("abcdef")
    assert spatial.distance.pdist(axes.lines[1].get_xydata()).min() > 0.5


def test_of_a_large_network_the_part_round_the_hub_is_drawn(monkeypatch):
    monkeypatch.setattr("gfdb.pictures.layouts.MOST_NODES", 5)
    figure = gfdb.plot(pl.DataFrame({"a": list("abcdefe"), "b": list("bcdefgh"), "weight": 1.0}))
    assert sorted(texts(figure.axes[0].texts)) == list("cdefh")
    assert figure.axes[0].get_xlabel() == "5 nodes and 4 edges"
    assert figure.get_supxlabel() == "The 5 of 8 nodes nearest to the hub e."


def test_degrees_and_the_scale_free_fit():
    degrees = collections.Counter([*stored("edges")["a"], *stored("edges")["b"]]).values()
    shares, tails = gfdb.plot("study/edges", kind="degrees").axes
    expected = {degree: count / 60 for degree, count in collections.Counter(degrees).items()}
    assert dict(shares.lines[0].get_xydata().tolist()) == pytest.approx(expected)
    assert tails.lines[0].get_ydata()[-1] == pytest.approx(expected[max(degrees)])
    line = gfdb.plot("study/counts", kind="scale_free").axes[1].lines[0]
    sizes = abs(np.corrcoef(wide_counts()[2].T))
    means = [(sizes**power).sum(axis=0).mean() - 1 for power in line.get_xdata()]
    np.testing.assert_allclose(line.get_ydata(), means, rtol=1e-4)


def test_a_million_points_keep_their_outliers_in_a_small_file(tmp_path):
    points = np.vstack([np.random.default_rng(1).normal(size=(10**6, 2)), [[9, 9], [np.nan, 0]]])
    figure = gfdb.plot(pl.DataFrame(points, ["x", "y"]), out=tmp_path / "x.svg")
    drawn = figure.axes[0].collections[0]
    assert drawn.get_array().sum() == 10**6 + 1
    assert [9, 9] in drawn.get_offsets().tolist()
    assert (tmp_path / "x.svg").stat().st_size < 500_000


def test_a_thousand_leaves_each_have_room_for_a_name():
    figure = gfdb.plot(gfdb.simulate_tree(leaves=1000))
    names = figure.axes[0].texts
    assert len(set(texts(names))) == 1000
    assert 72 * figure.get_figheight() / 1000 > names[0].get_fontsize() >= 7


def test_names_stay_text():
    expected = {name.replace("\a", r"\x07") for name in AWKWARD}
    spectrum = pl.DataFrame({"sample": AWKWARD, "count": 1, "kmers": [1, 20, 300, 4000]})
    assert expected | {"$5 or $6", "1,000"} <= set(svg_texts(gfdb.plot(spectrum, title="$5 or $6")))
    clusters = pl.DataFrame({"item": list("abcd"), "cluster": AWKWARD})
    figure = gfdb.plot(clusters)
    assert expected <= set(svg_texts(figure))
    figure.savefig(io.BytesIO())


def test_files_are_written_whole_and_replaced_only_on_request(shell, tmp_path):
    for suffix, start in {"png": b"\x89PNG", "SVG": b"<?xml", "pdf": b"%PDF"}.items():
        out = tmp_path / f"x.{suffix}"
        assert (
            shell("plot", "points", "--labels", "clusters", "--db", "study", "-o", out).status == 0
        )
        assert out.read_bytes().startswith(start)
    before = out.read_bytes()
    assert "exists already" in shell("plot", "tree.nwk", "-o", out).err
    assert shell("plot", "study/sheet", "-o", out, "--overwrite").status == 1
    gfdb.plot("study/points", labels="study/clusters", out=out, overwrite=True)
    assert out.read_bytes() == before
    assert shell("plot", "tree.nwk", "-o", out, "--overwrite").status == 0
    assert out.read_bytes() != before
    assert len(list(tmp_path.iterdir())) == 3


def test_a_figure_shows_in_a_notebook_and_leaves_no_state(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    before = {key: matplotlib.rcParams[key] for key in ("text.parse_math", "svg.fonttype")}
    png = gfdb.plot("study/clusters")._repr_png_()
    assert matplotlib.image.imread(io.BytesIO(png)).std() > 0.1
    assert before == {key: matplotlib.rcParams[key] for key in before}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reads --kind tree", "quality, lengths; not 'tree'"),
        ("reads --kind lenghts", "Did you mean lengths?"),
        ("sheet", "has no picture"),
        ("tree --features features", "tree has no use for features"),
        ("reads --sample nort", "Did you mean north?"),
        ("mappings --region chr2", "Did you mean chr1?"),
        ("mappings --region chr1:9-5", "must run upwards"),
        ("mappings --features sheet", "has no column chrom"),
        ("points --kind cube", "needs 3 axes"),
        ("points --axes 1,5", "has no axis 5"),
        ("points --label type", "has no column type"),
        ("points --labels modules", "has no row for"),
        ("points --labels counts", "label must name a feature"),
        ("counts --kind volcano", "give labels"),
        ("counts --top 0", "top must be at least 1"),
        ("tree -o x.jpg", "must end in .png, .svg or .pdf"),
    ],
)
def test_mistakes_are_named(shell, tmp_path, arguments, message):
    ran = shell("plot", "--db", "study", "-o", tmp_path / "x.png", *arguments.split())
    assert message in ran.err
    assert ran.status > 0
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("columns", [columns for _, columns, _ in SUBJECTS])
def test_empty_and_unfit_tables_are_refused(columns):
    numbers = pl.DataFrame(dict.fromkeys(columns.split(), 1))
    for table in numbers.clear(), numbers.clear(2), numbers.select(pl.all().implode()):
        with pytest.raises(gfdb.GfdbError):
            gfdb.plot(table)


def test_a_constant_row_of_a_heatmap_has_no_deviation():
    cells = {"sample": [*"abcabc"], "feature": [*"fffggg"], "value": [0.1, 0.1, 0.1, 1, 2, 3]}
    [image] = [image for axes in gfdb.plot(pl.DataFrame(cells)).axes for image in axes.images]
    assert sorted(np.abs(image.get_array()).max(axis=1)) == pytest.approx([0, 1.5**0.5])


def test_unknown_correlations_are_grey():
    pairs = pl.DataFrame({"a": [*"xxy"], "b": [*"yzz"], "correlation": [0.5, None, 0.0]})
    [image] = [image for axes in gfdb.plot(pairs).axes for image in axes.images]
    assert sorted(image.get_array().compressed()) == [0, 0, 0.5, 0.5, 1, 1, 1]


def test_points_with_names_of_their_own():
    points = pl.DataFrame({"name": [f"p{n}" for n in range(1000)], "x": range(1000), "y": 0})
    assert not gfdb.plot(points).legends
    sheet = points.select("name", half=pl.when(pl.col("x") < 500).then(pl.lit("a")))
    assert keys(gfdb.plot(points, labels=sheet)) == ["a", "(none)"]
    joined = points.with_columns(sheet["half"].fill_null(" "), many=pl.lit([1]))
    assert keys(gfdb.plot(joined, label="half")) == ["a", "(none)"]
    with pytest.raises(gfdb.TableError, match="column many must hold text or numbers"):
        gfdb.plot(joined, label="many")


def test_thinning_keeps_what_is_rare_and_says_what_it_cannot_draw():
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    x[-1], y[:20] = np.inf, np.linspace(-1, 1, 20)
    points = pl.DataFrame({"x": x, "y": y, "level": np.arange(len(x)) < 20})
    figure = gfdb.plot(points, label="level")
    assert len(figure.axes[0].lines[-1].get_xdata()) == 20
    assert figure.get_supxlabel().count("infinite coordinate") == 1
    figure = gfdb.plot(points.cast(float), label="level")
    assert figure.axes[0].collections[0].get_array().sum() == 20


def test_a_spectrum_has_a_line_for_each_k():
    rows = pl.DataFrame({"k": [21, 21, 31, 31], "count": [1, 2, 1, 2], "kmers": [9, 5, 90, 50]})
    [axes] = gfdb.plot(rows).axes
    assert [line.get_ydata().tolist() for line in axes.lines] == [[9, 5], [90, 50]]
    assert texts(axes.texts) == [" k = 21", " k = 31"]

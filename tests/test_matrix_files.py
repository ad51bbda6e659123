import copy
import gzip
import json
import pickle
from pathlib import Path

import anndata
import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import gfdb
from gfdb.formats import matrix_hdf5, matrix_market, matrix_text
from gfdb.frontends import frames

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "matrix/expected.json").read_text())
CLEAN = {("g1", "a"): 1234.5, ("g1", "b"): 2, ("g2", "b"): 4}
BANNER = "%%MatrixMarket matrix coordinate integer general\n"

pytestmark = pytest.mark.usefixtures("here")


def cells(frame):
    rows = frame.lazy().select("feature", "sample", "value").collect().rows()
    return {(feature, sample): value for feature, sample, value in rows if value != 0}


def read(text, name="m.txt", **options):
    Path(name).write_text(text)
    return cells(gfdb.read_matrix(name, **options))


def write_10x(folder, values, prefix=""):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{prefix}matrix.mtx").write_text(values)
    features = "id2\tTwin\tGene Expression\nid1\tTwin\tGene Expression\nid3\tCD3\tAntibody\n"
    Path(folder, f"{prefix}features.tsv").write_text(features)
    Path(folder, f"{prefix}barcodes.tsv").write_text("TT-1\nAA-1\n")


@pytest.mark.parametrize("name", EXPECTED)
def test_files_as_users_have_them(name):
    expect, path = EXPECTED[name]["expect"], DATA / "matrix" / name
    routes = gfdb.read_matrix, gfdb.densify, lambda path: gfdb.convert(path, "m.parquet")
    for route in routes:
        if "error" in expect:
            with pytest.raises(
                gfdb.FormatError, match=f"{name}, line {expect['line']}.*{expect['error']}"
            ):
                route(path)
        else:
            assert cells(route(path)) == {(f, s): value for f, s, value in expect["cells"]}


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"g1" 1234.5 2\n"g2" 0 4\n',
        '"";"a";"b"\n"g1";1234,5;2\n"g2";0;4\n',
        "gene;a;b\ng1;1.234,5;2\ng2;0;4\n",
        "gene\ta\tb\ng1\t1234,5\t2\ng2\t0\t4\n",
        'gene,a,b\ng1,"1,234.5",2\ng2,0,4\n',
        "Counts of May,,\n,,\ngene,a,b\ng1,1234.5,2\n,,\n# checked\ng2,0,4\n,,\n",
        "gene,a,b\ng1,1234.5,2,\ng2,0,4,\n",
        "gene, a, b,,\r\n g1 , 1234.5, 2,,\r\ng2, 0, +4,,\r\n",
        '"","gene","a","b"\n"1","g1",1234.5,2\n"2","g2",0,4\n',
        'gene_id,symbol,entrez_id,Length,a,b\ng1,"Abc, short",7,900,1234.5,2\ng2,NA,8,80,0,4\n',
        "gene,a,b,Total\ng1,1234.5,2,1236.5\ng2,0,4,4\nTotal,1234.5,6,1240.5\n",
        "b,a,gene\n2,1234.5,g1\n4,0,g2\n",
        ",gene,a,b\n,g1,1234.5,2\n,g2,0,4\n",
        "Sample ID,g1,g2,group\na,1234.5,0,x\nb,2,4,y\n",
        "sample,feature,value\na,g1,1234.5\nb,g1,2\nb,g2,4\n",
    ],
)
def test_spellings_of_one_table(text):
    assert read(text) == CLEAN


def test_missing_values_and_names_that_only_look_special():
    found = read("gene,start,end\nambiguous,NA,1\nlength,,#N/A\ntotal,3,0\n", "m.csv")
    missing = [("ambiguous", "start"), ("length", "start"), ("length", "end")]
    assert found == dict.fromkeys(missing) | {("ambiguous", "end"): 1, ("total", "start"): 3}


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        (
            "g1,5,7\ng2,0,1\n",
            "header=true",
            {"header": False},
            {("g1", "m_2"): 5, ("g1", "m_3"): 7, ("g2", "m_3"): 1},
        ),
        (
            "gene\ta\ng1\t1,234\n",
            "line 2, column a.*thousands",
            {"decimal": "comma"},
            {("g1", "a"): 1.234},
        ),
        ("gene;a\ng1;1.234\n", "thousands", {"decimal": "comma"}, {("g1", "a"): 1234}),
        ("x,y\n0.5,2\n", "rows=", {"rows": "samples"}, {("x", "1"): 0.5, ("y", "1"): 2}),
        ("gene,a,a\ng,1,2\n", "line 1: the sample 'a'", {"duplicates": "sum"}, {("g", "a"): 3}),
        (
            "gene,a\ng,1\ng-1,2\n\ng,3\n",
            "line 5",
            {"duplicates": "suffix"},
            {("g", "a"): 1, ("g-1", "a"): 2, ("g-2", "a"): 3},
        ),
        (
            "gene,a,b\ng,1,2\nh,3,4x\n",
            "line 3, column b: '4x'",
            {"columns": ["a"]},
            {("g", "a"): 1, ("h", "a"): 3},
        ),
    ],
)
def test_what_is_unclear_is_refused_until_an_option_settles_it(text, message, options, expected):
    with pytest.raises(gfdb.GfdbError, match=message):
        read(text)
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), ("a,gene,b\n1,g,2\n", "named by a or by gene")]
)
def test_tables_without_clear_names_are_refused(text, message):
    with pytest.raises(gfdb.FormatError, match=message):
        read(text)


def test_a_square_file_is_distances_where_those_are_wanted():
    Path("d.csv").write_text(",a,b,c\na,0,3,4\nb,3,0,5\nc,4,5,0\n")
    assert gfdb.neighbor_joining("d.csv")["length"].sum() == 6


def test_a_folder_of_htseq_files_is_one_matrix():
    Path("counts").mkdir()
    for name, count in ("liver", 5), ("lung", 7):
        Path(f"counts/{name}.txt").write_text(f"g1\tAbc\t{count}\ng2\tDe\t0\n__no_feature\t\t9\n")
    assert cells(gfdb.read_matrix("counts")) == {("g1", "liver"): 5, ("g1", "lung"): 7}
    Path("counts/skin.txt").write_text("g1\t1\n")
    with pytest.raises(gfdb.FormatError, match=r"skin.txt lacks features.*'g2'"):
        gfdb.read_matrix("counts")


def test_a_path_takes_the_rows_and_columns_of_its_operation(shell):
    Path("crabs.csv").write_text('"",sex,FL,RW\n1,M,8.1,6.7\n2,F,8.8,7.7\n')
    stats = gfdb.matrix_stats("crabs.csv", rows="samples", columns=["FL"])
    assert stats.select("sample", "total").rows() == [("1", 8.1), ("2", 8.8)]
    assert gfdb.convert("crabs.csv", "crabs.parquet").collect().shape == (2, 4)
    assert shell("convert", "crabs.csv", "--rows", "samples", "-o", "long.parquet").status == 0
    assert cells(pl.read_parquet("long.parquet"))["RW", "2"] == 7.7


def test_long_files_in_blocks_stay_sparse_and_keep_their_lines(monkeypatch):
    monkeypatch.setattr(matrix_text, "MEGABYTE", 200)
    monkeypatch.setattr(matrix_text, "MOST_DENSE_CELLS", 100)
    lines = [f"g{n},0,0,{n}" for n in range(300, 0, -1)]
    text = "\n".join(["gene,c,b,a", *lines, "last,0.5,0,0"])
    assert read(text) == {(f"g{n}", "a"): n for n in range(1, 301)} | {("last", "c"): 0.5}
    with pytest.raises(gfdb.FormatError, match="line 303: 'short,1'"):
        read(text + "\nshort,1")


def test_10x_names_types_and_several_runs():
    values = BANNER + "%\n3 2 3\n1 1 5\n2 1 1\n3 2 7"
    write_10x("x/outs", values), write_10x("y/outs", values), write_10x("geo", values, "GSM1_")
    by_id = {("id2", "TT-1"): 5, ("id1", "TT-1"): 1, ("id3", "AA-1"): 7}
    assert cells(gfdb.read_matrix("x")) == cells(gfdb.read_matrix("geo")) == by_id
    genes = gfdb.read_matrix("x", names="symbol", duplicates="sum", feature_type="Gene Expression")
    assert cells(genes) == {("Twin", "TT-1"): 6}
    both = {(f, f"{run}_{cell}"): n for (f, cell), n in by_id.items() for run in "xy"}
    assert cells(gfdb.read_matrix(["x", "y"])) == both
    with pytest.raises(gfdb.FormatError, match=r"features.tsv, line 2: the feature 'Twin'"):
        gfdb.read_matrix("x", names="symbol")
    with pytest.raises(gfdb.StoreError, match="several matrices"):
        gfdb.read_matrix(".")
    Path("geo/earlier.h5ad").touch()
    assert cells(gfdb.read_matrix("geo")) == by_id
    write_10x("turned", BANNER + "2 3 1\n2 1 4\n")
    assert cells(gfdb.read_matrix("turned")) == {("id2", "AA-1"): 4}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (BANNER + "3 2 2\n1 1 5\n", "truncated"),
        (BANNER + "3 2 1\n1 1 5\n2 1 5\n", "has 2 values, and line 2 says 1"),
        (BANNER + "3 2 2\n1 1 5\n4 1 5\n", "line 4: '4 1 5'"),
        (BANNER + "3 2 2\n1 1 5\n0 1 5\n", "line 4"),
        (BANNER + "3 2 2\n1 1 5\n2 1\n", "line 4"),
        (BANNER + "3 2 2\n1 1 5\n\n2 1 5é\n", "line 5: .* not a number"),
        (BANNER + "3 2 2\n1 1 5\n1 1 6\n", "two values for one feature of 'TT-1'"),
        (BANNER + "3 2 3\n1 2 5\n1 1 5\n1 2 6\n", "two values"),
        (BANNER + "4 2 0\n", "list 3 features and 2 barcodes"),
        (BANNER + "3 2 900000000000000\n", "GB of memory"),
        (BANNER + "3 2\n", "line 2"),
        ("3 2 0\n", "line 1"),
    ],
)
def test_bad_mtx_files_are_named(values, message):
    write_10x("x", values)
    with pytest.raises(gfdb.GfdbError, match=f"matrix.mtx.*{message}"):
        gfdb.read_matrix("x")


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 5000), st.booleans())
def test_mtx_is_read_as_scipy_writes_it(monkeypatch, seed, height, width, is_whole):
    monkeypatch.setattr(matrix_market, "BLOCK_BYTES", 500)
    rng = np.random.default_rng(seed)
    values = scipy.sparse.random_array(
        (width, height), density=min(200 / width / height, 1), rng=rng
    )
    values.data = np.ceil(values.data * 99) if is_whole else np.log(values.data) * 1e-7
    scipy.io.mmwrite(
        "matrix.mtx",
        values.tocsc() if seed % 2 else values,
        field="integer" if is_whole else "real",
    )
    genes, barcodes = rng.permutation(width).astype(str), rng.permutation(height).astype(str)
    (
        Path("genes.tsv").write_text("\n".join(genes)),
        Path("barcodes.tsv").write_text("\n".join(barcodes)),
    )
    expected = dict(
        zip(zip(genes[values.row], barcodes[values.col], strict=True), values.data, strict=True)
    )
    assert cells(gfdb.read_matrix("matrix.mtx")) == expected


def test_symmetric_and_pattern_files_without_names():
    text = "%%MatrixMarket matrix coordinate pattern symmetric\r\n2 2 2\r\n1 1\r\n2\t1 \r\n"
    assert read(text, "m.mtx") == {("1", "1"): 1, ("2", "1"): 1, ("1", "2"): 1}


@pytest.mark.parametrize("group", ["matrix", "mm10"])
def test_both_10x_hdf5_layouts(group):
    names = {"genes": ["g2", "g1"], "gene_names": ["B", "A"]}
    if group == "matrix":
        names = {"features/id": ["g2", "g1"], "features/name": ["B", "A"]}
        names["features/feature_type"] = ["Gene Expression"] * 2
    with h5py.File("m.h5", "w") as file:
        for name, texts in (names | {"barcodes": ["b", "a"]}).items():
            file[f"{group}/{name}"] = np.array(texts, "S")
        for name, numbers in {"data": [2, 4, 7], "indices": [1, 0, 1], "indptr": [0, 2, 3]}.items():
            packing = {"compression": "gzip", "shuffle": group == "matrix", "chunks": (2,)}
            file.create_dataset(f"{group}/{name}", data=numbers, **packing)
    assert cells(gfdb.read_matrix("m.h5")) == CLEAN | {("g1", "a"): 7}
    assert cells(gfdb.read_matrix("m.h5", names="symbol"))["B", "b"] == 4
    with h5py.File("m.h5", "a") as file:
        file[f"{group}/indices"][0] = 10**6
    with pytest.raises(gfdb.FormatError, match=r"m.h5 is not a sound"):
        gfdb.read_matrix("m.h5")


@pytest.mark.parametrize(
    "packing", [{}, {"chunks": (7,)}, {"chunks": (3,), "compression": "gzip", "shuffle": True}]
)
def test_hdf5_rows_are_checked_and_put_in_order_block_by_block(monkeypatch, packing):
    monkeypatch.setattr(matrix_hdf5, "NUMBERS_PER_READ", 50)
    rng = np.random.default_rng(0)
    values = rng.poisson(rng.choice([0, 0.002, 0.1], (12, 1)), (12, 4200)).astype(np.float32)
    barcodes, genes = (rng.permutation(size) for size in values.shape)
    sparse = scipy.sparse.csr_array(values)
    sound = {"data": sparse.data, "indices": sparse.indices.astype(int), "indptr": sparse.indptr}

    def read_back(**changes):
        with h5py.File("m.h5", "w") as file:
            file["mm10/barcodes"], file["mm10/genes"] = barcodes.astype("S"), genes.astype("S")
            for name, numbers in (sound | changes).items():
                file.create_dataset(f"mm10/{name}", data=numbers, **packing)
        return gfdb.to_anndata(gfdb.read_matrix("m.h5")).X

    found = read_back()
    assert found.has_sorted_indices
    np.testing.assert_array_equal(found.toarray()[np.ix_(barcodes, genes)], values)
    for changes, message in [
        ({"indices": sound["indices"] + 2**32}, "indices must be from 0 to 4,199"),
        ({"indices": sound["indices"] - 4199}, "indices must be"),
        ({"indices": sound["indices"] // 100}, "two values for one feature"),
        ({"indices": sound["indices"][1:]}, "do not agree in number"),
        ({"indptr": sparse.indptr[::-1]}, "out of order"),
        ({"indptr": sparse.indptr * 2}, "out of order"),
    ]:
        with pytest.raises(gfdb.FormatError, match=message):
            read_back(**changes)


MATRIX = pl.DataFrame(
    {"feature": ["g2", "=g1", "zero"], "b": [4, None, 0], "a": [0.1, 7, 0], "c": [0] * 3}
)


@pytest.mark.parametrize("path", ["out/matrix.mtx.gz", "x.mtx", "x.h5ad"])
def test_exports_are_read_back_whole(path):
    gfdb.convert(MATRIX, path)
    assert_frame_equal(gfdb.densify(path), gfdb.densify(MATRIX))
    with pytest.raises(gfdb.StoreError, match="exists"):
        gfdb.convert(MATRIX, path)
    theirs = (
        anndata.read_h5ad(path).X
        if "h5ad" in path
        else scipy.io.mmread(path, spmatrix=False).toarray().T
    )
    np.testing.assert_array_equal(theirs, [[7, 0.1, 0], [np.nan, 4, 0], [0, 0, 0]])
    if path.startswith("out"):
        assert gzip.decompress(Path("out/barcodes.tsv.gz").read_bytes()) == b"a\nb\nc\n"


@pytest.mark.parametrize("by", ["sample", "feature"])
def test_wide_exports_are_read_back_whole(by):
    gfdb.wide_matrix(MATRIX, by=by, out="wide.csv")
    assert_frame_equal(gfdb.densify("wide.csv"), gfdb.densify(MATRIX))


def test_anndata_both_ways():
    sheet = {"Sample": ["c", "b", "a"], "type": ["T", None, "B"], "cluster": [1, 2, 1]}
    points = {"item": ["b", "a", "c", "d"], "axis_1": [2.0, 1.0, 3.0, 4.0]}
    data = gfdb.to_anndata(gfdb.densify(MATRIX), obs=sheet, obsm={"X_pca": points})
    assert data.obs.loc["a"].to_dict() == {"type": "B", "cluster": "1"}
    assert data.obsm["X_pca"].tolist() == [[1], [2], [3]]
    assert cells(gfdb.densify(data)) == cells(gfdb.densify(MATRIX))
    data.layers["doubled"], data.raw = 2 * data.X.tocsc(), data
    data[:, :1].copy().write_h5ad("x.h5ad")
    assert cells(gfdb.read_matrix("x.h5ad", layer="doubled"))["=g1", "a"] == 14
    assert cells(gfdb.read_matrix("x.h5ad", layer="raw"))["g2", "b"] == 4
    with pytest.raises(gfdb.OptionError, match="only: X, doubled, raw"):
        gfdb.read_matrix("x.h5ad", layer="counts")
    assert gfdb.to_anndata(MATRIX, obs="x.h5ad").obs.equals(data.obs)
    assert gfdb.to_anndata(MATRIX, obs=data.obs).obs.equals(data.obs)


@pytest.mark.parametrize(
    "use",
    [
        lambda frame: frame.select(pl.all()),
        lambda frame: pl.concat([frame]),
        lambda frame: frame.head(0).vstack(frame),
        lambda frame: pickle.loads(pickle.dumps(frame)),
        lambda frame: gfdb.sql("FROM frame", frame=frame).pl(),
        copy.copy,
        pl.DataFrame,
        gfdb.densify,
    ],
)
def test_a_large_frame_is_spelled_out_only_when_it_is_used(monkeypatch, use):
    expected = gfdb.densify(MATRIX)
    monkeypatch.setattr(frames, "LEAST_DEFERRED_ROWS", 1)
    frame = gfdb.densify(MATRIX)
    gfdb.matrix_stats(frame)
    assert isinstance(frame, pl.DataFrame)
    assert type(frame) is not pl.DataFrame
    assert_frame_equal(use(frame), expected)
    frame[0, "value"] = 100
    assert type(frame) is pl.DataFrame
    assert gfdb.matrix_stats(frame)["total"][0] == 100.1


def test_public_files(shared):
    folder = shared / "data/10x-v3-tiny"
    found = cells(gfdb.read_matrix(folder / "matrix.mtx.gz"))
    assert found == cells(gfdb.read_matrix(folder / "filtered_feature_bc_matrix.h5"))
    assert (len(found), sum(found.values())) == (23_866, 41_549)
    assert len(gfdb.matrix_stats(shared / "data/pbmc68k-h5ad", by="feature")) == 765
    liver = gfdb.matrix_stats(shared / "data/wgcna-liver/expression.csv.gz")
    assert (len(liver), liver["missing"].sum()) == (134, 2340)

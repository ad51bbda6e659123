import numpy as np
import pyarrow as pa
import pytest

from gfdb.core.errors import GfdbError
from gfdb.core.labels import load_design, load_label
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.inputs import open_paths

ITEMS = pa.array(["a", "b", "c", "d"], TEXT)
SHEET = {
    "type": ["T", "B", "T", "NK", "other"],
    "sample": ["d", "c", "a", "b", "unused"],
    "dose": [4.0, float("nan"), 1.0, 2.0, 9.0],
    "day": [2, 1, 1, 2, 3],
}


def test_labels_are_matched_by_name():
    classes = load_label(Table.of(SHEET), ITEMS, "Type").classes()
    assert classes.names.to_pylist() == ["B", "NK", "T"]
    assert classes.codes.tolist() == [2, 1, 0, 2]
    assert classes.sizes.tolist() == [1, 1, 2]
    doses = load_label(Table.of(SHEET), ITEMS, "dose").numbers()
    np.testing.assert_array_equal(doses, [1, 2, np.nan, 4])


def test_clusters_are_classes_and_noise_has_none():
    clusters = {"item": list("abcd"), "cluster": [10, 9, None, 9], "strength": [1.0] * 4}
    column = load_label(Table.of(clusters), ITEMS)
    assert not column.is_numeric
    assert column.classes().names.to_pylist() == ["9", "10"]
    assert column.classes().codes.tolist() == [1, 0, -1, 0]


def test_design_has_quantities_and_indicators():
    design = load_design(Table.of(SHEET), ITEMS, ["day", "type"])
    assert design.terms == ["day", "type=NK", "type=T"]
    assert design.values.tolist() == [[1, 0, 1], [2, 1, 0], [1, 0, 0], [2, 0, 1]]


def test_rows_may_repeat_if_they_agree():
    lanes = {"id": list("aabcd"), "lane": [1, 2, 1, 1, 1], "group": list("xxyyx")}
    assert load_label(Table.of(lanes), ITEMS, "group").classes().codes.tolist() == [0, 1, 1, 0]
    with pytest.raises(GfdbError, match="repeated id whose rows differ: 'a'"):
        load_label(Table.of(lanes), ITEMS, "lane")


@pytest.mark.parametrize(
    ("sheet", "label", "message"),
    [
        ({"id": list("abCD"), "x": [1] * 4}, None, "no row for 'c', 'd'.*nothing: 'C', 'D'"),
        (SHEET, None, "type, dose, day; name one"),
        (SHEET, "dos", "Did you mean dose"),
        (SHEET, "dose", "no dose for 'c'"),
        (SHEET, "type", "must hold quantities"),
        ({"sample": list("abcd")}, None, "needs a column of names, and one of labels"),
    ],
)
def test_unfit_labels_are_named(sheet, label, message):
    with pytest.raises(GfdbError, match=message):
        load_label(Table.of(sheet), ITEMS, label).complete().numbers()


@pytest.mark.parametrize(
    "sheet",
    [
        {"row": [1, 2, 3, 4], "name": list("abcd"), "state": list("xyyx")},
        {"barcode": list("abcd"), "sample": ["donor"] * 4, "Label": list("xyyx")},
        {"state": list("xyyx"), "name": list("abcd")},
        {"name": ["a ", " b", "c", "d"], "state": ["x ", "y", " y", "x"]},
    ],
)
def test_names_are_found_in_any_column_and_spaces_make_no_class(sheet):
    assert load_label(Table.of(sheet), ITEMS).values.to_pylist() == list("xyyx")


def test_a_misspelled_name_is_not_sought_in_another_column():
    pairs = {"sample": list("abcD"), "partner": list("badc"), "state": list("xyxy")}
    with pytest.raises(GfdbError, match="no row for 'd'"):
        load_label(Table.of(pairs), ITEMS, "state")


def test_missing_labels_make_no_class():
    sheet = {"sample": list("abcd"), "state": ["x", "NA", "", "y"]}
    assert load_label(Table.of(sheet), ITEMS).classes().codes.tolist() == [0, -1, -1, 1]


@pytest.mark.parametrize("name", ["Group", "batch", "seurat_clusters", "cell_type_id"])
def test_numbered_classes_are_no_quantity(name):
    sheet = Table.of({"sample": list("abcd"), name: [1, 2, 3, 1]})
    assert load_design(sheet, ITEMS).terms == [f"{name}=2", f"{name}=3"]


@pytest.mark.parametrize(
    "text",
    [
        '"id" "state"\n"1" "a" "x"\n"2" "b" "y"\n"3" "c" "y"\n"4" "d" "x"\n',
        '"","id","state"\n"1","a","x"\n"2","b","y"\n"3","c","y"\n"4","d","x"\n',
    ],
)
def test_sheets_as_r_writes_them(text, tmp_path):
    (path := tmp_path / "sheet.txt").write_text(text)
    assert load_label(open_paths([str(path)]), ITEMS).values.to_pylist() == list("xyyx")

import io
import json
from pathlib import Path

import polars as pl
import pytest
from Bio import Phylo
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import gfdb
from tests.trees import SCHEMA, clades, random_tree, splits

FOLDER = Path(__file__).parent / "data" / "newick"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def read(text, name="tree.nwk"):
    Path(name).write_bytes(text.encode())
    return gfdb.read_newick(name)


def written(tree):
    gfdb.convert(tree, "out.nwk", overwrite=True)
    return Path("out.nwk").read_text()


@pytest.mark.parametrize("name", EXPECTED)
def test_files_as_users_have_them(name, here):
    expected = EXPECTED[name]
    if "error" in expected:
        message = f"{name}, line {expected['line']}: .*{expected['error']}"
        with pytest.raises(gfdb.FormatError, match=message):
            gfdb.read_newick(FOLDER / name)
        return
    tree = gfdb.read_newick(FOLDER / name)
    leaves = tree.join(tree, left_on="node", right_on="parent", how="anti")
    assert sorted(leaves["name"]) == expected["leaves"]
    assert tree["length"].sum() == pytest.approx(expected["total_length"])
    assert read(written(tree)).equals(tree)


@pytest.mark.parametrize(
    ("inner", "name", "support"),
    [
        ("95:1", None, 95),
        (" 0.5 : 1 ", None, 0.5),
        ("87.5/93:1", "87.5/93", 93),
        ("'95':1", "95", None),
        ("Homo clade:1", "Homo clade", None),
        ('"a ""b""":1', 'a "b"', None),
        (":1[70]", None, 70),
        ("x:1[&&NHX:S=y:B=90]", "x", 90),
        ("[&rate={1,2},support=3]:[&x=(1)]1", None, 3),
    ],
)
def test_inner_labels(inner, name, support, here):
    tree = read(f"((007,5'UTR){inner},1e5:1);")
    assert tree.row(1) == (2, 1, name, 1, support)
    assert tree["name"][2:].to_list() == ["007", "5'UTR", "1e5"]


@pytest.mark.parametrize(
    "text",
    ["\ufeff(A:1,B:2);", "\n(A:1,\rB\n:2)\n\n", "[a; b] (A:1, B:2);;\n[end]", "(A:1.,B:+2);"],
)
def test_other_spellings(text, here):
    assert read(text).equals(read("(A:1,B:2);"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(A,B));", "line 1: the parentheses"),
        ("(A,B),C;", "line 1: the parentheses"),
        ("(A,\n(B,C\n", "line 2: .* 2 still open"),
        ("(A,\n'B);", "line 2: the quote"),
        ("(A[,B);", "the comment"),
        ("(A:x,B);", "cannot have 'x,B"),
        ("(A:1:2,B);", "cannot have ':2"),
        ("(A\nB,C);", "line 2: .*cannot have 'B"),
        ("(A,B)\n(A,B)", "line 2: a comma or a semicolon is missing"),
        ("My tree\n(A,B);", "line 1: .*cannot have 'My tree"),
        ("hello", "cannot have 'hello"),
        ("(A:0,1,B:0,25);", "decimal commas"),
        ("#nexus\nbegin trees;", "NEXUS"),
    ],
)
def test_faults_are_named(text, message, here):
    with pytest.raises(gfdb.FormatError, match=message):
        read(text)


def test_several_trees_and_none(here):
    assert read("", "none.nwk").schema == pl.Schema(SCHEMA)
    trees = read("(A,B);\n(C,D);\n", "two.nwk")
    assert trees.select("node", "tree").rows() == list(enumerate("111222", 1))
    assert written(trees) == "(A,B);\n(C,D);\n"
    read("E;", "one.nwk")
    assert set(gfdb.read_newick(["one.nwk", "two.nwk"])["tree"]) == {"one", "two/1", "two/2"}
    with pytest.raises(gfdb.TableError, match="holds 2 trees"):
        gfdb.tree_distances("two.nwk")


def test_a_file_of_another_suffix_is_known_by_its_start(here):
    read("[&R] (A:1,B:2);", "RAxML_bestTree.run1")
    assert gfdb.tree_distances("RAxML_bestTree.run1").rows() == [("A", "B", 3)]


NAMES = st.none() | st.sampled_from(["1", "1/2", ""]) | st.text("a1_ '\"()[]:;,\né/&", max_size=4)
NUMBERS = st.none() | st.just(2.0) | st.floats(allow_nan=False, allow_infinity=False)


@settings(phases=[Phase.generate])
@given(st.lists(st.tuples(NAMES, NUMBERS, NUMBERS), min_size=5, max_size=5))
def test_any_names_and_numbers_come_back(here, values):
    rows = [(n, p, *own) for n, p, own in zip(range(1, 6), [None, 1, 2, 2, 1], values, strict=True)]
    tree = pl.DataFrame(rows, SCHEMA, orient="row")
    assert read(written(tree)).equals(tree)


def test_biopython_reads_the_export(here):
    tree = random_tree(30, 0, most_children=4)
    theirs = Phylo.read(io.StringIO(written(tree)), "newick")
    found = {
        frozenset(leaf.name for leaf in clade.get_terminals()): (
            clade.branch_length,
            clade.confidence,
        )
        for clade in theirs.find_clades()
    }
    below = clades(tree)
    assert found == {below[node]: (length, support) for node, _, _, length, support in tree.rows()}
    assert splits(gfdb.read_newick("out.nwk")) == splits(tree)

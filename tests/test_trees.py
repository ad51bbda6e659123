"""What is done with trees once they are built."""

import itertools
from collections import Counter

import duckdb
import numpy as np
import polars as pl
import pytest

import gfdb
from tests.trees import clades, ladder, paths, random_tree, splits

every_tree = pytest.mark.parametrize(
    "tree",
    [random_tree(leaves, leaves, most) for leaves in (2, 3, 4, 7, 20) for most in (2, 5)],
    ids=lambda tree: str(len(tree)),
)


def leaves_of(tree):
    return max(clades(tree).values(), key=len)


def sides_of_root(tree):
    below, root = clades(tree), tree.filter(pl.col("parent").is_null())["node"].item()
    return {below[node] for node in tree.filter(parent=root)["node"]}


def several(trees):
    return pl.concat(tree.with_columns(tree=number) for number, tree in enumerate(trees))


@every_tree
def test_tree_distances_are_path_lengths(tree):
    found = {tuple(sorted(pair)): length for *pair, length in gfdb.tree_distances(tree).rows()}
    assert found == pytest.approx(paths(tree))


@every_tree
def test_any_side_of_a_branch_is_an_outgroup(tree):
    supports, everything = splits(tree, "support", max), leaves_of(tree)
    inner = [side for side in supports if 1 < len(side) < len(everything) - 1]
    for side in list(supports)[:12]:
        for outgroup in side, everything - side:
            rooted = gfdb.root_tree(tree, outgroup=sorted(outgroup))
            assert sides_of_root(rooted) == {side, everything - side}
            assert splits(rooted) == pytest.approx(splits(tree))
            moved = splits(rooted, "support", max)
            assert [moved[s] for s in inner] == [supports[s] for s in inner]
            halves = rooted.filter(parent=1)["length"]
            assert halves[0] == pytest.approx(halves[1]) or len(tree) == 3


@every_tree
def test_the_midpoint_is_equally_far_from_the_ends_of_the_longest_path(tree):
    rooted = gfdb.root_tree(tree)
    assert splits(rooted) == pytest.approx(splits(tree))
    lengths = splits(rooted, rooted=True)
    depth = {leaf: sum(v for s, v in lengths.items() if leaf in s) for leaf in leaves_of(tree)}
    heights = [max(map(depth.get, side)) for side in sides_of_root(rooted)]
    assert heights == pytest.approx([max(paths(tree).values()) / 2] * 2)


@pytest.fixture
def newick(tmp_path):
    def read(text):
        (tmp_path / "given.nwk").write_text(text)
        return gfdb.read_newick(tmp_path / "given.nwk")

    return read


def test_outgroups_among_many_children_and_scattered_ones(newick):
    tree = newick("((A,B,C,D),(E,F),G);")
    assert frozenset("AB") in sides_of_root(gfdb.root_tree(tree, outgroup=["A", "B"]))
    with pytest.raises(gfdb.TableError, match="among it lie 'F'"):
        gfdb.root_tree(tree, outgroup=["G", "E"])
    with pytest.raises(gfdb.TableError, match="no leaf 'X'"):
        gfdb.root_tree(tree, outgroup="X")
    with pytest.raises(gfdb.OptionError, match="not all"):
        gfdb.root_tree(tree, outgroup=list("ABCDEFG"))
    with pytest.raises(gfdb.TableError, match="no finite length"):
        gfdb.root_tree(tree)


def test_labels_of_two_supports_move_with_their_branches(newick):
    tree = newick("(((A,B)1/2,C)3/4,(D,E)clade,F);")
    rooted = gfdb.root_tree(tree, outgroup="A")
    labels = {"".join(sorted(s)): v for s, v in splits(rooted, "name", max).items() if len(s) > 1}
    assert labels == {"BCDEF": "A", "CDEF": "1/2", "DEF": "3/4", "DE": "clade"}


@every_tree
def test_pruning_keeps_the_paths_between_the_rest(tree):
    names = sorted(leaves_of(tree))
    for step in 2, 3:
        kept = names[::step]
        pruned = gfdb.prune_tree(tree, keep=kept)
        assert pruned.equals(gfdb.prune_tree(tree, drop=sorted({*names} - {*kept})))
        assert paths(pruned) == pytest.approx(
            {pair: length for pair, length in paths(tree).items() if set(pair) <= set(kept)}
        )
        assert sorted(map(sorted, clades(pruned).values())) == sorted(
            map(sorted, {clade & set(kept) for clade in clades(tree).values()} - {frozenset()})
        )
    with pytest.raises(gfdb.TableError, match="no leaf left"):
        gfdb.prune_tree(tree, drop=names)


def telling(tree, rooted):
    most = len(leaves_of(tree)) - (not rooted)
    return {side for side in splits(tree, rooted=rooted) if 1 < len(side) < most}


@pytest.mark.parametrize("rooted", [False, True])
@pytest.mark.parametrize("leaves", [2, 3, 6, 30])
def test_robinson_foulds_counts_unshared_splits(leaves, rooted):
    trees = [random_tree(leaves, seed, 2 + seed % 2) for seed in range(5)]
    trees.append(gfdb.root_tree(trees[0], outgroup="t1"))
    sets = [telling(tree, rooted) for tree in trees]
    assert gfdb.robinson_foulds(several(trees), several(trees[:3]), rooted=rooted).rows() == [
        (str(a), str(b), len(x ^ y), len(x & y), len(x ^ y) / max(len(x) + len(y), 1))
        for (a, x), (b, y) in itertools.product(enumerate(sets), enumerate(sets[:3]))
    ]


def test_trees_of_other_leaves_are_not_compared():
    for first, second in itertools.permutations([random_tree(5, 0), random_tree(6, 0)]):
        with pytest.raises(gfdb.TableError, match=r"lacks leaves .* 't5'"):
            gfdb.robinson_foulds(first, second)


@pytest.mark.parametrize("rooted", [False, True])
@pytest.mark.parametrize(("leaves", "least"), [(2, 50), (3, 50), (25, 50), (25, 75), (25, 100)])
def test_the_consensus_has_the_common_splits(leaves, least, rooted):
    exact, random = gfdb.tree_distances(random_tree(leaves, 1)), np.random.default_rng(0)
    trees = [
        gfdb.root_tree(gfdb.neighbor_joining(exact.with_columns(pl.col("distance") * noise)))
        for noise in random.lognormal(0, 0.2, (8, len(exact)))
    ]
    found = gfdb.consensus_tree(several(trees), min_support=least, rooted=rooted)
    lengths = [splits(tree, rooted=rooted) for tree in trees]
    counts = Counter(itertools.chain(*lengths))
    common = {side: 12.5 * n for side, n in counts.items() if n > 4 and 12.5 * n >= least}
    assert splits(found, rooted=rooted) == pytest.approx(
        {side: np.mean([own[side] for own in lengths if side in own]) for side in common}
    )
    supports = splits(found, "support", rooted=rooted)
    assert all(supports[side] == common[side] for side in telling(found, rooted))


@every_tree
def test_leaves_descendants_and_common_ancestors(tree):
    def rows_of(nodes):
        return tree.filter(pl.col("node").is_in(nodes)).sort("node")

    below = clades(tree)
    assert gfdb.leaves(tree).equals(rows_of([node for node in below if len(below[node]) == 1]))
    for top in list(below)[:3]:
        under = [node for node in below if below[node] < below[top]]
        assert gfdb.descendants(tree, node=top).equals(rows_of(under))
    for names in ["t0"], ["t0", "t1"], sorted(leaves_of(tree))[-3:]:
        lowest = min((n for n in below if below[n] >= set(names)), key=lambda n: len(below[n]))
        assert gfdb.common_ancestor(tree, names=names).equals(rows_of([lowest]))
    with pytest.raises(gfdb.TableError, match="no node named 'x'"):
        gfdb.common_ancestor(tree, names=["t0", "x"])
    with pytest.raises(gfdb.TableError, match="no node -1"):
        gfdb.descendants(tree, node=-1)


def test_the_macros_run_in_stock_duckdb_and_stop_at_a_cycle(shell):
    connection = duckdb.connect().execute(shell("macros").out)
    connection.register("t", ladder(4).to_arrow())
    query = "SELECT name FROM descendants(t, (SELECT node FROM common_ancestor(t, ['t2', 't3'])))"
    assert connection.execute(query).fetchall() == [("t2",), ("t3",)]
    connection.execute("CREATE TABLE ring AS FROM (VALUES (1, 2), (2, 1)) AS r(node, parent)")
    with pytest.raises(duckdb.Error, match="cycle"):
        connection.execute("FROM descendants(ring, 1)").fetchall()


@pytest.mark.parametrize(
    ("nodes", "parents", "message"),
    [
        ([1, 2, 3], [None, 3, 2], "cycle"),
        ([1, 2, 3], [1, 1, 1], "cycle"),
        ([1, 2, 3], [None, None, 1], "several roots"),
        ([1, 2, 3], [None, 1, 9], "no node"),
        ([1, 2, 2], [None, 1, 1], "several rows for node 2"),
    ],
)
def test_what_is_no_tree_is_refused(nodes, parents, message):
    table = pl.DataFrame({"node": nodes, "parent": parents, "name": list("abc")})
    with pytest.raises(gfdb.TableError, match=message):
        gfdb.root_tree(table, outgroup="c")
    with pytest.raises(gfdb.TableError, match=message):
        gfdb.leaves(table)


def test_leaves_need_names_of_their_own(newick):
    with pytest.raises(gfdb.TableError, match="repeated leaf name: 'A'"):
        gfdb.tree_distances(newick("(A:1,B:1,A:1);"))
    with pytest.raises(gfdb.TableError, match="without a name: node 3"):
        gfdb.tree_distances(newick("(A:1,:1);"))


def test_a_tree_as_deep_as_it_has_leaves(tmp_path):
    count = 100_000
    tree = ladder(count)
    gfdb.convert(gfdb.root_tree(tree), tmp_path / "deep.nwk")
    rooted = gfdb.read_newick(tmp_path / "deep.nwk")
    assert sorted(rooted.filter(parent=1)["length"]) == [0, 1]
    both = several([rooted, gfdb.root_tree(tree, outgroup=f"t{count - 1}")])
    assert gfdb.robinson_foulds(gfdb.consensus_tree(both), tree).row(0) == (0, count - 3, 0)
    assert gfdb.prune_tree(tree, keep=["t0", f"t{count - 1}"])["length"].sum() == count
    fork = f"(SELECT node FROM common_ancestor(t, names := ['t10', 't{count - 1}']))"
    query = f"SELECT count(name) FROM descendants(t, node := {fork})"
    assert gfdb.sql(query, t=tree).fetchall() == [(count - 10,)]


def test_a_users_columns_may_have_the_names_of_a_trees(tmp_path):
    (tmp_path / "sheet.tsv").write_text("sample\tparent\tnode\nx\tmother\tN1\n")
    assert gfdb.sql("FROM t", t=tmp_path / "sheet.tsv").fetchall() == [("x", "mother", "N1")]

from collections import Counter

import numpy as np
import polars as pl
import pytest

import gfdb


def pair(length, **options):
    """An unchanged sequence, and one at the end of a branch of this length."""
    tree = pl.DataFrame(
        {
            "node": [1, 2, 3],
            "parent": [None, 1, 1],
            "name": [None, "a", "b"],
            "length": [None, 0.0, length],
        }
    )
    size = options.pop("size", 100_000)
    root = options.pop("root", None)
    given = {"length": size} if root is None else {"root": root}
    return gfdb.evolve_sequences(tree, **given, **options)["sequence"].to_list()


def as_bytes(sequences):
    return [np.frombuffer(one.encode(), np.uint8) for one in sequences]


def words(sequence, k=20):
    return Counter(sequence[at : at + k] for at in range(len(sequence) - k + 1))


def depths(tree):
    below = {None: 0.0}
    for node, parent, length in tree.select("node", "parent", "length").rows():
        below[node] = below[parent] + (length or 0)
    return [below[node] for node in tree.drop_nulls("name")["node"]]


@pytest.mark.parametrize("method", ["yule", "coalescent"])
def test_trees_are_binary_and_keep_the_clock(method):
    tree = gfdb.simulate_tree(leaves=50, method=method, height=0.3)
    assert set(tree["name"].drop_nulls()) == {f"t{number}" for number in range(1, 51)}
    assert tree["parent"].drop_nulls().value_counts()["count"].to_list() == [2] * 49
    assert depths(tree) == pytest.approx([0.3] * 50)
    assert not tree.equals(gfdb.simulate_tree(leaves=50, method=method, height=0.3, seed=1))


def test_trees_have_the_shape_and_rates_of_their_model():
    strict, loose = (gfdb.simulate_tree(leaves=3000, clock_deviation=d) for d in (0, 0.5))
    siblings = strict.drop_nulls("name")["parent"].value_counts()["count"]
    assert (siblings == 2).sum() == pytest.approx(3000 / 3, rel=0.05)  # McKenzie and Steel 2000
    ratios = (loose["length"] / strict["length"]).drop_nulls()
    assert (ratios.mean(), ratios.log().std()) == pytest.approx((1, 0.5), rel=0.03)


@pytest.mark.parametrize(("length", "kappa"), [(0.05, 1), (0.6, 5), (0.3, 0)])
def test_kimuras_estimates_give_the_length_and_kappa_back(length, kappa):
    first, second = (np.searchsorted(list(b"ACGT"), s) for s in as_bytes(pair(length, kappa=kappa)))
    transitions, transversions = np.mean(first ^ second == 2), np.mean((first ^ second) & 1)
    across = -np.log(1 - 2 * transversions) / 2
    along = -np.log(1 - 2 * transitions - transversions) / 2 - across / 2
    assert along + across == pytest.approx(length, rel=0.04)
    assert 2 * along / across == pytest.approx(kappa, rel=0.08, abs=0.02)


def test_gamma_rates_and_proteins_differ_as_their_formulas_say():
    first, second = as_bytes(pair(0.5, gamma_shape=0.4))
    expected = 0.75 * (1 - (1 + 0.5 / 0.75 / 0.4) ** -0.4)
    assert np.mean(first != second) == pytest.approx(expected, rel=0.02)
    first, second = as_bytes(pair(0.5, alphabet="protein"))
    assert len(set(second)) == 20
    assert np.mean(first != second) == pytest.approx(0.95 * (1 - np.exp(-0.5 / 0.95)), rel=0.02)


def test_indels_come_at_their_rate():
    first, second = pair(0.01, size=40_000, indel_rate=0.5, max_indel=1)
    assert gfdb.edit_distance(first, second) == pytest.approx(400 + 200, rel=0.12)


def test_translocations_keep_the_words_and_duplications_repeat_them():
    first, second = pair(1e-4, translocation_rate=1, segment_length=500)
    assert len(first) == len(second)
    assert 0.98 < len(words(first) & words(second)) / len(first) < 1
    assert np.not_equal(*as_bytes([first, second])).mean() > 0.3
    first, second = pair(1e-4, duplication_rate=1, segment_length=500)
    repeats = sum(count - 1 for count in words(second).values())
    assert 0.9 * (len(second) - len(first)) < repeats < len(second) - len(first)


def test_a_root_of_several_sequences():
    root = pl.DataFrame({"name": ["chr2", "chr1", "chr3"], "sequence": ["acgu", "NNNN", ""]})
    assert pair(50.0, root=root)[:4] == ["NNNN", "ACGT", "", "NNNN"]
    rates = dict.fromkeys(["indel_rate", "duplication_rate", "translocation_rate"], 1)
    evolved = gfdb.evolve_sequences(gfdb.simulate_tree(leaves=2, height=3), root, **rates)
    assert evolved.select("sample", "name").rows()[2:4] == [("t1", "chr3"), ("t2", "chr1")]


def test_what_cannot_evolve_is_refused():
    with pytest.raises(gfdb.TableError, match=r"negative length for node 3 \('b'\)"):
        pair(-0.1)
    with pytest.raises(gfdb.TableError, match="repeated name: 'x'"):
        pair(0.1, root=pl.DataFrame({"name": ["x", "x"], "sequence": ["A", "C"]}))
    with pytest.raises(gfdb.TableError, match="GB of memory"):
        gfdb.evolve_sequences(gfdb.simulate_tree(leaves=5000), length=2_000_000_000)

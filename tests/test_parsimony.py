import itertools
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gfdb
from gfdb.alignment.columns import load_alignment
from gfdb.core.table import Table
from gfdb.core.trees import tree_table
from gfdb.phylogeny.parsimony_model import Characters
from gfdb.phylogeny.parsimony_search import TreeSearch

MEANINGS = {"R": "AG", "Y": "CT", "B": "CGT", "N": "ACGT"} | {base: base for base in "ACGT"}
AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"


def tree_of(parents):
    """Node `i + 1` has the parent `parents[i]`; leaves are named after their nodes."""
    nodes = range(len(parents) + 1)
    names = [None if node in parents else f"t{node}" for node in nodes]
    return pl.DataFrame({"node": nodes, "parent": [None, *parents], "name": names})


def alignment_of(**sequences):
    return pl.DataFrame({"name": list(sequences), "sequence": list(sequences.values())})


def costs_of(states, values):
    rows = [(a, b, float(values[i][j])) for i, a in enumerate(states) for j, b in enumerate(states)]
    return pl.DataFrame(rows, ["a", "b", "cost"], orient="row")


def evolved(leaves, length, height, seed=0, spoil="", **options):
    """A tree and its alignment, with a tenth of the letters replaced by those of `spoil`."""
    tree = gfdb.simulate_tree(leaves=leaves, height=height, clock_deviation=1, seed=seed)
    taxa = gfdb.evolve_sequences(tree, length=length, seed=seed, **options)
    letters, random = np.array([list(one) for one in taxa["sequence"]]), np.random.default_rng(seed)
    if spoil:
        places = random.random(letters.shape) < 0.1
        letters[places] = random.choice(list(spoil), places.sum())
    return tree, alignment_of(**dict(zip(taxa["name"], map("".join, letters), strict=True)))


def score(tree, alignment, **options):
    return gfdb.parsimony_score(tree, alignment, **options)["score"].item()


def cheapest_histories(parents, allowed, states, costs):
    """By trying every state at every node."""
    choices = [[states.index(state) for state in own] for own in allowed]
    histories = np.array(list(itertools.product(*choices)))
    totals = costs[histories[:, parents], histories[:, 1:]].sum(axis=1)
    return totals.min(), np.array(list(states))[histories[totals <= totals.min() + 1e-9]]


@given(st.integers(0, 2**32), st.booleans(), st.sampled_from(["missing", "state"]))
def test_scores_and_ancestors_equal_those_of_trying_every_history(seed, has_costs, gaps):
    random = np.random.default_rng(seed)
    parents = [int(random.integers(node // 2 + 1)) for node in range(random.integers(1, 9))]
    tree, states = tree_of(parents), "ACGT" + "-" * (gaps == "state")
    costs = 1 - np.eye(len(states))
    costs *= random.choice([0.1, 0.2, 0.3, 1, 2.5], costs.shape) if has_costs else 1
    options = {"gaps": gaps, "costs": costs_of(states, costs) if has_costs else None}
    names = tree["name"].to_list()
    letters = {name: "".join(random.choice(list("AACCGGTTRYBN-"), 5)) for name in names if name}
    meanings = MEANINGS | {"-": "-" if gaps == "state" else "ACGT"}
    found, changes = gfdb.ancestral_states(tree, alignment_of(**letters), **options)
    found, total, expected_changes = found.sort("node"), 0, []
    for column in range(5):
        if gaps == "missing" and all(own[column] == "-" for own in letters.values()):
            assert {own[column] for own in found["sequence"]} == {"-"}
            continue
        allowed = [meanings[letters[name][column]] if name else states for name in names]
        least, histories = cheapest_histories(parents, allowed, states, costs)
        total += least
        chosen = [own[column] for own in found["sequence"]]
        assert chosen in histories.tolist()
        for node, own in enumerate(found["possible"]):
            assert own[column] == code_for(set(histories[:, node]))
        for node, parent in enumerate(parents, 1):
            if chosen[node] != chosen[parent]:
                certain = len({*map(tuple, histories[:, [parent, node]])}) == 1
                expected_changes.append((node, column + 1, chosen[parent], chosen[node], certain))
    assert sorted(changes.drop("name").rows()) == sorted(expected_changes)
    assert score(tree, alignment_of(**letters), **options) == pytest.approx(total)


def code_for(states):
    if "-" in states:
        return "-" if len(states) == 1 else "?"
    return "?ACMGRSVTWYHKDBN"[sum(1 << "ACGT".index(state) for state in states)]


def newick(tree, node=None):
    children = tree.filter(pl.col("parent").eq_missing(node)).select("node", "name").rows()
    text = ",".join(name or f"({newick(tree, child)})" for child, name in children)
    return text + ";" * (node is None)


def with_polytomies(tree):
    parents = dict(tree.select("node", "parent").rows())
    gone = set(tree.filter(pl.col("name").is_null())["node"][1::2])

    def kept(node):
        return kept(parents[node]) if node in gone else node

    rest = tree.filter(~pl.col("node").is_in(gone))
    return rest.with_columns(parent=pl.Series([kept(node) for node in rest["parent"]]))


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with phangorn")
def test_scores_equal_phangorns_and_the_search_ends_no_worse(tmp_path):
    dna = evolved(20, 600, 3, spoil="RYKMSWBDHVN-")
    protein = evolved(16, 300, 2, spoil="BZX-", alphabet="protein")
    script, ours = ["suppressMessages(library(phangorn)); set.seed(1)"], []
    for (tree, taxa), states, kind in (dna, "ACGT", "DNA"), (protein, AMINO_ACIDS, "AA"):
        taxa.write_csv(tmp_path / kind)
        # phangorn wants costs that obey the triangle inequality: here, distances along a line.
        places = np.random.default_rng(1).integers(0, 40, len(states)) / 4
        costs = abs(places[:, None] - places) + 1 - np.eye(len(states))
        bushy = with_polytomies(tree)
        script += [
            f"rows <- read.csv('{kind}')",  # read.phyDat takes a protein's B for A
            "letters <- do.call(rbind, strsplit(setNames(rows$sequence, rows$name), ''))",
            f"taxa <- phyDat(letters, type = '{kind}')",
            f"tree <- read.tree(text = '{newick(tree)}')",
            f"bushy <- read.tree(text = '{newick(bushy)}')",
            f"costs <- matrix(c{tuple(costs.ravel().tolist())}, {len(states)})",
            "cat(fitch(tree, taxa), sankoff(bushy, taxa), sankoff(tree, taxa, costs), '')",
            "cat(fitch(pratchet(taxa, minit = 10, trace = 0), taxa), '')",
        ]
        weighted = score(tree, taxa, costs=costs_of(states, costs))
        ours += score(tree, taxa), score(bushy, taxa), weighted
        ours.append(score(gfdb.parsimony_tree(taxa), taxa))
    (tmp_path / "peer.R").write_text("\n".join(script))
    ran = subprocess.run(["Rscript", "peer.R"], cwd=tmp_path, capture_output=True, check=True)
    theirs = np.array(ran.stdout.split(), float).reshape(2, 4)
    assert np.array_equal(np.reshape(ours, (2, 4))[:, :3], theirs[:, :3])
    assert np.all(ours[3::4] <= theirs[:, 3])


def unrooted_trees(count):
    """Every binary tree of the leaves 0 to `count - 1`, as each node's parent."""
    trees = [{0: -1, 1: -1, 2: -1}]
    for leaf in range(3, count):
        trees = [t | {n: -leaf, leaf: -leaf, -leaf: t[n]} for t in trees for n in t]
    return trees


def as_forest(trees):
    rows = [
        (str(number), node, parent, f"t{node + 1}" if node >= 0 else None)
        for number, parents in enumerate(trees)
        for node, parent in (parents | {-1: None}).items()
    ]
    return pl.DataFrame(rows, ["tree", "node", "parent", "name"], orient="row")


@pytest.mark.parametrize(
    ("spoil", "alphabet", "gaps"),
    [("RYN-", "dna", "missing"), ("N-", "dna", "state"), ("BX-", "protein", "missing")],
)
def test_the_search_finds_the_best_of_all_trees(spoil, alphabet, gaps):
    _, taxa = evolved(7, 90, 4, spoil=spoil, alphabet=alphabet, gamma_shape=1)
    scores = gfdb.parsimony_score(as_forest(unrooted_trees(7)), taxa, gaps=gaps)["score"]
    found = gfdb.parsimony_tree(taxa, gaps=gaps)
    assert len(scores) == 945
    assert found["length"].sum() == score(found, taxa, gaps=gaps) == scores.min()
    changes = gfdb.ancestral_states(found, taxa, gaps=gaps).changes["node"].to_list()
    assert found["length"][1:].to_list() == [changes.count(node) for node in found["node"][1:]]


def test_weights_count_as_repeated_columns():
    _, taxa = evolved(6, 400, 1, spoil="R-")
    characters = Characters(load_alignment(Table.of(taxa.to_arrow())))
    search, letters = TreeSearch(characters), characters.patterns.letters
    for seed in range(5):
        weights = np.random.default_rng(seed).zipf(1.6, letters.shape[1]) % 300 - 1
        rows = (row.repeat(weights.clip(0)).tobytes().decode() for row in letters)
        repeated = taxa.with_columns(sequence=pl.Series(rows))
        found = tree_table(search.shortest(weights.clip(0), iterations=10)).collect()
        every = gfdb.parsimony_score(as_forest(unrooted_trees(6)), repeated)
        assert score(found, repeated) == found["length"].drop_null().to_numpy().sum()
        assert score(found, repeated) == every["score"].min()


def test_the_ratchet_improves_on_a_plain_search_whatever_the_threads():
    _, taxa = evolved(70, 120, 5)
    plain = gfdb.parsimony_tree(taxa, restarts=3, iterations=0)
    found = [gfdb.parsimony_tree(taxa, restarts=3, iterations=20, threads=n) for n in (1, 3)]
    assert found[0].equals(found[1])
    assert score(found[0], taxa) < score(plain, taxa)


def test_a_long_clean_alignment_gives_its_tree_back():
    tree = gfdb.simulate_tree(leaves=40, seed=2).with_columns(length=0.02)
    taxa = gfdb.evolve_sequences(tree, length=30_000)
    found = gfdb.parsimony_tree(taxa, iterations=1)
    assert gfdb.robinson_foulds(found, tree)["distance"].item() == 0
    assert score(tree, taxa) == found["length"].sum()


def test_primates(shared, tmp_path):
    """Two trees tie at 1,153 changes: in one the chimpanzee's sister is the gorilla."""
    path = shared / "data/primates-hayasaka/primates.aln.fasta"
    (textbook := tmp_path / "textbook.nwk").write_text(
        "(((((((Pan,Homo_sapiens),Gorilla),Pongo),Hylobates),(((Macaca_fuscata,M_mulatta),"
        "M_fascicularis),M_sylvanus)),Saimiri_sciureus),Tarsius_syrichta,Lemur_catta);"
    )
    found = gfdb.parsimony_tree(path)
    assert score(textbook, path) == found["length"].sum() == 1153
    assert gfdb.robinson_foulds(found, textbook)["distance"].item() == 0


@pytest.mark.parametrize(
    ("sequences", "nodes", "changes"),
    [("AC AG", 3, 1), ("AC AG TG", 4, 2), ("A A A A A", 8, 0), ("- - - -", 6, 0)],
)
def test_the_smallest_searches(sequences, nodes, changes):
    found = gfdb.parsimony_tree(alignment_of(**dict(zip("abcde", sequences.split(), strict=False))))
    assert (len(found), found["length"].sum()) == (nodes, changes)


def test_a_star_and_a_ladder_of_thousands():
    letters = {f"t{node}": "AC"[node % 3 == 0] + "ACGT"[node % 4] for node in range(1, 3001)}
    assert score(tree_of([0] * 3000), alignment_of(**letters)) == 1000 + 2250
    ladder = tree_of([node - node % 2 for node in range(6000)])
    taxa = ladder.drop_nulls("name").with_columns(sequence=pl.Series(list("AAC" * 1000 + "A")))
    assert score(ladder, taxa) == len(gfdb.ancestral_states(ladder, taxa).changes) == 1000


def test_costs_as_people_save_them(tmp_path):
    tree, taxa = tree_of([0, 0, 0]), alignment_of(t1="AAT-", t2="GCT-", t3="GCCA")
    (square := tmp_path / "costs.csv").write_text(
        ",a,c,g,u\r\na,0,2.5,1,2.5\r\nc,2.5,0,2.5,1\r\ng,1,2.5,0,2.5\r\nu,2.5,1,2.5,0\r\n"
    )
    assert score(tree, taxa, costs=square) == 4.5
    square.write_text("A,C,G,base,note\n2.5,,,C,x\n1,2.5,,G,y\n2.5,1,2.5,T,z\n")
    assert score(tree, taxa, costs=square) == 4.5
    square.write_text("A, B, Cost\nA, C, 2.5\nA, G, one\n")
    with pytest.raises(gfdb.TableError, match=r"found .*G.*one"):
        score(tree, taxa, costs=square)
    pairs = ", ".join(f"('{a}', '{b}', 1.5)" for a, b in itertools.combinations("ACGT-", 2))
    triangle = gfdb.sql(f"FROM (VALUES {pairs}) AS pairs(a, b, cost)").pl()
    assert score(tree, taxa, costs=triangle) == 6
    assert score(tree, taxa, costs=triangle, gaps="missing") == 4.5


def test_what_cannot_be_scored_is_refused_by_name():
    tree, taxa = tree_of([0, 0]), alignment_of(t1="AA", t2="AC")
    for alignment, message in [
        (taxa[:1], "no sequence for the leaf 't2'"),
        (alignment_of(t1="A", t2="C", other="G"), "no leaf for the sequence 'other'"),
        (alignment_of(t1="ACG", t2="AC"), "'t2' has 2 letters and 't1' has 3"),
        (pl.concat([taxa, taxa[1:]]), "repeated name: 't2'"),
    ]:
        with pytest.raises(gfdb.TableError, match=message):
            score(tree, alignment)
    with pytest.raises(gfdb.TableError, match="no second taxon"):
        gfdb.parsimony_tree(taxa[:1])
    for costs, message in [
        (costs_of("ACG", 1 - np.eye(3)), "no cost for A/T"),
        (costs_of("ACGT", np.eye(4) - 1), "cost from 0 to"),
        (costs_of("ACGT", np.full((4, 4), np.nan)), "cost from 0 to"),
    ]:
        with pytest.raises(gfdb.TableError, match=message):
            score(tree, taxa, costs=costs)
    never = costs_of("ACGT", np.where(np.eye(4), 0, np.inf))
    assert score(tree, taxa, costs=never) == np.inf
    with pytest.raises(gfdb.TableError, match="position 2 needs a change"):
        gfdb.ancestral_states(tree, taxa, costs=never)

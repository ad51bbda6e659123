"""One idea has one name, type and default throughout the catalog."""

import re
from collections import defaultdict

import pytest

from gfdb.core.catalog import catalog
from gfdb.core.parameters import REQUIRED

OPTIONS = defaultdict(dict)
for entry in catalog().values():
    for option in entry.load().parameters.values():
        if not option.is_positional:
            OPTIONS[option.name][entry.name] = option

# Each field has its own thing of these names, such as the k of k-mers and that of k-means.
HOMONYMS = {"degree", "k", "length", "matrix", "method", "nodes"}
# What suits depends on what is measured: a read, a contig or a clique.
SIZES = {"indel_rate", "min_length", "min_size"}
COUNTS_OR_MEANS = {"min_depth"}
SYNONYMS = {
    "iterations": "epochs|max_iter.*|rounds|steps",
    "replicates": "bootstraps|permutations|trials",
    "restarts": "n_init|starts|tries",
    "top": "best|limit|max_hits",
    "seed": "random_state",
    "components": "dimensions|dims",
    "neighbors": "neighbours|knn",
    "ignore_case": "keep_case|case_sensitive",
    "insert_size": "fragment_(length|size)",
    "min_fraction or max_fraction": ".*(share|proportion|percent)",
    "a plural noun": "(n|num)_.*",
}


@pytest.mark.parametrize(
    "name", sorted(n for n in OPTIONS.keys() - HOMONYMS if len(OPTIONS[n]) > 1)
)
def test_an_option_has_one_type_and_one_default_unless_it_says_why(name):
    uses = OPTIONS[name]
    assert len({option.type for option in uses.values()}) == 1 + (name in COUNTS_OR_MEANS)
    given = {owner: one for owner, one in uses.items() if one.default not in (None, REQUIRED)}
    silent = {owner: one.default for owner, one in given.items() if " since " not in one.about}
    assert name in SIZES or len(set(silent.values())) <= 1, silent


def test_no_idea_has_a_second_name():
    for usual, others in SYNONYMS.items():
        assert not list(filter(re.compile(others).fullmatch, OPTIONS)), f"use {usual}"


def test_what_is_left_to_gfdb_is_none():
    for name, uses in OPTIONS.items():
        for owner, option in uses.items():
            assert option.default not in ("auto", "", ()), f"{owner}: {name}"


def test_what_takes_a_matrix_takes_a_wide_one_and_what_takes_labels_chooses_their_column():
    assert OPTIONS["rows"].keys() == OPTIONS["columns"].keys() >= OPTIONS["metric"].keys()
    for entry in catalog().values():
        parameters = entry.load().parameters
        assert "labels" not in parameters or "label" in parameters, entry.name


def test_lists_in_the_shell_are_parted_by_commas_or_repeated(shell, tmp_path):
    (path := tmp_path / "wide.tsv").write_text("item\tx\ty\ta,b\tz\ns\t1\t2\t4\t8\n")
    for words, total in [
        (["--columns", "x,y"], 3),
        (["--columns", "x", "--columns", "y, z"], 11),
        (["--columns", 'x,"a,b"'], 5),
    ]:
        assert float(shell("matrix-stats", path, *words).out.splitlines()[1].split()[1]) == total
    assert "list of float" in shell("scale-free-fit", path, "--powers", "1,x").err

import numpy as np
import pytest

from gfdb import TableError
from gfdb.alignment.columns import load_alignment
from gfdb.core.table import Table


def load(*rows, **options):
    """From rows such as `name:letters` or `sample:name:letters`."""
    cells = [row.split(":") for row in rows]
    names = ["sample", "name", "sequence"][-len(cells[0]) :]
    columns = dict(zip(names, map(list, zip(*cells, strict=True)), strict=True))
    return load_alignment(Table.of(columns), **options)


def texts(alignment):
    letters = (row.tobytes().decode() for row in alignment.letters)
    return list(zip(alignment.names.to_pylist(), letters, strict=True))


def test_letters_become_plain_and_names_are_put_in_order():
    dna = load("t10:acgu.~?x", "t9:ACGT--RY")
    assert (dna.alphabet, texts(dna)) == ("dna", [("t9", "ACGT--RY"), ("t10", "ACGT--NN")])
    protein = load("a:mkleu*?.", "b:MKLEOBZJ")
    assert protein.alphabet == "protein"
    assert texts(protein) == [("a", "MKLECXX-"), ("b", "MKLEKBZJ")]


def test_dots_are_gaps_where_shared_letters_are_written_out():
    assert texts(load("a:ACGTAC", "b:....AC"))[1] == ("b", "----AC")


def test_dna_may_be_half_ambiguous():
    alphabets = [load(f"a:{letters}").alphabet for letters in ("ARCY--", "MKVA", "ACGE")]
    assert alphabets == ["dna", "protein", "protein"]


def test_state_sets():
    dna, protein = load("a:ACGT"), load("a:MKLE")
    assert dna.state_sets()[list(b"ACGTRYBN-")].tolist() == [1, 2, 4, 8, 5, 10, 14, 15, 15]
    assert dna.state_sets(with_gap=True)[list(b"N-")].tolist() == [15, 16]
    assert protein.state_sets()[list(b"DNBX")].tolist() == [4, 2048, 2052, 2**20 - 1]


def test_patterns_give_the_columns_back():
    alignment = load("a:AACAGA", "b:AATAGA", "c:CCTAGC")
    letters, weights, of_column = alignment.patterns()
    assert weights.tolist() == [3, 1, 1, 1]
    assert np.array_equal(letters[:, of_column], alignment.letters)


def test_several_samples_are_the_taxa():
    assert texts(load("y:chr:AC", "x:chr:AG")) == [("x", "AG"), ("y", "AC")]
    assert texts(load("y:a:AC", "x:b:AG", by="sequence")) == [("a", "AC"), ("b", "AG")]
    joined = load("y:c10:AC", "x:c10:AG", "x:c9:T", "y:c9:G")
    assert texts(joined) == [("x", "TAG"), ("y", "GAC")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a:ACGT b:ACG c:ACGT", "'b' has 3 letters and 'a' has 4"),
        ("x:a:AC x:b:G y:a:A y:b:CG", r"'y' \('a'\) has 1 letters and 'x' \('a'\) has 2"),
        ("a:ACGT b:ACGT a:ACGA", "repeated name: 'a'"),
        ("x:a:A x:a:C y:a:G", "'x' has a repeated name: 'a'"),
        ("x:a:A x:b:C y:a:G", "'y' has no sequence 'b'"),
        ("a:ACGTACGTACGT b:ACGTACGTACéT", "'b' has 'é' at position 11"),
        ("a:MKLE b:MK1E", "'b' has '1' at position 3, which is no protein"),
        ("a:ACGTAC b:..A... c:.....T", "dots that may stand for the letters of 'a'"),
        ("a: b:", "holds no letters"),
    ],
)
def test_what_is_no_alignment_is_refused_by_name(rows, message):
    with pytest.raises(TableError, match=message):
        load(*rows.split())

"""Sequences and distances as people have them, on the way to a tree."""

import logging

import polars as pl
import pytest

import gfdb

HEADERS = ["Common chimpanzee", "Common warthog", "Fin Whale", "Pig"]
LETTERS = ["ACGTTGCAAGGCTTAC", "ACGTTGCAAGGCTTAG", "ACCTTGGAAGGCTAAG", "ACCTTGGAAGGCTAAT"]


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def fasta(headers, letters=LETTERS):
    return "".join(f">{header}\n{own}\n" for header, own in zip(headers, letters, strict=False))


NAMERS = {
    "mash": lambda path: gfdb.upgma(gfdb.sequence_distances(path))["name"],
    "p": lambda path: gfdb.upgma(gfdb.sequence_distances(path, method="p"))["name"],
    "sketch": lambda path: gfdb.sketch(path)["sample"],
    "choose_k": lambda path: gfdb.choose_k(path, max_k=3)["item"],
    "parsimony": lambda path: gfdb.parsimony_tree(path, iterations=0)["name"],
    "columns": lambda path: gfdb.bootstrap(path, replicates=2).tree["name"],
    "words": lambda path: gfdb.bootstrap(path, method="mash", replicates=2).tree["name"],
    "changes": lambda path: gfdb.bootstrap(path, builder="parsimony", replicates=1).tree["name"],
}


@pytest.mark.parametrize("way", NAMERS)
def test_whole_headers_name_taxa_whose_first_words_repeat(saved, caplog, way):
    with caplog.at_level(logging.INFO, "gfdb"):
        names = NAMERS[way](saved("taxa.fa", fasta(HEADERS)))
    assert set(names.drop_nulls()) == set(HEADERS)
    assert caplog.text.count("whole headers") == 1
    names = NAMERS[way](saved("apart.fa", fasta(HEADERS[1:])))
    assert set(names.drop_nulls()) == {"Common", "Fin", "Pig"}
    with pytest.raises(gfdb.TableError, match="'Fin Whale'"):
        NAMERS[way](saved("twice.fa", fasta([*HEADERS[:3], "Fin Whale"])))


def test_leaves_may_be_whole_headers(saved):
    taxa = saved("taxa.fa", fasta(HEADERS[1:]))
    for text in "('Common warthog','Fin Whale',Pig);", "(Common,Fin,Pig);":
        assert gfdb.parsimony_score(saved("tree.nwk", text), taxa)["score"].item() == 4
        assert len(gfdb.ancestral_states(saved("tree.nwk", text), taxa).changes) == 4


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("a.nex", "#NEXUS\nbegin data;\n", "is NEXUS. Save an alignment as FASTA"),
        ("a.aln", "CLUSTAL W (1.83) multiple sequence alignment\n\na AC\n", "Clustal"),
        ("a.sto", "# STOCKHOLM 1.0\na AC\n//\n", "Stockholm"),
        ("a.meg", "#mega\n!Title x;\n", "MEGA"),
        ("a.gb", "LOCUS       NC_001416   48502 bp    DNA\n", "GenBank"),
    ],
)
def test_formats_that_are_not_read_are_named(saved, name, text, told):
    for operation in gfdb.sequence_distances, gfdb.parsimony_tree, gfdb.root_tree:
        with pytest.raises(gfdb.FormatError, match=told):
            operation(saved(name, text))


@pytest.mark.parametrize("method", ["mash", "edit", "acs"])
def test_every_kind_of_gap_is_passed_over(method):
    taxa = pl.DataFrame({"name": ["a", "b"], "sequence": ["ACG~TT.GC-AAG", "ACGTTGCAAG"]})
    assert gfdb.sequence_distances(taxa, method=method)["distance"].item() == 0


def test_one_item_is_told(caplog):
    assert gfdb.sequence_distances(pl.DataFrame({"sequence": LETTERS})).is_empty()
    assert "just one item" in caplog.text


def test_sketches_give_no_exact_distances(saved):
    taxa = saved("taxa.fa", fasta("abcd"))
    whole = gfdb.sequence_distances(gfdb.sketch(taxa), exact=True)
    assert whole.equals(gfdb.sequence_distances(taxa, exact=True))
    with pytest.raises(gfdb.OptionError, match="holds sketches"):
        gfdb.sequence_distances(gfdb.sketch(taxa, size=3), exact=True)


@pytest.mark.parametrize(
    "text",
    [
        ",x,y,z\nx,0,1,5\ny,1,0,5\nz,5,5,0\n",
        ",x,y,z\nx,,,\ny,1,,\nz,5,5,\n",
        "sample,x,y,z\nx,-,1,5\ny,1,-,5\nz,5,5,-\n",
        "A,B,Distance\nx,y,1\nx,z,5\ny,z,5\n",
    ],
)
def test_a_file_of_distances_needs_no_reader(saved, text):
    tree = gfdb.neighbor_joining(saved("pairs.csv", text))
    assert tree["length"].drop_nulls().to_list() == [0.5, 0.5, 4.5]


def test_a_square_is_laid_out_afresh(saved):
    square = gfdb.square_distances(saved("pairs.csv", ",y,x\ny,0,\nx,2,0\n"))
    assert square.rows() == [("x", 0, 2), ("y", 2, 0)]


@pytest.mark.parametrize("header", [",X1a,X2.b,c", "sample,1a,2-b,cc"])
def test_distances_with_other_names_across_are_not_taken_for_points(saved, header):
    path = saved("pairs.csv", f"{header}\n1a,0,1,5\n2-b,1,0,5\nc,5,5,0\n")
    with pytest.raises(gfdb.TableError, match="seems to hold distances"):
        gfdb.neighbor_joining(path)
    assert len(gfdb.neighbor_joining(path, rows="samples")) == 4


def test_sequences_are_not_taken_for_points(saved):
    with pytest.raises(gfdb.TableError, match="sequence_distances"):
        gfdb.neighbor_joining(saved("taxa.fa", fasta("abcd")))

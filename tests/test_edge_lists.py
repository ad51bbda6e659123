"""Lists of edges in text files."""

import pytest

import gfdb


@pytest.mark.parametrize(
    ("name", "text", "strengths"),
    [
        ("e.csv", "Source,Target,Type,Weight\n07,7,Undirected,2\n7,8,Undirected,1\n", [2, 3, 1]),
        ("e.csv", '"","from","to"\n"1","p","q"\n"2","q","r"\n', [1, 2, 1]),
        ("e.csv", ",left,right\n0,p,q\n1,q,r\n", [1, 2, 1]),
        ("e.csv", "My network\n\nGene A;Gene B;Score\np;q;0,5\nq;r;1\n", [0.5, 1.5, 1]),
        ("e.txt", "protein1 protein2 combined_score\np q 9\nq p 9\nq r 1\n", [9, 10, 1]),
        ("e.tsv", "#node1\tnode2\np\tq\nq\tr\n", [1, 2, 1]),
        ("e.tsv", "Official Symbol A\tOfficial Symbol B\np\tq\nq\tr\n", [1, 2, 1]),
        ("e.tsv", "p\tq\nq\tr\n", [1, 2, 1]),
        ("e.tsv", "p\tq\t2\nr\ts\t1\n", [2, 2, 1, 1]),
        ("e.txt", "# A graph\n# FromNodeId\tToNodeId\n1\t2\t3\n3\t4\t1\n", [3, 3, 1, 1]),
        ("e.edges", "% sym\n1  2\r\n2 3 \r\n", [1, 2, 1]),
        ("e.txt", "p q {'weight': 2.5}\nq r {'weight': 1}\n", [2.5, 3.5, 1]),
        ("e.txt", "p q {}\nq r {}\n", [1, 2, 1]),
        ("e.sif", "p pp q r\ns\n", [2, 1, 1, 0]),
    ],
)
def test_edge_lists_as_people_save_them(name, text, strengths, tmp_path):
    (tmp_path / name).write_text(text)
    found = gfdb.node_stats(tmp_path / name)
    assert found["strength"].sort().to_list() == sorted(strengths)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p,q\nr,s\ns,t\n", "may be a header or an edge"),
        ("gene1,gene2x\ngene3,gene4\n", "may be a header or an edge"),
        (",p,q\np,0,1\nq,1,0\n", "no columns a and b"),
        ("gene,p,q\np,0,1\nq,1,0\n", "no columns a and b"),
        ("from,to\np,q\nr,\n", "NULLs"),
        ("p,q,NA\nr,s,1\n", "weight is NULL for 'p' and 'q'"),
        ("p,q,#DIV/0!\nq,r,1\n", "needs a number"),
    ],
)
def test_unclear_files_are_refused(text, message, tmp_path):
    (tmp_path / "e.csv").write_text(text)
    with pytest.raises(gfdb.GfdbError, match=message):
        gfdb.components(tmp_path / "e.csv")


@pytest.mark.parametrize("weight", ["#DIV/0!", "#N/A", "None", "-inf", "-"])
def test_a_first_edge_without_a_number_is_not_taken_for_a_header(tmp_path, weight):
    (path := tmp_path / "edges.tsv").write_text(f"p\tq\t{weight}\nr\ts\t1\ns\tt\t2\n")
    with pytest.raises(gfdb.GfdbError, match="weight"):
        gfdb.components(path)

"""Distances in PHYLIP files and square tables."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gfdb
from gfdb import GfdbError
from gfdb.core.table import Table
from gfdb.distance.points import as_distances

DATA = Path(__file__).parent / "data" / "distances"
EXPECTED = json.loads((DATA / "expected.json").read_text())
TRIANGLE = [("A", "B", 0.5), ("A", "C", 2.0), ("B", "C", 1.5)]


def pairs_of(distances):
    return sorted((*sorted(row[:2]), row[2]) for row in distances.lazy().collect().iter_rows())


def read(here, text, name="given.phy"):
    (here / name).write_bytes(text.encode())
    return pairs_of(gfdb.read_distances(name))


@pytest.mark.parametrize("name", EXPECTED)
def test_files_as_users_have_them(name):
    expect = EXPECTED[name]["expect"]
    if "pairs" in expect:
        assert pairs_of(gfdb.read_distances(DATA / name)) == list(map(tuple, expect["pairs"]))
    else:
        with pytest.raises(GfdbError, match=f"{name}, line {expect['line']}: .*{expect['error']}"):
            gfdb.read_distances(DATA / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lower_with_diagonal.phy", "3\nA 0\nB .5 0\nC 2 1.5 0"),
        ("upper.phy", "3\nA .5 2\nB 1.5\nC\n"),
        ("upper_with_diagonal.phy", "3\nA 0 5e-1 2\nB -0.0 1.5\nC 0\n"),
        (
            "windows.phy",
            "\ufeffMy taxa\r\n\r\n 3\r\nA 0 0,5 2\r\n\r\nB 0,5 0 1,5\r\nC 2 1,5 0\r\n\r\n",
        ),
        ("names_alone.dist", "3\nA\n0 .5 2\nB\n.5 0 1.5\nC\n2 1.5 0\n"),
        ("phylip.txt", "3\nA\nB\t.5\nC\t2\t1.5\n"),
        ("from_r.tsv", "A\tB\tC\nA\t0\t.5\t2\nB\t.5\t0\t1.5\nC\t2\t1.5\t0\n"),
        ("shuffled.csv", '"","C","A","B"\n"A",2,0,.5\n"B",1.5,.5,0\n"C",0,2,1.5\n'),
        ("excel.csv", "Distances;;;\n;A;B;C\nA;;;\nB;0,5;;\n;;;\nC;2;1,5;\n"),
        ("dashes.csv", "item,A,B,C\nA,-,.5,2\nB,NA,-,1.5\nC,NA,NA,-\n"),
        ("from_mash.dist", "#query\tA\tB\tC\nA\t0\t.5\t2\nB\t.5\t0\t1.5\nC\t2\t1.5\t0\n"),
        ("long.tsv", "a\tb\tdistance\nB\tA\t.5\nA\tC\t2\nB\tC\t1.5\n"),
    ],
)
def test_every_layout_gives_the_same_distances(here, name, text):
    assert read(here, text, name) == TRIANGLE


def test_names_may_be_numbers_or_end_in_them(here):
    assert read(here, "3\n007\n1e5 1\nnan 2 3\n")[0] == ("007", "1e5", 1)
    text = "3\nwild isolate 1\nwild isolate 2 0.5\nwild isolate 3 2.0 1.5\n"
    assert read(here, text)[2] == ("wild isolate 2", "wild isolate 3", 1.5)
    assert read(here, ",X1a.b,X007\n1a-b,0,1\n007,1,0\n", "from_r.csv") == [("007", "1a-b", 1)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("twice.phy", "2\nA 0 1\nA 1 0\n", "line 3: the name 'A' is repeated"),
        ("cut.phy", "3\nA 0 1 2\nB 1 0 3\n", "ends after 2 of its 3 rows"),
        ("short_row.phy", "3\nA 0 1 2\nB 1 0\nC 2 3 0\n", "line 3: 'B 1 0' does not fit"),
        ("long_row.phy", "3\nA 0 1 2\nB 1 0 3 4\nC 2 3 0\n", "line 3"),
        ("two.phy", "2\nA 0 1\nB 1 0\n2\nA 0 1\nB 1 0\n", "line 4: '2' is more than the 2"),
        ("negative.phy", "2\nA 0 -1\nB -1 0\n", "'A' and 'B' is -1"),
        ("huge.phy", "999999999\nA 0 1\n", "999,999,999"),
        ("alignment.phy", " 2 4\nA ACGT\nB ACGA\n", "seems to be an alignment"),
        ("identity.csv", ",A,B\nA,1,.9\nB,.9,1\n", "line 2: .* not similarities"),
        ("hole.csv", ",A,B,C\nA,0,1,2\nB,1,0,\nC,2,,0\n", "line 3: .*'B' and 'C' is missing"),
        ("word.csv", ",A,B,C\nA,0,1,2\nB,1,0,far\nC,2,1,0\n", "line 3: .*not a number"),
        ("oblong.csv", ",A,B\nA,0,1\nD,1,0\n", "only one side has 'B', 'D'"),
        ("missing.csv", "a,b,distance\nA,B,1\nA,C,1\n", "no distance for 'B' and 'C'"),
    ],
)
def test_faults_are_named(here, name, text, message):
    with pytest.raises(GfdbError, match=message):
        read(here, text, name)


@pytest.mark.parametrize("name", ["out.phy", "out.phy.gz", "out.tsv", "out.csv"])
def test_what_is_written_is_read_back_exactly(here, name):
    names = ["007", "=1+1", "Sample", "a, b", "a name of 2.5 lines", "ten_letter", "é"]
    points = pl.DataFrame({"item": names, "axis_1": np.random.default_rng(0).random(7) ** 9})
    expected = gfdb.distances(points)
    if ".phy" in name:
        gfdb.distances(points, out=name)
    else:
        gfdb.square_distances(expected, out=name)
    assert pairs_of(gfdb.read_distances(name)) == pairs_of(expected)


def test_phylip_is_written_for_strict_and_relaxed_readers_alike(here):
    given = pl.DataFrame(TRIANGLE, ["a", "b", "distance"], orient="row")
    given.write_parquet("given.parquet")
    gfdb.read_distances("given.parquet", out="out.phy")
    lines = ["    3", "A          0 0.5 2", "B          0.5 0 1.5", "C          2 1.5 0"]
    assert Path("out.phy").read_text().splitlines() == lines


def test_a_square_of_distances_is_not_taken_for_points():
    square = gfdb.square_distances(pl.DataFrame(TRIANGLE, ["a", "b", "distance"], orient="row"))
    assert list(as_distances(Table.of(square.to_arrow())).condensed) == [0.5, 2, 1.5]


def test_mash_output_and_squares_convert_to_phylip(here):
    pairs = [("a.fa", "b.fa", 0.25), ("a.fa", "c d.fa", 1e-05), ("b.fa", "c d.fa", 1.0)]
    lines = [*pairs, *((b, a, far) for a, b, far in pairs), ("a.fa", "a.fa", 0)]
    text = "".join(f"{a}\t{b}\t{far:g}\t2.1e-80\t41/1000\r\n" for a, b, far in lines)
    Path("mash.txt").write_text(text + "\n")
    assert gfdb.read_distances("mash.txt").collect().rows() == pairs
    assert gfdb.upgma("mash.txt")["length"].max() == pytest.approx(0.3125)
    for square in "square.csv", "square.parquet":
        gfdb.square_distances("mash.txt", out=square)
    for source in "mash.txt", "square.csv", "square.parquet":
        gfdb.convert(source, f"{source}.phy")
        assert gfdb.read_distances(f"{source}.phy").collect().rows() == pairs
    Path("cut.txt").write_text(text + "c d.fa\tc d")
    with pytest.raises(gfdb.FormatError, match=r"line 8: .* five fields"):
        gfdb.read_distances("cut.txt")

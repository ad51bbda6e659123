import gzip
import json
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import gfdb
from gfdb.formats import text_blocks

DATA = Path(__file__).parent / "data" / "annotation"
CASES = json.loads((DATA / "expected.json").read_text())
PLACE = ["chrom", "start", "stop", "strand"]
GTF = (
    '1\tlab\ttranscript\t5\t90\t.\t+\t.\tgene_id "g,1"; transcript_id "t1"; tag "a"; tag "b=c";\n'
    '1\tlab\tCDS\t10\t40\t0.5\t+\t2\tgene_id "g,1"; note "a; 5%"; level 2 ; # a comment\n'
)
GFF = "c%201\tlab\tgene\t5\t90\t.\t-\t.\tID=g1;Name=a%3Bb\n"
GFF += "c2\tlab\tCDS\t7\t9\t.\t+\t0\tID=c; x=1,2;\n"
BED = "chr1\t0\t100\tone\t5\t-\t10\t90\t0,0,255\t2\t10,20,\t0,80,\n"

pytestmark = pytest.mark.usefixtures("here")


def read(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return gfdb.read_features(name).collect()


@pytest.mark.parametrize("name", CASES)
def test_files_as_users_have_them(name):
    expect = CASES[name]["expect"]
    if "error" in expect:
        with pytest.raises(
            gfdb.FormatError, match=f"{name}, line {expect['line']}.*{expect['error']}"
        ):
            gfdb.read_features(DATA / name).collect()
    else:
        rows = gfdb.read_features(DATA / name).select(PLACE).collect().rows()
        assert list(map(list, rows)) == expect["features"]


def test_names_and_attributes():
    assert read("a.gtf", GTF).select("name", "attributes").rows() == [
        ("t1", "gene_id=g%2C1;transcript_id=t1;tag=a,b%3Dc"),
        ("g,1", "gene_id=g%2C1;note=a%3B 5%25;level=2;score=0.5;phase=2"),
    ]
    assert read("a.gff", GFF).select("chrom", "name", "attributes").rows() == [
        ("c 1", "a;b", "ID=g1;Name=a%3Bb"),
        ("c2", "c", "ID=c;x=1,2;phase=0"),
    ]
    assert read("a.bed", BED)["attributes"][0].endswith("blockSizes=10,20,;blockStarts=0,80,")


SAVED = {
    "Windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "blank rows": lambda text: "\n" + text.replace("\n", "\t\t\n\t\t\n").rstrip(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "spaces": lambda text: text.replace("\t", "  "),
    "title and headings": lambda text: "My targets\n\nchrom\ta\tb\tstart\tend\n" + text,
    "quotes": lambda text: "".join(
        "\t".join('"' + cell.replace('"', '""') + '"' for cell in line.split("\t")) + "\n"
        for line in text.splitlines()
    ),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize(("name", "text"), [("a.gtf", GTF), ("a.gff3", GFF), ("a.bed", BED)])
def test_the_way_of_saving_changes_nothing(form, name, text):
    assert_frame_equal(read(f"other-{name}", SAVED[form](text)), read(name, text))
    assert_frame_equal(read("no-suffix", text), read(name, text))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.bed", "c\t1\t5\nc\t-1\t5\n", "line 2: the start"),
        ("a.bed", "c\t1\t1,500\n", "line 1: the end"),
        ("a.bed", "c\t1\t5\tx\t0\tforward\n", "line 1: the strand"),
        ("a.bed", "c,1,5\n", "line 1: BED has 3"),
        ("a.gff", "#\nc\t.\tgene\t0\t5\t.\t+\t.\t.\n", "line 2: .* count from 1"),
        ("a.gff", GFF + "c\t.\tgene\t1", "line 3: GFF has 8"),
        ("a.gff", ">c\nACGT\n", "FASTA"),
        ("a.bed", "c\t1\t5\n".encode("utf-16"), "line 1: .*UTF-8"),
    ],
)
def test_bad_files_are_refused(name, text, message):
    with pytest.raises(gfdb.FormatError, match=f"{name}.*{message}"):
        read(name, text)


def test_lines_are_counted_across_blocks():
    lines = text_blocks.BLOCK_LETTERS // 200 + 5
    with pytest.raises(gfdb.FormatError, match=f"line {lines + 1}:"):
        read("a.bed", f"c\t1\t5\t{'x' * 200}\n" * lines + "c\t9\t5\n")


@pytest.mark.parametrize(("name", "text"), [("a.gtf", GTF), ("a.gff3", GFF), ("a.bed", BED)])
def test_export_gives_the_features_back(name, text):
    features = read(name, text)
    gfdb.convert(features, f"again-{name}.gz")
    assert_frame_equal(gfdb.read_features(f"again-{name}.gz").collect(), features)


def test_export_between_formats():
    own = pl.DataFrame({"chrom": ["c"], "start": [1], "stop": [9], "name": ["a;b"]})
    for suffix, line in {
        "bed": "c\t0\t9\ta;b\t0\t.",
        "gff3": "c\t.\tregion\t1\t9\t.\t.\t.\tName=a%3Bb",
        "gtf": 'c\t.\tregion\t1\t9\t.\t.\t.\tgene_id "a;b";',
    }.items():
        gfdb.convert(own, f"a.{suffix}")
        assert Path(f"a.{suffix}").read_text().splitlines()[-1] == line
    with pytest.raises(gfdb.TableError, match="line break"):
        gfdb.convert(own.with_columns(name=pl.lit("a\nb")), "b.bed")
    assert not Path("b.bed").exists()


def test_paths_are_tables():
    read("a.gtf", GTF)
    assert gfdb.sql("SELECT type FROM 'a.gtf'").fetchall() == [("transcript",), ("CDS",)]


def test_public_annotations(shared):
    paths = [p for p in shared.glob("data/*/*") if p.suffix.lower() in (".gff", ".gff3", ".bed")]
    assert len(paths) >= 4
    for path in paths:
        rows = [line.split("\t") for line in path.read_text().splitlines() if line[:1] not in "#"]
        expected = [
            (r[0], int(r[1]) + 1, int(r[2]), r[5])
            if path.suffix == ".bed"
            else (unquote(r[0]), int(r[3]), int(r[4]), r[6].strip(".") or None)
            for r in rows
        ]
        assert gfdb.read_features(path).select(PLACE).collect().rows() == expected

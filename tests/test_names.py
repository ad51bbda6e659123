"""Awkward names stay text in every export, or are refused where a format cannot hold them."""

import csv
import itertools
import os
import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pysam
import pytest

import gfdb
from gfdb.core.engine import query_rows, quote_name
from gfdb.core.table import Table
from gfdb.formats.inputs import open_paths
from gfdb.formats.outputs import write_table
from gfdb.formats.targets import Target
from gfdb.frontends.shell.display import show_head
from gfdb.store.provenance import Provenance

PLAIN = ["it's", 'a"b', '"q"', "a/b", "a\\b", "b\\", "..", "../up", "/a", "~", "a*?[b]", "{x}"]
PLAIN += ["<b>&amp;", "[red]x", "%41", "a,b;c", "x');--", "#x", ">x", "-x", "+1+1", "'=1", "é→"]
ODD = ["=1+1", "@SUM(1)", ".", "*", "NA", "track x", "-5", "x" * 300]
ODD += ["a b", "a\tb", "a\nb", "a\rb", "a\0b", "\x1b[2J", "a\u2028b"]
NAMES = PLAIN + ODD
LINE_ENDS = {"a\nb", "a\rb"}
BREAKS = {"a\tb", *LINE_ENDS}
ENDS = {"a\0b", *BREAKS}
NO_CHROM = {"#x", ">x", '"q"', ".", "track x", *ENDS}
NO_SEGMENT = {"é→", "=1+1", "*", "a b", "track x", "\x1b[2J", "a\u2028b", *ENDS}
AS_LINE_FEED = {"a\rb": "a\nb"}
FIRST_WORD = {"a b": "a", "a\tb": "a", "track x": "track"}  # the rest is the comment
WITHOUT_CONTROLS = {"\x1b[2J": "_[2J"} | dict.fromkeys(ENDS, "a_b")


def reads(names):
    return {"name": names, "sequence": ["AC"] * len(names), "quality": ["II"] * len(names)}


def in_column(column):
    return lambda names: reads(["r"] * len(names)) | {column: names}


def features(column):
    usual = {"chrom": "c", "start": 1, "stop": 2, "type": "gene", "name": "n"}
    return lambda names: (
        {key: [value] * len(names) for key, value in usual.items()} | {column: names}
    )


def tree(names):
    count = len(names)
    return {"node": range(1, count + 2), "parent": [None] + [1] * count, "name": [None, *names]}


def distances(names):
    a, b = zip(*itertools.combinations([*names, "other"], 2), strict=True)
    return {"a": a, "b": b, "distance": [1.5] * len(a)}


def matrix(column):
    usual = {"sample": "s", "feature": "f", "value": -1.5}
    return lambda names: (
        {key: [value] * len(names) for key, value in usual.items()} | {column: names}
    )


def column_names(names):
    return {name: ["x"] for name in names}


def wide(names):
    return {"feature": ["f", "g"]} | {name: [1, -2] for name in names}


# A file, its table, the columns that give the names back, the names that the format cannot hold,
# and those that it gives back changed.
EXPORTS = [
    ("x.parquet", reads, "name", set(), {}),
    ("x.csv", reads, "name", set(), AS_LINE_FEED),
    ("x.tsv", reads, "name", set(), AS_LINE_FEED),
    ("x.fq", reads, "name", {"a\0b", *LINE_ENDS}, FIRST_WORD),
    ("x.fa", reads, "name", {"a\0b", *LINE_ENDS}, FIRST_WORD),
    ("x.sam", reads, "name", {"@SUM(1)", "x" * 300, *ENDS}, {}),
    ("x.bam", reads, "name", {"@SUM(1)", "x" * 300, *ENDS}, {}),
    ("x.sam", in_column("lane"), "lane", set(), WITHOUT_CONTROLS),
    ("x.gff3", features("name"), "name", set(), {}),
    ("x.gff3", features("chrom"), "chrom", {"."}, {}),
    ("x.gtf", features("name"), "name", {"b\\", *ENDS}, {}),
    ("x.gtf", features("chrom"), "chrom", {"%41", *NO_CHROM}, {}),
    ("x.bed", features("name"), "name", {'"q"', *ENDS}, {".": None}),
    ("x.bed", features("chrom"), "chrom", NO_CHROM, {}),
    ("x.gfa", reads, "name", NO_SEGMENT, {}),
    ("x.nwk", tree, "name", set(), AS_LINE_FEED),
    ("x.phy", distances, "a b", {"a\u2028b", *BREAKS}, {}),
    ("x.mtx", matrix("sample"), "sample", BREAKS, {}),
    ("x.mtx", matrix("feature"), "feature", BREAKS, {}),
    ("x.h5ad", matrix("sample"), "sample", {"a\0b"}, {}),
]
pytestmark = pytest.mark.usefixtures("here")


def write(columns, path):
    write_table(Table.of(pa.table(columns)), Target(path), Provenance("test"), overwrite=True)


def fitting(refused, path, make):
    """The names but the refused ones, each of which must fail by itself."""
    for name in refused:
        with pytest.raises(gfdb.GfdbError):
            write(make([name]), path)
    assert not any(Path().iterdir())
    return [name for name in NAMES if name not in refused]


@pytest.mark.parametrize(("path", "make", "columns", "refused", "changed"), EXPORTS)
def test_names_go_through_an_export_and_back(path, make, columns, refused, changed):
    names = fitting(refused, path, make)
    write(make(names), path)
    back = open_paths([path]).collect()
    found = {name for column in columns.split() for name in back[column].drop_null().to_pylist()}
    wanted = {changed.get(name, name) for name in names} - {None}
    assert {name.rstrip("+") for name in found} - {"other"} == wanted


def test_htslib_reads_samples_and_sequences_of_any_name():
    write(reads(["r"] * len(PLAIN)) | {"sample": PLAIN}, "x.bam")
    with pysam.AlignmentFile("x.bam", check_sq=False) as file:
        assert {group["SM"] for group in file.header["RG"]} == set(PLAIN)
    mappings = {"chrom": PLAIN} | {
        key: [value] * len(PLAIN) for key, value in [("flag", 0), ("start", 1), ("cigar", "2M")]
    }
    gfdb.add_sam_header(pa.table(mappings), pa.table(reads(PLAIN)), out="y.bam")
    with pysam.AlignmentFile("y.bam") as file:
        assert [record.reference_name for record in file] == PLAIN
    for name in ENDS:
        with pytest.raises(gfdb.TableError, match="cannot hold"):
            gfdb.add_sam_header(pa.table(mappings), pa.table(reads([name])))


@pytest.mark.parametrize(
    ("column", "refused"),
    [
        ("sample", {"\x1b[2J", "a\u2028b", *ENDS}),
        (
            "chrom",
            {
                "#x",
                ">x",
                "[red]x",
                "<b>&amp;",
                "a,b;c",
                "a b",
                "track x",
                "\x1b[2J",
                "a\u2028b",
                *ENDS,
            },
        ),
    ],
)
def test_htslib_reads_the_names_in_vcf(column, refused):
    def variants(names):
        usual = {"sample": "s", "chrom": "c", "position": 1, "ref": "A", "alt": "C"}
        return {key: [value] * len(names) for key, value in usual.items()} | {column: names}

    write(variants(names := fitting(refused, "x.vcf", variants)), "x.vcf")
    with pysam.VariantFile("x.vcf") as file:
        found = [row.chrom for row in file] if column == "chrom" else list(file.header.samples)
        assert sorted(found) == sorted(names)
        assert len(file.header.contigs) in (1, len(names))


@pytest.mark.parametrize(("path", "separator"), [("x.csv", ","), ("x.tsv", "\t")])
def test_no_cell_or_heading_is_a_formula_and_numbers_stay_numbers(path, separator):
    names = ["# reads", "=1+1", "@SUM(1)", "+1+1", "-x", "'=1", "a\nb", 'a"b,\tc', "-5", "-1.5e3"]
    columns = dict.fromkeys(names, names) | {"number": [-1.5] * len(names)}
    write(columns, path)
    with Path(path).open(newline="") as file:
        cells = {cell for row in csv.reader(file, delimiter=separator) for cell in row}
    assert {cell for cell in cells if cell[0] in "=@+-"} == {"-5", "-1.5e3", "-1.5"}
    assert open_paths([path]).collect().to_pydict() == columns
    write({"-x": names, "n": [-1] * len(names)}, path)
    in_sql = gfdb.sql(f"SELECT {Path(path).stem}.\"-x\", n FROM '{path}'").fetchall()
    assert in_sql == [(name, -1) for name in names]
    write(wide(names[1:-2]), path)
    assert set(gfdb.read_matrix(path).collect()["sample"]) == set(names[1:-2])


@pytest.mark.parametrize("spell", [str.lower, str.title])
def test_tsv_keeps_qualities_and_gaps_in_their_places(spell):
    columns = {"name": ["r", "s"], "sequence": ["-AC", "AC-"], "quality": ["@II", "'=I"]}
    write({spell(name): values for name, values in columns.items()}, "x.tsv")
    assert Path("x.tsv").read_text().splitlines()[1] == "r\t-AC\t@II"
    assert open_paths(["x.tsv"]).collect().to_pydict() == columns


@pytest.mark.parametrize("template", ["{sample}/x.fa", "{sample}.parquet", "parts"])
def test_no_sample_is_written_outside_the_output(here, monkeypatch, template):
    (here / "a/out").mkdir(parents=True)
    monkeypatch.chdir(here / "a/out")
    monkeypatch.setenv("HOME", str(here))
    names = [name for name in NAMES if len(name) < 300 or template == "parts"] + ["", "x" * 240]
    names.remove("/a")  # it must be safe to run this test on a faulty gfdb
    write(reads(["r"] * len(names)) | {"sample": names}, template)
    files = [path for path in here.rglob("*") if path.is_file()]
    assert all(
        (path.is_relative_to(Path.cwd()) and str(path).isprintable()) or "\u2028" in str(path)
        for path in files
    )
    if template.endswith(".fa"):
        assert len(files) == len(names)
    else:
        stored = open_paths(["."] if "{" in template else [template])
        assert sorted(stored.collect()["sample"].to_pylist()) == sorted(names)
        assert sorted(row["sample"] for row in query_rows("FROM t", t=stored)) == sorted(names)


def test_names_that_no_file_can_have_are_refused():
    with pytest.raises(gfdb.StoreError, match="255 bytes"):
        write(reads(["r"]) | {"sample": ["é" * 200]}, "{sample}.fa")
    for path in "a\0.fa", "x" * 300, "~no-such-user/a.fa":
        with pytest.raises(gfdb.StoreError):
            gfdb.sql("FROM read_fasta(?)", [path])
    Path(os.fsdecode(b"caf\xe9.fa")).write_text(">a\nA\n")
    with pytest.raises(gfdb.StoreError, match="not UTF-8"):
        gfdb.read_fasta(".")


def test_tables_and_columns_of_any_name_stay_text_in_sql():
    db = gfdb.connect("it's [a] d*b")
    columns = [name for name in NAMES if "\0" not in name]
    refused = {
        "a/b",
        "a\\b",
        "b\\",
        "..",
        "../up",
        "/a",
        ".",
        "x" * 300,
        "\x1b[2J",
        "a\u2028b",
        *ENDS,
    }
    for name in [*NAMES, "x" * 255]:
        if name in refused:
            with pytest.raises(gfdb.StoreError, match="cannot name a table"):
                db[name] = pa.table({"x": [1]})
        else:
            db[name] = pa.table({"x": [name]})
    for name in db.tables():
        assert db.sql(f"FROM {quote_name(name)}").fetchall() == [(name,)]
    db["columns"] = pa.table(column_names(columns))
    assert db.sql("FROM columns").columns == columns
    pq.write_table(pa.table(column_names(["a\0b"])), db.path / "nul.parquet")
    with pytest.raises(gfdb.GfdbError, match="NUL"):
        db.sql("FROM nul")
    assert len(db.sql("SHOW TABLES").fetchall()) == len(db.tables()) - 1
    assert [path.name for path in Path().iterdir()] == [db.path.name]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


def test_opening_a_database_runs_nothing_stored_in_it(shell):
    Path("db").mkdir()
    statement = "COPY (SELECT 1) TO 'ran'"
    extension = {"ARROW:extension:name": "arrow.py_extension_type"}
    pickled = extension | {"ARROW:extension:metadata": pickle.dumps(Trap(), 0)}
    polars = {"ARROW:extension:name": "POLARS_EXTENSION_TYPE", "ARROW:extension:metadata": "1;2"}
    fields = [
        pa.field(f'a"; {statement}; --', pa.binary(), metadata=pickled),
        pa.field("b", pa.binary(), metadata=polars),
    ]
    footer = {"pandas": pickle.dumps(Trap(), 0), "gfdb.kind": statement}
    name = f"t']); {statement}; --"
    pq.write_table(pa.table([[b"x"], [b"y"]], pa.schema(fields, footer)), f"db/{name}.parquet")
    for stray in "init.sql", "macros.sql", ".duckdbrc", "db.duckdb", "t.duckdb_extension":
        Path("db", stray).write_text(statement)
    db = gfdb.connect("db")
    assert db.tables() == [name]
    assert db[name].collect().row(0) == (b"x", b"y")
    assert db.sql(f"FROM {quote_name(name)}").fetchall() == [(b"x", b"y")]
    assert db.sql("SELECT current_setting('autoinstall_known_extensions')").fetchall() == [(False,)]
    for command in ["tables", "db"], ["verify", "db"], ["describe", f"db/{name}.parquet"]:
        assert shell(*command).status == 0
    assert not Path("ran").exists()


def test_no_name_sends_commands_to_the_terminal(shell, capsys):
    code = "\x1b[2J\x9b"
    Path(f"{code}.fa").write_text(f">{code}\nA\n")
    Path(f"{code}.fq").write_text("bad\n")
    table = open_paths([f"{code}.fa"])
    write_table(table, Target(f"db/{code}.parquet"), Provenance(code), overwrite=False)
    show_head(table.rename({"name": f"[red]{code}"}))
    texts = [
        capsys.readouterr().out,
        shell("read-fastq", f"{code}.fq").err,
        shell("convert", f"{code}.fa", "-o", "parts").err,
        shell("describe", f"db/{code}.parquet").out,
        shell("verify", "db").out,
    ]
    assert "[red]" in texts[0]
    assert all(r"\x1b[2J\x9b" in text and "\x1b" not in text for text in texts)

"""Whatever a file holds, gfdb gives a sound table or a GfdbError.

GFDB_FUZZ_ROUNDS sets how many damaged inputs each parser gets, and GFDB_FUZZ_SEED which.
"""

import contextlib
import gzip
import os
import random
import re
import traceback
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gfdb
from gfdb.formats import bgzf, blocks
from gfdb.formats.inputs import open_paths
from gfdb.frontends.sql.session import Session
from gfdb.frontends.sql.tokens import ends_statement
from tests.mutations import mutated_bytes, mutated_text

ROUNDS = int(os.environ.get("GFDB_FUZZ_ROUNDS", "30"))
SEED = os.environ.get("GFDB_FUZZ_SEED", "")
SOURCE = str(Path(gfdb.__file__).parent)
JSON_VALUE = rb""""(?:[^"\\]|\\.)*"|\d+|\{[^{}]*\}|\[[^][]*\]"""

SAM = (
    "@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:c\tLN:40\n@SQ\tSN:d\tLN:9\n@RG\tID:g\tSM:s\n@PG\tID:p\n"
    "r\t99\tc\t2\t60\t1S3M1I1D2M\t=\t9\t12\tACGTACG\tIIII#II\tNM:i:2\tRG:Z:g\tXF:f:1.5\tXA:A:x\n"
    "r\t147\tc\t9\t60\t2=3N2X1H\t=\t2\t-12\tACGT\t*\tXB:B:s,1,-2\tXH:H:1A\tXC:B:f,0.5\tAS:i:-300\n"
    "u\t4\t*\t0\t0\t*\t*\t0\t0\tAC\tII\n"
)
MTX = "%%MatrixMarket matrix coordinate real general\n%\n3 2 3\n1 1 5\n3 1 1.5e3\n2 2 -7\n"
TEXTS = {  # by file name: the kind of table that is wanted, and a sound text
    "a.fq": (
        "reads",
        "@r/1 note\nACGT\n+\nIIII\n@r/2\nAC\nGT\n+r/2\n@I\n+I\n@e/1\n\n+\n\n@e/2\nN\n+\n#\n",
    ),
    "a.fa": ("sequences", ";note\n>one two\nACGT\nac gt\n\n>empty\n>three\nMK*\n"),
    "a.sam": ("mappings", SAM),
    "a.nwk": ("tree", "[&R] ((a:0.1,'b''c':2e-3)95:1,(d,e_f)87.5/93[&support=3]:4)r;\n(a,b);\n"),
    "a.phy": ("distances", "  3\none       0 1 2.5\ntwo       1 0\n 3\nthree  x  2.5 3 0\n"),
    "b.dist": ("distances", "\ta\tb\tc\na\t0\t1\t2\nb\t1\t0\t3\nc\t2\t3\t0\n"),
    "a.gfa": ("unitigs", "H\tVN:Z:1.0\tks:i:3\nS\t1\tACGT\tKC:i:8\nS\t2\tGTA\nL\t1\t+\t2\t-\t2M\n"),
    "b.gfa": ("unitigs", "H\tks:i:3\tss:i:1\nS\t1\tACGT\tDP:f:2.5\nP\tp\t1+\t*\n"),
    "a.gff3": ("features", "##gff-version 3\nc\ts\tCDS\t1\t9\t5\t+\t0\tID=g;Name=a%2Cb\n>c\nAC\n"),
    "a.gtf": (
        "features",
        'c\ts\ttranscript\t1\t9\t.\t-\t.\tgene_id "g"; tag "a;b"; tag b; n 1;\n' * 2,
    ),
    "a.bed": ("features", "track name=x\nc\t0\t9\tn\t5\t+\t0\t9\t0\t2\t1,1,\t0,8,\tz\nc 1 2\n"),
    "a.mtx": ("matrix", MTX),
    "b.mtx": ("matrix", "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n2 1\n1 1\n"),
    "wide.csv": (
        "matrix",
        'Counts\n\ngene,Length,s1,"s 2"\ng1,9,1,2.5\ng2,9,NA,"1,200"\nTotal,,1,3\n',
    ),
    "wide.tsv": ("matrix", "g1\t3\ng2\t0\n__no_feature\t7\n"),
    "table.csv": ("", 'sample;kmer;count;note\na;ACG;3;"x\ny"\nb;CCA;4;\'=1\n'),
    "edges.txt": ("edges", "% note\n1 2 {'weight': 0.5}\n2 3 {'weight': 1, 'x': 2}\n3 1 2\n"),
    "edges.tsv": ("edges", "source\ttarget\tscore\nx\ty\t1\ny\tz\tNA\n"),
    "edges.sif": ("edges", "a\tpp\tb\tc\nd\n"),
    "unnamed": ("", "#note\nc\t1\t5\tn\n"),
}
QUERIES = [
    "WITH t(a, b) AS MATERIALIZED (SELECT ?, 'x''y') SELECT \"a\", [b][1] FROM t -- end",
    "FROM read_newick(source := 'a.nwk', threads => 1) n, 'a.nwk' WHERE trim(' ' FROM n.name) = $1",
    "SELECT {'a': 1}, $$x$$, e'\\n' FROM x: tree_distances((FROM given)) /* a /* b */ */; SELECT 1",
    "COPY (SELECT * FROM given) TO 'out.csv' (OVERWRITE, FORMAT csv)",
    "CREATE OR REPLACE TEMP TABLE t(a) AS FROM 'a.nwk'; DROP TABLE IF EXISTS main.t",
]
# No word here makes DuckDB reach for a file, an extension or the network.
SQL_WORDS = (
    b"select from with as recursive to table null given read_newick describe values by".split()
)


def survives(name, mutate, attempt, rounds=ROUNDS):
    """The sound input must pass, and some of many damaged ones must be refused."""
    attempt(mutate(None))
    faults, refusals = {}, 0
    for number in range(rounds):
        data = mutate(random.Random(f"{name} {SEED} {number}"))
        try:
            attempt(data)
        except gfdb.GfdbError:
            refusals += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frames[0], *(f for f in frames if f.filename.startswith(SOURCE))][-1]
            place = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
            faults.setdefault(place, f"{place}: {str(error)[:100]}, from {data!r:.300}")
    assert not faults, "\n".join(faults.values())
    assert refusals or rounds < 20


def damaged(sound, how=mutated_text, **options):
    return lambda random: how(sound, random, **options) if random else sound


def read(name, data, kind=""):
    Path(name).write_bytes(data)
    open_paths([name], [kind] if kind else []).collect().validate(full=True)


@pytest.fixture(autouse=True)
def little_memory(here, monkeypatch):
    """So that a header which claims gigabytes is refused on every machine."""
    monkeypatch.setenv("GFDB_MEMORY", "1GB")


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_text(name):
    kind, text = TEXTS[name]
    survives(name, damaged(text.encode()), lambda data: read(name, data, kind))


@pytest.mark.parametrize("name", ["a.fq", "a.fa"])
def test_damaged_records_are_the_same_in_blocks_of_any_size(name, monkeypatch):
    def outcome(data, size):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        Path(name).write_bytes(data)
        with contextlib.suppress(gfdb.FormatError):
            return open_paths([name]).collect().select(["name", "sequence"]).to_pylist()

    def attempt(data):
        whole = outcome(data, 1 << 16)
        if b"\r" not in data:  # the first block decides what ends a line
            assert outcome(data, 8 + len(data) % 40) == whole
        if whole is None:
            raise gfdb.FormatError

    survives(name, damaged(TEXTS[name][1].replace("/2", "x/2").encode()), attempt)


def test_damaged_bam():
    Path("a.sam").write_text(SAM)
    gfdb.convert("a.sam", "a.bam")
    sound = gzip.decompress(Path("a.bam").read_bytes())
    for first in 4, sound.index(b"r\0") - 36:
        mutate = damaged(sound, mutated_bytes, first=first)
        survives("bam", mutate, lambda data: read("b.bam", bgzf.compress(data) + bgzf.END))
    survives("bgzf", damaged(Path("a.bam").read_bytes(), mutated_bytes), lambda d: read("b.bam", d))


def test_damaged_sample_sheet():
    def attempt(data):
        Path("sheet.csv").write_bytes(data)
        gfdb.read_fastq(["."], sheet="sheet.csv")

    for name in "a.fq", "b.fq", "c.fq":
        Path(name).write_text("@r\nA\n+\nI\n")
    sheet = b'sample,fastq_1,fastq_2,lane,note\nx,a.fq,./b.fq,1,n\n"y",c.fq\n'
    survives("sheet", damaged(sheet), attempt)


GENOME = pa.table({"name": ["c"], "sequence": ["ACGT" * 10]})
GENES = pa.table({"chrom": ["c"], "start": [1], "stop": [30], "name": ["g"], "type": ["exon"]})
CIGAR_READERS = {
    "depth": lambda rows: gfdb.depth(rows, reference=GENOME),
    "pileup": lambda rows: gfdb.pileup(rows, reference=GENOME),
    "count_features": lambda rows: gfdb.count_features(rows, GENES),
    "mark_duplicates": gfdb.mark_duplicates,
    "format_alignment": lambda rows: gfdb.format_alignment(rows, GENOME, GENOME),
    "blast": lambda rows: gfdb.sql("COPY t TO 'a.m8' (OVERWRITE)", t=rows),
}


@pytest.mark.parametrize("reader", CIGAR_READERS)
def test_damaged_cigars(reader):
    row = {"fragment": 1, "chrom": "c", "start": 2, "flag": 0, "mapq": 60, "strand": "+"}
    row |= {"sequence": "ACGTACG", "quality": "IIIIIII", "identity": 1.0, "bits": 9, "evalue": 0.1}
    for side in "query", "target":
        row |= {side: "c", f"{side}_start": 1, f"{side}_stop": 6}

    def attempt(cigar):
        cigar = cigar.decode(errors="replace")
        CIGAR_READERS[reader](pa.Table.from_pylist([row | {"cigar": cigar}]))

    sound = b"2M1I1D1=2X" if reader == "format_alignment" else b"1H1S2M1I1D1=2N1P2X"
    words = [b"M", b"I", b"D", b"S", b"N", b"H", b"P", b"m", b"B", b""]
    survives(reader, damaged(sound, words=words), attempt, ROUNDS // 5)


def test_damaged_sql():
    Path("a.nwk").write_text("(a:1,b:2);")
    session, given = Session({}), {"given": open_paths(["a.nwk"])}

    def attempt(data):
        script = data.decode(errors="surrogateescape")
        ends_statement(script)
        for statement in session.statements(script, ["a"], given):
            if table := statement.table(narrow=True):
                table.collect()

    for sql in QUERIES:
        mutate = damaged(sql.encode(), words=SQL_WORDS)
        # Without slashes and tildes, no COPY can leave this folder.
        safe = (lambda r, m=mutate: m(r).translate(None, b"/~")) if "COPY" in sql else mutate
        survives(sql, safe, attempt, ROUNDS // 2)


def test_damaged_footers(shell):
    Path("a.sam").write_text(SAM)
    gfdb.convert("a.sam", "study")
    [part] = Path("study").glob("*.parquet")
    rows, entries = pq.read_table(part), pq.read_metadata(part).metadata
    own = sorted(key for key in entries if key.startswith(b"gfdb."))
    values = [b"null", b"[]", b"{}", b"7", b'"x"', b"[[1]]", b'{"a":[]}', b"1e999", b'"\\ud800"']

    def mutate(random):
        key = random.choice(own + own[2:4] * 3) if random else own[0]
        value = entries[key]
        if random and random.random() < 0.5:  # another type, in JSON that still parses
            start, stop = random.choice(
                [m.span() for m in re.finditer(JSON_VALUE, value)] or [(0, 0)]
            )
            return {key: value[:start] + random.choice(values) + value[stop:]}
        return {key: mutated_text(value, random) if random else value}

    def attempt(changed):
        for old in Path("study").iterdir():
            old.unlink()
        pq.write_table(rows.replace_schema_metadata({k: entries[k] for k in own} | changed), part)
        shell("describe", "study")
        gfdb.convert("a.sam", "study")
        gfdb.convert("study", "b.bam", overwrite=True)

    survives("footer", mutate, attempt, ROUNDS // 4)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.sam", f"@SQ\tSN:c\tLN:{'9' * 5000}\n", "needs a name"),
        ("a.dist", "b*1*0*3\nc*2*3*0\n", "no square table"),
        ("a.gfa", f"S\t1\tA\nL\t1\t+\t1\t+\t{2**31}M\n", "an overlap such as"),
        ("a.mtx", MTX.replace("3 2 3", f"3 2 {'9' * 400}"), "not the numbers"),
    ],
    ids=["long length", "one column", "long overlap", "long count"],
)
def test_files_that_once_broke_a_parser(name, text, cause):
    with pytest.raises(gfdb.FormatError, match=cause):
        read(name, text.encode())


def test_a_k_that_is_no_number_is_left_out_of_a_graph():
    Path("a.gfa").write_text(f"H\tks:i:{'9' * 400}\nS\t1\tA\n")
    assert gfdb.read_gfa("a.gfa").unitigs["k"].to_list() == [None]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("x" * 300, "255 bytes"), ("x" * 200_000, "field limit")],
    ids=["name", "cell"],
)
def test_sheets_that_once_broke_the_parser(cell, cause):
    Path("sheet.csv").write_text(f"sample,fastq_1\na,{cell}\n")
    with pytest.raises(gfdb.GfdbError, match=cause):
        gfdb.read_fastq(sheet="sheet.csv")


@pytest.mark.parametrize(
    "sql",
    ["\u2028", "SELECT '\udcff'", "SELECT 1\0", "FROM read_fasta(1 WHERE false)", "COPY t TO (1)"],
    ids=ascii,
)
def test_sql_that_once_broke_the_rewriter(sql):
    assert not ends_statement("\u2028")
    with pytest.raises(gfdb.SqlError):
        gfdb.sql(sql)


@pytest.mark.parametrize(
    "provenance",
    [
        '{"operation": "convert", "options": 7}',
        '{"operation": "convert", "options": {}, "files": [{}]}',
        '{"operation": "convert", "options": {}, "parts": "x"}',
        '{"operation": "\\ud800", "options": {}}',
        "[" * 100_000,
    ],
    ids=["options", "files", "parts", "half a character", "nesting"],
)
def test_footers_of_other_types_are_refused(provenance):
    entries = {"gfdb.format_version": "1", "gfdb.kind": "table", "gfdb.sorted_bytes": "0"}
    table = pa.table({"x": [1]}, metadata=entries | {"gfdb.provenance": provenance})
    pq.write_table(table, "a.parquet")
    with pytest.raises(gfdb.StoreError, match="damaged footer"):
        open_paths(["a.parquet"])


def test_points_beside_decimal_commas_group_thousands():
    Path("a.csv").write_text("sample;mass;share;\na;12,5;0.125;\nb;1.400;n/a;\n")
    rows = open_paths(["a.csv"]).collect().to_pydict()
    assert rows == {"sample": ["a", "b"], "mass": [12.5, 1400], "share": [0.125, None]}

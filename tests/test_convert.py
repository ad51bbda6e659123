import gzip
import shutil
from pathlib import Path

import polars as pl
import pytest

import gfdb
from tests.naive import fastq_text, files_in, kmer_code, sequences, write_fastq


@pytest.fixture
def run(here):
    for sample in "a", "b", "c":
        write_fastq(f"run/{sample}_R1.fq")
        write_fastq(f"run/{sample}_R2.fq")


def sizes():
    return dict(pl.read_parquet("reads").group_by("sample").len().rows())


def test_a_bad_file_fails_its_own_sample_and_a_rerun_does_the_rest(run, shell):
    Path("run/b_R2.fq").write_text("@a\nACGT\n+\nII\n")
    ran = shell("convert", "run", "-o", "reads")
    assert ran.status == 1
    assert "a: converted, 6 rows (lane 1: run/a_R1.fq + run/a_R2.fq)" in ran.err
    assert "b_R2.fq, line 4" in ran.err
    assert sizes() == {"a": 6, "c": 6}
    assert "a part is missing" in shell("verify", "reads").out

    before = files_in("reads")
    write_fastq("run/b_R2.fq")
    for mate in 1, 2:
        write_fastq(f"run/c_R{mate}.fq", "wxyz")
    ran = shell("convert", "run", "-o", "reads")
    assert (ran.status, sizes()) == (0, {"a": 6, "b": 6, "c": 8})
    assert "a: unchanged" in ran.err
    assert len(before.items() & files_in("reads").items()) == 1
    assert shell("verify", "reads").status == 0


def test_python_raises_after_committing_the_others(run):
    Path("run/a_R1.fq").unlink()
    Path("run/a_R1.fq").symlink_to("gone")
    with pytest.raises(gfdb.BatchError) as raised:
        gfdb.convert("run", "reads")
    assert list(raised.value.failures) == ["a"]
    assert sizes() == {"b": 6, "c": 6}


def test_a_moved_run_is_unchanged_and_another_run_cannot_replace_a_sample(run, shell):
    gfdb.convert("run", "reads")
    before = files_in("reads")
    shutil.move("run", "moved")
    assert shell("convert", "moved", "-o", "reads").err.count("unchanged") == 3
    write_fastq("other/a.fq")
    with pytest.raises(gfdb.BatchError, match="from other files"):
        gfdb.convert("other", "reads")
    assert files_in("reads") == before
    gfdb.convert(write_fastq("other/d.fq"), "reads")
    assert sizes() == {"a": 6, "b": 6, "c": 6, "d": 3}
    gfdb.convert("other", "reads", overwrite=True)
    assert sizes() == {"a": 3, "d": 3}


def test_a_failed_sample_keeps_its_old_rows(run):
    gfdb.convert("run", "reads")
    Path("run/a_R1.fq").write_text("junk")
    for overwrite in False, True:
        with pytest.raises(gfdb.BatchError):
            gfdb.convert("run", "reads", overwrite=overwrite)
        assert sizes() == {"a": 6, "b": 6, "c": 6}


def test_convert_does_not_add_to_a_table_of_another_operation(run):
    gfdb.trim_reads("run", quality=0, out="reads")
    with pytest.raises(gfdb.StoreError, match="--overwrite"):
        gfdb.convert("run", "reads")


def test_fastq_comes_back_byte_for_byte_from_any_row_order(here):
    headers = ["a 1:N:0:AC  two spaces", "b", "c ", "d\tRG:Z:x\tMM:Z:y", "é"]
    originals = {f"s_R{mate}.fastq": fastq_text(headers, mate).encode() for mate in (1, 2)}
    Path("run").mkdir()
    for name, text in originals.items():
        Path("run", name).write_bytes(text)
    shuffled = gfdb.read_fastq("run").collect().sample(fraction=1, shuffle=True, seed=0)
    gfdb.convert(shuffled, "back/{sample}_R{mate}.fastq.gz")
    assert {
        name[:-3]: gzip.decompress(data) for name, data in files_in("back").items()
    } == originals


def test_mate_files_stay_in_step_when_a_filter_has_broken_pairs(run):
    reads = gfdb.read_fastq("run/a_*").collect()
    gfdb.convert(reads.remove(name="b", mate=2), "out/{mate}.fa")
    names = {file: text.split()[::2] for file, text in files_in("out").items()}
    assert names == {"0.fa": [b">b"], "1.fa": [b">a", b">c"], "2.fa": [b">a", b">c"]}
    gfdb.convert(reads.filter(mate=1), "firsts/{mate}.fa")
    assert list(files_in("firsts")) == ["1.fa"]


def test_names_cannot_lead_out_of_the_output_folder(here):
    gfdb.convert(sequences("A", "C", "G", sample=["../x", "..", "a/b"]), "out/{sample}/s.fa")
    assert list(files_in(here)) == ["out/%2E./s.fa", "out/%2E.%2Fx/s.fa", "out/a%2Fb/s.fa"]


@pytest.mark.parametrize(
    ("table", "out", "message"),
    [
        (sequences("ACGT"), "x.fq", "no column quality"),
        (sequences("ACGT", quality=["II"]), "x.fq", "4 bases and 2 qualities"),
        (sequences("AC\n>GT"), "x.fa", "line break"),
        (sequences("A"), "x.xlsx", "cannot tell what to write"),
        (sequences("A"), "{sample}.fa", "no such column"),
    ],
)
def test_exports_that_would_be_wrong_are_refused(here, table, out, message):
    with pytest.raises(gfdb.GfdbError, match=message):
        gfdb.convert(table, out)
    assert not list(here.iterdir())


@pytest.mark.parametrize("k", [5, 40])
@pytest.mark.parametrize("out", ["x.tsv", "x.csv.gz"])
def test_text_tables_hold_bases_and_come_back(here, k, out):
    names = ["007", "=1+1", 'a "b",\tc\n', "NA", "'=x"]
    table = pl.DataFrame({"sample": names, "kmer": [kmer_code("A" * k)] * 5, "count": range(1, 6)})
    gfdb.convert(table, out)
    assert gfdb.convert(out, "back.parquet").collect().equals(table)
    text = (
        Path(out).read_text()
        if out == "x.tsv"
        else gzip.decompress(Path(out).read_bytes()).decode()
    )
    assert "A" * k in text
    assert "\n=1+1" not in text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffName;Sequence\r\n1;ACGT\r\n;\r\n2;GG\r\n",
        "My primers,\n\nname,sequence\n1,ACGT\n\n2,GG",
        "# primers, by name\nname\tsequence\n1\tACGT\n2\tGG\n",
    ],
)
def test_delimited_tables_as_people_save_them(here, text):
    Path("a.csv").write_bytes(text.encode())
    assert gfdb.convert("a.csv", "a.parquet").collect().rows() == [("1", "ACGT"), ("2", "GG")]


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        (
            "a.tsv",
            "name\tattr\nx\tA=1;B=2;C=3\ny\tA=4;B=5;C=6\n",
            [("x", "A=1;B=2;C=3"), ("y", "A=4;B=5;C=6")],
        ),
        ("a.csv", "name;v;w\nx;1,5;2\ny;2,5;NA\n", [("x", 1.5, 2), ("y", 2.5, None)]),
        ("a.tsv", "a\tb\nr1\t1\tx\nr2\t3\ty\n", [("r1", 1, "x"), ("r2", 3, "y")]),
        ("a.tsv", "name\nSmith, J\nJones, K\n", [("Smith, J",), ("Jones, K",)]),
        ("a.tsv", 'a\tb\n"5 end\t1\nx\t2\n3" y\t3\n', [('"5 end', 1), ("x", 2), ('3" y', 3)]),
        ("a.csv", f"id,big,sample\n007,{10**22}, a \n", [("007", str(10**22), "a")]),
        ("a.txt", "ACGTA\nccgta\n", [("ACGTA",), ("ccgta",)]),
        ("a.csv", "a,b\n", []),
    ],
)
def test_no_row_or_digit_of_a_text_table_is_lost(here, name, text, rows):
    Path(name).write_text(text)
    assert gfdb.convert(name, "a.parquet").collect().rows() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,,\n1,2,3\n4,5,6\n", "line 2: '1,2,3' has|no header"),
        ("a,b\n1,2\n3,4,5\n", "line 3: '3,4,5' has 3 cells"),
        ("kmer,count\nACG,1\nACT,many\n", "line 3: column count needs a number, not 'many'"),
    ],
)
def test_unclear_text_tables_are_refused(here, text, message):
    Path("a.csv").write_text(text)
    with pytest.raises(gfdb.FormatError, match=message):
        gfdb.convert("a.csv", "a.parquet")


def test_files_are_not_stored_again_under_another_name(run):
    gfdb.convert("run", "reads")
    with pytest.raises(gfdb.BatchError, match="as another sample"):
        gfdb.convert("run/a_*", "reads", sample="liver")
    assert sizes() == {"a": 6, "b": 6, "c": 6}


def test_a_removed_part_is_noticed_on_reading(run, caplog):
    gfdb.convert("run", "reads")
    next(Path("reads").glob("part-b*")).unlink()
    gfdb.read_stats("reads")
    assert "2 of 3 samples" in caplog.text

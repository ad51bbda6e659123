from pathlib import Path

import pytest

import gfdb
from tests.naive import write_fastq


def layout(*source, **options):
    """Each sample's lanes, as the number of mates in each."""
    reads = gfdb.read_fastq(*source, **options).collect()
    lanes = reads.group_by("sample", "lane").agg(mates=reads["mate"].name).sort("sample", "lane")
    found = {}
    for sample, lane, mates in lanes.rows():
        found.setdefault(sample, {})[lane] = len(set(mates))
    return found


def make(names):
    for name in names.split():
        write_fastq(f"run/{name}")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("S1_L001_R1_001.fastq S1_L001_R2_001.fastq", {"S1": {"L001": 2}}),
        (
            "liver_S3_L001_R1_001.fq liver_S3_L001_R2_001.fq liver_S3_L001_I1_001.fq "
            "liver_S3_L001_I2_001.fq liver_S3_L002_R1_001.fq liver_S3_L002_R2_001.fq",
            {"liver": {"L001": 2, "L002": 2}},
        ),
        ("a_S1_R1_001.fq b_S2_R1_001.fq", {"a": {"1": 1}, "b": {"1": 1}}),
        ("a_forward.fq a_reverse.fq", {"a": {"1": 2}}),
        ("a_L001_R1_001.fq a_L001_R1_002.fq", {"a": {"L001": 1, "L001_002": 1}}),
        ("x/a_S1_L001_R1_001.fq y/a_S4_L001_R1_001.fq", {"a": {"x/L001": 1, "y/L001": 1}}),
        (
            "etoh_1_1.fq etoh_1_2.fq etoh_2_1.fq etoh_2_2.fq",
            {"etoh_1": {"1": 2}, "etoh_2": {"1": 2}},
        ),
        ("a.R1.FASTQ a.R2.FASTQ b-r1.fq b-r2.fq", {"a": {"1": 2}, "b": {"1": 2}}),
        ("wt_R1_R1.fq wt_R1_R2.fq wt_R2_R1.fq wt_R2_R2.fq", {"wt_R1": {"1": 2}, "wt_R2": {"1": 2}}),
        ("pt_S1_R1.fq pt_S1_R2.fq pt_S2_R1.fq pt_S2_R2.fq", {"pt_S1": {"1": 2}, "pt_S2": {"1": 2}}),
        ("ERR1_1.fq ERR1_2.fq ERR1.fq", {"ERR1": {"1": 2, "single": 1}}),
        ("a_R1_val_1.fq a_R2_val_2.fq", {"a": {"1": 2}}),
        ("a_1.trimmed.fq a_2.trimmed.fq", {"a": {"1.trimmed": 2}}),
        ("x/R1.fq x/R2.fq y/R1.fq y/R2.fq", {"x": {"1": 2}, "y": {"1": 2}}),
        ("day_7.fq day_14.fq plain.fq", {n: {"single": 1} for n in ("day_7", "day_14", "plain")}),
        (
            "fastq_pass/barcode01/F_1.fq fastq_pass/barcode01/F_2.fq fastq_pass/barcode02/F_0.fq "
            "fastq_fail/barcode01/F_0.fq",
            {"barcode01": {"F_1": 1, "F_2": 1}, "barcode02": {"F_0": 1}},
        ),
        ("fastq_pass/F_1.fq fastq_pass/F_2.fq", {"F": {"F_1": 1, "F_2": 1}}),
    ],
)
def test_usual_file_names(here, names, expected):
    make(names)
    assert layout("run") == expected


@pytest.mark.parametrize(
    "names",
    [
        "a_1.fq a_2.fq a_3.fq",
        "a_R1.fq a_R2.fq a_R3.fq",
        "a_R1.fq a_R2.fq b_R2.fq",
        "a_L001_R1.fq a_L001_R2.fq a_L002_R1.fq",
        "a_R1.fq a_R2.fq b_R1.fq",
        "a_1.fq a_2.fq b_1.fq",
        "a.fq a.fastq",
        "a_R1.fq a_R1.fq.gz a_R2.fq",
        "x/a_R1.fq x/a_R2.fq y/a_R1.fq y/a_R2.fq",
        "a_R1.fq a_R2.fq a_R1.trimmed.fq a_R2.trimmed.fq",
        "a_S1_L001_R1_001.fq a_S2_L001_R1_001.fq",
        "x/barcode01/F_0.fq y/barcode01/G_0.fq",
    ],
)
def test_ambiguous_names_are_refused_and_the_sheet_is_named(here, names):
    make(names)
    with pytest.raises(gfdb.FormatError, match="--sheet"):
        gfdb.read_fastq("run")


@pytest.mark.parametrize(
    "text",
    [
        "sample,fastq_1,fastq_2\n007,run/a_1.fq,run/a_2.fq\n007,run/a_3.fq,\n",
        "\ufeffMy run;;\r\n;;\r\nSample Name;R1;R2\r\n007; a_1.fq ;a_2.fq\r\n;;\r\n007;a_3.fq;\r\n",
        'FASTQ_2\tnotes\tsample_id\tfastq_1\na_2.fq\t"x, y"\t007\trun\\a_1.fq\n\t\t007\ta_3.fq\n',
    ],
)
def test_a_sheet_settles_it(here, text):
    make("a_1.fq a_2.fq a_3.fq")
    Path("sheet.csv").write_bytes(text.encode())
    assert layout("run", sheet="sheet.csv") == {"007": {"a_1": 2, "a_3": 1}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,fastq_1\ns,run/a_1.fq\nt,run/a_1.fq\n", "line 3: .* on line 2 too"),
        ("sample,fastq_1\ns,gone.fq\n", "line 2: there is no file gone.fq"),
        ("sample,fastq_1\n,run/a_1.fq\n", "line 2: every row needs a sample"),
        ("a,b\n1,2\n", "no header"),
        ("sample,fastq_1\ns,run/a_1.fq,b.fq\n", "line 2: b.fq is in no column"),
        ("sample,fastq,mates\ns,run/a_1.fq,b.fq\n", "line 2: b.fq is in no column"),
    ],
)
def test_faulty_sheets_are_refused(here, text, message):
    make("a_1.fq")
    Path("sheet.csv").write_text(text)
    with pytest.raises(gfdb.FormatError, match=message):
        gfdb.read_fastq(sheet="sheet.csv")


def test_a_folder_gives_the_one_sort_of_file_that_fits(here):
    make("a.fq")
    Path("run/SampleSheet.csv").write_text("x,y\n")
    assert gfdb.count_kmers("run", k=30).height == 3
    Path("run/reference.fa").write_text(">r\nACGT\n")
    assert gfdb.read_stats("run")["reads"].to_list() == [3]
    with pytest.raises(gfdb.StoreError, match=r"FASTQ \(a.fq\) and FASTA \(reference.fa\)"):
        gfdb.count_kmers("run")


def test_a_trimmed_copy_is_not_another_flow_cell(here):
    for folder in "raw", "trimmed":
        write_fastq(f"run/{folder}/a_S1_L001_R1_001.fq", ["M1:7:FC1:1:1101:100:200"])
    with pytest.raises(gfdb.FormatError, match="the same reads twice"):
        gfdb.read_fastq("run")

import bz2
import gzip
import json
import lzma
import re
import subprocess
from compression import zstd
from pathlib import Path

import polars as pl
import pytest
from Bio import bgzf
from hypothesis import given
from hypothesis import strategies as st

import gfdb
from gfdb.formats import blocks, limits
from tests.naive import GFDB, fastq_text, files_in, random_dna, write_fastq

DATA = Path(__file__).parent / "data"
CASES = json.loads((DATA / "expected.json").read_text())
FIELDS = ["name", "comment", "sequence", "quality"]


def records(frame):
    frame = frame.lazy().collect()
    return frame.select(name for name in FIELDS if name in frame.columns).rows()


def bgzip(data):
    with bgzf.BgzfWriter("packed") as writer:
        writer.write(data)
    return Path("packed").read_bytes()


COMPRESSORS = {
    "gz": gzip.compress,
    "bgz": bgzip,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstd.compress,
}


@pytest.mark.parametrize("name", CASES)
def test_files_as_users_have_them(name, shell, here):
    paths = [DATA / file for file in CASES[name].get("files", [name])]
    expected, ran = CASES[name]["expect"], shell("convert", *paths, "-o", "out.parquet")
    if "error" in expected:
        assert ran.status == 1
        assert expected["error"] in ran.err
        assert any(path.name in ran.err for path in paths)
        assert not expected["line"] or f"line {expected['line']}:" in ran.err
        assert not list(here.iterdir())
        return
    table = pl.read_parquet("out.parquet").with_columns(pl.col("sequence").str.to_uppercase())
    if "mate" in table.columns:
        assert set(table["mate"]) <= ({1, 2} if len(paths) == 2 else {0})
        table = table.sort("mate", "fragment")
    assert [[*row, None][:4] for row in records(table)] == expected["records"]


def test_conformance_files(shared):
    folder = shared / "format-tests" / "obf-fastq"
    encodings = {"sanger": "phred33", "illumina": "phred64", "solexa": "solexa"}
    invalid, originals = list(folder.glob("error_*")), list(folder.glob("*_original_*"))
    assert (len(invalid), len(originals)) == (22, 7)
    for path in invalid:
        with pytest.raises(gfdb.FormatError, match=rf"{path.name}, line \d+"):
            gfdb.read_fastq(path).collect()
    for path in originals:
        name, encoding = path.stem.split("_original_")
        expected = records(gfdb.read_fastq(folder / f"{name}_as_sanger.fastq"))
        assert records(gfdb.read_fastq(path, quality_encoding=encodings[encoding])) == expected
        for other in folder.glob(f"{name}_as_*"):
            assert [r[:3] for r in records(gfdb.read_fastq(other))] == [r[:3] for r in expected]


@pytest.mark.parametrize(
    ("pattern", "reads", "bases"),
    [
        ("sarscov2-illumina/*.fastq.gz", 40_996, 10_136_451),
        ("lambda-nanopore/*.fastq.gz", 236, 1_674_628),
        ("ecoli-1k", 4108, 353_950),
        ("yeast-rnaseq", 2 * (14_677 + 21_837), 202 * (14_677 + 21_837)),
    ],
)
def test_real_runs_have_their_published_sizes(shared, pattern, reads, bases):
    stats = gfdb.read_stats(shared / "data" / pattern)
    assert (stats["reads"].sum(), stats["bases"].sum()) == (reads, bases)


def test_real_reads_come_back_byte_for_byte(shared, here):
    folder = shared / "data" / "yeast-rnaseq"
    gfdb.convert(folder / "*.fq.gz", "reads")
    gfdb.convert("reads", "back/{sample}_{mate}.fq")
    assert files_in("back") == {
        f.stem: gzip.decompress(f.read_bytes()) for f in folder.glob("*.fq.gz")
    }


words = st.text(
    st.characters(min_codepoint=33, max_codepoint=300, categories=["L", "N", "P", "S"]),
    min_size=1,
    max_size=8,
)


@st.composite
def reads(draw):
    length = draw(st.integers(0, 150))
    sequence = draw(st.text("ACGTNacgu.", min_size=length, max_size=length))
    quality = draw(st.text("!+@>I~", min_size=length, max_size=length))
    return draw(words), draw(st.none() | words.map("{} x".format)), sequence, quality


def wrap(text, width):
    return re.findall(f".{{1,{width}}}", text) or [""]


layouts = {
    "width": st.sampled_from([1, 7, 64, 1000]),
    "newline": st.sampled_from(["\n", "\r\n", " \n"]),
    "block": st.sampled_from([64, 100, 1 << 20]),
    "ending": st.sampled_from(["", "\n", "\n\n \n"]),
}


@given(st.lists(reads(), max_size=12), st.fixed_dictionaries(layouts))
def test_any_wrapping_and_any_block_size_give_the_same_records(here, monkeypatch, given, layout):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", layout["block"])
    fastq, fasta = [], []
    for name, comment, sequence, quality in given:
        header = f"{name} {comment}" if comment else name
        letters, scores = (
            [line + layout["newline"] for line in wrap(text, layout["width"])]
            for text in (sequence, quality)
        )
        end = layout["newline"].lstrip(" ")
        fastq += f"@{header}{end}", *letters, "+" + layout["newline"], *scores
        fasta += f">{header}{end}", *letters
    for name, lines in ("a.fq", fastq), ("a.fa", fasta):
        Path(name).write_bytes(("".join(lines).removesuffix("\n") + layout["ending"]).encode())
    assert records(gfdb.read_fastq("a.fq", interleaved=False, quality_encoding="phred33")) == given
    assert records(gfdb.read_fasta("a.fa")) == [read[:3] for read in given]


@given(
    st.binary(max_size=6) | st.text("@+>\n\r A", max_size=6).map(str.encode),
    st.integers(0, 200),
    st.integers(0, 80),
)
def test_damaged_text_is_read_consistently_or_refused(here, junk, at, cut):
    for read, text in (
        (gfdb.read_fastq, fastq_text("abc")),
        (gfdb.read_fasta, f">a\n{random_dna(190)}\n>b\nAC\n"),
    ):
        Path("damaged").write_bytes(text.encode()[:at] + junk + text.encode()[at + cut :])
        try:
            rows = records(read("damaged"))
        except gfdb.FormatError as error:
            assert "damaged, line" in str(error)  # noqa: PT017
        else:
            assert all(re.fullmatch(r"[-.*?~A-Za-z]*", row[2]) for row in rows)
            assert all(len(row[2]) == len(row[-1]) for row in rows)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_read_whole_or_refused(here, suffix):
    text = fastq_text(range(3000)).encode()
    Path("plain.fq").write_bytes(text)
    packed = COMPRESSORS[suffix](text[:1001]) + COMPRESSORS[suffix](text[1001:])
    for name in f"a.fq.{suffix}", "misnamed.fastq.gz", "bare":
        Path(name).write_bytes(packed)
        assert records(gfdb.convert(name, "a.parquet", overwrite=True)) == records(
            gfdb.read_fastq("plain.fq")
        )
    Path("cut.fq").write_bytes(packed[: len(packed) // 2])
    with pytest.raises(gfdb.FormatError, match=r"cut\.fq is truncated"):
        gfdb.read_fastq("cut.fq").collect()
    gfdb.convert("a.parquet", f"back.fq.{suffix}")
    assert records(gfdb.read_fastq(f"back.fq.{suffix}")) == records(gfdb.read_fastq("plain.fq"))


def test_a_wrong_gzip_checksum_is_refused(here):
    packed = bytearray(gzip.compress(fastq_text("abc").encode()))
    packed[-6] ^= 1
    Path("a.fq.gz").write_bytes(packed)
    with pytest.raises(gfdb.FormatError, match="corrupt"):
        gfdb.read_fastq("a.fq.gz").collect()


@pytest.mark.parametrize(
    "save", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r")], ids=["bom", "cr"]
)
def test_other_ways_to_save_text(here, save):
    for read, text in (
        (gfdb.read_fastq, fastq_text("abc")),
        (gfdb.read_fasta, ">a b\nAC\nGT\n>c\nA\n"),
    ):
        Path("clean").write_text(text)
        Path("saved").write_bytes(save(text).encode())
        assert records(read("saved")) == records(read("clean"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            b"@a\nACGT\n+\nII\n@b x\nACGT\n+\nIIII\n",
            "line 4: read 'a' has fewer qualities than its 4",
        ),
        (b"@a\nACGT\nIIII\n@b\nACGT\n+\nIIII\n", "line 4: .*'\\+' line missing"),
        (b"@a\nA\n+\nI\n@caf\xe9\nA\n+\nI\n", "line 5: the header is not UTF-8"),
        ("@a\nA\n+\nI\n".encode("utf-16"), "UTF-16"),
        (b">a\nACGT\n", "line 1: .*FASTA"),
    ],
)
def test_refusals_name_the_line_and_the_cause(here, text, message):
    Path("a.fq").write_bytes(text)
    with pytest.raises(gfdb.FormatError, match=message):
        gfdb.read_fastq("a.fq").collect()


def test_a_record_may_be_far_longer_than_a_block_up_to_the_limit(here, monkeypatch):
    bases = random_dna(1000) * 9000
    Path("a.fa").write_text(">a\n" + "\n".join(wrap(bases, 60)) + "\n>b\nAC\n")
    Path("a.fq").write_text(f"@a\n{bases}\n+\n{'5' * len(bases)}\n")
    assert gfdb.convert("a.fa", "a.parquet").collect()["sequence"].to_list() == [bases, "AC"]
    assert gfdb.read_fastq("a.fq").collect()["sequence"].to_list() == [bases]
    monkeypatch.setattr(limits, "LONGEST_RECORD", 5_000_000)
    with pytest.raises(gfdb.FormatError, match="limit"):
        gfdb.read_fasta("a.fa").collect()


def test_a_later_read_that_contradicts_phred64_is_refused(here, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    Path("a.fq").write_text(
        "".join(f"@r{n}\nAC\n+\nhB\n" for n in range(99)) + "@late\nAC\n+\nh5\n"
    )
    with pytest.raises(gfdb.FormatError, match="line 400: read 'late'"):
        gfdb.read_fastq("a.fq").collect()
    assert gfdb.read_fastq("a.fq", quality_encoding="phred33").collect()["quality"][0] == "hB"


@pytest.mark.parametrize(
    ("names", "mates"),
    [
        ("a/1 a/2 b/1 b/2", [1, 2, 1, 2]),
        ("a a b b c c", [1, 2] * 3),
        ("SRR1.1.1 SRR1.1.2", [1, 2]),
        ("SRR1.1 SRR1.2", [0, 0]),
        ("SRR1.1 SRR1.2 SRR1.3 SRR1.4", [0] * 4),
        ("a a b", [0] * 3),
        ("r r r r", [0] * 4),
    ],
)
def test_interleaved_pairs_are_told_by_their_names(here, names, mates):
    assert gfdb.read_fastq(write_fastq("a.fq", names.split())).collect()["mate"].to_list() == mates


@pytest.mark.parametrize("block", [150, 333, 1 << 20])
def test_pairs_stay_in_step_across_blocks(here, monkeypatch, block):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    names = [f"r{n}/{mate}" for n in range(50) for mate in (1, 2)]
    write_fastq("x_1.fq", names[::2])
    Path("x_2.fq").write_text(fastq_text(names[1::2], length=11))
    expected = [(at // 2 + 1, at % 2 + 1, name) for at, name in enumerate(names)]
    for source in "x_?.fq", write_fastq("both.fq", names):
        assert (
            gfdb.read_fastq(source).select("fragment", "mate", "name").collect().rows() == expected
        )
    with pytest.raises(gfdb.FormatError, match=r"line 161: read 'r20/2'.*interleaved=false"):
        gfdb.read_fastq(write_fastq("both.fq", names[:40] + names[41:-1])).collect()
    with pytest.raises(gfdb.FormatError, match="'r49/1', has no mate"):
        gfdb.read_fastq(write_fastq("both.fq", names[:-1])).collect()


def test_standard_input_is_read(here):
    packed = gzip.compress(fastq_text("abc").encode())
    subprocess.run(
        [*GFDB, "convert", "-", "--sample", "s", "-o", "reads"], input=packed, check=True
    )
    assert pl.read_parquet("reads").select("sample", "name").rows() == [("s", n) for n in "abc"]
    failed = subprocess.run([*GFDB, "read-stats", "-"], input=b"@a\nAC\n", capture_output=True)
    assert b"standard input, line 2" in failed.stderr


def test_lazy_frames_filter_select_and_stop_early(here):
    frame = gfdb.read_fastq(write_fastq("a.fq", range(1000)))
    assert frame.head(3).collect()["name"].to_list() == ["0", "1", "2"]
    assert frame.filter(pl.col("fragment") > 997).head(2).select("name").collect().rows() == [
        ("997",),
        ("998",),
    ]
    assert frame.select(pl.len()).collect().item() == 1000


def test_fasta_samples_are_stems_or_folders(here):
    for path in (
        "a/contigs.fa",
        "b/contigs.fa",
        "b/other.fasta.gz",
        "c/x/contigs.fa",
        "d/x/contigs.fa",
    ):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(">1\nACGT\n")
    assert gfdb.read_fasta(".").collect()["sample"].to_list() == ["a", "b", "c", "d", "other"]


def test_samples_that_share_names_stay_apart_in_one_fasta(here):
    rows = pl.DataFrame({"sample": ["x", "y 2"], "name": "chr1", "sequence": ["AC", "GT"]})
    gfdb.convert(rows, "both.fa")
    assert Path("both.fa").read_text() == ">x_chr1\nAC\n>y_2_chr1\nGT\n"
    gfdb.convert(rows, "{sample}.fa")
    assert Path("x.fa").read_text() == ">chr1\nAC\n"
    gfdb.convert(rows.with_columns(name=pl.Series(["a", "b"])), "distinct.fa")
    assert Path("distinct.fa").read_text() == ">a\nAC\n>b\nGT\n"

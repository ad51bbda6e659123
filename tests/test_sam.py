"""SAM, BAM and CRAM, with htslib (through pysam and samtools) as the judge."""

import gzip
import hashlib
import io
import random
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pysam
import pytest
from polars.testing import assert_frame_equal

import gfdb
from gfdb.formats import bgzf

pytestmark = pytest.mark.usefixtures("here")
needs_samtools = pytest.mark.skipif(not shutil.which("samtools"), reason="samtools is missing")

GENOME = {name: "".join(random.Random(name).choices("ACGT", k=5000)) for name in ("one", "two")}
HEADER = (
    "@HD\tVN:1.6\tSO:unsorted\n@SQ\tSN:one\tLN:5000\n@SQ\tSN:two\tLN:5000\n"
    "@RG\tID:a\tSM:liver\tPL:ILLUMINA\n@PG\tID:x\tPN:x\n@CO\ta comment\n"
)
TAGS = ["XA:A:!", "XB:B:c,-128,5", "XC:B:f,1.5,-2e-07", "XF:f:0.0123", "XH:H:1AE3", "XZ:Z:a b"]
TAGS += ["XI:i:-2147483648", "XU:i:4294967295", "XS:i:300", "XE:Z:", "XD:B:S"]


def simulated(pairs, seed=1):
    """Pairs with every kind of record, some of them unmapped at their mates' places."""
    rng, lines = random.Random(seed), []
    for number in range(pairs):
        chrom, lost = rng.choice(list(GENOME)), rng.random() < 0.2
        places = [rng.randint(1, 4000)] * 2 if lost else rng.choices(range(1, 4000), k=2)
        flags = [73, 133] if lost else rng.choice([[99, 147], [83, 163], [353, 2193]])
        for flag, start, other in zip(flags, places, places[::-1], strict=True):
            size = rng.randint(20, 80)
            cigar = rng.choice([f"{size}M", f"2H3S5=1X2I3D100N{size - 11}M"])
            bases = "".join(rng.choices("ACGTN", k=size))
            quality = rng.choice(["*", "".join(rng.choices("!5I~", k=size))])
            place = [chrom, start, rng.choice([0, 60, 255]), "*" if flag & 4 else cigar]
            tags = [f"NM:i:{number % 5}", "AS:i:-7", *rng.sample(TAGS, 3), "RG:Z:a"]
            fields = [f"r{number}", flag, *place, "=", other, other - start, bases, quality]
            lines.append("\t".join(map(str, fields + tags[: rng.choice([0, 2, 6])])) + "\n")
    return "".join(lines)


def write(name, body, header=HEADER, **options):
    if name.endswith(".sam"):
        Path(name).write_text(header + body)
        return name
    mode = "wc" if name.endswith(".cram") else "wb"
    with (
        pysam.AlignmentFile(write("source.sam", body, header), check_sq=False) as source,
        pysam.AlignmentFile(name, mode, template=source, **options) as target,
    ):
        for record in source.fetch(until_eof=True):
            target.write(record)
    return name


def records(path):
    with pysam.AlignmentFile(str(path), check_sq=False) as file:
        return [record.to_string() for record in file.fetch(until_eof=True)]


def header_of(path):
    with pysam.AlignmentFile(str(path), check_sq=False) as file:
        return str(file.header)


def write_genome(name="genome.fa", genome=GENOME):
    Path(name).write_text("".join(f">{key}\n{bases}\n" for key, bases in genome.items()))
    return name


@pytest.mark.parametrize("name", ["x.sam", "x.bam"])
def test_columns_are_what_htslib_reads(name):
    table = gfdb.read_sam(write(name, simulated(300))).collect()
    with pysam.AlignmentFile(name) as file:
        for row, read in zip(table.iter_rows(named=True), file, strict=True):
            fields, tags = read.to_string().split("\t"), dict(read.get_tags())
            place = {"chrom": read.reference_name, "start": read.pos + 1, "stop": read.aend}
            place |= {"strand": "+-"[read.is_reverse], "cigar": read.cigarstring}
            assert row == (place if read.is_mapped else dict.fromkeys(place)) | {
                "sample": "x",
                "lane": tags.get("RG", ""),
                "fragment": row["fragment"],
                "mate": 1 + read.is_read2,
                "name": read.query_name,
                "comment": None,
                "sequence": read.seq,
                "quality": read.qual,
                "flag": read.flag,
                "mapq": read.mapq,
                "edits": tags.get("NM"),
                "score": tags.get("AS"),
                "mate_chrom": read.next_reference_name,
                "mate_start": read.pnext + 1,
                "template_length": read.tlen,
                "tags": "\t".join(fields[13:-1]) or None,
            }
    assert table["fragment"].n_unique() == table.select("name", "fragment").n_unique() == 300


@needs_samtools
def test_a_round_trip_through_parquet_gives_the_file_back(shell):
    write("x.sam", simulated(300))
    for source, target in ("x.sam", "t"), ("t", "y.sam.gz"), ("t", "y.bam"), ("y.bam", "z.sam"):
        assert shell("convert", source, "-o", target).status == 0
    assert shell("verify", "t").status == 0
    assert gzip.decompress(Path("y.sam.gz").read_bytes()) == Path("x.sam").read_bytes()
    assert header_of("y.bam") == header_of("z.sam") == HEADER.replace("unsorted", "coordinate")
    subprocess.run("samtools sort -o s.bam x.sam && samtools index s.bam", shell=True, check=True)
    for region in "one", "two:1000-1200", "*":
        view = lambda bam: subprocess.check_output(["samtools", "view", bam, region])  # noqa: B023, E731
        assert sorted(view("y.bam").splitlines()) == sorted(view("s.bam").splitlines())
    assert records("z.sam") == records("y.bam")


def test_records_across_blocks_long_cigars_and_far_positions():
    header = "@SQ\tSN:big\tLN:2147483647\n"
    body = f"long\t0\tbig\t5\t9\t{'1M1I' * 700_000}\t*\t0\t0\t{'AC' * 700_000}\t*\tXS:i:1\n"
    body += "far\t16\tbig\t2147483000\t9\t2M\t*\t0\t0\tAC\tII\n"
    gfdb.convert(write("x.bam", body, header), "y.bam")
    assert records("y.bam") == body.splitlines()
    assert gfdb.read_sam("y.bam").collect()["stop"].to_list() == [700_004, 2147483001]
    with pysam.AlignmentFile("y.bam", index_filename="y.bam.csi") as file:
        assert [read.query_name for read in file.fetch("big", 2147483000, 2147483001)] == ["far"]
    gfdb.convert(write("x.sam", simulated(2)), "y.bam", overwrite=True)
    assert sorted(path.name for path in Path().glob("y.*")) == ["y.bam", "y.bam.bai"]


def test_unmapped_records_keep_odd_places():
    body = (
        "a\t4\tone\t7\t0\t*\t*\t0\t0\tAC\tII\tXS:i:1\n"
        "b\t69\t*\t0\t0\t*\tone\t9\t0\tAC\tII\n"
        "c\t4\ttwo\t7\t3\t2M\t*\t0\t0\tAC\tII\n"
    )
    assert gfdb.read_sam(write("x.sam", body)).collect()["start"].null_count() == 3
    gfdb.convert("x.sam", "y.sam")
    assert Path("y.sam").read_text() == HEADER + body


def test_every_float_survives():
    floats = np.random.default_rng(1).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    floats = floats[~np.isnan(floats)].tolist()
    plain = [f"{value:g}" for value in [*floats[:500], 0, 1e5, 1e6, 0.0001, 1e-5, 10, float("inf")]]
    plain = [text for text in plain if not 0 < abs(float(text)) < 1e-37]
    tags = f"XA:B:f,{','.join(map(repr, floats))}\tXB:B:f,{','.join(plain)}"
    gfdb.convert(write("x.bam", f"a\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\t{tags}\n"), "y.bam")
    assert list(next(pysam.AlignmentFile("y.bam")).get_tag("XA")) == floats
    assert gfdb.read_sam("y.bam").collect()["tags"][0].split("XB:B:f,")[1].split(",") == plain


@needs_samtools
def test_conformance_files(shared):
    def view(path):
        done = subprocess.run(["samtools", "view", "-h", "--no-PG", path], capture_output=True)
        assert done.returncode == 0, path
        lines = [line.split(b"\t") for line in done.stdout.splitlines()]
        return [line if line[0][:1] == b"@" else line[:11] + sorted(line[11:]) for line in lines]

    paths = sorted(shared.glob("format-tests/hts-specs-sam/*/*.sam"))
    assert sum(path.parent.name == "passed" for path in paths) == 80
    for path in paths:
        try:
            gfdb.convert(path, "x.bam", overwrite=True)
        except gfdb.GfdbError:
            assert path.parent.name == "failed"
            continue
        gfdb.convert(path, "x.sam", overwrite=True)
        expected, is_record = view(path), lambda line: line[0][:1] != b"@"
        if path.name != "seq.warn.sam":  # U is T, as only newer versions of htslib agree
            assert view("x.sam") == expected, path
            assert sorted(filter(is_record, view("x.bam"))) == sorted(filter(is_record, expected))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\tone\t5", "\tthree\t5", "line 7: .*RNAME .*'three'"),
        ("\t2M", "\t3M", "line 7: .* 2 bases"),
        ("\tII", "\tI", "line 7: .*QUAL"),
        ("XS:i:1", "XS:i:x", "line 7: .*'XS:i:x'"),
        ("\t0\t0\tAC\tII\tXS:i:1\n", "", "line 7: expected 11 fields"),
        ("SN:two", "SN:one", "two sequences named 'one'"),
        (HEADER, "", "no @SQ lines"),
    ],
)
def test_bad_sam_is_refused(old, new, message):
    write(
        "x.sam", (HEADER + "a\t0\tone\t5\t9\t2M\t*\t0\t0\tAC\tII\tXS:i:1\n").replace(old, new), ""
    )
    with pytest.raises(gfdb.FormatError, match=f"x.sam.*{message}"):
        gfdb.read_sam("x.sam").collect()


def test_truncated_and_corrupt_bam():
    whole = Path(write("x.bam", simulated(20))).read_bytes()
    plain = gzip.decompress(whole)
    for data in whole[:-28], whole[:-100], bgzf.compress(plain[:-9]) + bgzf.END:
        Path("cut.bam").write_bytes(data)
        with pytest.raises(gfdb.FormatError, match=r"cut\.bam is truncated"):
            gfdb.convert("cut.bam", "t.parquet")
    assert not Path("t.parquet").exists()
    rng, refused = random.Random(1), 0
    for _ in range(300):
        spoilt = bytearray(plain)
        spoilt[rng.randrange(len(plain))] = rng.choice([0, 9, 128, 255])
        Path("bad.bam").write_bytes(bgzf.compress(spoilt) + bgzf.END)
        try:
            gfdb.read_sam("bad.bam").collect().to_arrow().validate(full=True)
        except gfdb.FormatError:
            refused += 1
    assert 30 < refused < 270


def test_cram_needs_its_own_reference(shell):
    write("x.cram", simulated(50), reference_filename=write_genome("gone.fa"))
    columns = ["name", "flag", "chrom", "start", "stop", "sequence", "mapq"]
    expected = gfdb.read_sam("source.sam").select(columns).collect().drop_nulls().drop("mapq")
    read = lambda **given: gfdb.read_sam("x.cram", **given).collect()[expected.columns]  # noqa: E731
    assert_frame_equal(read().drop_nulls(), expected)  # the header names the file
    Path("gone.fa").unlink()
    Path("gone.fa.fai").unlink()
    with pytest.raises(gfdb.FormatError, match=r"x\.cram needs .* reference"):
        read()
    with pytest.raises(gfdb.FormatError, match=r"other\.fa is not the reference .*'two'"):
        read(reference=write_genome("other.fa", GENOME | {"two": GENOME["one"]}))
    assert shell("convert", "x.cram", "--reference", write_genome(), "-o", "t").status == 0
    assert_frame_equal(pl.read_parquet("t")[expected.columns].drop_nulls(), expected)
    assert not Path("genome.fa.fai").exists()
    Path("cut.cram").write_bytes(Path("x.cram").read_bytes()[:-38])
    with pytest.raises(gfdb.FormatError, match="truncated"):
        gfdb.read_sam("cut.cram")


def test_cram_references_are_never_downloaded(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        digest = hashlib.md5(GENOME["one"].encode()).hexdigest()
        Path(digest).write_text(GENOME["one"])
        monkeypatch.setenv("REF_PATH", f"{Path.cwd()}/%s")
        header = f"@SQ\tSN:one\tLN:5000\tM5:{digest}\tUR:{address}/genome.fa\n"
        write("x.cram", "a\t0\tone\t5\t9\t2M\t*\t0\t0\tAC\tII\n", header)
        Path(digest).unlink()
        assert address in header_of("x.cram")
        monkeypatch.setenv("REF_PATH", f"{address}/%s")
        with pytest.raises(gfdb.FormatError, match="never downloads"):
            gfdb.read_sam("x.cram").collect()
        assert not select.select([server], [], [], 0)[0]


def test_samples_as_files_and_as_read_groups(shell):
    Path("run").mkdir()
    write("run/north.bam", simulated(20, 1))
    write("run/south.bam", simulated(30, 2))
    Path("run/west.bam").write_text("@SQ\tSN:x\n")
    assert shell("convert", "run/*", "-o", "t").status == 1
    Path("run/west.bam").unlink()
    assert "north: unchanged" in shell("convert", "run", "-o", "t").err
    for source, target in ("t", "pool.bam"), ("pool.bam", "out/{sample}.bam"):
        assert shell("convert", source, "-o", target).status == 0
    for source in "pool.bam", "out":
        rows = gfdb.read_sam(source).drop("lane").collect()
        assert_frame_equal(rows, pl.read_parquet("t").drop("lane"), check_row_order=False)
    assert "@RG\tID:south.a\tSM:south\tPL:ILLUMINA\n" in header_of("pool.bam")
    assert "north" not in header_of("out/south.bam")
    assert set(gfdb.read_sam("pool.bam", sample="all").collect()["sample"]) == {"all"}


@pytest.mark.parametrize("name", ["x.sam", "x.bam"])
def test_standard_input(name, shell, monkeypatch):
    data = Path(write(name, simulated(5))).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert shell("convert", "-", "-o", "y.sam").status == 0
    assert records("y.sam") == records(name)


@pytest.mark.parametrize(
    "query",
    [
        "FROM m",
        "FROM read_sam('x.bam') WHERE mapq > 0",
        "FROM 'x.bam' AS x WHERE x.flag < 256 LIMIT 5",
        "SELECT * REPLACE (9 AS mapq), stop - start AS size FROM (FROM m WHERE mate = 1)",
        "WITH good AS (FROM m WHERE name IN (SELECT name FROM m)) FROM good ORDER BY start",
        "SELECT name, flag, chrom, start, cigar FROM m",
        "FROM add_sam_header((FROM m UNION ALL FROM m), m)",
    ],
)
def test_filters_keep_the_header(query, shell):
    gfdb.convert(write("x.bam", simulated(20)), "db/m")
    db = gfdb.connect("db")
    db.sql(f"CREATE TABLE t AS {query}; COPY t TO 'a.sam'")
    gfdb.convert(db.sql(query), "b.sam")
    assert shell("sql", "--db", "db", query, "-o", "c.sam").status == 0
    assert header_of("a.sam") == header_of("b.sam") == header_of("c.sam") == HEADER


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * REPLACE (if(chrom = 'one', 'two', 'one') AS chrom) FROM m",
        "SELECT name, flag, mate_chrom chrom, start, cigar FROM m",
        "FROM m UNION ALL FROM m",
        "SELECT b.* FROM m AS a, m AS b",
        "WITH m AS (FROM main.m UNION FROM main.m) FROM m",
    ],
)
def test_other_queries_lose_it(query):
    gfdb.convert(write("x.bam", simulated(20)), "db/m")
    with pytest.raises(gfdb.TableError, match="reference"):
        gfdb.connect("db").sql(f"COPY ({query}) TO 'y.bam'")


def test_a_reference_stands_in_for_the_header():
    frame = gfdb.read_sam(write("x.sam", simulated(20))).collect()
    with pytest.raises(gfdb.TableError, match="reference"):
        gfdb.convert(frame, "y.sam")
    gfdb.convert(frame, "y.sam", reference=write_genome())
    gfdb.convert(gfdb.add_sam_header(frame, "genome.fa"), "z.sam")
    assert records("y.sam") == records("z.sam") == records("x.sam")
    with pytest.raises(gfdb.TableError, match="'two'"):
        gfdb.convert(frame, "w.bam", reference=write_genome("one.fa", {"one": "ACGT"}))
    assert not list(Path().glob("w.*"))
    headless = gfdb.read_sam(write("headless.sam", simulated(20), ""), reference="genome.fa")
    assert_frame_equal(headless.drop("sample").collect(), frame.drop("sample"))


def test_a_header_claims_only_the_order_that_holds():
    gfdb.convert(write("x.sam", simulated(20)), "x.bam")
    gfdb.sql("COPY (FROM 'x.bam' ORDER BY name) TO 'y.sam'")
    assert "SO:unsorted" in header_of("y.sam")


@pytest.mark.parametrize(
    "change",
    [{"name": "a\tb"}, {"tags": "XS:i:1\nb"}, {"cigar": "5Q"}, {"start": 2**31}, {"quality": "I"}],
)
def test_rows_that_sam_cannot_hold_are_refused(change):
    frame = gfdb.read_sam(write("x.sam", simulated(3))).collect()
    frame = frame.with_columns(**{name: pl.lit(value) for name, value in change.items()})
    with pytest.raises(gfdb.TableError, match="cannot be written as SAM"):
        gfdb.convert(frame, "y.sam", reference="x.sam")


def test_mappings_serve_as_reads():
    body = (
        "p\t83\tone\t9\t9\t4M\t=\t1\t0\tAACR\tABCD\n"
        "p\t2131\ttwo\t9\t9\t2H2M\t=\t1\t0\tCR\tCD\n"
        "p\t99\tone\t70\t9\t2M\t=\t90\t0\tGG\tII\n"  # another pair of that name
        "q\t256\tone\t9\t9\t4M\t*\t0\t0\t*\t*\n"
        "p\t147\tone\t90\t9\t2M\t=\t70\t0\tGG\tII\n"
        "p\t163\tone\t1\t9\t3M\t=\t9\t0\tTTG\tEFG\n"
    )
    gfdb.convert(write("x.bam", body), "r{mate}.fq")
    pairs = gfdb.read_fastq("r?.fq", sample="x").collect()
    mates = [gfdb.read_fastq(f"r{mate}.fq").collect() for mate in (1, 2)]
    assert set(
        zip(*(mate.select("sequence", "quality").rows() for mate in mates), strict=True)
    ) == {
        (("YGTT", "DCBA"), ("TTG", "EFG")),
        (("GG", "II"), ("CC", "II")),
    }
    for operation in gfdb.read_stats, lambda reads: gfdb.count_kmers(reads, k=2, canonical=False):
        assert_frame_equal(operation("x.bam"), operation(pairs))


def test_reads_as_unaligned_bam():
    for mate in 1, 2:
        Path(f"x_R{mate}.fq").write_text(f"@a/{mate}\nAC\n+\nI{mate}\n@b/{mate}\n\n+\n\n")
    gfdb.convert("x_R?.fq", "x.bam")
    assert records("x.bam")[:2] == [
        f"a\t{flag}\t*\t0\t0\t*\t*\t0\t0\tAC\t{quality}\tRG:Z:1"
        for flag, quality in ((77, "I1"), (141, "I2"))
    ]
    assert_frame_equal(gfdb.read_stats("x.bam"), gfdb.read_stats("x_R?.fq"))

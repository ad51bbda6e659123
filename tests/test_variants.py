"""Variant calls against the truth and bcftools, VCF export, and consensus sequences."""

import polars as pl
import pytest

import gfdb
from tests.alignment_records import as_sequences, peer, random_genome

FLANK = random_genome({"left": 40, "right": 40}, seed=3)
GENOME = {"other": "ACGT" * 10, "chr": f"{FLANK['left']}GCACACACAT{FLANK['right']}"}
REFERENCE, BASES = as_sequences(GENOME), GENOME["chr"]
PLAIN = BASES, "90M"
SNP = f"{BASES[:49]}G{BASES[50:]}", "90M"
CALL = "position", "ref", "alt", "depth", "alt_depth", "genotype"


def reads(*groups, sample="one"):
    rows = [read for count, read in groups for _ in range(count)]
    table = pl.DataFrame(rows, ["sequence", "cigar"], orient="row")
    place = {"sample": pl.lit(sample), "chrom": pl.lit("chr"), "start": 1, "flag": 0, "mapq": 60}
    return table.with_columns(**place, quality=pl.col("sequence").str.replace_all(".", "I"))


def deleting(at):
    return BASES[:at] + BASES[at + 2 :], f"{at}M2D{88 - at}M"


def inserting(at):
    return BASES[: at + 2] + BASES[at:], f"{at}M2I{90 - at}M"


@pytest.mark.parametrize(
    ("groups", "options", "expected"),
    [
        ([(9, SNP), (11, PLAIN)], {}, [(50, "T", "G", 20, 9, "0/1")]),
        ([(29, SNP), (1, PLAIN)], {}, [(50, "T", "G", 30, 29, "1/1")]),
        ([(15, SNP), (5, PLAIN)], {"ploidy": 1}, [(50, "T", "G", 20, 15, "1")]),
        ([(5, SNP), (15, PLAIN)], {"ploidy": 1}, []),
        ([(9, SNP)], {"min_depth": 10}, []),
        ([(50, SNP), (950, PLAIN)], {}, []),
        ([(50, SNP), (950, PLAIN)], {"min_fraction": 0.03}, [(50, "T", "G", 1000, 50, "0/0")]),
        ([(4, deleting(47)), (4, deleting(42))], {}, [(41, "GCA", "G", 8, 8, "1/1")]),
        (
            [(3, inserting(47)), (3, inserting(44)), (6, PLAIN)],
            {},
            [(41, "G", "GCA", 12, 6, "0/1")],
        ),
        ([(20, deleting(49)), (2, SNP)], {"ploidy": 1}, [(49, f"AT{BASES[50]}", "A", 22, 20, "1")]),
        # Reads that end inside the repeat say nothing against the deletion.
        ([(8, deleting(41)), (8, (BASES[:47], "47M"))], {}, [(41, "GCA", "G", 8, 8, "1/1")]),
    ],
)
def test_calls_by_hand(groups, options, expected):
    assert gfdb.call_variants(reads(*groups), REFERENCE, **options).select(CALL).rows() == expected


@pytest.mark.parametrize("read", [SNP, deleting(47), inserting(44)])
def test_the_consensus_is_what_most_reads_say(read):
    made = gfdb.consensus(reads((8, read), (3, PLAIN)), REFERENCE)
    assert made.select("name", "sequence").rows() == [("other", "N" * 40), ("chr", read[0])]
    assert gfdb.consensus(reads((3, read), (8, PLAIN)), REFERENCE)["sequence"][1] == BASES


def test_low_depth_and_ties_become_n():
    rows = reads((5, SNP), (5, PLAIN), (1, (BASES[:30], "30M")))
    assert gfdb.consensus(rows, REFERENCE, min_depth=11)["sequence"][1] == BASES[:30] + "N" * 60
    assert gfdb.consensus(rows, REFERENCE)["sequence"][1] == f"{BASES[:49]}N{BASES[50:]}"


def test_bcftools_reads_checks_and_indexes_the_vcf(here):
    rows = pl.concat([reads((9, SNP), (9, deleting(44))), reads((7, SNP), sample="two b")])
    gfdb.call_variants(rows, REFERENCE, out="calls.vcf.gz")
    gfdb.call_variants(rows, REFERENCE, out="{sample}.vcf")
    gfdb.call_variants(reads((9, PLAIN)), REFERENCE, out="none.vcf")
    (here / "genome.fa").write_text("".join(f">{n}\n{bases}\n" for n, bases in GENOME.items()))
    peer("bcftools", "index", "calls.vcf.gz")
    peer("bcftools", "norm", "-c", "e", "-f", "genome.fa", "-Ob", "-o", "x.bcf", "calls.vcf.gz")
    fields = "%POS %REF %ALT[ %SAMPLE=%GT:%AD]\n"
    assert peer("bcftools", "query", "-f", fields, "x.bcf").splitlines() == [
        "41 GCA G one=0/1:9,9 two b=.:.",
        "50 T G one=0/1:9,9 two b=1/1:0,7",
    ]
    assert peer("bcftools", "query", "-f", fields, "two b.vcf") == "50 T G two b=1/1:0,7\n"
    assert peer("bcftools", "view", "-H", "none.vcf") == ""


@pytest.mark.parametrize("column", ["sample", "chrom", "alt", "genotype"])
def test_text_that_would_break_a_vcf_line_is_refused(here, shell, column):
    calls = gfdb.call_variants(reads((9, SNP)), REFERENCE)
    calls.with_columns(pl.col(column) + "\tx").write_parquet("calls.parquet")
    assert "VCF cannot hold" in shell("convert", "calls.parquet", "-o", "calls.vcf").err
    assert not (here / "calls.vcf").exists()


def alleles_in(vcf):
    peer("bcftools", "norm", "-m-", "-f", "genome.fa", "-o", "normal.vcf", vcf)
    return set(peer("bcftools", "query", "-f", "%POS %REF %ALT\n", "normal.vcf").splitlines())


@pytest.mark.parametrize("ploidy", [1, 2])
def test_calls_are_as_right_as_those_of_bcftools(here, shell, ploidy):
    gfdb.simulate_genome(length=70_000, repeats=3, repeat_length=500, out="genome.fa")
    genome = gfdb.read_fasta("genome.fa").collect()
    copies = genome.join(pl.DataFrame({"copy": [*"ab"][:ploidy]}), how="cross")
    strain = gfdb.mutate(
        copies.with_columns(sample="copy"), substitution_rate=0.004, indel_rate=0.001
    )
    strain.variants.write_parquet("truth.parquet")
    assert shell("convert", "truth.parquet", "-o", "truth.vcf").status == 0
    both = strain.sequences.with_columns(sample=pl.lit("strain"), name="copy")
    gfdb.simulate_reads(both, depth=15, out="R{mate}.fastq")
    peer("bwa", "index", "genome.fa")
    peer("bwa", "mem", "-o", "reads.sam", "genome.fa", "R1.fastq", "R2.fastq")
    peer("samtools", "sort", "-o", "reads.bam", "reads.sam")
    peer("bcftools", "mpileup", "-Ou", "-o", "piled.bcf", "-f", "genome.fa", "reads.bam")
    peer("bcftools", "call", "-mv", "--ploidy", ploidy, "-o", "theirs.vcf", "piled.bcf")

    gfdb.call_variants("reads.sam", genome, ploidy=ploidy, out="ours.vcf")
    truth, ours, theirs = map(alleles_in, ["truth.vcf", "ours.vcf", "theirs.vcf"])
    assert len(ours & truth) >= len(theirs & truth) > 300 * ploidy
    assert len(ours - truth) <= len(theirs - truth)
    written = peer("bcftools", "query", "-f", "%POS %REF %ALT\n", "ours.vcf")
    assert set(written.splitlines()) == ours  # they were left-aligned already


def test_the_sars_cov_2_control_has_its_three_snps_and_its_deletion(shared):
    folder = shared / "data" / "sarscov2-illumina"
    reference = folder / "NC_045512.2.fasta"
    mappings = gfdb.map_reads(sorted(folder.glob("*.fastq.gz")), reference)
    calls = gfdb.call_variants(mappings, reference, ploidy=1)
    assert calls.select("position", "ref", "alt").rows() == [
        (19065, "T", "C"),
        (22303, "T", "G"),
        (26144, "G", "T"),
        (29749, "ACGATCGAGTG", "A"),
    ]
    assert gfdb.coverage(mappings, reference)["breadth"][0] == pytest.approx(0.939, abs=0.002)

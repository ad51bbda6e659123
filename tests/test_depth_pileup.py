"""Depth, coverage and pileups, against samtools."""

import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import gfdb
from gfdb.mapping_tables import shuffle
from tests.alignment_records import (
    as_sequences,
    random_genome,
    random_mappings,
    samtools_depth,
    samtools_pileup,
    write_bam,
)

# The second sequence crosses a window's border, and the third has no reads.
GENOME = random_genome({"chr1": 64_000, "chr2": 4000, "bare": 70, "tiny": 600})
REFERENCE = as_sequences(GENOME)
COUNTS = pl.exclude("sample", "ref")
CONFIDENT = "(FROM rows WHERE mapq >= 20 AND fragment % 3 <> flag % 3)"


@pytest.fixture(scope="module")
def mappings():
    rows = random_mappings(GENOME, 3000, chroms=["chr1", "chr2", "tiny"])
    return rows.sample(fraction=1, shuffle=True, seed=1)


@pytest.fixture(scope="module")
def bam(mappings, tmp_path_factory):
    return write_bam(mappings, GENOME, tmp_path_factory.mktemp("bam"))


@pytest.mark.parametrize(
    ("options", "flags"),
    [({}, ["-s"]), ({"merge_mates": False}, []), ({"min_mapq": 20}, ["-s", "-Q", 20])],
)
def test_depth_equals_samtools(mappings, bam, options, flags):
    ours = gfdb.depth(mappings, REFERENCE, **options)
    assert ours.drop("sample").rows() == samtools_depth(bam, *flags)


@pytest.mark.parametrize(("quality", "mapq"), [(13, 0), (0, 0), (31, 20)])
def test_pileup_equals_samtools(mappings, bam, quality, mapq):
    options = {"min_base_quality": quality, "min_mapq": mapq, "merge_mates": False}
    ours = gfdb.pileup(mappings, REFERENCE, **options)
    assert ours.select(COUNTS).rows() == samtools_pileup(bam, "-Q", quality, "-q", mapq)
    bases = [GENOME[chrom][at - 1] for chrom, at in ours.select("chrom", "position").rows()]
    assert ours["ref"].to_list() == bases


def test_merged_mates_give_the_bases_that_depth_counts(mappings, tmp_path):
    known = mappings.with_columns(pl.col("sequence").str.replace_all("N", "A"))
    sums = (
        gfdb.pileup(known, REFERENCE, min_base_quality=0)
        .group_by("chrom", "position")
        .agg(depth=pl.sum_horizontal("A", "C", "G", "T").sum())
    )
    theirs = samtools_depth(write_bam(known, GENOME, tmp_path), "-s")
    assert set(sums.filter(pl.col("depth") > 0).rows()) == {row for row in theirs if row[2]}


def test_a_sql_filter_gives_what_samtools_does_on_the_rows_left(mappings, tmp_path):
    tables = {"rows": mappings, "genome": REFERENCE}
    left = write_bam(gfdb.sql(f"FROM {CONFIDENT}", **tables).pl(), GENOME, tmp_path)
    depths = gfdb.sql(f"FROM depth({CONFIDENT}, reference := genome)", **tables).pl()
    assert depths.drop("sample").rows() == samtools_depth(left, "-s")
    piled = gfdb.sql(f"FROM pileup({CONFIDENT}, genome, merge_mates := false)", **tables).pl()
    assert piled.select(COUNTS).rows() == samtools_pileup(left)


def test_85000_fold_depth_is_exact_even_when_it_spills(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "MOST_HELD_BYTES", 100_000)
    genome = random_genome({"amplicon": 60})
    few = random_mappings(genome, 100, extras=False)
    rows = few.join(pl.DataFrame({"copy": range(1600)}), how="cross").with_columns(
        fragment=pl.col("fragment") + 1000 * pl.col("copy"), name=pl.format("{}.{}", "name", "copy")
    )
    deep, reference = write_bam(rows, genome, tmp_path), as_sequences(genome)
    depths = gfdb.depth(rows, reference)
    assert depths["depth"].max() > 85_000
    assert depths.drop("sample").rows() == samtools_depth(deep, "-s")
    piled = gfdb.pileup(rows, reference, merge_mates=False)
    assert piled.select(COUNTS).rows() == samtools_pileup(deep)


def test_the_header_stands_in_for_the_reference(mappings, bam):
    assert gfdb.depth(bam).drop("sample").equals(gfdb.depth(mappings, REFERENCE).drop("sample"))
    blind = gfdb.pileup(bam)
    assert blind["ref"].is_null().all()
    assert_frame_equal(blind.select(COUNTS), gfdb.pileup(mappings, REFERENCE).select(COUNTS))
    with pytest.raises(gfdb.TableError, match="chr2, its header has 4,000 bases and the ref"):
        gfdb.depth(bam, as_sequences(GENOME | {"chr2": "ACGT"}))


def test_samples_and_lanes_are_kept_apart(mappings):
    other = mappings.filter(pl.col("mapq") > 3).with_columns(sample=pl.lit("another"))
    mixed = pl.concat([mappings, other]).sample(fraction=1, shuffle=True, seed=2)
    apart = pl.concat([gfdb.depth(rows, REFERENCE) for rows in (other, mappings)])
    assert_frame_equal(gfdb.depth(mixed, REFERENCE), apart)


def test_many_rows_under_one_name(tmp_path):
    rows = random_mappings(GENOME, 300, chroms=["tiny"], extras=False).unique("start", keep="first")
    rows = rows.with_columns(name=pl.lit("same"), lane=pl.lit(""), fragment=0)
    theirs = samtools_depth(write_bam(rows, GENOME, tmp_path), "-s")
    assert gfdb.depth(rows, REFERENCE).drop("sample").rows() == theirs


def one_read(**changes):
    row = {"flag": 0, "chrom": "tiny", "start": 597, "mapq": 60, "cigar": "4M"}
    return pl.DataFrame([row | {"sequence": "acG=", "quality": None} | changes])


def test_a_few_columns_do_and_what_hangs_over_the_end_is_left_out():
    lower = as_sequences({name: GENOME[name].lower() for name in ("tiny", "bare")})
    depths = gfdb.depth(one_read(cigar="200000000M").drop("sequence", "quality", "mapq"), lower)
    assert depths.filter(pl.col("depth") > 0)["position"].to_list() == [597, 598, 599, 600]
    piled = gfdb.pileup(one_read(cigar="9M", sequence="acG=AAAAA"), lower, min_base_quality=40)
    seen = [next(base for base in "ACGT" if row[base]) for row in piled.iter_rows(named=True)]
    assert seen == [*"ACG", GENOME["tiny"][-1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chrom": "1"}, "read at 1:597, which is not in .* only chr1, chr2"),
        ({"start": 601}, "tiny has only 600 bases"),
        ({"start": 2**63 - 1}, "tiny has only 600 bases"),
        ({"cigar": "4Q"}, "'4Q' is not a CIGAR"),
        ({"cigar": "M4"}, "not a CIGAR"),
        ({"cigar": "9" * 30 + "M"}, "not a CIGAR"),
        ({"cigar": "5M"}, "has 4 bases and 0 qualities, and its CIGAR asks for 5"),
        ({"quality": "II"}, "4 bases and 2 qualities"),
        ({"flag": 99}, "has pairs but no column fragment"),
    ],
)
def test_bad_rows_are_named(changes, message):
    with pytest.raises(gfdb.TableError, match=message):
        gfdb.pileup(one_read(**changes), REFERENCE)


def test_without_a_header_the_reference_is_asked_for():
    with pytest.raises(gfdb.OptionError, match="Give them with reference"):
        gfdb.depth(one_read())
    with pytest.raises(gfdb.TableError, match="two sequences named 'chr1'"):
        gfdb.depth(one_read(), pl.concat([REFERENCE, REFERENCE]))


def test_coverage_sums_up_the_depths(mappings):
    depths = gfdb.depth(mappings, REFERENCE).partition_by("chrom", as_dict=True)
    features = pl.DataFrame(
        [
            ("chr2", 1500, 1600, "x"),
            ("chr2", 1, 4100, "y"),
            ("chr9", 1, 9, "z"),
            ("chr1", 1, 1, "w"),
        ],
        ["chrom", "start", "stop", "name"],
        orient="row",
    )
    for options, rows in ({}, 4), ({"window_size": 1500}, 48), ({"features": features}, 4):
        measured = gfdb.coverage(mappings, REFERENCE, min_depth=3, **options)
        assert len(measured) == rows
        for row in measured.iter_rows(named=True):
            own = depths.get((row["chrom"],), pl.DataFrame({"depth": [0]}))["depth"]
            own, length = own[row["start"] - 1 : row["stop"]], row["stop"] - row["start"] + 1
            assert row["covered"] == (own >= 3).sum()
            assert row["breadth"] == pytest.approx(row["covered"] / length)
            assert row["mean_depth"] == pytest.approx(own.sum() / length)
    assert measured["name"].to_list() == [*"xyzw"]
    with pytest.raises(gfdb.TableError, match="share no sequence name"):
        gfdb.coverage(mappings, REFERENCE, features.with_columns(chrom=pl.lit("1")))


def test_the_formulas():
    assert gfdb.expected_breadth(2) == pytest.approx(1 - math.exp(-2))
    query = "SELECT kmer_depth(30, 150, 31), kmer_depth(30, 20, 31), kmer_depth(30, 20, NULL)"
    assert gfdb.sql(query).fetchall() == [(24, 0, None)]

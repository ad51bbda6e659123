"""Flags, statistics, duplicates, gene counts and interval joins, against their peers."""

import json
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import gfdb
from gfdb.mapping_tables import intervals
from tests.alignment_records import peer, random_genome, random_mappings, write_bam

GENOME = random_genome({"chr1": 20_000, "chr2": 5000})
FLAG_TESTS = {
    "is_paired": "-f 1",
    "is_proper_pair": "-f 2",
    "is_mapped": "-F 4",
    "is_mate_mapped": "-f 1 -F 8",
    "is_reverse": "-f 16",
    "is_mate_reverse": "-f 32",
    "is_first_mate": "-f 64",
    "is_second_mate": "-f 128",
    "is_secondary": "-f 256",
    "is_qc_failed": "-f 512",
    "is_duplicate": "-f 1024",
    "is_supplementary": "-f 2048",
    "is_primary": "-F 2304",
}
FLAGSTAT = {
    "records": "total",
    "reads": "primary",
    "secondary": "secondary",
    "supplementary": "supplementary",
    "duplicate_records": "duplicates",
    "duplicates": "primary duplicates",
    "mapped_records": "mapped",
    "mapped": "primary mapped",
    "paired": "paired in sequencing",
    "first_mates": "read1",
    "second_mates": "read2",
    "properly_paired": "properly paired",
    "both_mapped": "with itself and mate mapped",
    "singletons": "singletons",
    "mate_on_other_chrom": "with mate mapped to a different chr",
    "mate_on_other_chrom_mapq5": "with mate mapped to a different chr (mapQ >= 5)",
}


@pytest.fixture(scope="module")
def mappings():
    return random_mappings(GENOME, 2500).sample(fraction=1, shuffle=True, seed=1)


@pytest.fixture(scope="module")
def bam(mappings, tmp_path_factory):
    return write_bam(mappings, GENOME, tmp_path_factory.mktemp("bam"))


def test_flag_macros_select_what_samtools_does(mappings, bam):
    for name, options in FLAG_TESTS.items():
        names = [
            line.split()[0] for line in peer("samtools", "view", *options.split(), bam).splitlines()
        ]
        ours = mappings.filter(getattr(gfdb, name)(pl.col("flag")))["name"]
        assert sorted(ours) == sorted(names) != [], name


def test_a_tag_is_found_by_its_name_alone():
    tags = "XA:Z:chr1,XS:i:9\tXS:i:-20\tCO:Z:"
    query = "SELECT sam_tag($1, 'XS')::INT, sam_tag($1, 'XA'), sam_tag($1, 'CO'), sam_tag($1, 'X')"
    assert gfdb.sql(query, [tags]).fetchall() == [(-20, "chr1,XS:i:9", "", None)]


def test_mapping_stats_equal_flagstat(mappings, bam):
    passed, failed = json.loads(peer("samtools", "flagstat", "-O", "json", bam)).values()
    [ours] = gfdb.mapping_stats(mappings).to_dicts()
    assert {n: ours[n] for n in FLAGSTAT} == {n: passed[t] + failed[t] for n, t in FLAGSTAT.items()}
    assert ours["qc_failed"] == failed["total"]
    assert ours["mapped_fraction"] == ours["mapped"] / ours["reads"]


def test_insert_sizes_equal_samtools_stats(mappings, bam):
    lines = peer("samtools", "stats", "-m", 1, "-F", 0xF00, bam).splitlines()
    rows = [tuple(map(int, line.split()[1:3])) for line in lines if line.startswith("IS")]
    assert gfdb.insert_sizes(mappings).select("insert_size", "pairs").rows() == list(
        filter(all, rows)
    )


def test_duplicates_are_those_of_samtools_markdup(tmp_path):
    genome = random_genome({"chr1": 700, "chr2": 500})
    distinct, draw = random_mappings(genome, 400, extras=False), random.Random(0)
    copies = [
        distinct.filter(pl.col("fragment") % step == 0).with_columns(
            fragment=pl.col("fragment") + 1000 * step, name=pl.col("name") + f".{step}"
        )
        for step in (1, 2, 3)
    ]
    rows = pl.concat(copies)
    qualities = ["".join(draw.choices("#05?EI", k=len(bases))) for bases in rows["sequence"]]
    rows = rows.with_columns(quality=pl.Series(qualities))
    steps = ["sort", "-n"], ["fixmate", "-m"], ["sort"], ["markdup"]
    path = write_bam(rows, genome, tmp_path)
    for step in steps:
        source, path = path, path.with_name(f"x{path.name}")
        peer("samtools", *step, *([source, "-o"] if step[0] == "sort" else [source]), path)
    theirs = {line.split()[0] for line in peer("samtools", "view", "-f", 1024, path).splitlines()}

    marked = gfdb.mark_duplicates(rows.with_columns(pl.col("flag") | 1024))
    ours = set(marked.filter(gfdb.is_duplicate(pl.col("flag")))["name"])
    assert len(ours) == len(theirs) > 300
    assert len(ours - theirs) < 0.02 * len(ours)  # copies that score the same
    assert_frame_equal(marked.drop("flag"), rows.drop("flag"))
    assert set(gfdb.mark_duplicates(rows, remove=True)["name"]) == set(rows["name"]) - ours
    twice = pl.concat([rows, rows.with_columns(sample=pl.lit("two"))])
    assert gfdb.mapping_stats(gfdb.mark_duplicates(twice))["duplicates"].n_unique() == 1


def test_duplicates_are_found_among_reads_of_one_name():
    distinct = random_mappings(GENOME, 300, extras=False)
    copies = distinct.with_columns(pl.col("fragment") + 1000)

    def marks(rows):
        marked = gfdb.mark_duplicates(rows.sample(fraction=1, shuffle=True, seed=1))
        return marked.select("flag", "chrom", "start").sort(pl.all())

    expected = marks(pl.concat([distinct, copies]))
    assert gfdb.is_duplicate(expected["flag"]).sum() > 300
    assert_frame_equal(marks(pl.concat([distinct, distinct])), expected)


def test_a_lone_read_does_not_take_the_mate_of_its_namesake():
    pair = [(99, 100, 200), (147, 200, 100)]
    reads = [(1, 73, 50, 50), *((fragment, *read) for fragment in (1, 2) for read in pair)]
    rows = pl.DataFrame(reads, ["fragment", "flag", "start", "mate_start"], orient="row")
    kept = gfdb.mark_duplicates(
        rows.with_columns(chrom=pl.lit("c"), cigar=pl.lit("9M")), remove=True
    )
    assert sorted(kept["start"]) == [50, 100, 200]


def random_exons():
    draw, rows = random.Random(1), []
    for gene in range(45):
        chrom, strand = draw.choice(["chr1"] * 4 + ["chr2"]), draw.choice(["+", "-"] * 4 + [None])
        at = draw.randint(1, len(GENOME[chrom]) - 900)
        for _ in range(draw.randint(1, 3)):
            rows.append((chrom, at, at := at + draw.randint(0, 200), strand, f"g{gene}"))
            at += draw.randint(1, 100)
    rows.append(("chr3", 1, 50, "+", "unseen"))
    return pl.DataFrame(rows, ["chrom", "start", "stop", "strand", "gene"], orient="row")


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(("stranded", "mapq"), [("no", 0), ("forward", 0), ("reverse", 20)])
def test_counts_equal_featurecounts(mappings, tmp_path, paired, stranded, mapq):
    exons = random_exons()
    if stranded == "forward":  # there featureCounts gives a gene without a strand nothing
        exons = exons.drop_nulls()
    line = '{}\t.\texon\t{}\t{}\t.\t{}\t.\tgene_id "{}";\n'
    (tmp_path / "genes.gtf").write_text(
        "".join(line.format(*r) for r in exons.fill_null(".").rows())
    )
    rows = mappings.filter(gfdb.is_paired(pl.col("flag")) == paired)
    if mapq:  # which of two reasons featureCounts gives depends on the order of the mates
        rows = rows.with_columns(tags=pl.lit(""))
    primary = write_bam(rows.filter(gfdb.is_primary(pl.col("flag"))), GENOME, tmp_path)
    options = ["-s", ["no", "forward", "reverse"].index(stranded), "-Q", mapq]
    options += ["-p", "--countReadPairs"] * paired
    peer("featureCounts", *options, "-a", tmp_path / "genes.gtf", "-o", tmp_path / "out", primary)

    features = exons.with_columns(type=pl.lit("exon"), attributes="gene_id=" + pl.col("gene"))
    counts, summary, _ = gfdb.count_features(rows, features, stranded=stranded, min_mapq=mapq)
    lines = map(str.split, (tmp_path / "out").read_text().splitlines()[2:])
    assert dict(counts.drop("sample").rows()) == {line[0]: int(line[-1]) for line in lines}
    theirs = dict(map(str.split, (tmp_path / "out.summary").read_text().splitlines()))
    reasons = ["Unmapped", "MappingQuality", "MultiMapping", "NoFeatures", "Ambiguity"]
    expected = [theirs["Assigned"], *(theirs[f"Unassigned_{reason}"] for reason in reasons)]
    assert summary["fragments"].to_list() == list(map(int, expected))


GFF = pl.DataFrame(
    [
        (1, 9000, "region", "ID=whole"),
        (100, 900, "gene", "ID=spliced;Name=a%3Bb"),
        (100, 900, "mRNA", "ID=rna;Parent=spliced"),
        (100, 200, "exon", "Parent=rna;Name=a%3Bb"),
        (1000, 1900, "gene", "ID=bacterial"),
        (1000, 1900, "CDS", "ID=cds;Parent=bacterial"),
        (3000, 3900, "CDS", "ID=lone"),
    ],
    ["start", "stop", "type", "attributes"],
    orient="row",
).with_columns(chrom=pl.lit("chr1"))
READS = pl.DataFrame({"start": [150, 500, 1000, 1500], "flag": 0, "chrom": "chr1", "cigar": "9M"})


@pytest.mark.parametrize(
    ("features", "options", "expected"),
    [
        (GFF, {}, {"spliced": 1, "bacterial": 2, "lone": 0}),
        (GFF, {"type": "gene"}, {"spliced": 2, "bacterial": 2}),
        (GFF, {"attribute": "Name"}, {"a;b": 1}),
        (GFF[3:5].select("chrom", "start", "stop", name=pl.Series(["x", None])), {},
         {"x": 1, "chr1:1000-1900": 2}),
    ],
)  # fmt: skip
def test_genes_are_found_in_gff3_and_bed(features, options, expected):
    counts = gfdb.count_features(READS, features, **options).counts
    assert dict(counts.drop("sample").rows()) == expected


def test_a_pair_that_a_file_has_twice_counts_twice():
    pair = READS[2:].with_columns(flag=pl.Series([99, 147]), fragment=7)
    assert gfdb.count_features(pl.concat([pair, pair]), GFF).counts["value"].sum() == 2


def test_real_annotations(shared, here):
    folder = shared / "data" / "yeast-rnaseq"
    mappings = gfdb.map_reads(sorted(folder.glob("etoh*.gz")), folder / "chrI.fa.gz", out="all")
    gfdb.convert("all", out="all.bam")
    peer("samtools", "view", "-F", 0x900, "-o", "reads.bam", "all.bam")
    options = "-p", "--countReadPairs", "-g", "locus_tag", "-o", "out"
    peer("featureCounts", *options, "-a", folder / "chrI.gff3", "reads.bam")
    lines = map(str.split, (here / "out").read_text().splitlines()[2:])
    counts = gfdb.count_features(
        "all.bam", folder / "chrI.gff3", attribute="locus_tag", type="exon"
    )
    assert dict(counts.counts.drop("sample").rows()) == {line[0]: int(line[-1]) for line in lines}
    assert counts.summary["fragments"][0] > 250
    with pytest.raises(gfdb.TableError, match="share no sequence name"):
        gfdb.count_features(mappings, shared / "data" / "ecoli-1k" / "genes_1K.gff")


def test_the_matrix_is_sparse_but_keeps_every_sample_and_gene():
    rows = READS.with_columns(sample=pl.Series([*"abcc"]))
    expected = [("a", "lone", 0), ("a", "spliced", 1), ("b", "bacterial", 0), ("c", "bacterial", 2)]
    assert gfdb.count_features(rows, GFF).counts.rows() == expected


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (
            GFF.with_columns(chrom=pl.lit("1")),
            {},
            "share no sequence name: one has 1 and the other chr1",
        ),
        (GFF, {"type": "cds"}, "no feature of type cds; it has region, gene"),
        (GFF, {"attribute": "gene_name"}, "has the attribute gene_name"),
        (GFF.with_columns(start=pl.col("stop") + 2), {}, "from 202 to 200"),
    ],
)
def test_features_that_cannot_count_are_refused(features, options, message):
    with pytest.raises(gfdb.TableError, match=message):
        gfdb.count_features(READS, features, **options)


def random_intervals(count, seed):
    draw = random.Random(seed)
    rows = [
        (draw.choice("ab"), draw.choice([*"xxy", str(seed), None]), start, start + length - 1, row)
        for row in range(count)
        for start, length in [(draw.randint(1, 900 * seed), draw.choice([0, 1, 5, 40, 40, 800]))]
    ]
    return pl.DataFrame(rows, ["sample", "chrom", "start", "stop", "row"], orient="row")


@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
@pytest.mark.parametrize("same_sample", [True, False])
def test_overlaps_equal_a_sql_join(how, same_sample, monkeypatch):
    monkeypatch.setattr(intervals, "PAIRS_PER_STEP", 3)
    left, right = random_intervals(300, 2), random_intervals(200, 1)
    shared = "if(r.row IS NULL, NULL, least(l.stop, r.stop) - greatest(l.start, r.start) + 1)"
    added = f", r.row AS row_right, {shared} AS overlap" * (how in ("inner", "left"))
    query = f"""SELECT l.*{added} FROM l {how} JOIN r ON l.chrom = r.chrom
        AND l.start <= r.stop AND r.start <= l.stop {"AND l.sample = r.sample" * same_sample}"""
    expected = gfdb.sql(query, l=left, r=right).pl()
    ours = gfdb.overlap_intervals(left, right, how=how, same_sample=same_sample)
    assert_frame_equal(ours.select(expected.columns), expected, check_row_order=False)


def test_a_position_is_an_interval_and_strangers_are_refused():
    sites = pl.DataFrame({"sample": "a", "chrom": "chr1", "position": [200, 201]})
    joined = gfdb.overlap_intervals(sites, GFF.filter(type="exon"))
    assert joined.select("position", "start", "overlap").rows() == [(200, 100, 1)]
    for column, message in ("chrom", "no sequence name"), ("sample", "no sample"):
        with pytest.raises(gfdb.TableError, match=f"share {message}"):
            gfdb.overlap_intervals(sites, sites.with_columns(pl.lit("1").alias(column)))


def test_gene_lengths_count_overlapping_exons_once():
    exons = [("a", 1, 100), ("a", 51, 150), ("a", 60, 70), ("a", 301, 310), ("b", 91, 120)]
    features = pl.DataFrame(exons, ["name", "start", "stop"], orient="row")
    counted = gfdb.count_features(READS, features.with_columns(chrom=pl.lit(READS["chrom"][0])))
    assert counted.lengths.rows() == [("a", 160), ("b", 30)]

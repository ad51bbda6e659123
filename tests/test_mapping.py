import re

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import gfdb
from gfdb.core.memory import default_budget
from gfdb.kernels.mapping import seeds
from gfdb.mapping import mapper, pieces
from tests.naive import mutated, random_dna, reverse_complement, run_peer, sequences

GENOME = sequences(random_dna(30_000, 1), random_dna(20_000, 2), random_dna(40, 3))
LETTERS = dict(GENOME.iter_rows())
PRIMARY = pl.col("flag") & 0x900 == 0


def pairs_of(*mates):
    numbers = np.arange(len(mates))
    return pl.DataFrame(
        {"fragment": numbers // 2, "mate": numbers % 2 + 1, "sequence": list(mates)}
    )


def check_records(mappings, reads, letters=LETTERS, costs=(1, 4, 6, 1)):
    """Each CIGAR spans its read and place, and gives the record's edits and score."""
    match, mismatch, gap_open, gap_extend = costs
    given = {(row["fragment"], row["mate"]): row for row in reads.iter_rows(named=True)}
    assert len(mappings.filter(PRIMARY)) == len(reads)
    for row in mappings.iter_rows(named=True):
        read = given[row["fragment"], row["mate"]]
        bases, quality = read["sequence"], read.get("quality")
        if row["strand"] == "-":
            bases, quality = reverse_complement(bases), quality and quality[::-1]
        if row["flag"] & 4:
            assert (row["sequence"], row["chrom"], row["cigar"]) == (bases, None, None)
            continue
        runs = [(int(size), kind) for size, kind in re.findall(r"(\d+)(\D)", row["cigar"])]
        shown = slice(
            *(
                None if kind != "H" else sign * size
                for sign, (size, kind) in ((1, runs[0]), (-1, runs[-1]))
            )
        )
        assert (row["sequence"], row["quality"]) == (bases[shown], quality and quality[shown])
        down, across, edits, score = 0, row["start"] - 1, 0, 0
        for size, kind in runs:
            if kind == "M":
                both = zip(
                    bases[down:], letters[row["chrom"]][across : across + size], strict=False
                )
                wrong = sum(a != b or a == "N" for a, b in both)
                edits, score = edits + wrong, score + match * (size - wrong) - mismatch * wrong
            elif kind in "ID":
                edits, score = edits + size, score - gap_open - gap_extend * size
            down, across = down + size * (kind != "D"), across + size * (kind in "MD")
        assert (down, across, edits) == (len(bases), row["stop"], row["edits"])
        assert 1 <= row["start"] <= row["stop"] <= len(letters[row["chrom"]])
        assert 0 <= score - row["score"] <= gap_open * (len(bases) // 500)  # gaps join at cuts


@given(
    st.text("ACGTN", max_size=80) | st.builds(random_dna, st.integers(0, 5000)), st.integers(13, 23)
)
def test_both_strands_have_the_same_seeds_and_no_stretch_is_without(text, k):
    def found(letters):
        codes = np.array(["ACGTN".index(base) for base in letters] + [4] * seeds.PADDING, np.uint8)
        codes.flags.writeable = False
        entries, offsets = seeds.make_entries(codes, np.array([[0, len(letters)]]), k, 20)
        shelves = np.repeat(np.arange(256), np.diff(offsets))
        return {
            entry >> 1 & 0x7FFFF: (shelf, entry >> 20)
            for entry, shelf in zip(entries, shelves, strict=True)
        }

    forward, backward = found(text), found(reverse_complement(text))
    assert forward == {len(text) - k - at: hashed for at, hashed in backward.items()}
    assert not any("N" in text[at : at + k] for at in forward)
    for stretch in re.finditer(f"[ACGT]{{{2 * k - 9}}}", text):
        assert any(stretch.start() + step in forward for step in range(k - 8))


@pytest.mark.parametrize("length", [50, 150, 300])
def test_pairs_of_another_strain_are_placed_as_well_as_by_bwa(here, length):
    strain = gfdb.mutate(GENOME, substitution_rate=0.02, indel_rate=0.003)
    reads = gfdb.simulate_reads(strain, depth=length / 25, length=length, insert_size=500)
    ours = gfdb.map_reads(reads, GENOME, out="mappings").collect()
    check_records(ours, reads)
    is_right = (pl.col("chrom") == pl.col("true_chrom")) & (
        pl.col("strand") == pl.col("true_strand")
    )
    assert ours.filter(pl.col("mapq") >= 30).select(is_right.all()).item()

    gfdb.convert(GENOME, "genome.fa")
    gfdb.convert(reads, "reads_{mate}.fq")
    run_peer("bwa", "index", "genome.fa")
    run_peer("bwa", "mem", "-o", "bwa.sam", "genome.fa", "reads_1.fq", "reads_2.fq")
    theirs = gfdb.read_sam("bwa.sam").filter(PRIMARY).collect()
    assert ours["start"].null_count() <= theirs["start"].null_count() + len(reads) // 500
    both = ours.join(theirs.drop_nulls(["start", "mate_chrom"]), ["name", "mate"])
    for column in "start", "cigar", "flag", "mate_start", "template_length":
        assert (both[column] == both[f"{column}_right"]).mean() > 0.95, column


def test_samtools_accepts_the_export_and_finds_the_mates_fields_right(here):
    reads = gfdb.simulate_reads(GENOME, depth=1, error_rate=0.02)
    spoilt = pl.when(pl.col("fragment") % 7 == pl.col("mate")).then(pl.lit(random_dna(150, 9)))
    reads = reads.with_columns(sequence=spoilt.otherwise("sequence"))
    gfdb.map_reads(reads, GENOME, out="mapped.sam")
    gfdb.map_reads(reads, GENOME, out="mapped.bam")
    run_peer("samtools", "quickcheck", "mapped.bam")
    run_peer("samtools", "fixmate", "mapped.sam", "fixed.sam")
    columns = "name", "flag", "start", "mate_chrom", "mate_start", "template_length"
    ours, fixed = (gfdb.read_sam(name).select(columns) for name in ("mapped.sam", "fixed.sam"))
    assert_frame_equal(ours, fixed)
    assert ours.filter(pl.col("flag") & 8 > 0).collect().height > 20


@pytest.mark.parametrize(
    ("read", "start", "cigar"),
    [
        (lambda g: g[1000:1100].lower().replace("t", "u"), 1001, "100M"),
        (lambda g: g[1000:1070] + g[1110:1190], 1001, r"\d+M40D\d+M"),
        (lambda g: g[1000:1070] + "ACACACTGTGTGACACACTG" + g[1070:1130], 1001, r"\d+M20I\d+M"),
        (lambda g: g[1000:1130] + g[1133:1145], 1001, r"1\d\dM3D\d+M"),
        (lambda g: g[1000:1100] + "N" * 30, 1001, "100M30S"),
        (lambda g: "TTT" + g[:100], 1, "3S100M"),
        (lambda g: "N" + g[:60] + g[63:120], 1, r"1S\d+M3D\d+M"),
        (lambda g: g[-90:] + LETTERS["s1"][:60], 29_911, "90M60S"),
        (lambda g: g[1000:1025], 1001, "25M"),
        (lambda g: g[1000:4000], 1001, "3000M"),
    ],
)
def test_gaps_clips_and_ends(read, start, cigar):
    row = gfdb.map_reads(sequences(read(LETTERS["s0"])), GENOME, long=False).row(0, named=True)
    assert (row["chrom"], row["start"], row["flag"]) == ("s0", start, 0)
    assert re.fullmatch(cigar, row["cigar"])


@given(
    st.lists(
        st.tuples(st.integers(-200, 700), st.integers(0, 400), st.integers(0, 9)),
        min_size=1,
        max_size=9,
    ),
    st.booleans(),
)
def test_odd_reads_give_sound_records(cuts, long):
    unit = random_dna(23, 5)
    genome = sequences(
        random_dna(150, 6) + unit * 9, "A" * 70, "", "C", random_dna(200, 7) + "N" * 9
    )
    joined = "".join(genome["sequence"])
    letters = [
        mutated(joined[max(at, 0) : max(at + size, 0)], seed / 90, seed) for at, size, seed in cuts
    ]
    reads = pairs_of(*letters, *map(reverse_complement, letters))
    mappings = gfdb.map_reads(reads, genome, long=long, multi="all")
    check_records(mappings, reads, dict(genome.iter_rows()), (2, 4, 4, 2) if long else (1, 4, 6, 1))


def test_a_mate_without_seeds_is_rescued_and_insert_sizes_are_learnt():
    genome = LETTERS["s0"]
    usual = [
        mate
        for at in range(0, 20_000, 200)
        for mate in (
            genome[at : at + 100],
            reverse_complement(genome[at + 2900 : at + 3000 + at % 7]),
        )
    ]
    seedless = re.sub(
        "(.{11})(.)", lambda m: m[1] + reverse_complement(m[2]), genome[24_900:25_000]
    )
    odd = genome[22_000:22_100], reverse_complement(seedless)
    near = genome[26_000:26_100], reverse_complement(genome[26_200:26_300])
    rows = gfdb.map_reads(pairs_of(*usual, *odd, *near), GENOME)
    assert rows["flag"].to_list() == [99, 147] * 101 + [97, 145]
    assert (rows["start"][-3], rows["template_length"][-3]) == (24_901, -3000)
    assert gfdb.map_reads(seedless, GENOME)["flag"].to_list() == [4]


def test_a_chance_match_that_overlapping_mates_share_maps_neither():
    genome = LETTERS["s0"]
    foreign = random_dna(40, 11) + genome[5000:5023] + random_dna(40, 12)
    weak = reverse_complement(foreign)
    rows = gfdb.map_reads(pairs_of(foreign, weak, genome[4800:4900], weak), GENOME)
    assert rows["flag"].to_list() == [77, 141, 99, 147]


@pytest.mark.parametrize("length", [100, 1500])
def test_reads_with_several_equal_places(length):
    repeat = random_dna(2000, 4)
    genome = sequences(*(random_dna(500 + 100 * copy, copy) + repeat for copy in range(3)))
    reads = sequences(*(repeat[at : at + length] for at in range(300)))

    def mapped(**options):
        return gfdb.map_reads(reads, genome, **options)

    random = mapped()
    assert set(random["mapq"]) == {0}
    assert all(70 < count < 130 for count in random["chrom"].value_counts()["count"])
    assert random["chrom"].to_list() != mapped(seed=1)["chrom"].to_list()
    some = gfdb.map_reads(reads[::7], genome).join(random, "name")
    assert some["chrom"].to_list() == some["chrom_right"].to_list()
    assert set(mapped(multi="first")["chrom"]) == {"s0"}
    assert set(mapped(multi="none")["flag"]) == {4}
    every = mapped(multi="all")
    assert every["flag"].to_list() == [0, 256, 256] * 300
    assert every.select("name", "chrom").n_unique() == 900


def test_mapq_is_calibrated_among_diverged_repeats():
    options = {"repeats": 6, "repeat_copies": 8, "repeat_divergence": 0.004}
    genome = gfdb.simulate_genome(length=60_000, **options).sequences
    reads = gfdb.simulate_reads(genome, depth=60, length=100, paired=False, error_rate=0.01)
    rows = gfdb.map_reads(reads, genome).filter(pl.col("mapq") > 0)
    wrong = (rows["start"] - rows["true_start"]).abs() > 20
    expected = (10 ** (-rows["mapq"].to_numpy() / 10)).sum()
    assert expected / 4 < wrong.sum() < 2 * expected


def test_min_identity_drops_poor_places():
    for length in 100, 3000:
        reads = sequences(*(mutated(LETTERS["s1"][:length], rate, 1) for rate in (0, 0.08)))
        assert gfdb.map_reads(reads, GENOME)["flag"].to_list() == [0, 0]
        assert gfdb.map_reads(reads, GENOME, min_identity=0.99)["flag"].to_list() == [0, 4]


def test_long_reads_are_placed_whole():
    reads = gfdb.simulate_reads(GENOME[:2], long=True, depth=4, length=4000, error_rate=0.1)
    rows = gfdb.map_reads(reads, GENOME)
    check_records(rows, reads, costs=(2, 4, 4, 2))
    rows = rows.filter(pl.col("true_stop") - pl.col("true_start") > 500)
    assert set(rows["flag"]) == {0, 16}
    assert (rows["start"] - rows["true_start"]).abs().max() < 30
    assert (rows["stop"] - rows["true_stop"]).abs().max() < 30
    assert rows["edits"].sum() <= rows["errors"].sum()


@pytest.mark.parametrize("period", [4, 7, 15, 60])
@pytest.mark.parametrize("copies", [6, 12, 40])
def test_a_long_read_keeps_its_diagonal_through_a_tandem_repeat(period, copies):
    genome = LETTERS["s0"][:3000] + random_dna(period, period) * copies + LETTERS["s1"][:3000]
    rows = gfdb.map_reads(sequences(genome[500:-500]), sequences(genome))
    assert rows["cigar"].to_list() == [f"{len(genome) - 1000}M"]


def test_long_reads_across_rearrangements(here):
    one, other = LETTERS["s0"], LETTERS["s1"]
    chimera = one[:3000] + reverse_complement(other[5000:7000])
    inversion = one[:3000] + reverse_complement(one[3000:4500]) + one[4500:7000]
    deletion = one[:3000] + one[3600:7000]
    reads = sequences(chimera, inversion, deletion).with_row_index("fragment")
    reads = reads.with_columns(mate=0, quality=pl.col("sequence").str.to_lowercase())
    rows = gfdb.map_reads(reads, GENOME)
    check_records(rows, reads, costs=(2, 4, 4, 2))
    assert rows["flag"].to_list() == [0, 2064, 0, 2048, 2064, 0]
    assert re.fullmatch(r"SA:Z:s1,\d+,-,\d+M\d+S,60,\d;", rows["tags"][0])
    assert sum(map(int, re.findall(r"(\d+)D", rows["cigar"][-1]))) == 600
    gfdb.convert(rows, "split.bam", reference=GENOME)
    assert run_peer("samtools", "view", "-c", "split.bam") == "6\n"


def test_split_reads_with_and_without_qualities_are_exported(here):
    chimera = LETTERS["s0"][:3000] + LETTERS["s1"][5000:7000]
    gfdb.map_reads(sequences(chimera, chimera, quality=[None, "I" * 5000]), GENOME, out="x.bam")
    rows = gfdb.read_sam("x.bam").sort("name", "flag").collect()
    assert rows["quality"].str.len_bytes().to_list() == [None, None, 5000, len(rows["sequence"][3])]
    assert rows["flag"].to_list() == [0, 2048] * 2


def test_uracil_counts_as_thymine_in_the_tables_from_mappings():
    dna = LETTERS["s1"][:400]
    reads = sequences(*(text.replace("T", "U") for text in (dna, reverse_complement(dna))))
    for reference in sequences(dna), sequences(dna.lower().replace("t", "u")):
        rows = gfdb.map_reads(reads, reference)
        assert gfdb.pileup(rows, reference)["T"].sum() == 2 * dna.count("T")
        assert gfdb.consensus(rows, reference, min_depth=2)["sequence"].to_list() == [dna]


def test_no_reads_give_a_file_with_the_references_header(here):
    gfdb.map_reads(sequences(), GENOME, out="none.bam")
    assert gfdb.coverage("none.bam").select("stop", "covered").rows()[0] == (30_000, 0)


@pytest.mark.parametrize("overhang", [0, 5, 300])
def test_a_read_over_a_sequences_start_is_aligned_whole(overhang):
    letters = random_dna(3000, 13)
    read = "N" * overhang + letters[:900] + letters[903:]
    row = gfdb.map_reads(sequences(read), sequences(letters), long=False).row(0, named=True)
    assert (row["start"], row["stop"], row["edits"]) == (1, 3000, 3)


def test_pieces_lanes_and_samples_change_nothing(monkeypatch):
    reads = gfdb.simulate_reads(GENOME, depth=2)
    expected = gfdb.map_reads(reads, GENOME)
    monkeypatch.setattr(pieces, "PIECE_LETTERS", 20_000)
    monkeypatch.setattr(mapper, "LETTERS_WITH_ALL_PLACES", 3000)
    assert_frame_equal(gfdb.map_reads(reads, GENOME, multi="all"), expected)
    others = reads.with_columns(lane=pl.lit("2")), reads.with_columns(sample=pl.lit("other"))
    rows = gfdb.map_reads(pl.concat([reads, *others]), GENOME.reverse())
    for part in rows.partition_by("sample", "lane"):
        assert_frame_equal(part.drop("sample", "lane"), expected.drop("sample", "lane"))


def test_a_stored_index_must_fit(here):
    reads, index = gfdb.simulate_reads(GENOME, depth=1), gfdb.index_reference(GENOME)
    assert_frame_equal(
        gfdb.map_reads(reads, GENOME, index=index.reverse()), gfdb.map_reads(reads, GENOME)
    )
    other = GENOME.with_columns(pl.col("sequence").str.replace("ACGT", "ACGA"))
    with pytest.raises(gfdb.TableError, match="another reference"):
        gfdb.map_reads(reads, other, index=index)
    for spoilt in (
        index[1:],
        index.with_columns(pl.col("seeds").reverse()),
        index.with_columns(seed_length=17),
    ):
        with pytest.raises(gfdb.TableError, match="damaged"):
            gfdb.map_reads(reads, GENOME, index=spoilt)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (pl.concat([GENOME, GENOME]), "are named"),
        (sequences("MKVLAAGIVGLLLAQWERTYHKLMNPCDE"), "not DNA"),
        (sequences(""), "no bases"),
        *((GENOME[0].with_columns(name=pl.lit(name)), "Rename") for name in ("", "*", "a\tb")),
    ],
)
def test_unfit_references_are_refused(reference, message):
    with pytest.raises(gfdb.TableError, match=message):
        gfdb.map_reads("ACGT", reference)


def test_positions_beyond_2_to_the_31():
    if default_budget() < 9 * 2**30:
        pytest.skip("needs 18 GB of memory")
    gap = pa.array(["N" * 2**26], pa.large_string())
    letters = pa.chunked_array([gap] * 33 + [pa.array([LETTERS["s0"]], pa.large_string())])
    genome = pa.table({"name": [f"chr{number}" for number in range(34)], "sequence": letters})
    reads = sequences(LETTERS["s0"][700:800], LETTERS["s0"][900:4000], lane=["short", "long"])
    rows = gfdb.map_reads(reads, genome).sort("name")
    assert rows.select("chrom", "start", "stop").rows() == [
        ("chr33", 701, 800),
        ("chr33", 901, 4000),
    ]


@pytest.mark.parametrize(
    ("reads", "reference", "least", "most"),
    [
        ("ecoli-1k/ecoli_1K_?.fq.gz", "reference_1K.fa.gz", 4107, 4108),
        ("sarscov2-illumina/*.fastq.gz", "NC_045512.2.fasta", 40_996, 40_996),
        ("yeast-rnaseq/ref1_?.fq.gz", "*.cdna.all.fa.gz", 0.62 * 29_354, 0.68 * 29_354),
        ("lambda-nanopore/sample_reads.fastq.gz", "sample_reference.fasta.gz", 194, 200),
    ],
)
def test_real_reads_map_about_as_often_as_with_minimap2(shared, reads, reference, least, most):
    reads = shared / "data" / reads
    rows = gfdb.map_reads(reads, reads.with_name(reference)).filter(PRIMARY)
    assert least <= rows["start"].count() <= most


def test_quantify_shares_fragments_between_isoforms():
    first, second, third = (random_dna(700, seed) for seed in range(3))
    transcripts = sequences(
        first + second, first + third, first + second + third, random_dna(900, 8)
    )
    runs = [
        gfdb.simulate_reads(transcripts[at], depth=depth, length=75, insert_size=200, insert_sd=20)
        for at, depth in enumerate([300, 100, 50])
    ]
    reads = pl.concat([run.with_columns(lane=pl.lit(str(at))) for at, run in enumerate(runs)])
    for some in reads, reads.filter(mate=1):
        rows = gfdb.quantify(some, transcripts)
        truth = [len(run) / 2 for run in runs] + [0]
        assert rows["value"].to_list() == pytest.approx(truth, rel=0.12)
        assert rows["value"].sum() == pytest.approx(sum(truth))
        assert rows["effective_length"].to_list() == pytest.approx([1201, 1201, 1901, 701], abs=2)
        rates = rows["value"] / rows["effective_length"]
        assert rows["tpm"].to_list() == pytest.approx((1e6 * rates / rates.sum()).to_list())
    cpm = gfdb.normalize(rows, method="cpm")["value"].head(3)
    assert cpm.to_list() == pytest.approx((1e6 * rows["value"] / rows["value"].sum()).to_list()[:3])
    sense = reads.filter(mate=1, true_strand="+").height
    counts = [
        gfdb.quantify(reads, transcripts, stranded=way)["value"].sum()
        for way in ("forward", "reverse")
    ]
    assert counts == pytest.approx([sense, len(reads) / 2 - sense])
    assert gfdb.quantify("ACGT", transcripts)["tpm"].to_list() == [0] * 4

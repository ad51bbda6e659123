import itertools
import math
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from Bio.Data import CodonTable
from Bio.Seq import Seq
from Bio.SeqUtils import gc_fraction
from hypothesis import given
from hypothesis import strategies as st

import gfdb
from gfdb.sequence.genetic_codes import CHANGES
from tests.naive import random_dna, run_peer, sequences

IUPAC = "ACGTRYKMBVDHSWN"
dna = st.lists(st.text(IUPAC + IUPAC.lower(), max_size=200), min_size=1, max_size=5)
qualities = st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1, max_size=200)


@given(dna)
def test_sequence_scalars_equal_biopython(letters):
    assert gfdb.revcomp(letters).to_list() == [str(Seq(s).reverse_complement()) for s in letters]
    assert gfdb.transcribe(letters).to_list() == [str(Seq(s).transcribe()) for s in letters]
    expected = [gc_fraction(s) if set(s.upper()) & set("ACGTSW") else None for s in letters]
    assert gfdb.gc_content(letters).to_list() == expected


@pytest.mark.filterwarnings("ignore::Bio.BiopythonWarning")
@pytest.mark.parametrize("code", CHANGES)
def test_genetic_codes_equal_biopython(code):
    assert set(CHANGES) == set(CodonTable.unambiguous_dna_by_id)
    codons = "".join(map("".join, itertools.product("TCAG", repeat=3)))
    assert gfdb.translate_dna(codons, code=code) == str(Seq(codons).translate(code))


def test_frames_and_ambiguous_codons():
    frames = [gfdb.translate_dna("aUGGCNTRANAC", frame) for frame in (1, 2, 3, -1, -2, -3)]
    assert frames == ["MA*X", "WXX", "GXX", "VXXH", "XXA", "XXP"]
    assert gfdb.translate_dna("AT", frame=3) == ""


@given(qualities)
def test_quality_scalars_follow_their_definitions(text):
    scores = [ord(letter) - 33 for letter in text]
    chances = [10 ** (-score / 10) for score in scores]
    assert gfdb.phred_scores(text) == scores
    assert gfdb.error_probability(scores).to_list() == pytest.approx(chances)
    assert gfdb.expected_errors(text) == pytest.approx(sum(chances))
    assert gfdb.mean_quality(text) == pytest.approx(
        -10 * math.log10(sum(chances) / len(text)), abs=1e-9
    )


def test_scalar_edge_cases():
    assert gfdb.mean_quality(["", "?" * 151]).to_list() == [None, 30]
    for function, value in (
        (gfdb.revcomp, "ACé"),
        (gfdb.revcomp, "PEPTIDE"),
        (gfdb.mean_quality, "I I"),
    ):
        with pytest.raises(gfdb.TableError, match=value):
            function(value)
    varying = "SELECT len(kmers('ACGTACGT', k := k)) FROM (VALUES (3), (5), (3), (8)) AS t(k)"
    assert gfdb.sql(varying).fetchall() == [(6,), (4,), (6,), (1,)]


@given(
    st.lists(
        st.tuples(st.sampled_from("xy"), st.integers(0, 2), qualities), min_size=1, max_size=20
    )
)
def test_statistics_equal_naive_ones(rows):
    reads = pl.DataFrame(rows, ["sample", "mate", "quality"], orient="row")
    reads = reads.with_columns(
        sequence=pl.Series([random_dna(len(q) - 1, q, "ACGTN") + "G" for *_, q in rows])
    )
    for sample, *found in gfdb.read_stats(reads).rows():
        own = reads.filter(sample=sample)
        lengths = sorted(map(len, own["sequence"]))
        scores = np.array([ord(letter) - 33 for letter in "".join(own["quality"])])
        n50 = max(n for n in lengths if 2 * sum(m for m in lengths if m >= n) >= sum(lengths))
        sizes = len(own), sum(lengths), lengths[0], np.mean(lengths), lengths[-1], n50
        shares = gc_fraction("".join(own["sequence"])), np.mean(scores >= 20), np.mean(scores >= 30)
        assert found == pytest.approx([*sizes, *shares])
    by_position = gfdb.quality_by_position(reads)
    assert by_position["reads"].sum() == sum(len(q) for *_, q in rows)
    for sample, mate, position, *found in by_position.rows()[::17]:
        scores = [
            ord(q[position - 1]) - 33
            for *key, q in rows
            if key == [sample, mate] and q[position - 1 :]
        ]
        quantiles = np.quantile(scores, [0.1, 0.25, 0.5, 0.75, 0.9], method="inverted_cdf")
        assert found == pytest.approx([len(scores), np.mean(scores), *quantiles])


@pytest.mark.parametrize("adapter", ["AGATCGGAAGAGC", "CTGTCTCTTATACACATCTCCGAGCCCACGAGAC"])
def test_trimming_equals_cutadapt(here, adapter):
    random = np.random.default_rng(1)

    def read(seed):
        damaged = "".join(b if random.random() > 0.04 else "T" for b in adapter)
        bases = (random_dna(random.integers(130), seed) + damaged + random_dna(100, -seed))[:100]
        scores = (40 - random.random(100) * np.arange(100) * random.random() * 0.6).clip(2)
        return bases, "".join(chr(33 + int(score)) for score in scores)

    for mate in 1, 2:
        records = ("@r{}\n{}\n+\n{}\n".format(n, *read(2 * n + mate)) for n in range(1500))
        Path(f"in_{mate}.fq").write_text("".join(records))
    options = "-q", 25, "-a", adapter, "-A", adapter, "--no-indels", "-m", 30
    run_peer(
        sys.executable, "-m", "cutadapt", *options, "-o", "1.fq", "-p", "2.fq", "in_1.fq", "in_2.fq"
    )
    gfdb.trim_reads("in_?.fq", quality=25, adapters=adapter, min_length=30, out="ours_{mate}.fq")
    for mate in 1, 2:
        assert (
            Path(f"ours_{mate}.fq").read_text().splitlines()
            == Path(f"{mate}.fq").read_text().splitlines()
        )


def pairs(**changes):
    key = {"fragment": [1, 1, 2, 2, 3], "mate": [1, 2, 1, 2, 2], "name": list("aabbc")}
    letters = ["ACGTACGT", "ACG", "ACGTAC", "ACGTA", "ACGTACGT"]
    return sequences(
        *letters, quality=["I" * len(s) for s in letters], note=range(5), **key | changes
    )


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
def test_pairs_stay_whole_across_batches_and_keep_extra_columns(rows):
    for table in pairs(), pairs().reverse():
        batches = pa.Table.from_batches(table.to_arrow().to_batches(rows))
        assert gfdb.trim_reads(batches, min_length=4)["note"].to_list() == [2, 3, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mate": [1, 2, 1, 1, 0]}, "fragment 2 is repeated"),
        ({"fragment": [1, 1, 2, 2, 1]}, "fragment 1 is repeated"),
        ({"name": list("aabxc")}, "pairs reads named b and x"),
    ],
)
def test_broken_keys_are_refused(changes, message):
    with pytest.raises(gfdb.TableError, match=message):
        gfdb.trim_reads(pairs(**changes))

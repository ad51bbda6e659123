import os
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gfdb
from gfdb.kernels.kmer_tables.packed import MOST_COUNT
from gfdb.kmer_tables import counting
from gfdb.store.spill import SpillFile
from tests.naive import kmer_code, kmer_counts, kmer_list, random_dna, run_peer, sequences

pieces = st.one_of(
    st.text("ACGT", max_size=200),
    st.text("ACGTacguN-", max_size=30),
    st.builds(str.__mul__, st.text("ACGT", max_size=4), st.integers(1, 150)),
    st.integers(0, 3).map(lambda seed: random_dna(300, seed)),
)
texts = st.lists(st.lists(pieces, max_size=5).map("".join), max_size=6)


def expected_rows(letters, k, canonical=True, least=1):
    counts = kmer_counts(letters, k, canonical)
    return [(kmer_code(word), count) for word, count in sorted(counts.items()) if count >= least]


@pytest.mark.parametrize("k", [1, 4, 9, 10, 11, 16, 31, 32, 33, 63, 64, 95, 96, 127])
@given(texts, st.booleans(), st.integers(1, 3), st.sampled_from([130, 1 << 20]))
def test_counts_equal_a_naive_counter(monkeypatch, k, letters, canonical, least, window):
    monkeypatch.setattr(counting, "WINDOW_LETTERS", window)
    table = gfdb.count_kmers(sequences(*letters), k=k, canonical=canonical, min_count=least)
    assert table.columns == ["sample", "kmer" if canonical else "stranded_kmer", "count"]
    assert table.drop("sample").rows() == expected_rows(letters, k, canonical, least)


def test_every_k_on_a_sequence_of_several_blocks():
    letters = [random_dna(4500) + "N" + "AC" * 200 + random_dna(4000, 1, "AAAAAAAT")]
    for k in range(1, 128):
        assert gfdb.count_kmers(sequences(*letters), k=k).drop("sample").rows() == expected_rows(
            letters, k
        )


@pytest.fixture(params=["simulated", "sarscov2-illumina/*.fastq.gz", "yeast-rnaseq/ref1_*"])
def fastq_files(request):
    if request.param == "simulated":
        return sorted(request.getfixturevalue("demo_folder").glob("run/north*"))
    return sorted(request.getfixturevalue("shared").glob(f"data/{request.param}"))


@pytest.mark.parametrize("k", [15, 21, 31, 32, 55, 127])
def test_counts_equal_kmc(here, fastq_files, k):
    Path("files").write_text("".join(f"{file}\n" for file in fastq_files))
    run_peer(
        "kmc", f"-k{k}", "-ci1", "-cs1000000000", "-m2", "-t2", "-n64", "-r", "@files", "kmc", "."
    )
    run_peer("kmc_tools", "transform", "kmc", "dump", "kmc.tsv")
    theirs = sorted(Path("kmc.tsv").read_text().splitlines())
    ours = gfdb.count_kmers(fastq_files, k=k).select(gfdb.kmer_text(pl.col("kmer")), "count")
    assert ours.write_csv(separator="\t", include_header=False).splitlines() == theirs


@pytest.mark.parametrize("k", [21, 70])
def test_spilling_gives_the_same_table(demo, monkeypatch, k):
    monkeypatch.setattr(counting, "WINDOW_LETTERS", 50_000)
    monkeypatch.setattr(counting, "TASK_BYTES", 100_000)
    spills, append = [], SpillFile.append
    monkeypatch.setattr(SpillFile, "append", lambda *given: spills.append(1) or append(*given))
    in_memory = gfdb.count_kmers("study/reads", k=k)
    assert not spills
    for memory in "1MB", 1:
        assert gfdb.count_kmers("study/reads", k=k, memory=memory).equals(in_memory)
    assert spills


def test_samples_are_counted_apart_and_counts_do_not_saturate():
    table = sequences("A" * 70_020, "ACGT" * 6, "T" * 30, sample=["x", "w", "x"])
    counts = gfdb.count_kmers(table, k=21)
    assert counts["sample"].to_list() == ["w", "w", "x"]
    assert counts.row(-1) == ("x", kmer_code("A" * 21), 70_010)


@pytest.mark.parametrize("k", [10, 31, 32, 63, 64, 95, 127])
@pytest.mark.parametrize(("canonical", "memory"), [(True, None), (False, "1")])
def test_counts_too_large_to_pack_stay_whole(k, canonical, memory):
    counts = {
        "A": MOST_COUNT,
        "C": 2 * MOST_COUNT,
        "AC": 2 * MOST_COUNT + 2,
        "TG": 2 * MOST_COUNT + 1,
    }
    letters = [(unit * (count + k))[: count + k - 1] for unit, count in counts.items()]
    found = gfdb.count_kmers(sequences(*letters), k=k, canonical=canonical, memory=memory)
    assert found.drop("sample").rows() == expected_rows(letters, k, canonical, 1)


@given(st.text("ACGTacgu", min_size=1, max_size=127))
def test_macros_equal_the_encoding_in_stock_duckdb_too(shell, bases):
    [canonical], [stranded] = kmer_list(bases, len(bases)), kmer_list(bases, len(bases), False)
    calls = (
        ("kmer($1)", "stranded_kmer($1)")
        if len(bases) < 32
        else ("long_kmer($1)", "long_kmer($1, canonical := false)")
    )
    codes = f"SELECT {calls[0]} AS a, {calls[1]} AS b"
    query = f"SELECT *, kmer_text(a), kmer_text(b), kmer_length(a) FROM ({codes})"
    expected = [(kmer_code(canonical), kmer_code(stranded), canonical, stranded, len(bases))]
    stock = duckdb.connect().execute(shell("macros").out)
    assert stock.execute(query, [bases]).fetchall() == expected
    assert gfdb.sql(query, [bases]).fetchall() == expected


@given(texts, st.sampled_from([1, 5, 31, 32, 100]), st.booleans())
def test_kmer_lists_equal_the_naive_ones(letters, k, canonical):
    function = gfdb.kmers if k < 32 else gfdb.long_kmers
    found = function(pl.Series(letters, dtype=pl.String), k=k, canonical=canonical).to_list()
    assert found == [list(map(kmer_code, kmer_list(one, k, canonical))) for one in letters]


def test_kmer_text_takes_mixed_lengths_and_refuses_other_numbers():
    for words in ["A", "TTG", "C" * 31], ["G" * 32, "ACGT" * 20]:
        assert gfdb.kmer_text(list(map(kmer_code, words))).to_list() == words
    for value in 0, 1, 8, -4, 2**63 - 2**62 - 1, b"", b"\x02" * 9:
        with pytest.raises(gfdb.TableError, match="is not a k-mer"):
            gfdb.kmer_text(value)


@pytest.mark.parametrize(
    ("bases", "message"), [("ACGN", "'ACGN' is no k-mer"), ("A" * 32, "long_kmer"), ("", "1 to 31")]
)
def test_bad_kmers_are_refused(bases, message):
    with pytest.raises(gfdb.GfdbError, match=message):
        gfdb.kmer(bases)


@pytest.mark.parametrize("k", [31, 55])
def test_a_lookup_reads_one_row_group(here, k):
    genome = random_dna(900_000)
    gfdb.count_kmers(sequences(genome), k=k, out="db/kmers.parquet")
    path = Path("db/kmers.parquet")
    first = kmer_list(genome[:2000], k)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) * 9 // 10] = bytes(len(data) * 9 // 10 - len(data) // 2)
    path.write_bytes(data)  # the later groups can no longer be read
    macro = "kmer" if k < 32 else "long_kmer"
    db = gfdb.connect("db")
    assert db.sql(f"SELECT count FROM kmers WHERE kmer = {macro}('{min(first)}')").fetchall() == [
        (1,)
    ]
    assert db.sql(f"SELECT count FROM kmers WHERE kmer = {macro}(?)", [min(first)]).fetchall() == [
        (1,)
    ]
    with pytest.raises((duckdb.Error, gfdb.GfdbError)):
        db.sql("SELECT sum(hash(kmer)) FROM kmers").fetchall()


def test_widths_cached_by_different_processes_keep_apart(tmp_path):
    script = (
        "import gfdb, sys; print([gfdb.{}('ACGTT' * 30, k=int(k))[0].hex() for k in sys.argv[1:]])"
    )

    def run(*ks):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", script.format("long_kmers"), *map(str, ks)]
        return subprocess.check_output(command, env=environment, text=True)

    run(40), run(100)
    assert run(40, 100).strip() == str(
        [kmer_code(kmer_list("ACGTT" * 30, k)[0]).hex() for k in (40, 100)]
    )


@pytest.mark.parametrize("canonical", [False, True])
def test_lists_of_kmers_equal_naive_ones_across_blocks_and_gaps(canonical):
    rows = [random_dna(9000, 1, "ACGTacgu" * 9 + "N"), "", random_dna(5000), "NN", "ACGTA"]
    rows += [random_dna(size, size) for size in range(70)]
    for k in 1, 4, 5, 16, 30, 31:
        expected = [list(map(kmer_code, kmer_list(row, k, canonical))) for row in rows]
        assert gfdb.kmers(rows, k=k, canonical=canonical).to_list() == expected

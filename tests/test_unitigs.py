from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import gfdb
from tests.naive import (
    kmer_counts,
    kmer_list,
    random_dna,
    reverse_complement,
    run_peer,
    sequences,
)

LINK = ["a", "a_strand", "b", "b_strand"]


def either_strand(letters):
    return min(letters, reverse_complement(letters))


def sides_of(unitigs, canonical):
    forward = {(name, "+"): letters for name, letters in unitigs.select("name", "sequence").rows()}
    turned = {(name, "-"): reverse_complement(letters) for (name, _), letters in forward.items()}
    return forward | turned if canonical else forward


def with_mirrors(links):
    other = {"+": "-", "-": "+"}
    rows = links.select(LINK).rows()
    return {*rows, *((b, other[y], a, other[x]) for a, x, b, y in rows)}


@given(st.lists(st.text("ACGT", max_size=40), max_size=6), st.integers(2, 7), st.booleans())
@example(["ACGTTGCAACGT" + "ACG"], 4, True)  # palindromic k-mers
@example(["GATTCAG" * 2], 5, True)  # a cycle
@example(["CCAGTACTGG"], 5, True)  # a hairpin
@example(["AAAAAA"], 3, False)
def test_each_kmer_is_in_one_unitig_and_none_could_be_longer(texts, k, canonical):
    counts = kmer_counts(texts, k, canonical)
    unitigs, links = gfdb.unitigs(gfdb.count_kmers(sequences(*texts), k=k, canonical=canonical))
    assert kmer_counts(unitigs["sequence"], k, canonical) == Counter(set(counts))
    for letters, depth in unitigs.select("sequence", "depth").rows():
        own = kmer_list(letters, k, canonical)
        assert depth == pytest.approx(sum(counts[kmer] for kmer in own) / len(own))

    words = [*counts, *map(reverse_complement, counts if canonical else [])]
    starting, ending = Counter(w[:-1] for w in words), Counter(w[1:] for w in words)

    def is_plain(node):
        is_hairpin = canonical and node == reverse_complement(node)
        return starting[node] == ending[node] == 1 and not is_hairpin

    sides = sides_of(unitigs, canonical)
    for letters in sides.values():
        nodes = kmer_list(letters, k - 1, False)
        assert all(map(is_plain, nodes[1:-1]))
        assert not is_plain(nodes[-1]) or nodes[0] == nodes[-1]
    expected = {(*a, *b) for a in sides for b in sides if sides[a][1 - k :] == sides[b][: k - 1]}
    derived = gfdb.unitig_links(unitigs)
    for table in links, derived:
        assert (with_mirrors(table) if canonical else set(table.select(LINK).rows())) == expected
    assert len(links) == len(derived) == links.select(LINK).n_unique()


@pytest.mark.parametrize("k", [31, 63])
def test_unitigs_equal_bcalm(here, k):
    genome = gfdb.simulate_genome(
        length=30_000, repeats=5, repeat_length=200, repeat_divergence=0.01
    )
    reads = gfdb.simulate_reads(genome, depth=30, error_rate=0.01)
    ring = random_dna(300)
    hairpin = random_dna(100, 1) + reverse_complement(random_dna(100, 1))
    texts = sequences(*reads["sequence"], *[ring + ring[:100], hairpin] * 2)
    gfdb.convert(texts, "reads.fa")
    run_peer("bcalm", "-in", "reads.fa", "-kmer-size", k, "-abundance-min", 2, "-nb-cores", 1)

    def up_to_rotation(table):
        return sorted((len(one), min(kmer_list(one, k))) for one in table["sequence"])

    ours = gfdb.unitigs("reads.fa", k=k, min_count=2).unitigs
    theirs = gfdb.read_fasta("reads.unitigs.fa").collect()
    assert up_to_rotation(ours) == up_to_rotation(theirs)
    assert (
        len({*map(either_strand, ours["sequence"])} - {*map(either_strand, theirs["sequence"])})
        <= 1
    )


def graph_of(*weighted, k=21):
    return gfdb.unitigs(sequences(*(text for text, times in weighted for _ in range(times))), k=k)


def test_each_step_removes_its_own_kind_and_says_so():
    genome = random_dna(1200)

    def changed(at):
        return genome[at - 60 : at] + reverse_complement(genome[at]) + genome[at + 1 : at + 60]

    spur, allele, shortcut = changed(200)[:65], changed(500), genome[700:760] + genome[900:960]
    graph = graph_of((genome, 40), (spur, 9), (allele, 30), (shortcut, 5), (random_dna(99, 1), 1))
    simple = gfdb.simplify_graph(graph, min_depth=2)
    assert list(map(either_strand, simple.unitigs["sequence"])) == [either_strand(genome)]
    assert simple.links.is_empty()
    removed = dict(simple.removed.select("step", "unitigs").rows())
    assert removed == {"min_depth": 1, "spurs": 1, "weak_branches": 1, "bubbles": 1}
    assert len(gfdb.simplify_graph(graph, min_depth=2, bubbles=False).unitigs) == 4


def test_the_default_cut_off_comes_from_the_spectrum():
    genome = gfdb.simulate_genome(length=10_000).sequences
    graph = gfdb.unitigs(gfdb.simulate_reads(genome, depth=60, error_rate=0.01))
    simple = gfdb.simplify_graph(graph)
    assert len(graph.unitigs) > 5000
    [contig] = simple.unitigs["sequence"]
    assert len(contig) > 9700
    assert contig in genome["sequence"][0] or reverse_complement(contig) in genome["sequence"][0]
    assert simple.removed["kmers"].sum() + len(contig) - 30 == sum(
        len(s) - 30 for s in graph.unitigs["sequence"]
    )
    assert len(gfdb.simplify_graph(gfdb.unitigs(genome)).unitigs) == 1


def fork():
    stem, left, right = (random_dna(200, seed) for seed in range(3))
    return graph_of((stem + "A" + left, 1), (stem + "C" + right, 1))


def test_a_graph_can_be_cut_by_unitig_or_by_link():
    unitigs, links = fork()
    assert len(gfdb.simplify_graph(unitigs, links=links).unitigs) == 3
    by_link = gfdb.simplify_graph(unitigs, links=links[1:])
    assert sorted(by_link.unitigs["sequence"].str.len_bytes()) == [221, 401]
    assert by_link.links.is_empty()
    branch = unitigs.filter(pl.col("sequence").str.len_bytes() == 221)["name"][0]
    by_unitig = gfdb.simplify_graph(unitigs.filter(pl.col("name") != branch), links=links)
    assert by_unitig.unitigs["sequence"].str.len_bytes().to_list() == [401]
    with pytest.raises(gfdb.TableError, match="no de Bruijn"):
        gfdb.simplify_graph(unitigs, links=links.with_columns(b="a"))
    with pytest.raises(gfdb.TableError, match="bases ACGT"):
        gfdb.simplify_graph(unitigs.with_columns(sequence=pl.col("sequence") + "N"))


def test_links_of_another_sample_are_refused():
    unitigs, links = fork()
    with pytest.raises(gfdb.TableError, match="same column sample"):
        gfdb.simplify_graph(unitigs.with_columns(sample=pl.lit("north")), links=links)


def test_links_need_only_name_sequence_and_k():
    unitigs, links = fork()
    own = unitigs.select("name", "sequence", "k", strand=pl.lit("?"), first=1)
    assert with_mirrors(gfdb.unitig_links(own)) == with_mirrors(links)
    assert gfdb.unitig_links(unitigs.with_columns(k=None)).is_empty()


def test_a_gfa_file_brings_its_own_links(here):
    unitigs, links = fork()
    gfdb.convert(pl.concat([unitigs, links[1:]], how="diagonal"), "sample.gfa")
    gfdb.convert("sample.gfa", "copy.gfa")
    assert Path("copy.gfa").read_text() == Path("sample.gfa").read_text()
    assert len(gfdb.simplify_graph("sample.gfa").unitigs) == 2
    assert len(gfdb.simplify_graph(unitigs, links="sample.gfa").unitigs) == 2
    assert len(gfdb.simplify_graph("sample.gfa", links=links).unitigs) == 3
    assert len(gfdb.connect("db").sql("FROM simplify_graph('sample.gfa')").pl()) == 2


def test_gfa_has_no_links_of_unitigs_that_were_filtered_out(here):
    unitigs, links = fork()
    branch = unitigs.filter(pl.col("sequence").str.len_bytes() == 221)["name"][0]
    rows = pl.concat([unitigs.filter(pl.col("name") != branch), links], how="diagonal")
    gfdb.convert(rows, "x.gfa")
    assert list(map(len, gfdb.read_gfa("x.gfa"))) == [2, 1]


@pytest.mark.parametrize("canonical", [True, False])
def test_gfa_round_trips(here, canonical):
    kmers = gfdb.count_kmers(sequences(random_dna(300)), k=5, canonical=canonical)
    unitigs, links = gfdb.unitigs(kmers)
    gfdb.unitigs(kmers, out="sample.gfa.gz")
    gfdb.convert(unitigs, "derived/sample.gfa")
    for path in "sample.gfa.gz", "derived/sample.gfa":
        read = gfdb.read_gfa(path)
        assert_frame_equal(read.unitigs, unitigs)
        assert with_mirrors(read.links) == with_mirrors(links)
    assert_frame_equal(
        gfdb.simplify_graph("sample.gfa.gz").unitigs, gfdb.simplify_graph(unitigs).unitigs
    )
    with pytest.raises(gfdb.TableError, match=r"\{sample\}"):
        gfdb.convert(pl.concat([unitigs, unitigs.with_columns(sample=pl.lit("b"))]), "both.gfa")


def test_gfa_of_other_tools(here):
    lines = [
        "\ufeff# made elsewhere",
        "L\t1\t+\t2\t-\t3M",
        "L\t2\t+\t1\t-\t3M",
        "",
        "S\t1\tacgtt\tKC:i:20",
        "S\t2\tGGAAC\tdp:f:2.5 ",
        "P\tp\t1+,2-\t*",
    ]
    Path("x.gfa").write_bytes("\r\n".join(lines).encode())
    unitigs, links = gfdb.read_gfa("x.gfa")
    assert unitigs.select("name", "depth", "k").rows() == [("1", 10, 4), ("2", 2.5, 4)]
    assert links.rows() == [("x", "1", "+", "2", "-", 3)]
    assert gfdb.simplify_graph(unitigs, min_depth=0).unitigs["sequence"].to_list() == ["GGAACGT"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S\t1\tACGT\nS\t1\tACGT", "line 2: segment '1' comes twice"),
        ("S\t1\t*\tLN:i:4", "line 1: expected S, a name and its bases"),
        ("S\t1\tACGT\nL\t1\t+\t9\t+\t3M", "line 2: a link names '9'"),
        ("S\t1\tACGT\nL\t1\t+\t1\t+\t2M1I", "line 2: expected L"),
        (">1\nACGT", "line 1: expected a line of GFA 1"),
    ],
)
def test_bad_gfa_is_refused(here, text, message):
    Path("x.gfa").write_text(text)
    with pytest.raises(gfdb.FormatError, match=message):
        gfdb.read_gfa("x.gfa")

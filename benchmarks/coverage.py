"""Depth, pileups, gene counts and variants, against samtools, featureCounts and bcftools."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import gfdb
from benchmarks.harness import GFDB, THREADS, WORK, Measured, race, remove, row, run, speed
from benchmarks.inputs import ecoli, made

GENES, EXONS_PER_GENE = 1000, 5


def rows() -> Iterator[str]:
    genome, folder = ecoli(), made("ecoli-mappings", _map)
    # gfdb reads either order. samtools needs the sorted file, and featureCounts prefers the other.
    tables = {"read order": folder / "by-read", "position order": folder / "by-position"}
    bam, annotation = folder / "by-position.bam", folder / "genes.gtf"

    def against(
        job: str, ours: list[object], name: str, theirs: list[object], target: int
    ) -> list[str]:
        contenders = [partial(_gfdb, ours[0], table, *ours[1:]) for table in tables.values()]
        *measured, peer = race(*contenders, partial(run, theirs))
        return [
            speed(f"{job}, 5.3M rows on E. coli, in {order}", one, name, peer, target)
            for order, one in zip(tables, measured, strict=True)
        ]

    command = ["samtools", "depth", "-aa", "-s", "-@", THREADS, "-o", "depth.tsv", bam]
    results = against("Depth", ["depth"], "samtools depth", command, 2)
    digest = "SELECT count(*), sum(hash(chrom, position, depth)) FROM {}"
    _check(digest, "depth.tsv", "names = ['chrom', 'position', 'depth']")
    yield from results

    command = ["samtools", "mpileup", "-A", "-B", "-d", 0, "-f", genome, "-o", "pileup.tsv", bam]
    yield from against("Pileup", ["pileup", "--reference", genome], "samtools mpileup", command, 3)
    remove(WORK / "pileup.tsv")

    command = ["featureCounts", "-T", THREADS, "-p", "--countReadPairs", "-a", annotation]
    command += "-o", "counts.tsv", folder / "by-read.bam"
    ours = ["count-features", annotation, "--output", "counts"]
    results = against("Gene counts", ours, "featureCounts", command, 2)
    digest = "SELECT count(*), sum(hash(feature, value::BIGINT)) FROM {}"
    _check(digest, "counts.tsv", "skip = 2, names = [feature, a, b, c, d, e, value]")
    yield from results
    yield from _variants(1)
    yield from _variants(2)


def _variants(ploidy: int) -> Iterator[str]:
    folder = made(f"variants-{ploidy}", partial(_sequence_strain, ploidy=ploidy))
    genome, bam = folder / "genome.fa", folder / "reads.bam"
    command = ["call-variants", bam, genome, "--ploidy", ploidy, "-o", "ours.vcf", "--overwrite"]
    script = 'bcftools mpileup -Ou -f "$0" "$1" | bcftools call -mv --ploidy "$2" -o theirs.vcf'
    times = race(
        partial(run, [*GFDB, *command]), partial(run, ["sh", "-c", script, genome, bam, ploidy])
    )
    job = f"Call variants, 30x of 1 Mb of E. coli, ploidy {ploidy}"
    yield speed(job, times[0], "bcftools", times[1], None)

    def alleles(vcf: Path | str) -> set[tuple[str, ...]]:
        lines = run(["bcftools", "norm", "-m-", "-f", genome, vcf]).output.splitlines()
        return {tuple(line.split()[:5]) for line in lines if not line.startswith("#")}

    truth, *calls = map(alleles, [folder / "truth.vcf", "ours.vcf", "theirs.vcf"])
    for measure, wholes in ("precision", calls), ("recall", [truth, truth]):
        ours, theirs = (len(c & truth) / len(whole) for c, whole in zip(calls, wholes, strict=True))
        figures = f"{ours:.2%}", "bcftools", f"{theirs:.2%}", f"{100 * (ours - theirs):+.2f} points"
        yield row(f"Its {measure}, {len(truth):,} variants", *figures, "no worse", ours >= theirs)


def _sequence_strain(folder: Path, ploidy: int) -> None:
    genome, strain, sam = folder / "genome.fa", folder / "strain.fa", folder / "reads.sam"
    part = "SELECT 'chr' AS name, substr(sequence, 3000001, 1000000) AS sequence FROM whole"
    copies = f"SELECT 'copy' || range AS sample, name, sequence FROM ({part}), range({ploidy})"
    mutated = f"mutate(({copies}), substitution_rate := 0.002, indel_rate := 0.0005"
    queries = {
        genome: part,
        strain: f"SELECT sample AS name, sequence FROM {mutated})",
        folder / "truth.vcf": f"FROM {mutated}, output := 'variants')",
    }
    for path, query in queries.items():
        gfdb.convert(gfdb.sql(query, whole=ecoli()), out=path)
    options = "-ss", "HS25", "-p", "-l", 150, "-f", 30 // ploidy, "-m", 400, "-s", 50, "-rs", 1
    run(["art_illumina", *options, "-na", "-i", strain, "-o", folder / "reads_"])
    run(["bwa", "index", genome])
    run(["bwa", "mem", "-t", THREADS, "-o", sam, genome, *sorted(folder.glob("*.fq"))])
    run(["samtools", "sort", "-o", folder / "reads.bam", sam])


def _gfdb(command: str, table: Path, *arguments: object) -> Measured:
    return run([*GFDB, command, table, *arguments, "-o", remove(WORK / "from-mappings")])


def _check(digest: str, name: str, layout: str) -> None:
    file = f"read_csv($path, header = false, delim = '\t', {layout})"
    theirs = gfdb.sql(digest.format(file), {"path": str(WORK / name)}).fetchall()
    ours = gfdb.sql(digest.format("ours"), ours=WORK / "from-mappings").fetchall()
    assert ours == theirs, f"{name} disagrees"
    remove(WORK / name)


def _map(folder: Path) -> None:
    genome, bam, reads = ecoli(), folder / "by-position.bam", folder / "reads"
    run([*GFDB, "simulate-reads", genome, "--depth", 170, "-o", reads])
    run([*GFDB, "map-reads", reads, genome, "-o", folder / "by-read"])
    remove(reads)
    run([*GFDB, "convert", folder / "by-read", "-o", bam])
    run([*GFDB, "convert", bam, "-o", folder / "by-position"])
    run(["samtools", "collate", "-@", THREADS, "-l", 4, "-o", folder / "by-read.bam", bam])
    _annotate(folder / "genes.gtf")


def _annotate(path: Path) -> None:
    """Random genes that cover about a quarter of the genome, and sometimes each other."""
    [(name, bases)] = gfdb.read_fasta(ecoli()).select("name", "sequence").collect().rows()
    random = np.random.default_rng(1)
    steps = random.integers(100, 500, (GENES, 2 * EXONS_PER_GENE))
    borders = random.integers(0, len(bases) - steps.sum(axis=1).max(), (GENES, 1)) + steps.cumsum(
        axis=1
    )
    line = '{}\t.\texon\t{}\t{}\t.\t{}\t.\tgene_id "gene{}";\n'
    path.write_text(
        "".join(
            line.format(name, start, stop, "+-"[gene % 2], gene)
            for gene, own in enumerate(borders)
            for start, stop in own.reshape(-1, 2)
        )
    )

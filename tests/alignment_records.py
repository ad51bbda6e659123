"""Awkward random mappings, as a table for gfdb and as a BAM file for its peers."""

import random
import re
import shutil
import subprocess

import polars as pl
import pytest

SAM_FIELDS = (
    "name flag chrom start mapq cigar mate_chrom mate_start template_length sequence quality"
)


def peer(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout


def operations(cigar):
    return [(int(length), kind) for length, kind in re.findall(r"(\d+)(\D)", cigar or "")]


def random_genome(lengths, seed=0):
    draw = random.Random(seed)
    return {name: "".join(draw.choices("ACGT", k=length)) for name, length in lengths.items()}


def as_sequences(genome):
    return pl.DataFrame({"name": list(genome), "sequence": list(genome.values())})


def _alignment(draw, genome, chrom, start):
    cigar = [(draw.randint(1, 9), draw.choice("SH"))] * (draw.random() < 0.2)
    for _ in range(draw.choice([0, 0, 0, 1, 2])):
        gap = draw.choice([(draw.randint(1, 6), "I"), (draw.randint(1, 6), "D"), (150, "N")])
        cigar += (draw.randint(1, 40), "M"), gap
    cigar += [(draw.randint(1, 140), "M"), *[(4, "S")] * (draw.random() < 0.2)]
    at, bases = start - 1, ""
    for length, kind in cigar:
        bases += genome[chrom][at : at + length] if kind == "M" else "T" * length * (kind in "IS")
        at += length * (kind in "MDN")
    if at > len(genome[chrom]):
        return _alignment(draw, genome, chrom, max(start - 20, 1))
    return {
        "chrom": chrom,
        "start": start,
        "stop": at,
        "mapq": draw.choice([0, 3, 20, 60, 60]),
        "cigar": "".join(f"{length}{kind}" for length, kind in cigar),
        "sequence": "".join(draw.choice("ACGTN") if draw.random() < 0.03 else b for b in bases),
        "quality": "".join(draw.choices("#-.?I", [1, 1, 1, 9, 9], k=len(bases))),
    }


def _fragment(draw, genome, chroms, extras):
    chrom = draw.choice(chroms)
    start = draw.randint(1, len(genome[chrom]))
    first = _alignment(draw, genome, chrom, start)
    marks = draw.choice([0] * 18 + [512, 1024]) if extras else 0
    shape = draw.random()
    if shape < 0.1:
        return [first | {"flag": draw.choice([0, 16]) | marks}]
    lost = {"sequence": "ACGT", "quality": "IIII", "mapq": 0}
    if shape < 0.13:
        return [lost | {"flag": 77}, lost | {"flag": 141}]
    if shape < 0.18:
        beside = {"mate_chrom": chrom, "mate_start": first["start"]}
        return [first | beside | {"flag": 73 | marks}, lost | beside | {"flag": 133}]
    other = draw.choice(chroms) if shape < 0.22 else chrom
    place = min(start + draw.choice([0, 10, 50, 100, 300]), len(genome[other]))
    rows = [first, _alignment(draw, genome, other, place)]
    is_proper = other == chrom
    for row, mate, flag in zip(rows, rows[::-1], draw.choice([(97, 145), (161, 81)]), strict=True):
        span = max(row["stop"], mate["stop"]) - min(row["start"], mate["start"]) + 1
        row |= {"mate_chrom": mate["chrom"], "mate_start": mate["start"]}
        row |= {"flag": flag | 2 * is_proper | marks}
        row["template_length"] = span * is_proper * (1 if row is first else -1)
    if extras and is_proper and draw.random() < 0.15:
        near = min(max(start + draw.randint(-150, 350), 1), len(genome[chrom]))
        extra = draw.choice(rows) | _alignment(draw, genome, chrom, near)
        if near not in (rows[0]["start"], rows[1]["start"]):  # a tie's order is the file's
            rows.append(extra | {"flag": extra["flag"] | draw.choice([256, 2048, 2048])})
    return rows


def random_mappings(genome, fragments, seed=0, chroms=None, extras=True):
    """With `extras`, some rows are secondary, supplementary, duplicate or failed."""
    draw = random.Random(seed)
    rows = [
        {"name": f"r{number}", "lane": f"L{number % 2}", "fragment": number // 2}
        | {"template_length": 0, "tags": "XS:i:3\tNH:i:12" if number % 29 == 0 else "NH:i:1"}
        | row
        for number in range(fragments)
        for row in _fragment(draw, genome, chroms or list(genome), extras)
    ]
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(sample=pl.lit("one"))


def write_bam(mappings, genome, folder):
    """A sorted BAM file, with `genome.fa` beside it."""
    (folder / "genome.fa").write_text("".join(f">{n}\n{bases}\n" for n, bases in genome.items()))
    lines = [f"@SQ\tSN:{name}\tLN:{len(bases)}" for name, bases in genome.items()]
    filled = mappings.with_columns(
        pl.coalesce("chrom", "mate_chrom"),
        pl.coalesce("start", "mate_start", 0),
        pl.col("mate_start").fill_null(0),
    )
    for *fields, tags in filled.select(*SAM_FIELDS.split(), "tags").iter_rows():
        lines.append(
            "\t".join(["*" if f is None else str(f) for f in fields] + [tags] * bool(tags))
        )
    (folder / "reads.sam").write_text("\n".join(lines) + "\n")
    peer("samtools", "sort", "-o", folder / "reads.bam", folder / "reads.sam")
    return folder / "reads.bam"


def samtools_depth(bam, *options):
    lines = peer("samtools", "depth", "-aa", *options, bam).splitlines()
    return [(chrom, int(at), int(depth)) for chrom, at, depth in map(str.split, lines)]


def samtools_pileup(bam, *options):
    """Rows of chrom, position, and the counts of both strands and of the reverse one."""
    fixed = "-A", "-B", "-x", "-d", 0, "--reverse-del"
    rows = []
    for line in peer("samtools", "mpileup", *fixed, *options, bam).splitlines():
        chrom, position, _, depth, letters, _ = line.split("\t")
        pieces = re.split(r"([+-]\d+)", re.sub(r"\^.|\$", "", letters) if int(depth) else "")
        calls, inserted = pieces[0], ""
        for change, rest in zip(pieces[1::2], pieces[2::2], strict=True):
            inserted += calls[-1] * change.startswith("+")
            calls += rest[abs(int(change)) :]
        forward, reverse = (
            [*map(calls.count, own[:4]), sum(map(inserted.count, own)), calls.count(own[-1])]
            for own in ("ACGTN>*", "acgtn<#")
        )
        totals = [one + other for one, other in zip(forward, reverse, strict=True)]
        rows += [(chrom, int(position), *totals, *reverse)] * any(totals)
    return rows

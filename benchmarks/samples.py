"""200 small samples against one sample of the same reads."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gfdb
from benchmarks.harness import GFDB, WORK, Measured, race, remove, row, run
from benchmarks.inputs import ecoli, made


def _make(folder: Path) -> None:
    """Each sample is 30x of its own 23 kb of E. coli, so both layouts hold the same k-mers."""
    pieces = gfdb.sql(
        "SELECT 's' || n AS sample, name, substr(sequence, 23000 * n + 1, 23000) AS sequence "
        "FROM genome, range(200) AS numbers(n)",
        genome=ecoli(),
    )
    gfdb.simulate_reads(pieces, out=folder / "many" / "{sample}_R{mate}.fq.gz")
    (folder / "one").mkdir()
    for mate in 1, 2:
        parts = (file.read_bytes() for file in sorted(folder.glob(f"many/*_R{mate}.fq.gz")))
        (folder / "one" / f"all_R{mate}.fq.gz").write_bytes(b"".join(parts))


def _command(name: str, source: Path) -> Measured:
    return run([*GFDB, name, source, "-o", remove(WORK / f"{name}-{source.name}")])


def rows() -> Iterator[str]:
    folder = made("samples", _make)
    for name in "convert", "count-kmers":
        many, one = race(*(partial(_command, name, folder / layout) for layout in ("many", "one")))
        total = "count(*)" if name == "convert" else "sum(count)"
        totals = [
            gfdb.sql(f"SELECT {total} FROM t", t=WORK / f"{name}-{layout}").fetchall()
            for layout in ("many", "one")
        ]
        assert totals[0] == totals[1], "the two layouts disagree"
        ratio = many.seconds / one.seconds
        times = f"{many.seconds:.3g} s", "one sample", f"{one.seconds:.3g} s"
        yield row(f"{name}, 200 samples", *times, f"{ratio:.2f} of its time", "1.5", ratio <= 1.5)

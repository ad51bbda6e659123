"""MUMmer's verdict on an assembly."""

import re
from pathlib import Path

from tests.naive import run_peer


def dnadiff(reference, contigs):
    """Each figure's first line in the report, as (reference, contigs). Writes to this folder."""
    for path, table in ("reference.fa", reference), ("contigs.fa", contigs):
        rows = table.select("name", "sequence").rows()
        Path(path).write_text("".join(f">{name}\n{bases}\n" for name, bases in rows))
    run_peer("dnadiff", "reference.fa", "contigs.fa")
    lines = re.findall(r"^(\w+) +([\d.]+)\S* +([\d.]+)", Path("out.report").read_text(), re.M)
    return {name: (float(one), float(other)) for name, one, other in reversed(lines)}

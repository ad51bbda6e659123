"""CRAM, which htslib turns into a stream of BAM. References come from local files only."""

import contextlib
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gfdb.core.errors import FormatError, excerpt
from gfdb.core.sam_headers import header_records
from gfdb.core.table import Table
from gfdb.core.temporary import temporary_folder
from gfdb.formats import bgzf
from gfdb.formats.files import on_disk, shown
from gfdb.formats.sam_records import Block, Header, Inflated, bam_blocks, split_header, within_limit

CRAM_MAGIC = b"CRAM"
_END_MARK, _END_BYTES = b"\xe0EOF", 38  # the last container, from version 2.1 on


def cram_header(path: Path) -> Header:
    with path.open("rb") as file:
        version = file.read(6)[4:]
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        if version >= b"\2\1" and _END_MARK not in file.read():
            raise FormatError(f"{shown(path)} is truncated: it lacks its end mark. Copy it again.")
    return split_header(iter(list(_decoded(path, "header"))), path)[0]


def cram_blocks(path: Path, header: Header, reference: Table | None) -> Iterator[Block]:
    with tempfile.TemporaryDirectory(dir=temporary_folder()) as folder:
        fasta = Path(folder, "reference.fa")
        _copy_reference(path, header, reference or _named_reference(header), fasta)
        given = [str(fasta)] if fasta.stat().st_size else []
        yield from bam_blocks(within_limit(_decoded(path, "records", *given), path), path)


def _named_reference(header: Header) -> Table | None:
    """The files that the header names, where they are here."""
    from gfdb.formats.fasta import fasta_table

    named = {line.get("UR", "") for line in header_records(header.text, "SQ")}
    paths = {Path(re.sub(r"^file:(//)?", "", name)) for name in named}
    files = sorted(path.absolute() for path in paths if os.path.isfile(path))  # noqa: PTH113
    return fasta_table(files, shown(files[0])) if files else None


def _copy_reference(path: Path, header: Header, reference: Table | None, fasta: Path) -> None:
    """htslib checks only some bases, and writes an index beside them: give it a checked copy."""
    wanted = {line.get("SN"): line for line in header_records(header.text, "SQ")}
    columns = ["name", "sequence"]
    with fasta.open("wb") as file:
        for batch in reference.require("sequences", *columns).batches(columns) if reference else ():
            for name, sequence in zip(batch["name"].to_pylist(), batch["sequence"], strict=True):
                if not (line := wanted.pop(name, None)):
                    continue
                bases = sequence.as_buffer().to_pybytes().upper()
                digest = hashlib.md5(bases, usedforsecurity=False).hexdigest()
                if line.get("M5", digest).lower() != digest:
                    assert reference
                    raise FormatError(
                        f"{reference.label} is not the reference of {shown(path)}: sequence "
                        f"{excerpt(name)} has another checksum. Give the one that it was made with."
                    )
                file.writelines([f">{name}\n".encode(), bases, b"\n"])


def _decoded(path: Path, *arguments: str) -> Inflated:
    command = [sys.executable, "-P", str(Path(__file__).with_name("cram_decoder.py")), *arguments]
    with (
        tempfile.TemporaryDirectory(dir=temporary_folder()) as nothing,
        tempfile.TemporaryFile(dir=temporary_folder()) as messages,
        on_disk(path) as local,
        local.open("rb") as cram,
    ):
        # These say where htslib looks for sequences that it lacks, which may be on a server.
        environment = os.environ | {"REF_PATH": f"{nothing}/%s", "REF_CACHE": f"{nothing}/%s"}
        with subprocess.Popen(
            command, stdin=cram, stdout=subprocess.PIPE, stderr=messages, env=environment
        ) as decoder:
            assert decoder.stdout
            with contextlib.suppress(EOFError):  # its status says why
                for pieces in bgzf.inflate(decoder.stdout, 4 << 20):
                    yield pieces, os.lseek(cram.fileno(), 0, os.SEEK_CUR)
        if decoder.returncode:
            messages.seek(0)
            raise _explain(path, messages.read().decode(errors="replace"))


def _explain(path: Path, messages: str) -> FormatError:
    if "MD5 checksum" in messages:
        return FormatError(f"{shown(path)} was made with another reference. Give that one.")
    if re.search(r"(fetch|populate) reference", messages):
        return FormatError(
            f"{shown(path)} needs the sequences that it was compressed against. Give their FASTA "
            "file as reference, to read_sam or convert; gfdb never downloads them."
        )
    causes = re.findall(r"^\[E::\w+\] (.*)", messages, re.MULTILINE) or messages.splitlines()[-1:]
    return FormatError(f"{shown(path)} is corrupt ({''.join(causes[:1])}). Copy it again.")

"""Finding files, telling their format, and opening them."""

import io
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gfdb.core.errors import FormatError, GfdbError, StoreError, listing, log, suggestion
from gfdb.core.paths import S3Path, as_path, matching
from gfdb.core.temporary import temporary_folder
from gfdb.formats.limits import LOADED_COPIES, bounded
from gfdb.store.folder import committed_parts, is_part, own_parts
from gfdb.store.staging import staging


class Format(NamedTuple):
    name: str
    kind: str | None  # the kind of table that it holds; none if it can hold any
    suffixes: tuple[str, ...]
    magic: bytes = b"(?!)"  # a pattern for how a file starts


FASTQ = Format("FASTQ", "reads", (".fastq", ".fq"), b"@")
FASTA = Format(
    "FASTA", "sequences", (".fasta", ".fa", ".fna", ".faa", ".ffn", ".fas", ".fsa"), b">"
)
PARQUET = Format("Parquet", None, (".parquet", ".pq"), b"PAR1")
TSV = Format("TSV", None, (".tsv", ".tab"))
CSV = Format("CSV", None, (".csv",))
BLAST = Format("BLAST", "alignments", (".m8", ".blast6"))
SAM = Format(
    "SAM", "mappings", (".sam",), rb"@(HD|SQ|RG|PG|CO)\t|\S+\t\d+\t\S+\t\d+\t\d+\t(\*|\d+[A-Z=])"
)
BAM = Format("BAM", "mappings", (".bam", ".ubam"), b"BAM\1")
CRAM = Format("CRAM", "mappings", (".cram",), b"CRAM[\1-\4]")
_GFF_START = rb"(#.*\n)*([^\t\n]*\t){3}\d+\t\d+\t\S*\t[-+.?]\t"
GFF3 = Format("GFF3", "features", (".gff3", ".gff"), b"##gff-version|" + _GFF_START)
GTF = Format("GTF", "features", (".gtf",), b"#!genome-build|#gtf-version")
BED = Format("BED", "features", (".bed",), rb"(track|browser) |(#.*\n)*[^\t\n]+\t\d+\t\d+\s")
VCF = Format("VCF", "variants", (".vcf",))
GFA = Format("GFA", "unitigs", (".gfa",), rb"H\tVN:Z:1")
NEWICK = Format(
    "Newick",
    "tree",
    (".nwk", ".newick", ".tre", ".tree", ".trees", ".treefile", ".contree", ".nhx", ".dnd"),
    rb"(\[[^]]*]\s*)*\([^\t]*,",
)
PHYLIP = Format(
    "PHYLIP", "distances", (".phy", ".phylip", ".dist", ".mldist"), rb"\d+[ \t]*\r?\n\s*[^\s\d]"
)
MTX = Format("MTX", "matrix", (".mtx",), b"%%MatrixMarket")
HDF5 = Format("10x HDF5", "matrix", (".h5", ".hdf5"), b"\x89HDF")
H5AD = Format("h5ad", "matrix", (".h5ad",))
MAPPING_FORMATS, FEATURE_FORMATS = (SAM, BAM, CRAM), (GFF3, GTF, BED)
READABLE = (
    *MAPPING_FORMATS,
    FASTQ,
    FASTA,
    PARQUET,
    TSV,
    CSV,
    *FEATURE_FORMATS,
    GFA,
    NEWICK,
    PHYLIP,
    MTX,
    HDF5,
    H5AD,
)
FORMATS = (*READABLE, BLAST, VCF)

# How files start that would otherwise pass for a table of one column.
_UNREAD = {
    rb"#NEXUS\s": "NEXUS. Save an alignment as FASTA, a tree as Newick, and distances as PHYLIP",
    rb"(CLUSTAL|MUSCLE)\b.* alignment": "a Clustal alignment. Save it as FASTA",
    rb"# STOCKHOLM 1": "a Stockholm alignment. Save it as FASTA",
    rb"#MEGA\s": "a MEGA file. Save an alignment as FASTA, and distances as CSV",
    rb"LOCUS {2,}\S+ +\d+ (bp|aa)": "a GenBank file. Save its sequences as FASTA",
}

COMPRESSIONS = {".gz": "gz", ".bgz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_TEXTS = (".txt", ".counts")  # as HTSeq's files are named, one for each sample
_HIDDEN = (".", "_temporary")  # Spark stages in the latter
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def format_by_suffix(path: Path) -> Format | None:
    suffix = _uncompressed(path).suffix.lower()
    return next((format for format in FORMATS if suffix in format.suffixes), None)


def stem(path: Path) -> str:
    """A file's name without the suffixes of its format and compression."""
    plain = _uncompressed(path)
    return plain.stem if format_by_suffix(plain) or plain.suffix == ".txt" else plain.name


def sample_names(files: list[Path]) -> list[str]:
    """For each file, the first of ever longer names that no other file would have."""
    options = [
        [
            stem(file),
            *(folder.name for folder in file.parents[:2]),
            f"{file.parent.name}/{stem(file)}",
            file.name,
            str(file),
        ]
        for file in files
    ]
    names = [option.pop(0) for option in options]
    while len(uses := Counter(names)) < len(names):
        names = [
            option.pop(0) if uses[name] > 1 and option else name
            for name, option in zip(names, options, strict=True)
        ]
    return names


def format_of(path: Path) -> Format:
    """By suffix, or else by the first bytes. Other text is taken for a delimited table."""
    if known := format_by_suffix(path):
        return known
    with opened(path) as (stream, _):
        start = stream.read(1024).removeprefix(BYTE_ORDER_MARK).lstrip()
    if not start:
        return FASTQ
    for magic, advice in _UNREAD.items():
        if re.match(magic, start, re.IGNORECASE):
            raise FormatError(f"gfdb cannot read {shown(path)}, which is {advice}.")
    return next((format for format in FORMATS if re.match(format.magic, start)), TSV)


@contextmanager
def opened(path: Path, is_loaded: bool = False) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """The decompressed bytes of a file, and the file itself. Faults in either are named."""
    from xopen import xopen  # late, as many jobs open only Parquet

    try:
        with (
            open_unnamed(path) as raw,
            xopen(raw, "rb", threads=0) as stream,
        ):
            yield bounded(stream, raw, shown(path), is_loaded), raw
    except GfdbError, MemoryError:
        raise
    except EOFError:
        raise FormatError(
            f"{shown(path)} is truncated: its compressed data stops part way. Copy it again."
        ) from None
    except Exception as error:  # each decompressor has an error class of its own
        if isinstance(error, OSError) and error.strerror:
            raise StoreError(f"cannot read {shown(path)}: {error.strerror}.") from None
        raise FormatError(f"{shown(path)} is corrupt ({error}). Copy it again.") from None


def open_unnamed(path: Path) -> io.BufferedReader:
    """A file without its name, so that xopen goes by the content."""
    if isinstance(path, S3Path):
        return io.BufferedReader(path.open())
    return os.fdopen(os.open(path, os.O_RDONLY), "rb")


def find_files(sources: Sequence[str], formats: Sequence[Format]) -> list[Path]:
    """Expand paths, globs, folders and `-`. A folder gives its one sort of file among `formats`."""
    if not sources:
        raise StoreError("no file was named.")
    found: dict[Path, Path] = {}
    for source in sources:
        for path in _matches(source):
            for file in _files_in(path, formats) if path.is_dir() else [_rereadable(path)]:
                if re.search(r"[\ud800-\udfff]", str(file)):  # it could name no sample
                    raise StoreError(f"the name {str(file)!a} is not UTF-8. Rename it.")
                found.setdefault(file.resolve(), file.absolute())
    return list(found.values())


def _matches(source: str) -> list[Path]:
    path = as_path(source)
    if isinstance(path, S3Path):
        with suppress(FileNotFoundError):
            return [path.pinned()]
    elif source == "-" or (source and os.path.lexists(path)):
        return [path]
    if source and (matches := matching(path)):
        return matches
    nearby = (str(other) for other in path.parent.glob("[!.]*"))
    raise StoreError(f"there is no file or folder {source!r}.{suggestion(source, nearby)}")


def _files_in(folder: Path, formats: Sequence[Format]) -> list[Path]:
    if own_parts(folder):
        return list(committed_parts(folder).values())
    by_format: dict[Format | None, list[Path]] = {}
    for file in _objects_in(folder) if isinstance(folder, S3Path) else _walk(folder):
        if not file.name.startswith("."):
            by_format.setdefault(format_by_suffix(file), []).append(file)
    fitting = [format for format in formats if format in by_format]
    # Sample sheets and reports lie in every run folder, so tables of any kind come second.
    fitting = [format for format in fitting if format.kind] or fitting
    if FASTQ in fitting:  # BAM files beside reads were made from them
        fitting = [format for format in fitting if format not in MAPPING_FORMATS]
    if MTX in fitting and {f.kind for f in fitting} == {"matrix"} and fitting[1:]:
        [own, *others] = by_format[MTX]
        if own.parent == folder and not others:  # as Cell Ranger's folder, which stands for it
            log.warning(f"{folder} holds several sorts of matrix; {own.name} is read.")
            return [own]
    texts = [file for file in by_format.get(None, []) if _uncompressed(file).suffix in _TEXTS]
    if not fitting and TSV in formats and texts:
        return texts
    if not fitting:
        wanted = " or ".join(format.name for format in formats)
        raise StoreError(f"{folder} holds no {wanted} files. For a database, name a table in it.")
    if len(fitting) > 1:
        sorts = (f"{f.name} ({listing((p.name for p in by_format[f]), 3)})" for f in fitting)
        first = by_format[fitting[0]][0]
        pattern = first.with_name("*" + first.name.removeprefix(stem(first)))
        raise StoreError(f"{folder} holds {' and '.join(sorts)}. Choose, as in '{pattern}'.")
    files = by_format[fitting[0]]
    if fitting[0].kind == "matrix" and files[1:]:  # as a rule, the raw and the filtered cells
        found = listing(file.relative_to(folder) for file in files)
        raise StoreError(f"{folder} holds several matrices: {found}. Name one, or use a glob.")
    return files


def _walk(folder: Path) -> Iterator[Path]:
    """Stored tables inside, such as an earlier run's output, are not the folder's own files."""
    for root, folders, names in os.walk(folder, followlinks=True):
        here = Path(root)
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(_HIDDEN)
            and not own_parts(here / name)
            and not here.resolve().is_relative_to((here / name).resolve())
        )
        yield from (here / name for name in sorted(names))


def _objects_in(folder: S3Path) -> Iterator[Path]:
    """As `_walk`, from one listing."""
    for file in sorted(folder.descendants(), key=lambda file: (file.parent, file.name)):
        is_hidden = any(name.startswith(_HIDDEN) for name in file.parts[len(folder.parts) : -1])
        if not is_hidden and not is_part(file.name):
            yield file


_pipe_names: dict[Path, str] = {}


def _rereadable(path: Path) -> Path:
    """A pipe can be read only once, and tables are read again: keep a copy."""
    is_stdin = str(path) == "-"
    if not is_stdin and (path.is_file() or not path.exists()):
        return path
    copy = Path(tempfile.mkdtemp(dir=temporary_folder())) / ("stdin" if is_stdin else path.name)
    _pipe_names[copy] = "standard input" if is_stdin else str(path)
    with copy.open("wb") as target, sys.stdin.buffer if is_stdin else path.open("rb") as pipe:
        shutil.copyfileobj(pipe, target, 1 << 20)
    return copy


@contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """For libraries that read only this machine's files: a copy of one that is in S3."""
    if not isinstance(path, S3Path):
        yield path
        return
    with staging(path) as folder:
        with path.open() as source, (folder / "copy").open("wb") as copy:
            shutil.copyfileobj(source, copy, 1 << 20)
        yield folder / "copy"


def is_piped(path: Path) -> bool:
    return path in _pipe_names


def shown(path: Path) -> str:
    """A file's name for a message."""
    return _pipe_names.get(path) or str(path).removeprefix(f"{Path.cwd()}/")


def file_size(path: Path) -> int:
    """0 for a file that cannot be read; reading it says why."""
    return path.stat().st_size if path.exists() else 0


def read_text(path: Path) -> str:
    """A whole file's text, if it and what is made of it fit in memory."""
    from gfdb.core.memory import MEGABYTE, require_memory

    whole, least = io.BytesIO(), file_size(path)
    with opened(path, is_loaded=True) as (stream, _):
        while whole.write(stream.read(MEGABYTE)):
            size = LOADED_COPIES * max(whole.tell(), least)
            require_memory(size, f"reading {shown(path)} whole", "Split it, or use Parquet.")
    data = whole.getvalue()
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FormatError(
            f"{shown(path)}, line {line}: the text is not UTF-8. Save it as UTF-8."
        ) from None

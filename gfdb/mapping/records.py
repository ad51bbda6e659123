"""From reads and their places to the rows of a mappings table."""

import itertools

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, from_text, run_starts, slices
from gfdb.core.schemas import TEXT, kinds
from gfdb.formats.mapped_reads import turned
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.mapping.places import NO_CIGAR, PLACE
from gfdb.kernels.mapping.records import clipped_cigars
from gfdb.kernels.sam_flags import (
    FIRST_MATE,
    MATE_REVERSE,
    MATE_UNMAPPED,
    PAIRED,
    REVERSE,
    SECOND_MATE,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from gfdb.mapping.pieces import Piece
from gfdb.mapping.placed import Placed
from gfdb.mapping.reference import Reference

MAPPINGS = kinds()["mappings"].schema
_MATE_FLAGS = np.array([0, PAIRED | FIRST_MATE, PAIRED | SECOND_MATE], np.int32)


def mappings_schema(reads: pa.Schema) -> pa.Schema:
    """Any further columns of the reads are kept."""
    return pa.schema([*MAPPINGS, *(field for field in reads if field.name not in MAPPINGS.names)])


def mapping_rows(piece: Piece, placed: Placed, reference: Reference) -> pa.RecordBatch:
    places = _with_unmapped(placed.places, len(piece.rows))
    rows, read = piece.rows, places["read"]
    if len(places) > len(rows):
        rows = rows.take(from_numbers(read))
    lengths, is_mapped = piece.lengths[read], places["flag"] & UNMAPPED == 0
    origins = reference.genome.starts[places["chrom"]]
    starts, stops = places["start"] - origins + 1, places["stop"] - origins

    mates = _rows_of_mates(piece, places)
    has_mate = mates >= 0
    mate_is_mapped = has_mate & is_mapped[mates]
    flags = places["flag"] | _MATE_FLAGS[rows["mate"].to_numpy() * has_mate]
    flags |= (has_mate & ~mate_is_mapped) * np.int32(MATE_UNMAPPED)
    flags |= (mate_is_mapped & (flags[mates] & REVERSE > 0)) * np.int32(MATE_REVERSE)
    spans = np.maximum(stops, stops[mates]) - np.minimum(starts, starts[mates]) + 1
    sides = 2 * starts + (flags & REVERSE > 0)  # at one start, the forward mate is the left one
    is_left = (sides < sides[mates]) | ((sides == sides[mates]) & (flags & FIRST_MATE > 0))
    is_together = is_mapped & mate_is_mapped & (places["chrom"] == places["chrom"][mates])
    # In SAM an unmapped mate lies at its partner's primary place.
    mate_places = np.where(mate_is_mapped, mates, mates[mates])
    mate_is_placed = has_mate & is_mapped[mate_places]

    columns = dict(zip(rows.schema.names, rows.columns, strict=True)) | {
        "flag": from_numbers(flags),
        "chrom": reference.names.take(from_numbers(places["chrom"], is_mapped)),
        "start": from_numbers(starts, is_mapped),
        "stop": from_numbers(stops, is_mapped),
        "strand": pa.array(["+", "-"], TEXT).take(from_numbers(flags // REVERSE & 1, is_mapped)),
        "mapq": from_numbers(places["mapq"].astype(np.int32)),
        "cigar": from_text(*clipped_cigars(places, lengths, placed.cigars), is_mapped),
        "edits": from_numbers(places["edits"].astype(np.int64), is_mapped),
        "score": from_numbers(places["score"].astype(np.int64), is_mapped),
        "mate_chrom": reference.names.take(
            from_numbers(places["chrom"][mate_places], mate_is_placed)
        ),
        "mate_start": from_numbers(starts[mate_places], mate_is_placed),
        "template_length": from_numbers(np.where(is_left, spans, -spans) * is_together),
        "tags": pa.nulls(len(rows), TEXT),
    }
    for name in "sequence", "quality":
        columns[name] = turned(columns[name], flags & REVERSE > 0, name == "sequence")
    if (flags & SUPPLEMENTARY).any():
        columns |= _of_split_reads(columns, places)
    schema = mappings_schema(rows.schema)
    return pa.record_batch([columns[name] for name in schema.names], schema)


def _with_unmapped(places: Array, reads: int) -> Array:
    """The places to report, with each read's primary one first, and one for each read without."""
    kept = np.flatnonzero(places["is_kept"])
    read = places["read"][kept]
    missing = np.flatnonzero(np.bincount(read, minlength=reads) == 0)
    unmapped = np.zeros(len(missing), PLACE)
    unmapped["read"], unmapped["flag"], unmapped["cigar"] = missing, UNMAPPED, NO_CIGAR
    ranks = np.append(2 * read + (places["flag"][kept] & SECONDARY > 0), 2 * missing)
    return np.concatenate([places.take(kept), unmapped]).take(np.argsort(ranks, kind="stable"))


def _rows_of_mates(piece: Piece, places: Array) -> Ints:
    """The row of the primary place of each row's mate; -1 if there is no mate."""
    primaries = run_starts(places["read"])
    firsts = np.flatnonzero(piece.has_mate)
    mates = np.full(len(primaries), -1)
    mates[firsts], mates[firsts + 1] = primaries[firsts + 1], primaries[firsts]
    return np.asarray(mates[places["read"]])


def _of_split_reads(columns: dict[str, pa.Array], places: Array) -> dict[str, pa.Array]:
    """Supplementary records hold only their own bases, and SA tags name a read's other parts."""
    import pyarrow.compute as pc

    is_part = places["flag"] & SUPPLEMENTARY > 0
    changed = {}
    for name in "sequence", "quality":
        data, offsets = as_text(columns[name])
        is_cut = is_part & (np.diff(offsets) > 0)  # some reads may lack qualities
        lengths = np.where(is_cut, places["read_stop"] - places["read_start"], np.diff(offsets))
        cut = slices(data, offsets[:-1] + places["read_start"] * is_cut, lengths)
        changed[name] = pc.if_else(columns[name].is_null(), columns[name], cut)
    rows = np.flatnonzero(np.isin(places["read"], places["read"][is_part]))
    rows = rows[places["flag"][rows] & SECONDARY == 0]
    fields = (columns[name].take(rows).to_pylist() for name in ("chrom", "start", "strand"))
    parts = [
        f"{chrom},{start},{strand},{_outline(place, length)},{place['mapq']},{place['edits']};"
        for chrom, start, strand, place, length in zip(
            *fields, places[rows], np.diff(as_text(columns["sequence"]).offsets)[rows], strict=True
        )
    ]
    tags: list[str | None] = [None] * len(places)
    for _, group in itertools.groupby(range(len(rows)), places["read"][rows].__getitem__):
        own = list(group)
        for at in own:
            tags[rows[at]] = "SA:Z:" + "".join(parts[other] for other in own if other != at)
    return changed | {"tags": pa.array(tags, TEXT)}


def _outline(place: np.void, length: int) -> str:
    """A CIGAR with the same spans, and one gap at most."""
    down, across = place["read_stop"] - place["read_start"], place["stop"] - place["start"]
    runs = place["read_start"], min(down, across), down - across, across - down
    sizes = zip([*runs, length - place["read_stop"]], "SMIDS", strict=True)
    return "".join(f"{size}{kind}" for size, kind in sizes if size > 0)

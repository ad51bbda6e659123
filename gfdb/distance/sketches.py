"""Sketches: each item's k-mers from sequences, reads, k-mer tables or stored sketches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.alignment.alphabets import Alphabet
from gfdb.core.columns import as_text, from_numbers, repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, excerpt, listing, log
from gfdb.core.executor import parallel_map
from gfdb.core.kmer_codes import LONGEST_K, LONGEST_SHORT_K
from gfdb.core.names import shown_names
from gfdb.core.parameters import About, Count, Seed, Within
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Batches, Sample, Table
from gfdb.core.tasks import once
from gfdb.core.workers import current_workers, on_worker, using
from gfdb.distance.items import LETTERS_JUDGED, Compared, ItemKind, Items, Letters, spread
from gfdb.distance.words import ALL, GENOME_K, NO_LIMIT, Hasher, Lowest, Words
from gfdb.index.alphabets import is_dna
from gfdb.kmer_tables.checked import check_kmers, has_kmers
from gfdb.kmer_tables.spectrum import DEEPEST_PEAK, find_peak, find_valley
from gfdb.store.samples import for_each_sample, samples_of
from gfdb.store.spread import Task, by_sample, cut_up, required_workers, shared_samples

WordLength = Annotated[
    int,
    Within(1, LONGEST_K),
    About(
        "The length of the k-mers. By default 21 for DNA and 9 for proteins or, if every item has "
        "under 100,000 letters, the shortest that such items hardly share by chance."
    ),
]
MinCount = Annotated[
    int,
    Within(1),
    About("Drop an item's rarer k-mers. By default, those that its spectrum shows to be errors."),
]
Canonical = Annotated[bool, About("Whether both strands of DNA count as one.")]

DEFAULT_SIZE = 20_000  # holds an animal's mitochondrial genome whole
SPECTRUM_SIZE = 20_000  # the k-mers by which errors are told
ERRORS_PER_KMER = 16  # room that is left for them at first: enough for 100x of short reads
LEAST_READS = 1000  # fewer sequences without qualities are not taken for reads
LEAST_SPECTRUM_K = 15  # shorter k-mers recur by chance
LEAST_SOLID_SHARE = 0.3  # of all that was read; a smaller peak is a genome's repeats
DEEP = 10  # at this depth, a k-mer that was read once is an error


class Options(NamedTuple):
    k: int | None = None
    by: str | None = None
    size: int = DEFAULT_SIZE
    min_count: int | None = None
    canonical: bool = True
    alphabet: Alphabet | None = None
    seed: int = 0


class Source(NamedTuple):
    """`read` gives at least so many of a sample's lowest k-mers, and whether it may hold reads."""

    items: Items
    hasher: Hasher
    read: Callable[[Sample, int], tuple[Words, bool]]

    @classmethod
    def of(cls, table: Table, options: Options) -> Source:
        if "sequence" in table.columns or not (has_kmers(table) or "hash" in table.columns):
            return _from_sequences(table, options)
        if options.by == "sequence":
            raise OptionError(f"{table.label} holds k-mers, whose items are samples; leave by out.")
        return _from_kmers(table, options) if has_kmers(table) else _from_sketches(table, options)

    def of_samples(self, samples: Sequence[Sample]) -> Source:
        return self._replace(items=replace(self.items, samples=list(samples)))

    def words(self, options: Options) -> Iterator[Words]:
        """Of each item in turn."""
        cuts: dict[str, int] = {}

        def sketched(sample: Sample) -> list[Words]:
            size, least = options.size, options.min_count
            wanted = max(size, SPECTRUM_SIZE) * (ERRORS_PER_KMER if self.items.are_reads else 1)
            while True:
                words, may_be_reads = self.read(sample, min(wanted, ALL))
                least = least or self._least_count(words.lowest(SPECTRUM_SIZE), may_be_reads)
                solid = words.take(words.counts >= least) if least > 1 else words
                if len(solid.hashes) >= size or len(words.hashes) < wanted:
                    cuts[sample.name] = least
                    return [solid.lowest(size)]
                wanted *= 2 * size // (len(solid.hashes) + 1) + 1

        yield from for_each_sample(sketched, self.items.samples, "sketching")
        if not options.min_count:
            self._report(cuts)

    def _least_count(self, words: Words, may_be_reads: bool) -> int:
        are_reads = self.items.are_reads
        if not (are_reads or (may_be_reads and self.hasher.k >= LEAST_SPECTRUM_K)):
            return 1
        histogram = np.bincount(words.counts.clip(max=DEEPEST_PEAK)).astype(float)
        volume = histogram * np.arange(len(histogram))
        if not (total := volume.sum()):
            return 1
        valley = find_valley(histogram)
        peak = find_peak(histogram, valley, total)
        if peak is not None and (are_reads or volume[peak].sum() >= LEAST_SOLID_SHARE * total):
            return min(valley, int(peak.mean()) // 3 + 1)
        return 2 if are_reads and volume[DEEP:].sum() > total / 2 else 1

    def _report(self, cuts: dict[str, int]) -> None:
        if cleaned := sorted(least for least in cuts.values() if least > 1):
            counts = " to ".join(map(str, dict.fromkeys([cleaned[0], cleaned[-1]])))
            log.info(f"rare k-mers of reads are taken for errors: min_count is {counts}.")
        if self.items.are_reads and (shallow := sorted(n for n in cuts if cuts[n] == 1)):
            log.warning(
                f"the reads of {shown_names(pa.array(shallow, TEXT))} are too few or too noisy to "
                "tell errors by; their distances will be too large."
            )


def _from_sequences(sequences: Table, options: Options) -> Source:
    items = Items.of(sequences, options.by)
    survey = on_worker(lambda: items.survey(options.alphabet))
    are_reads, label = items.are_reads, items.label  # `read` goes to workers without the samples
    k = options.k or (GENOME_K[survey.alphabet] if are_reads else None)
    hasher = Hasher.fitting(survey, k, options.canonical, options.seed)

    def read(sample: Sample, size: int) -> tuple[Words, bool]:
        rows, lowest = [], Lowest(size)

        def hashed(batch: pa.RecordBatch) -> Words:
            text = as_text(batch[0])
            is_telling = not options.alphabet and len(text.data) > LETTERS_JUDGED // 4
            if is_telling and _is_other(hasher.alphabet, is_dna(spread(text.data))):
                raise TableError(
                    f"{label} seems to mix DNA and protein, as in {excerpt(sample.name)}. "
                    "Keep to one, or give alphabet."
                )
            rows.append(len(batch))
            return hasher.of_text(text, size, lowest.limit)

        if hasher.k > LONGEST_SHORT_K or (size == ALL and are_reads):
            from gfdb.kmer_tables.counting import count_kmers

            counted = count_kmers(sample.table, k=hasher.k, canonical=hasher.canonical)
            return _hashed_kmers(counted.select(*counted.columns[1:]), hasher, size), False
        words = lowest.of(parallel_map(hashed, sample.table.batches(["sequence"])))
        return words, sum(rows) >= LEAST_READS

    return Source(items, hasher, read)


def _is_other(alphabet: Alphabet, seems_dna: bool | None) -> bool:
    return seems_dna is not None and seems_dna != (alphabet == "dna")


def _hashed_kmers(kmers: Table, hasher: Hasher, size: int) -> Words:
    """From a column of k-mers, and perhaps one of counts."""

    def hashed(batch: pa.RecordBatch) -> Words:
        counts = batch[1].to_numpy() if batch.num_columns > 1 else np.ones(len(batch), np.int64)
        return hasher.of_kmers(batch[0], counts)

    return Lowest(size).of(parallel_map(hashed, kmers.batches()))


def _from_kmers(kmers: Table, options: Options) -> Source:
    columns = ["kmer", *["count"] * ("count" in kmers.columns)]
    given = once(lambda: check_kmers(kmers, "sample", *columns[1:], k=options.k))
    k, canonical = on_worker(lambda: (given().k, given().canonical))
    hasher = Hasher(k, "dna", canonical, options.seed)
    _require_settings(hasher, options, kmers.label)
    samples = shared_samples(lambda: samples_of(given().rows, columns))
    items = Items.in_order(samples, False, kmers.label)
    return Source(
        items,
        hasher,
        lambda one, size: (_hashed_kmers(one.table.select(*columns), hasher, size), True),
    )


def _from_sketches(sketches: Table, options: Options) -> Source:
    columns = kinds()["sketches"].schema.names
    samples = samples_of(sketches.require("sketches", *columns).select(*columns), columns)
    hashers: dict[Hasher, str] = {}
    stored: dict[str, Words] = {}
    for name, rows in parallel_map(lambda one: (one.name, one.table.collect()), samples):
        settings = [rows[column].unique().to_pylist() for column in (*Hasher._fields, "size")]
        hashes, counts = rows["hash"].to_numpy(), rows["count"].to_numpy()
        order = hashes.argsort()
        words = Words(hashes[order], counts[order])
        if max(map(len, settings)) > 1 or (words.hashes[1:] == words.hashes[:-1]).any():
            raise TableError(f"{sketches.label} has several sketches of {excerpt(name)}. Keep one.")
        *hasher, size = (values[0] for values in settings)
        if size < 1 or hasher[0] < 1 or hasher[1] not in GENOME_K:
            raise TableError(f"{sketches.label}: {excerpt(name)} is no sketch that gfdb made.")
        hashers.setdefault(Hasher(*hasher), name)
        stored[name] = words.take(words.counts > 0).lowest(size)
    for at, setting in enumerate(Hasher._fields):
        if len(examples := {one[at]: name for one, name in hashers.items()}) > 1:
            raise TableError(
                f"{sketches.label} mixes sketches whose {setting} is "
                f"{listing(f'{value} ({name})' for value, name in examples.items())}. "
                f"Sketch the new items with the old ones' {setting}."
            )
    found = next(iter(hashers), Hasher(options.k or 1, "dna", options.canonical, options.seed))
    _require_settings(found, options, sketches.label)
    items = Items.in_order(samples, False, sketches.label)
    return Source(items, found, lambda sample, _: (stored[sample.name], False))


def _require_settings(hasher: Hasher, options: Options, label: str) -> None:
    """Counted k-mers stay as they are; an option that asks for others is refused."""
    for setting, has in hasher._asdict().items():
        if (asked := getattr(options, setting)) not in (has, getattr(Options(), setting)):
            raise OptionError(f"{label} was made with {setting} = {has}, not {asked}.")


@operation(spreads=True)
def sketch(
    sequences: Compared,
    *,
    k: WordLength | None = None,
    by: ItemKind | None = None,
    size: Count = DEFAULT_SIZE,
    min_count: MinCount | None = None,
    canonical: Canonical = True,
    alphabet: Letters | None = None,
    seed: Seed = 0,
) -> Table:
    """Keep a sample of each item's k-mers, which `sequence_distances` takes in its place.

    Sketches of the same `k`, `canonical` and `seed` can be put in one table, whatever their sizes.

    Args:
        sequences: DNA or protein sequences, reads, a k-mer table, or larger sketches.
        size: How many k-mers of each item to keep.
        seed: The seed of the hash function.

    Example:
        sketch(taxa, size=100)
    """
    options = Options(k, by, size, min_count, canonical, alphabet, seed)
    schema = kinds()["sketches"].schema

    def rows(source: Source, samples: Sequence[Sample]) -> Batches:
        for words, sample in zip(source.of_samples(samples).words(options), samples, strict=True):
            hashes, counts = words[:2] if len(words.hashes) else np.zeros((2, 1), np.int64)
            settings = source.hasher._asdict()
            settings["size"] = size if words.limit == NO_LIMIT else len(hashes)
            columns = [repeated(sample.name, len(hashes)), *map(from_numbers, (hashes, counts))]
            for field in list(schema)[len(columns) :]:
                columns.append(pa.repeat(pa.scalar(settings[field.name], field.type), len(hashes)))
            yield pa.record_batch(columns, schema)

    def divide(sample: Sample, tasks: int) -> list[Task]:
        """Workers find the lowest k-mers of each cut, and those few are merged here."""
        workers, cuts = required_workers(), cut_up(sample, tasks)[1]

        def read(_: Sample, wanted: int) -> tuple[Words, bool]:
            work = [partial(source.read, Sample(sample.name, cut, 0), wanted) for cut in cuts]
            return Lowest(wanted).of(words for words, _ in workers.map(work, "sketching")), True

        return [partial(iter, list(rows(source._replace(read=read), [sample])))]

    # Stored sketches only need cutting down, which is no work for a cluster.
    with using(None if "hash" in sequences.columns else current_workers()):
        source = Source.of(sequences, options)
        work = partial(rows, source.of_samples([]))
        return by_sample(
            schema, work, source.items.samples, divide if source.items.are_reads else None
        )

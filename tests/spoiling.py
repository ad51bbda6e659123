"""Calls of every operation and scalar with one thing wrong: a column, the rows or an option."""

import ast
import contextlib
import functools
import math
import random
import re
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from gfdb.core.catalog import catalog, scalars
from gfdb.core.parameters import LARGEST, Within
from gfdb.core.schemas import BLOB, TEXT
from gfdb.core.table import Table
from gfdb.frontends.calls import call
from gfdb.frontends.scalars import apply_scalar

MOST_ROWS = 120  # of the demo's large tables
WHOLE = [-1, 0, 1, 19_990, 20_001, 10**6, 2**31 - 1, 2**32 + 5, 2**62, 2**63 - 1, -(2**63)]
FRACTIONS = [math.nan, math.inf, -1.0, 0.0, 1e-300, 1e-30, 1e30, 1e150, 1e308]
WORDS = ["", "é☃", "\0", "N" * 300]
CIGARS = ["1M", "9999M", "9" * 20 + "M", "1M268435455D149M", "150I", "0M", "M", "150M5", "75M9Z"]
# What every choice of method gets, beside a few of the other changes.
HARSH = re.compile(r"one row|two rows|(value|distance|weight|axis_1) (all|with) [-01]|ce all ''")
HEADERS = dict.fromkeys(["north", "south"], "@SQ\tSN:chr1\tLN:20000\n")
# Tables and calls that no example has.
DERIVED = {
    "long": "count_kmers(genes, k=63)",
    "short": "count_kmers(genes, k=15, canonical=False)",
    "index": "fm_index(genes)",
    "seeds": "index_reference(genome)",
    "links": "unitig_links(graph)",
    "sketches": "sketch(taxa, size=20)",
    "wide": "wide_matrix(components)",
    "apart": "distances(points)",
    "near": "nearest_neighbors(points, neighbors=5)",
    "dendrogram": "hierarchical(points)",
    "related": "correlation(components)",
}
FURTHER_CALLS = """
    lookup_kmers(long, long); unitigs(long); shared_kmers(long); de_bruijn_graph(long)
    filter_reads_by_kmers(reads, kmers); unitigs(genes); sketch(kmers); screen(reads, genes)
    eulerian_walk(short); unitigs(short); simplify_graph(graph, links); assemble(genes)
    evaluate_assembly(genes, reference=genes); count_kmers(mappings)
    locate(index, genes, mismatches=1); locate(index, 'ACG'); count_occurrences(index, genes)
    map_reads(reads, genome, index=seeds); quantify(reads, genome, index=seeds)
    sequence_distances(sketches); sequence_distances(kmers); sequence_distances(taxa, method='k80')
    pca(wide); adjacency(related, power=2); deconvolve(counts, profiles=profiles)
    hierarchical(apart); kmedoids(apart, k=3); hdbscan(apart); dbscan(apart, radius=40)
    optics(apart); pcoa(pairs); mds(pairs); umap(apart, iterations=9); tsne(apart, iterations=9)
    nearest_neighbors(apart); cluster_quality(apart, clusters); cluster_quality(edges, clusters)
    leiden(edges); louvain(edges); spectral(near, k=3); snn_cliq(near); cut_tree(dendrogram, points)
    bootstrap(taxa, tree, replicates=2); evolve_sequences(tree, root=genome)
    parsimony_score(tree, taxa, costs=costs); align(genes, genes, matrix=scores)
    align(genes, genes, pairing=pairing); coverage(mappings, features=features)
    depth(mappings); pileup(mappings); normalize(counts, method='tpm', lengths=lengths)
"""
_CHANGES = [(a, b) for a in "ACGT" for b in "ACGT"]
_MADE_UP = {
    "costs": [{"a": a, "b": b, "cost": int(a != b)} for a, b in _CHANGES],
    "scores": [{"a": a, "b": b, "score": 2 if a == b else -3} for a, b in _CHANGES],
    "pairing": [{"query": "gene1", "target": f"gene{n}"} for n in (1, 2, 3)],
    "profiles": [{"gene": f"gene{n}", "one": n % 3, "other": n % 5} for n in range(1, 41)],
    "lengths": [{"feature": f"gene{n}", "length": 100 * n} for n in range(1, 41)],
}


class Case(NamedTuple):
    label: str
    name: str
    arguments: Callable[[], dict]

    def run(self):
        return run(self.name, self.arguments())


def run(name, arguments):
    """Every result, as Arrow. It leaves polars out, which a forked process cannot use."""
    declaration = catalog()[name].load()
    if declaration.overloads:
        options = declaration.bind([], arguments)
        names = [name for name, given in declaration.parameters.items() if given.is_positional]
        results = [apply_scalar(declaration, [options.pop(name)[0] for name in names], options)]
    else:
        tables = {k: v for k, v in arguments.items() if isinstance(v, pa.Table)}
        named = arguments | {k: Table.of(v, sam_headers=HEADERS) for k, v in tables.items()}
        with _any_checksum(tables.values()):
            results = [table.collect() for table in call(declaration, [], named).results.values()]
    for result in results:
        result.validate(full=True)
    return results


def _any_checksum(tables):
    """As if whoever changed a stored index had made its checksum fit."""
    patches = contextlib.ExitStack()
    for rows in tables:
        if "checksum" in rows.column_names and len(rows):
            for module in "gfdb.index.fm_tables", "gfdb.mapping.reference":
                forged = mock.patch(f"{module}._checksum", return_value=rows["checksum"][0].as_py())
                patches.enter_context(forged)
    return patches


@functools.cache
def table(name):
    if name in DERIVED:
        return run(*parsed(DERIVED[name]))[0]
    if name in _MADE_UP:
        return pa.Table.from_pylist(_MADE_UP[name])
    rows = pq.read_table(f"study/{name}")
    if rows.num_rows > 4000:
        rows = pa.concat_tables([rows[: MOST_ROWS // 2], rows[-MOST_ROWS // 2 :]])
    return rows.combine_chunks()


def parsed(text):
    """A call's operation, and its arguments by name."""
    tree = ast.parse(text.strip(), mode="eval").body
    declaration = catalog()[tree.func.id].load()
    nodes = dict(zip(declaration.parameters, tree.args, strict=False))
    nodes |= {keyword.arg: keyword.value for keyword in tree.keywords}

    def value(name, node):
        if isinstance(node, ast.Name):
            return table(node.id)
        is_column = declaration.overloads and declaration.parameters[name].is_positional
        plain = ast.literal_eval(node)
        return pa.table({name: [plain] * 3}) if is_column else plain

    return declaration.name, {name: value(name, node) for name, node in nodes.items()}


def calls():
    further = FURTHER_CALLS.strip().replace("\n", ";").split(";")
    return [*(entry.load().example for entry in catalog().values()), *map(str.strip, further)]


def cases(text, seed=0):
    """Every way to spoil one call."""
    name, usual = parsed(text)
    chance = random.Random(f"{text} {seed}")
    changes = [
        (f"{argument}: {label}", argument, make)
        for argument, given in usual.items()
        if isinstance(given, pa.Table)
        for label, make in _spoiled_tables(given, chance, name in scalars())
    ]
    for label, argument, make in changes:
        yield Case(label, name, lambda a=argument, make=make: usual | {a: make()})
    for option, parameter in catalog()[name].load().parameters.items():
        if isinstance(usual.get(option), pa.Table) or parameter.is_path:
            continue
        for value in _extremes(parameter):
            given = usual | {option: value}
            yield Case(f"{option}={value!r:.30}", name, given.copy)
        for choice in parameter.choices or [True, False] * (parameter.type is bool):
            given = usual | {option: choice}
            if choice != usual.get(option, parameter.default):
                harsh = [change for change in changes if HARSH.search(change[0])]
                for label, argument, make in harsh + chance.sample(changes, min(len(changes), 5)):
                    spoiled = lambda given=given, a=argument, make=make: given | {a: make()}  # noqa: E731
                    yield Case(f"{option}={choice!r}, {label}", name, spoiled)


def _extremes(parameter):
    if parameter.choices:
        return []
    bounds = next((mark for mark in parameter.marks if isinstance(mark, Within)), None)
    # A high limit that is stated may take long to reach.
    ends = [bounds.low, *[bounds.high] * (bounds.high <= 200)] if bounds else [-1, 0, -(2**70)]
    values = {
        int: [*ends, 2**31, LARGEST, 2**70],
        float: [*ends, 1e-300, 1e18, math.inf, math.nan],
        str: ["", "é☃\0(", "\ud800"],
    }.get(parameter.type, [])
    return [*values, []] if values and parameter.is_repeated else values


def _spoiled_tables(rows, chance, keep_shape):
    count = rows.num_rows
    if not keep_shape:
        yield "one row", lambda: rows[:1]
        yield "two rows", lambda: rows[:2]
        yield "no rows", lambda: rows[:0]
        yield "the first row missing", lambda: rows[1:]
        yield "every other row", lambda: rows.take(list(range(0, count, 2)))
        yield "every row twice", lambda: pa.concat_tables([rows, rows])
    for at, name in enumerate(rows.column_names):
        if not keep_shape:
            yield f"{name} missing", lambda name=name: rows.drop_columns(name)
        column = rows[name].combine_chunks()
        for label, make in _spoiled_columns(name, column, chance.randrange(count)):
            yield f"{name} {label}", lambda a=at, n=name, m=make: rows.set_column(a, n, m())


def _spoiled_columns(name, column, row):
    """In a tree, these make cycles, forests and dangling parents; in mappings, stray positions."""
    values, type, count = column.to_pylist(), column.type, len(column)
    usual = next((value for value in values[row:] + values if value is not None), None)

    def of(spoiled, type=type):
        return lambda: pa.array(spoiled, type)

    yield "all NULL", of([None] * count)
    yield "of no type", of([None] * count, pa.null())
    yield "constant", of([usual] * count)
    yield "reversed", of(values[::-1])
    yield "rotated", of(values[1:] + values[:1])
    others = {"flags": True, "lists": [1], "text": "x", "bytes": b"\xff", "fractions": 0.5}
    for label, value in others.items():
        yield f"as {label}", of([value] * count, None)
    yield "as numbers", of(range(count), pa.int64())
    yield "as unsigned", of([2**64 - 1] * count, pa.uint64())
    strays = _strays(name, type, usual)
    for stray in [None, values[-1] if row == 0 else values[0], *strays]:
        yield f"with {stray!r:.30}", of([*values[:row], stray, *values[row + 1 :]])
    for stray in strays if count > 1 else []:
        yield f"all {stray!r:.30}", of([stray] * count)


def _strays(name, type, usual):
    if pa.types.is_integer(type):
        near = [usual - 1, usual + 1, 4 * usual] if usual else []
        limit = 2 ** (type.bit_width - 1)
        return list(dict.fromkeys(max(-limit, min(value, limit - 1)) for value in near + WHOLE))
    if pa.types.is_floating(type):
        return FRACTIONS
    if usual and type in (BLOB, pa.binary()):
        alike = [b"\xff" * len(usual), bytes(len(usual)), usual[::-1], usual[8:] + usual[:8]]
        return [b"", usual[:-1], usual + b"\1", *alike]
    if usual and type in (TEXT, pa.string()):
        alike = ["é" + usual[2:], usual[::-1], usual[1:] + usual[0], "$" + usual[1:]]
        own = CIGARS if name == "cigar" else alike * (len(usual) > 20)
        return [*WORDS, usual[:1], *own]
    return []

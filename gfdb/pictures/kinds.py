"""Which pictures there are, and which columns choose each."""

import importlib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import pyarrow as pa

from gfdb.core.edge_columns import is_edges
from gfdb.core.errors import OptionError, TableError, listing, suggestion
from gfdb.core.table import Table


class Kind(NamedTuple):
    """It is drawn by the function of its name, whose keywords are the options that it takes."""

    name: str
    module: str
    about: str

    @property
    def draw(self) -> Callable[..., None]:
        module = importlib.import_module(f"{__package__}.{self.module}")
        function: Callable[..., None] = getattr(module, self.name)
        return function

    @property
    def options(self) -> list[str]:
        return list(inspect.signature(self.draw).parameters)[2:]


KINDS = {
    kind.name: kind
    for kind in [
        Kind("quality", "sequences", "Quality by position"),
        Kind("lengths", "sequences", "Lengths"),
        Kind("spectrum", "sequences", "k-mer spectrum"),
        Kind("choose_k", "sequences", "The evidence for each k"),
        Kind("inserts", "sequences", "Insert sizes"),
        Kind("contigs", "sequences", "Cumulative length, longest first"),
        Kind("depth", "tracks", "Depth along the reference"),
        Kind("variants", "tracks", "Variants along the reference"),
        Kind("dots", "dot_plots", "Dot plot"),
        Kind("graph", "assembly_graphs", "Assembly graph"),
        Kind("tree", "trees", "Tree"),
        Kind("dendrogram", "trees", "Upright tree, with each merger at its height"),
        Kind("heatmap", "heatmaps", "Heatmap of the features that vary most"),
        Kind("distances", "heatmaps", "Heatmap of all pairs"),
        Kind("traits", "heatmaps", "Modules against traits"),
        Kind("embedding", "embeddings", "Items on two axes"),
        Kind("cube", "embeddings", "Items on three axes"),
        Kind("pairs", "embeddings", "Items on each pair of axes"),
        Kind("scree", "embeddings", "Variance that each axis explains"),
        Kind("loadings", "embeddings", "Features that weigh most on each axis"),
        Kind("volcano", "scores", "Each feature's effect and significance"),
        Kind("elbow", "scores", "Scores for each number of clusters"),
        Kind("silhouette", "scores", "Each item's silhouette"),
        Kind("clusters", "scores", "Sizes of the clusters"),
        Kind("samples", "scores", "Each sample's figures, side by side"),
        Kind("network", "networks", "Network"),
        Kind("degrees", "networks", "Degree distribution"),
        Kind("scale_free", "networks", "Scale-free fit of each power"),
    ]
}

_OF_MATRICES = "heatmap embedding cube pairs scree loadings volcano distances dendrogram elbow "
_OF_MATRICES += "silhouette scale_free traits"
# What a table holds, the columns that show it, and its pictures, the usual one first.
# The first row that fits counts, so a join such as an embedding with clusters comes early.
SUBJECTS = [
    ("mappings", "flag chrom start", "depth inserts quality lengths"),
    ("reads", "sequence quality", "quality lengths"),
    ("unitigs", "name sequence k", "graph contigs lengths dots"),
    ("sequences", "sequence", "contigs lengths dots choose_k"),
    ("qualities", "position mean p25 median p75", "quality"),
    ("kmers", "kmer count", "spectrum"),
    ("kmers", "stranded_kmer count", "spectrum"),
    ("spectrum", "count kmers", "spectrum"),
    ("evidence", "k repeated_words cumulative_entropy", "choose_k"),
    ("inserts", "insert_size pairs", "inserts"),
    ("variants", "chrom position ref alt", "variants"),
    ("depth", "chrom position depth", "depth"),
    ("pileup", "chrom position A C G T", "depth"),
    ("coverage", "chrom start stop mean_depth", "depth"),
    ("alignments", "query query_start query_stop target target_start target_stop", "dots"),
    ("tree", "node parent", "tree dendrogram"),
    ("loadings", "feature axis_1", "loadings"),
    ("embedding", "item axis_1 axis_2", "embedding cube pairs dendrogram elbow silhouette heatmap"),
    ("variance", "axis explained", "scree"),
    ("tests", "feature effect p_value", "volcano"),
    ("scores", "k inertia silhouette", "elbow"),
    ("silhouettes", "item cluster silhouette", "silhouette clusters"),
    ("clusters", "item cluster", "clusters"),
    ("traits", "module trait correlation", "traits"),
    ("powers", "power fit mean_connectivity", "scale_free"),
    ("degrees", "degree fraction at_least", "degrees"),
    ("edges", "a b weight", "network degrees"),
    ("distances", "a b distance", "distances dendrogram embedding cube pairs elbow silhouette"),
    ("correlations", "a b correlation", "distances network"),
    ("matrix", "sample feature value", _OF_MATRICES),
    ("figures", "sample n50", "samples"),
    ("figures", "sample mapped_fraction", "samples"),
    ("figures", "sample genome_size", "samples"),
    ("figures", "sample aligned_fraction misjoins", "samples"),
    ("figures", "sample total detected", "samples"),
    ("points", "x y", "embedding"),
]


class Subject(NamedTuple):
    name: str
    kinds: list[str]


def subject_of(table: Table) -> Subject:
    """It has no kinds if the table has no picture."""
    for name, columns, kinds in SUBJECTS:
        if set(columns.split()) <= set(table.columns):
            return Subject(name, kinds.split())
    if is_edges(table):
        return Subject("edges", ["network", "degrees"])
    numbers = [pa.types.is_integer(t) or pa.types.is_floating(t) for t in table.schema.types]
    if len(numbers) > 2 and all(numbers[1:]):
        return Subject("wide", [*_OF_MATRICES.split(), *["samples"] * ("sample" in table.columns)])
    return Subject("table", [])


def choose(
    tables: Mapping[str, Table], kind: str | None, options: Collection[str]
) -> tuple[Kind, Table]:
    """The first picture of an operation's results that is of this kind, and takes the options."""
    first = next(iter(tables.values()))
    # A summary, which holds only numbers, would pass for a wide matrix.
    ordered = sorted(tables.values(), key=lambda table: subject_of(table).name == "wide")
    fitting = [(KINDS[name], table) for table in ordered for name in subject_of(table).kinds]
    if not fitting:
        raise TableError(
            f"{first.label} has no picture: its columns are {listing(first.columns, 12)}. "
            "gfdb plot --help lists the pictures."
        )
    if kind is not None:
        names = list(dict.fromkeys(one.name for one, _ in fitting))
        wanted = kind.lower().replace("-", "_")
        if wanted not in names:
            raise OptionError(
                f"kind must be one that fits {first.label}: {', '.join(names)}; not {kind!r}."
                + suggestion(wanted, names)
            )
        # A result that the picture is the usual one of needs nothing worked out.
        fitting = [(one, table) for one, table in fitting if one.name == wanted]
        fitting.sort(key=lambda pair: subject_of(pair[1]).kinds.index(wanted))
    for one, table in fitting:
        if set(options) <= set(one.options):
            return one, table
    one = fitting[0][0]
    unused = sorted(set(options) - set(one.options))
    raise OptionError(f"the picture {one.name} has no use for {listing(unused)}.")

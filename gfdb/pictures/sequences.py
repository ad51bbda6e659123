"""Pictures of reads, k-mers and contigs: a line for each sample."""

import math
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from gfdb.core.names import coded
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.pictures import style
from gfdb.pictures.marks import line_styles
from gfdb.pictures.rows import Rows, sample_sql

MOST_POSITIONS, MOST_BINS = 400, 100
SHOWN_INSERTS = 0.995  # the few beyond would flatten the rest
SHOWN_KMERS = 0.98  # of all that were read
LONGEST_LINEAR = 500  # a spectrum that reaches further gets a log scale


def quality(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    if "median" not in table.columns:
        from gfdb.sequence.statistics import quality_by_position

        table = quality_by_position(_reads(table))
    rows = Rows(table, *table.columns)
    samples, mates = rows.groups("sample"), rows.groups("mate")
    is_alone = len(samples) == 1 and labels is None
    grid = style.panels(figure, len(mates), size=(3.6, 3.4), sharey=True)
    styles = {} if is_alone else line_styles(figure, list(samples), labels, label)
    positions, mate_of = rows.complete("position"), np.array(rows.text("mate").to_pylist())
    width = math.ceil(positions.max(initial=1) / MOST_POSITIONS)
    weights = rows["reads"] if "reads" in rows else np.ones(len(rows))
    wanted = ["position", "mean", *["p10", "p25", "median", "p75", "p90"] * is_alone]
    columns = {name: rows[name] for name in wanted if name in rows}
    for axes, mate in zip(grid, mates, strict=True):
        for sample, own in samples.items():
            own = own[mate_of[own] == mate]
            bins = np.unique((positions[own] - 1) // width, return_inverse=True)[1]
            means = {name: _means(bins, one[own], weights[own]) for name, one in columns.items()}
            x = means["position"]
            if not is_alone:
                axes.plot(x, means["mean"], **styles[sample])
                continue
            for low, high, alpha in ("p10", "p90", 0.15), ("p25", "p75", 0.3):
                if low in means and high in means:
                    band = f"{low[1:]}% to {high[1:]}%"
                    axes.fill_between(x, means[low], means[high], alpha=alpha, lw=0, label=band)
                    axes.collections[-1].set_facecolor(style.BLUE)
            axes.plot(x, means["median"], color=style.BLUE, label="median")
            axes.plot(x, means["mean"], color=style.RED, linestyle="--", label="mean")
        axes.set_title(f"Mate {mate}" if mate not in ("", "0") else "")
        axes.set_xlabel("Position in the read" + f" (means of {width:,} bases)" * (width > 1))
        style.whole_numbers(axes.xaxis)
    grid[0].set_ylabel("Phred quality" if is_alone else "Mean Phred quality")
    grid[0].set_ylim(0, 1.08 * grid[0].get_ylim()[1])
    if is_alone:
        handles, names = grid[0].get_legend_handles_labels()
        style.legend(figure, dict(zip(names, handles, strict=True)), next(iter(samples)))


def _reads(table: Table) -> Table:
    from gfdb.formats.mapped_reads import as_reads

    return as_reads(table) if "flag" in table.columns else table


def _means(bins: Ints, values: Floats, weights: Floats) -> Floats:
    means: Floats = np.bincount(bins, values * weights) / np.bincount(bins, weights)
    return means


def _lengths(table: Table) -> Rows:
    table = table.select(*{"sample", "sequence"} & {*table.columns})
    return Rows.selected(
        f"SELECT {sample_sql(table)}, strlen(sequence) AS length, count(*) AS count "
        "FROM given WHERE sequence IS NOT NULL GROUP BY ALL",
        table,
    )


def lengths(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    rows = _lengths(_reads(table))
    counted = "Reads" if "quality" in table.columns else "Sequences"
    _histograms(figure, rows, rows["length"], rows["count"], labels, label, "Length", counted)


def inserts(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    if "insert_size" not in table.columns:
        from gfdb.mapping_tables.statistics import insert_sizes

        table = replace(insert_sizes(table), label=f"insert_sizes of {table.label}")
    rows = Rows(table, "sample", "insert_size", "pairs")
    sizes, pairs = rows.complete("insert_size"), rows.complete("pairs")
    bulk, most = np.quantile(sizes, [0.75, SHOWN_INSERTS], weights=pairs, method="inverted_cdf")
    is_far = sizes > (longest := min(1.25 * most, 5 * bulk))
    if is_far.any():
        far = pairs[is_far].sum()
        style.note(
            figure, f"Not shown: {far:,.0f} of {pairs.sum():,.0f} pairs over {longest:,.0f}."
        )
    sizes = np.where(is_far, np.nan, sizes)
    _histograms(figure, rows, sizes, pairs, labels, label, "Insert size", "Pairs")


def _histograms(
    figure: Figure,
    rows: Rows,
    values: Floats,
    counts: Floats,
    labels: Table | None,
    label: str | None,
    measured: str,
    counted: str,
) -> None:
    low, high = np.nanmin(values), np.nanmax(values)
    samples = rows.groups("sample")
    bins = np.clip(2 * np.sqrt(np.nansum(counts) / len(samples)), 10, MOST_BINS)
    width = math.ceil((high - low + 1) / bins)
    edges = np.arange(low - width - 0.5, high + 2 * width, width)
    axes = figure.subplots()
    for sample, how in line_styles(figure, list(samples), labels, label).items():
        own = samples[sample][~np.isnan(values[samples[sample]])]
        heights = np.histogram(values[own], edges, weights=counts[own])[0]
        axes.plot(edges[:-1] + width / 2, heights, drawstyle="steps-mid", **how)
    axes.set_xlabel(f"{measured} (bases)")
    axes.set_ylabel(counted + f" per {width:,} bases" * (width > 1))
    axes.set_xlim(max(low - 5 * width, -0.5), high + 5 * width)
    axes.set_ylim(0)
    style.whole_numbers(axes.xaxis, axes.yaxis)


def contigs(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    rows, axes = _lengths(table), figure.subplots()
    samples, sizes, counts = rows.groups("sample", "length"), rows["length"], rows["count"]
    for sample, how in line_styles(figure, list(samples), labels, label).items():
        own = samples[sample][::-1]
        ranks, totals = (np.r_[0, np.cumsum(one[own])] for one in (counts, sizes * counts))
        axes.plot(ranks, totals, marker="o", markersize=4, markevery=[-1], **how)
    axes.set(xlabel="Sequences, longest first", ylabel="Cumulative length (bases)")
    axes.set(xlim=(0, None), ylim=(0, None))
    style.whole_numbers(axes.xaxis, axes.yaxis)


def spectrum(
    figure: Figure, table: Table, *, labels: Table | None = None, label: str | None = None
) -> None:
    if "kmers" not in table.columns:
        from gfdb.kmer_tables.spectrum import kmer_spectrum

        table = replace(kmer_spectrum(table), label=table.label)
    rows, axes = Rows(table, "sample", "k", "count", "kmers"), figure.subplots()
    samples = rows.groups("sample", "count")
    counts, kmers = rows.complete("count"), rows.complete("kmers")
    ks, lengths = coded(rows.text("k"))
    for sample, how in line_styles(figure, list(samples), labels, label).items():
        for k in np.unique(lengths[samples[sample]]).tolist():
            own = samples[sample][lengths[samples[sample]] == k]
            gaps = np.flatnonzero(np.diff(counts[own]) > 1) + 1  # no k-mer has the counts between
            x, y = (np.insert(one[own], gaps, np.nan) for one in (counts, kmers))
            [line] = axes.plot(x, y, marker=".", markersize=2.5, **how)
            line.set_rasterized(len(rows) > style.MOST_VECTORS)
            if len(own) < len(samples[sample]):
                axes.annotate(f" k = {ks[k]}", (x[0], y[0]), size=7, in_layout=False)
    reach = np.quantile(counts, SHOWN_KMERS, weights=counts * kmers + 1, method="inverted_cdf")
    axes.set_yscale("log")
    if reach > LONGEST_LINEAR:
        axes.set_xscale("log")
        style.log_ticks(axes.xaxis)
    else:
        axes.set_xlim(0, 1.5 * reach + 1)
        style.whole_numbers(axes.xaxis)
    style.log_ticks(axes.yaxis)
    k = ks[0].as_py() if len(ks) == 1 else ""
    axes.set(xlabel="Times seen", ylabel=f"Distinct {k or 'k'}-mers")


def choose_k(figure: Figure, table: Table) -> None:
    if "repeated_words" not in table.columns:
        from gfdb.distance import word_lengths

        table = word_lengths.choose_k(table)
    rows = Rows(table, "item", "k", "repeated_words", "cumulative_entropy", "chosen")
    items, k = rows.groups("item", "k"), rows["k"]
    titles = {
        "repeated_words": "k-mers that recur",
        "cumulative_entropy": "Cumulative relative entropy (bits)",
    }
    grid = style.panels(figure, 2, size=(3.6, 3.4))
    styles = line_styles(figure, list(items), what="item")
    for axes, (column, title) in zip(grid, titles.items(), strict=True):
        values = rows[column]
        for item, own in items.items():
            axes.plot(k[own], values[own], **styles[item])
        axes.set(xlabel="k", ylabel=title)
        style.whole_numbers(axes.xaxis)
        for chosen in np.unique(k[rows["chosen"] == 1]) if "chosen" in rows else ():
            line = axes.axvline(chosen, color=style.INK, linestyle="--", linewidth=0.8)
            axes.legend([line], [f"chosen: {chosen:.0f}"], loc="upper right")
    style.whole_numbers(grid[0].yaxis)

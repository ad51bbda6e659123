"""Awkward names stay text in every export, or are refused where a format cannot hold them."""

import csv
import itertools
import os
import pickle
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pysam
import pytest

import gfdb
from gfdb.core.engine import quote_name
from gfdb.formats.inputs import open_paths

PLAIN = ["it's", 'a"b', '"q"', "a/b", "a\\b", "b\\", "..", "../up", "/root", "~", "a*?[b]", "{x}"]
PLAIN += ["<b>&amp;", "[red]x", "%41", "a,b;c", "x');--", "#x", ">x", "-x", "+1+1", "'=1", "é→"]
ODD = ["=1+1", "@SUM(1)", ".", "*", "NA", "track", "-5", "x" * 300]
ODD += ["a b", "a\tb", "a\nb", "a\rb", "a\0b", "\x1b[2J", "a\u2028b", "a\xa0b"]
NAMES = PLAIN + ODD
BREAKS = {"a\tb", "a\nb", "a\rb"}


def reads(names):
    return {"name": names, "sequence": ["AC"] * len(names), "quality": ["II"] * len(names)}


def in_column(column):
    return lambda names: reads(["r"] * len(names)) | {column: names}


def features(column):
    usual = {"chrom": "c", "start": 1, "stop": 2, "type": "gene", "name": "n"}
    return lambda names: {key: [value] * len(names) for key, value in usual.items()} | {column: names}


def tree(names):
    count = len(names)
    return {"node": range(1, count + 2), "parent": [None] + [1] * count, "name": [None, *names]}


def distances(names):
    a, b = zip(*itertools.combinations([*names, "other"], 2), strict=True)
    return {"a": a, "b": b, "distance": [1.5] * len(a)}


def matrix(column):
    usual = {"sample": "s", "feature": "f", "value": -1.5}
    return lambda names: {key: [value] * len(names) for key, value in usual.items()} | {column: names}


# A file, its table, the columns that give the names back, and the names that it cannot hold.
EXPORTS = [
    ("x.parquet", reads, "name", set()),
    ("x.csv", reads, "name", set()),
    ("x.tsv", reads, "name", set()),
    ("x.fq", reads, "name", set()),
    ("x.fa", reads, "name", set()),
    ("x.sam", reads, "name", set()),
    ("x.bam", reads, "name", set()),
    ("x.sam", in_column("lane"), "lane", set()),
    ("x.gff3", features("name"), "name", set()),
    ("x.gff3", features("chrom"), "chrom", set()),
    ("x.gtf", features("name"), "name", set()),
    ("x.gtf", features("chrom"), "chrom", set()),
    ("x.bed", features("name"), "name", set()),
    ("x.bed", features("chrom"), "chrom", set()),
    ("x.gfa", reads, "name", set()),
    ("x.nwk", tree, "name", set()),
    ("x.phy", distances, "a b", set()),
    ("x.mtx", matrix("sample"), "sample", set()),
    ("x.mtx", matrix("feature"), "feature", set()),
    ("x.h5ad", matrix("sample"), "sample", set()),
]

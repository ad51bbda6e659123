"""Every operation and scalar function, found by its decorator.

The sources are searched as text, so that listing the names imports no heavy library.
"""

import functools
import importlib
import re
from typing import NamedTuple

from gfdb.core.declaration import Declaration
from gfdb.core.resources import PACKAGE

_DECLARATION = re.compile(r'\n@(operation|scalar)\b.*?\ndef (\w+)\(.*?"""([^\n]+?)\.\n', re.DOTALL)
# The subpackages that declare things, and their titles in the help and the reference.
FIELDS = {
    "formats": "Files",
    "sequence": "Reads and sequences",
    "kmer_tables": "k-mers",
    "index": "Text indexes",
    "alignment": "Alignment and search",
    "mapping": "Mapping",
    "mapping_tables": "Tables from mappings",
    "assembly": "Assembly",
    "distance": "Distances",
    "phylogeny": "Trees",
    "expression": "Expression",
    "ordination": "Ordination",
    "clustering": "Clustering",
    "network": "Networks",
    "coexpression": "Co-expression",
    "simulate": "Simulation",
}


class Entry(NamedTuple):
    name: str
    is_scalar: bool
    module: str
    summary: str

    @property
    def field(self) -> str:
        return self.module.split(".")[1]

    def load(self) -> Declaration:
        function = getattr(importlib.import_module(self.module), self.name)
        declaration: Declaration = function.declaration
        return declaration


@functools.cache
def catalog() -> dict[str, Entry]:
    entries = {}
    for source in sorted(PACKAGE.glob("*/*.py")):
        if source.parent.name in FIELDS:
            module = f"gfdb.{source.parent.name}.{source.stem}"
            for kind, name, summary in _DECLARATION.findall(source.read_text(encoding="utf-8")):
                entries[name] = Entry(name, kind == "scalar", module, summary)
    return entries


def operations() -> dict[str, Entry]:
    return {name: entry for name, entry in catalog().items() if not entry.is_scalar}


def scalars() -> dict[str, Entry]:
    return {name: entry for name, entry in catalog().items() if entry.is_scalar}

"""gfdb: functional genomics in which everything is a table.

Names load on first use, so that importing gfdb costs nothing. `__init__.pyi` lists them.
"""

import importlib
from typing import Any

from gfdb.core import errors
from gfdb.core.catalog import catalog
from gfdb.core.version import __version__ as __version__

_MODULES = {
    **dict.fromkeys(["convert", "to_anndata"], "gfdb.frontends.python"),
    **dict.fromkeys(["plot", "report"], "gfdb.frontends.pictures"),
    **dict.fromkeys(["Database", "connect", "sql"], "gfdb.frontends.database"),
    **dict.fromkeys([name for name in vars(errors) if name.endswith("Error")], errors.__name__),
}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted([*_MODULES, *catalog()])
    if name in _MODULES:
        value = getattr(importlib.import_module(_MODULES[name]), name)
    elif name in catalog():
        python = importlib.import_module("gfdb.frontends.python")
        value = python.python_function(catalog()[name].load())
    else:
        hint = errors.suggestion(name, __getattr__("__all__"))
        raise AttributeError(f"gfdb has no {name}.{hint}")
    return globals().setdefault(name, value)


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]

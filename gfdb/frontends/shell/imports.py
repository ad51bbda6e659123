"""Spares a command the imports that libraries make in vain, which take longer than a small job."""

import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader

PUT_OFF = "numpy.f2py", "numpy.testing"  # scipy copies all of numpy's names


class WithoutUnusedImports:
    """A finder for `sys.meta_path`.

    pyarrow and DuckDB look for pandas, which only anndata needs. numba looks for scipy's BLAS,
    which no kernel calls. What is `PUT_OFF` is loaded on its first use.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe()))
        is_idle = name == "pandas" and "anndata" not in sys.modules
        if is_idle or (name == "scipy.linalg" and "_check_blas" in callers):
            raise ModuleNotFoundError(name=name)
        if name in PUT_OFF and (spec := PathFinder.find_spec(name, path)) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            return spec
        return None

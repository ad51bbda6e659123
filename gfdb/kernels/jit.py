"""How kernels are compiled, and where the compiled code is kept."""

import atexit
import functools
import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching, codegen, compiler, event
from numba.core.runtime import rtsys
from numba.extending import intrinsic as numba_intrinsic

_KERNELS = Path(__file__).parent
_IMPORT = re.compile(r"^from gfdb\.kernels\.([\w.]+) import", re.MULTILINE)


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Keeps a kernel under its fingerprint, so that installs with the same source share it."""

    def get_cache_path(self) -> str:
        return str(_cache_root() / _fingerprint(Path(self._py_file)))

    @classmethod
    def from_function(cls, function: Callable[..., Any], source: str) -> _Locator:
        return cls(function, source)


class _Results(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _QuickCache(caching.FunctionCache):  # type: ignore[misc]
    """Loads a kernel without numba's first setting up its whole compiler, which takes 0.2 s."""

    _impl_class = _Results

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


class _StepLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A step becomes machine code within each kernel that calls it, so it needs none of its own."""

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # makes the copy that kernels take
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_specific()


class _StepCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an entry point on its first call. It runs without the GIL, and is cached."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a step of a kernel. It counts no references, so it cannot make or return arrays."""
    return cast(Function, _step(function, forceinline=True))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline`, for a step so long that copies of it would only slow the compiler."""
    return cast(Function, _step(function, forceinline=False))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function that emits LLVM instructions; literal arguments stay literal."""
    return cast(Callable[..., Any], numba_intrinsic(prefer_literal=True)(definition))


def _step(function: Callable[..., Any], forceinline: bool) -> Any:
    return numba.njit(
        error_model="numpy",
        forceinline=forceinline,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
        pipeline_class=_StepCompiler,
    )(function)


@functools.cache
def _fingerprint(source: Path) -> str:
    """Hash a file and every kernel file that it imports: numba checks only the first."""
    text = source.read_text(encoding="utf-8")
    imported = (_KERNELS / f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(text))
    settings = f"{numba.__version__} {bool(numba.config.BOUNDSCHECK)}"
    parts = [text, settings, *map(_fingerprint, imported)]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


@functools.cache
def _cache_root() -> Path:
    try:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        root = Path(numba.config.CACHE_DIR or home) / "gfdb"
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError, RuntimeError:
        root = Path(tempfile.mkdtemp(prefix="gfdb-kernels-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains, once, why a first run pauses."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].__module__.startswith("gfdb."):
            self.said = True
            logging.getLogger("gfdb").info("compiling kernels for this machine (only once)")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())

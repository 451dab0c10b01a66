"""How kernels are compiled and cached."""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from platformdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = "samefold.native"
_CACHE = Path(numba.config.CACHE_DIR or user_cache_dir("samefold"), "kernels")


int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Widens a value in a kernel, so that a callee is not compiled again for a literal or a short."""


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing: callers pass results and scratch space in.

    It runs without the GIL, and without Numba's reference counts, whose atomic updates on
    shared arrays would make threads wait for each other.
    """
    return _compiled(function, fastmath=False)


def inner_kernel(function: Function) -> Function:
    """A `kernel` that only kernels call. Having no entry from Python, it compiles sooner."""
    return _compiled(function, fastmath=False, no_cpython_wrapper=True)


def spliced(function: Function) -> Function:
    """A large `kernel` that is pasted into its callers. Linked in, it would be optimised twice."""
    return _compiled(function, inline="always")


def vector_kernel(function: Function) -> Function:
    """A `kernel` whose sums may be regrouped, so that they use vector instructions."""
    return _compiled(function, fastmath={"reassoc", "contract", "arcp", "nsz"})


def allocating_kernel(function: Function) -> Function:
    """A `kernel` with reference counts, which arrays made inside it and NumPy generators need."""
    return _compiled(function, _nrt=True)


def inline(function: Function) -> Function:
    """A small helper for kernels, merged into each caller's loop."""
    return _compiled(function, fastmath={"contract"}, forceinline=True, no_cpython_wrapper=True)


def _compiled(function: Function, **options: Any) -> Function:
    # Numba notices edits to a kernel's own file only, so the folder names its callees too.
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE / _source_stamp(function.__module__))
    try:
        compile_ = numba.njit(
            cache=_can_cache(),
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            **{"_nrt": False, **options},
        )
        return cast(Function, compile_(function))
    finally:
        numba.config.CACHE_DIR = configured


@cache
def _can_cache() -> bool:
    """Where nothing can be written, Numba would raise on import. Each process compiles instead."""
    try:
        _CACHE.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=_CACHE).close()
    except OSError:
        return False
    return True


@cache
def _source_stamp(module_name: str) -> str:
    """A hash of a module's source and of the native modules that it takes names from."""
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    sources = {
        str(getattr(value, "__module__", ""))
        for value in vars(module).values()
        if not isinstance(value, type) or issubclass(value, tuple)
    }
    for name in sorted(sources - {module_name}):
        if name.startswith(_PACKAGE):
            digest.update(_source_stamp(name).encode())
    return digest.hexdigest()[:16]


class _CompilationNotice(event.Listener):
    """Logs one line the first time that a kernel is not found in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(_PACKAGE):
            self.said = True
            remedy = f"Cannot write to {_CACHE}; set NUMBA_CACHE_DIR to keep them."
            ending = "They are kept for later runs." if _can_cache() else remedy
            # Python shows a warning even where no logging is set up.
            logging.getLogger(_PACKAGE).warning("Compiling kernels for this machine. %s", ending)

    def on_end(self, ended: Any) -> None:
        """Nothing follows a compilation."""


event.register("numba:compile", _CompilationNotice())

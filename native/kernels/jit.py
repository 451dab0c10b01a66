"""The decorators that compile kernels with Numba, and the cache that keeps the results on disk.

Beyond what Numba's cache does, a kernel is compiled again when a native module that it calls into
changes, or when one of its cached files is damaged. With nowhere to write, nothing is cached.
"""

import hashlib
import logging
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import overload
from platformdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = "samefold.native"
_CACHE = Path(numba.config.CACHE_DIR or user_cache_dir("samefold"), "kernels")


int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Casts an argument in a kernel. A literal or a narrower integer would compile the callee again."""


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
    """A large `kernel` that Numba inlines. Compiled separately, it would be optimised twice."""
    return _compiled(function, inline="always")


def vector_kernel(function: Function) -> Function:
    """A `kernel` whose sums may be regrouped, so that they use vector instructions.

    It is merged into the kernels that call it. Otherwise each caller would hold a copy that rounds
    in its own way, and which copy runs would depend on what was loaded from the cache.
    """
    return _compiled(function, fastmath={"reassoc", "contract", "arcp", "nsz"}, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    """A `kernel` with reference counts, which arrays made inside it and NumPy generators need."""
    return _compiled(function, _nrt=True)


def inline(function: Function) -> Function:
    """A small helper for kernels, merged into each caller's loop."""
    return _compiled(function, fastmath={"contract"}, forceinline=True, no_cpython_wrapper=True)


def in_kernels(function: Callable[..., Any]) -> Any:
    """Decorates what chooses, from its arguments' Numba types, the `inner_kernel` behind a call."""
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    return overload(function, options | {"no_cpython_wrapper": True}, strict=False)


def _compiled(function: Function, **options: Any) -> Function:
    # Numba notices edits only to the file that defines a kernel. So the cache folder is named by a
    # hash that also covers the modules of the functions that it may call.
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
        dispatcher = compile_(function)
    finally:
        numba.config.CACHE_DIR = configured
    if _can_cache() and not numba.config.DISABLE_JIT:
        _verify_cache_of(dispatcher)
    return cast(Function, dispatcher)


def _verify_cache_of(dispatcher: Any) -> None:
    """Have a kernel compiled again if one of its cached files is damaged.

    Numba trusts its files: a truncated one raises on every run, and altered machine code would
    be run. So each gets a checksum, its *seal*, which is checked just before the kernel is loaded.
    """
    load_or_compile = dispatcher.compile

    def cached_files() -> list[Path]:
        return list(Path(dispatcher.stats.cache_path).glob(f"*.{dispatcher.__name__}-*.nb[ic]"))

    def verified_compile(signature: Any) -> Any:
        # Other processes share the folder, so a file may vanish at any time.
        if not all(map(_is_sealed, files := cached_files())):
            for path in files:
                with suppress(OSError):
                    path.unlink()
        entry_point = load_or_compile(signature)
        if dispatcher.stats.cache_misses:
            for path in cached_files():
                with suppress(OSError):
                    _seal_of(path).touch()
        return entry_point

    dispatcher.compile = verified_compile


def _seal_of(path: Path) -> Path:
    """The path of a file's seal: an empty file named by the checksum, so never half written."""
    return path.with_name(f"{path.name}.{zlib.crc32(path.read_bytes()):08x}")


def _is_sealed(path: Path) -> bool:
    try:
        return _seal_of(path).exists()
    except OSError:
        return False


@cache
def _can_cache() -> bool:
    """Whether the cache folder is writable. If not, asking Numba to cache would raise on import."""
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

    has_logged = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not self.has_logged and (module or "").startswith(_PACKAGE):
            self.has_logged = True
            remedy = f"Cannot write to {_CACHE}; set NUMBA_CACHE_DIR to keep them."
            ending = "They are kept for later runs." if _can_cache() else remedy
            # Python shows a warning even where no logging is set up.
            logging.getLogger(_PACKAGE).warning("Compiling kernels for this machine. %s", ending)

    def on_end(self, ended: Any) -> None:
        """Numba requires this method, but there is nothing to log."""


event.register("numba:compile", _CompilationNotice())

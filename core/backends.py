"""Optional libraries: whether they are installed, and how to get them."""

from importlib import import_module
from importlib.util import find_spec

from samefold.catalog import LIBRARIES
from samefold.errors import MissingBackendError

_MODULES_OF_EXTRA = {
    # An adapter's backend is its library's name, unless a line below says otherwise.
    **{library: (library,) for library in LIBRARIES},
    "pymc": ("pymc", "nutpie", "arviz"),
    "arviz": ("arviz",),
    "numpyro": ("numpyro",),
    "dask": ("distributed",),
    "tune": ("botorch",),
    "bench": ("stepmix",),
    "pybnesian": ("pybnesian",),
}


def is_installed(extra: str) -> bool:
    """Whether an extra's libraries can be imported. Imports none of them."""
    return all(find_spec(module) is not None for module in _MODULES_OF_EXTRA.get(extra, ()))


def install_hint(extra: str) -> str:
    """The sentence that tells a user how to install an extra."""
    return f'{extra} is not installed. In the samefold checkout, run: pip install ".[{extra}]"'


def require(extra: str) -> None:
    """Raise `MissingBackendError` unless an extra is installed."""
    if not is_installed(extra):
        raise MissingBackendError(install_hint(extra))


def import_extra(extra: str) -> None:
    """Import an extra's libraries."""
    for module in _MODULES_OF_EXTRA.get(extra, ()):
        import_module(module)

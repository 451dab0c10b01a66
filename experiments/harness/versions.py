"""The versions that a result depends on."""

import platform
from contextlib import suppress
from importlib import metadata

_LIBRARIES = "samefold numpy numba pandas pgmpy pomegranate torch pymc nutpie pyagrum scikit-learn"


def library_versions() -> dict[str, str]:
    """The versions of Python and of each installed library that could shape a result."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions

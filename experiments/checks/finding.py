"""The outcome of one check of a model."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from samefold.errors import MissingBackendError, UnsupportedError
from samefold.experiments.checks.properties import NotApplicableError


class Grade(StrEnum):
    """How a model did."""

    PASSES = "passes"
    AGREES = "agrees"
    EQUIVALENT = "equivalent"
    FAILS = "fails"
    SKIPPED = "skipped"


class Finding(NamedTuple):
    """A grade, and a note that points at any cause."""

    grade: Grade
    note: str = ""


def attempt(check: Callable[[], Finding]) -> Finding:
    """A check's finding. A model that raises fails it, unless it declines the data."""
    try:
        with np.errstate(all="ignore"):
            return check()
    except MissingBackendError:
        raise
    except (NotApplicableError, UnsupportedError) as error:
        return Finding(Grade.SKIPPED, str(error))
    except Exception as error:
        return Finding(Grade.FAILS, f"It raised {type(error).__name__}: {error}")

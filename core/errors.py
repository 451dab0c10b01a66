"""The errors that samefold raises on purpose. Each message names its cause."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


class SamefoldError(Exception):
    """Base of every error that the command line shows without a traceback."""


class InputError(SamefoldError, ValueError):
    """A file, a value or a setting is wrong."""


class RaggedRowsError(InputError):
    """A file's rows differ in length, so it is no table."""


class UnsupportedError(InputError):
    """A model cannot take this data. The harness shows the reason in the model's row."""


class LimitError(UnsupportedError):
    """The job is past a stated limit. Raised before anything large is allocated."""


class InferenceLimitError(LimitError):
    """An exact answer would take too much memory. The message offers the sampler."""

    def __str__(self) -> str:
        return (
            f"{super().__str__()} `estimate` (on the command line, `query --samples N`) answers "
            "by sampling and reports its error."
        )


class ImpossibleEvidenceError(InputError):
    """The values to condition on have probability 0."""


class MissingBackendError(SamefoldError, ImportError):
    """An optional library is not installed. The message gives the install command."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, for use in a message."""
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def suggestion(wrong: object, known: Iterable[object]) -> str:
    """A sentence that offers the closest known name, or else lists the known ones."""
    by_text = {str(name).casefold(): name for name in known}
    if close := get_close_matches(str(wrong).casefold(), by_text, n=1):
        return f"Did you mean {by_text[close[0]]!r}?"
    return f"Choose from {listing(by_text.values(), 12)}." if by_text else "There are none."

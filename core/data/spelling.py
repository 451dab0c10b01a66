"""When two texts in a file are spellings of one label."""

import re
import unicodedata
from collections.abc import Collection

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))
_REPEATED_LETTERS = re.compile(r"(?:(\w)\1+[\W\d]*)+")
_SHORT_WORDS = frozenset({"no", "si", "sí", "ja", "ok", "on", "na"})
_ANSWER_LETTERS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def trimmed(text: str) -> str:
    """Text without surrounding spaces or invisible marks, with its accents composed."""
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE).strip())


def case_free(texts: Collection[str]) -> set[str]:
    """The folded forms of those of a column's texts whose letter case carries no meaning.

    Those are words of three letters or more, a few short answers, and the letters of a column
    that holds only y and n, t and f, or m and f. Codes such as `Aa`, `AaBb` and `Mb` are not.
    """
    folded = {text.casefold() for text in texts} - {"?"}
    if folded in _ANSWER_LETTERS:
        return folded
    return {
        text
        for text in folded
        if text in _SHORT_WORDS
        or (sum(map(str.isalpha, text)) >= 3 and not _REPEATED_LETTERS.fullmatch(text))
    }

"""When two texts in a file are spellings of one label."""

import re
import unicodedata
from collections.abc import Collection

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_PLAIN = {**_INVISIBLE, **_FULL_WIDTH}
_REPEATED_LETTERS = re.compile(r"(?:(\w)\1+[\W\d]*)+")
_SHORT_WORDS = frozenset({"no", "si", "sí", "ja", "ok", "on", "na"})
_ANSWER_LETTERS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def trimmed(text: str) -> str:
    """Text without surrounding spaces or invisible marks, in ordinary composed characters."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_PLAIN).strip())


def folded(text: str) -> str:
    """What all the spellings of a word share: no letter case, and no final full stop."""
    return text.casefold().removesuffix(".")


def case_free(texts: Collection[str]) -> set[str]:
    """The folded forms of those of a column's texts whose letter case carries no meaning.

    Those are words of three letters or more, a few short answers, and the letters of a column
    that holds only y and n, t and f, or m and f. Codes such as `Aa`, `AaBb` and `Mb` are not.
    """
    forms = {folded(text) for text in texts} - {"?"}
    if forms in _ANSWER_LETTERS:
        return forms
    return {
        text
        for text in forms
        if text in _SHORT_WORDS
        or (sum(map(str.isalpha, text)) >= 3 and not _REPEATED_LETTERS.fullmatch(text))
    }

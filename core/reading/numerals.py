"""Plain numerals, such as -12.5 and 1e-05, to floats in bulk."""

import numpy as np
import pyarrow

from samefold.data.schema import Floats

# Rules of thumb that change no result. A block this long stays in the cache.
_ROWS_PER_BLOCK, _LONGEST_NUMERAL = 2**15, 64

_ARROW_NUMERAL = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def plain_numbers(texts: pyarrow.ChunkedArray, decimal: str) -> Floats:
    """What `parse_number` makes of each text that is a plain numeral, and NaN for the others.

    The others may still be numbers, such as 1,250.5. That is left to `parse_number`.
    """
    numbers = np.empty(len(texts))
    for start in range(0, len(texts), _ROWS_PER_BLOCK):
        block = pyarrow.concat_arrays(texts.slice(start, _ROWS_PER_BLOCK).chunks)
        # Adding zero turns -0.0 into 0.0.
        np.add(_parsed(block, decimal), 0.0, out=numbers[start : start + len(block)])
    return numbers


def _parsed(texts: pyarrow.Array, decimal: str) -> Floats:
    from pyarrow import compute

    offsets, characters = _buffers(texts)
    if (characters == ord(" ")).any():
        offsets, characters = _buffers(compute.ascii_trim(texts.view(pyarrow.string()), " "))
    if not len(characters):
        return np.full(len(texts), np.nan)
    if decimal == ",":
        characters = _replaced(_replaced(characters, ".", "?"), ",", ".")

    def only(is_kept: np.ndarray) -> pyarrow.Array:
        buffers = np.packbits(is_kept, bitorder="little"), offsets, characters
        return pyarrow.Array.from_buffers(
            pyarrow.string(), len(texts), list(map(pyarrow.py_buffer, buffers))
        )

    numerals = only(_may_be_plain(offsets, characters))
    try:
        numbers = numerals.cast(pyarrow.float64())
    except pyarrow.ArrowInvalid:
        # A text such as 1-2 is among them. The pattern finds it, but takes longer than the cast.
        matches = compute.match_substring_regex(numerals, _ARROW_NUMERAL).fill_null(False)
        numbers = only(matches.to_numpy(zero_copy_only=False)).cast(pyarrow.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _buffers(texts: pyarrow.Array) -> tuple[np.ndarray, np.ndarray]:
    """Text i of a fresh array is `characters[offsets[i] : offsets[i + 1]]`."""
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)
    return offsets, np.frombuffer(texts.buffers()[2] or b"", np.uint8, offsets[-1])


def _replaced(characters: np.ndarray, old: str, new: str) -> np.ndarray:
    return characters + (characters == ord(old)) * np.uint8(ord(new) - ord(old))


def _may_be_plain(offsets: np.ndarray, characters: np.ndarray) -> np.ndarray:
    """False for blanks and words, and for what only Arrow takes for a number: 007, 1e100, nan."""

    def holds(places: np.ndarray, low: str, high: str) -> np.ndarray:
        return _is_between(characters.take(places, mode="clip"), low, high)

    starts, ends = offsets[:-1].astype(np.intp), offsets[1:].astype(np.intp)
    is_plain = (ends > starts) & (ends - starts <= _LONGEST_NUMERAL) & holds(ends - 1, "0", "9")
    first = starts + holds(starts, "-", "-")
    is_plain &= ~(holds(first, "0", "0") & holds(first + 1, "0", "9") & (first + 1 < ends))

    # Besides digits, a minus and a point, only an exponent of one or two digits may occur.
    places = np.flatnonzero(~_is_between(characters, "-", "9"))
    rows = np.searchsorted(ends, places, "right")
    digits = ends[rows] - places - 1 - holds(places + 1, "+", "-")
    is_exponent = (holds(places, "e", "e") | holds(places, "E", "E")) & (digits <= 2)
    is_its_sign = holds(places, "+", "+") & (places > starts[rows])
    is_plain[rows[~(is_exponent | is_its_sign)]] = False
    return is_plain


def _is_between(characters: np.ndarray, low: str, high: str) -> np.ndarray:
    # Below `low`, the difference of unsigned bytes wraps round to a large one.
    return characters - np.uint8(ord(low)) <= ord(high) - ord(low)

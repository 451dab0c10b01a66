"""A text file as stretches of whole rows, which are parsed side by side and then joined."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow

from samefold.data.encoding import MOST_UNBINNED_INTEGERS
from samefold.data.schema import Floats, Ints, trimmed
from samefold.reading.cells import Cells, is_number, merged_texts
from samefold.reading.dialects import Dialect
from samefold.reading.numerals import plain_numbers
from samefold.reading.source import Source
from samefold.reading.unlisted import MOST_LISTED_TEXTS, NumericStore, UnlistedCells

# The numbers below are rules of thumb, checked against real files but not fitted to them.
_BYTES_SEARCHED_FOR_A_CLOSING_QUOTE = 2**10

# Rules of thumb that change no result.
_CELLS_PER_LISTED_TEXT, _CELLS_PER_HASHED_TEXT, _SAMPLED_TEXTS = 64, 4, 32

_EVERY_BYTE = pyarrow.array([bytes([byte]) for byte in range(256)])


def chunks(source: Source, dialect: Dialect, size: int) -> Iterator[bytes]:
    """UTF-8 stretches of about `size` bytes, each of which ends where a row does."""
    pending: list[bytes] = []
    waiting, wanted = 0, size
    for block in _utf8_blocks(source, dialect, size):
        pending.append(block)
        if (waiting := waiting + len(block)) < wanted:
            continue
        text = b"".join(pending)
        if end := _end_of_last_row(text, dialect):
            yield text[:end]
        # Doubling keeps the time linear where one row is longer than many blocks.
        pending, waiting = [text[end:]], len(text) - end
        wanted = max(size, 2 * waiting)
    if waiting:
        yield b"".join(pending)


def count_lines(text: bytes) -> int:
    """The number of lines, which end in CR, LF or both."""
    codes = np.frombuffer(text, np.uint8)
    is_feed = codes == ord("\n")
    lines = np.count_nonzero(is_feed) + (not text.endswith((b"\r", b"\n")))
    if b"\r" in text:
        is_return = codes == ord("\r")
        lines += np.count_nonzero(is_return) - np.count_nonzero(is_return[:-1] & is_feed[1:])
    return int(lines)


def _utf8_blocks(source: Source, dialect: Dialect, size: int) -> Iterator[bytes]:
    if dialect.needs_tidying:
        text = dialect.tidied(source.text()).encode()
        yield from (text[start : start + size] for start in range(0, len(text), size))
        return
    encoding = source.encoding
    with source.open() as file:
        decoded = None if encoding == "utf_8" else io.TextIOWrapper(file, encoding, newline="")

        def read() -> bytes:
            return file.read(size) if decoded is None else decoded.read(size).encode()

        yield read().removeprefix(codecs.BOM_UTF8)
        yield from iter(read, b"")


def _end_of_last_row(text: bytes, dialect: Dialect) -> int:
    """The position after the last line end that is outside quotes, or 0."""
    # A CR at the very end may have its LF in the next block.
    limit = len(text) - text.endswith(b"\r")
    while end := (text.rfind(b"\n", 0, limit) + 1 or text.rfind(b"\r", 0, limit) + 1):
        if (limit := _open_quote(text, end, dialect)) == end:
            break
    return end


def _open_quote(text: bytes, end: int, dialect: Dialect) -> int:
    """The position of the quote that is open at `end`, or else `end`."""
    last = text.rfind(dialect.quote.encode(), 0, end) if dialect.quote else -1
    if last < 0:
        return end
    quote, within_cell = dialect.quote, f"[^\r\n{re.escape(dialect.separator)}"
    # After a lone quote within a cell no quote is open, whatever came before. So start there.
    closing = re.compile(f"{within_cell}{quote}]{quote}(?!{quote})".encode())
    found = closing.search(text, max(0, last - _BYTES_SEARCHED_FOR_A_CLOSING_QUOTE), end)
    literal, quoted = f"(?<={within_cell}]){quote}", f"{quote}(?:[^{quote}]++|{quote * 2})*+{quote}"
    closed = re.compile(f"(?:[^{quote}]++|{literal}|{quoted})*+".encode())
    return closed.match(text, found.end() if found else 0, end).end()  # type: ignore[union-attr]


class Block(NamedTuple):
    """Row i holds `texts[codes[i]]`. The texts are an Arrow array of bytes, with null for empty.

    With no `codes`, row i holds `texts[i]`.
    """

    texts: Any
    codes: np.ndarray | None = None

    @classmethod
    def of(cls, cells: Any) -> "Block":
        """Where every cell is one letter or digit, its byte is its code, and nothing is hashed."""
        if not cells.null_count and cells.total_values_length == len(cells) > 0:
            letters = np.frombuffer(cells.buffers()[2], np.uint8, len(cells))
            low = int(letters.min())
            return cls(_EVERY_BYTE[low : int(letters.max()) + 1], letters - low)
        encoded = cells.dictionary_encode(null_encoding="encode")
        kind = np.min_scalar_type(len(encoded.dictionary))
        return cls(encoded.dictionary, encoded.indices.to_numpy().astype(kind))

    @classmethod
    def of_one(cls, text: str) -> "Block":
        """A single cell."""
        return cls(pyarrow.array([text.encode()]), np.zeros(1, np.uint8))

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.texts if self.codes is None else self.codes)

    @property
    def is_varied(self) -> bool:
        """Whether so many cells differ that codes save little."""
        return len(self.texts) > max(MOST_UNBINNED_INTEGERS, self.size / _CELLS_PER_HASHED_TEXT)

    def positions(self) -> np.ndarray:
        """The position of each row's text."""
        return np.arange(self.size) if self.codes is None else self.codes

    def cells(self) -> Any:
        """The text of each row."""
        return self.texts if self.codes is None else self.texts.take(self.codes)


class _TextStore(NumericStore):
    """A column of numerals, as Arrow's bytes."""

    def __init__(self, blocks: Sequence[Block], likely_decimal: str) -> None:
        self._cells = pyarrow.chunked_array([block.cells() for block in blocks])
        super().__init__(len(self._cells), likely_decimal)

    def listed(self, rows: Ints) -> Cells:
        return _listed([self._block(rows)])[0]

    def first_texts(self, most: int) -> list[str]:
        rows = most + most // 2
        while len(texts := self._distinct(rows)) < most and rows < self.size:
            rows *= 4
        return texts[:most]

    def plain_numbers(self, decimal: str) -> Floats:
        return plain_numbers(self._cells, decimal)

    def text(self, row: int) -> str:
        return trimmed((self._cells[row].as_py() or b"").decode())

    def has_match(self, pattern: re.Pattern[str]) -> bool:
        from pyarrow import compute

        matches = compute.match_substring_regex(self._cells, f"^ *(?:{pattern.pattern}) *$")
        return bool(compute.any(matches).as_py()) or self.scan().others.has_match(pattern)

    def multiline(self) -> dict[str, int]:
        """How often each text that spans lines occurs."""
        return _listed([self._block(np.flatnonzero(np.isnan(self.scan().numbers)))])[1]

    def _distinct(self, rows: int) -> list[str]:
        texts = self._cells[:rows].unique().cast(pyarrow.string()).to_numpy(zero_copy_only=False)
        return list(dict.fromkeys(trimmed(text or "") for text in texts))

    def _block(self, rows: Ints) -> Block:
        if not len(rows):
            return Block(pyarrow.array([], pyarrow.binary()))
        # Arrow joins all the chunks that it takes from, so it is given only those it needs.
        span = self._cells[(first := int(rows.min())) : int(rows.max()) + 1]
        return Block(pyarrow.concat_arrays(span.take(rows - first).chunks))


def joined(blocks: Sequence[Block]) -> tuple[Cells, dict[str, int]]:
    """A column from its blocks, and how often each of its texts that span lines occurs."""
    if not (numerals := _sampled_numerals(blocks)):
        return _listed(blocks)
    store = _TextStore(blocks, "," if "," in numerals and "." not in numerals else ".")
    return UnlistedCells(store), store.multiline()


def _sampled_numerals(blocks: Sequence[Block]) -> str:
    """Some of a column's numerals run together, if it has too many of them to list."""
    sizes = [len(block.texts) for block in blocks]
    if max(sizes) <= MOST_UNBINNED_INTEGERS or sum(sizes) <= max(
        MOST_LISTED_TEXTS, sum(block.size for block in blocks) / _CELLS_PER_LISTED_TEXT
    ):
        return ""
    texts = next(block.texts for block in blocks if len(block.texts) > MOST_UNBINNED_INTEGERS)
    sample = texts[:_SAMPLED_TEXTS].drop_null().cast(pyarrow.string()).to_pylist()
    numerals = [text for text in sample if is_number(text.strip())]
    return "".join(numerals) if 2 * len(numerals) > len(sample) else ""


def _listed(blocks: Sequence[Block]) -> tuple[Cells, dict[str, int]]:
    whole = pyarrow.concat_arrays([block.texts for block in blocks]).dictionary_encode("encode")
    distinct = [text or "" for text in whole.dictionary.cast(pyarrow.string()).to_pylist()]
    multiline = {}
    if places := [place for place, text in enumerate(distinct) if "\n" in text or "\r" in text]:
        in_blocks = [np.bincount(block.positions(), minlength=len(block.texts)) for block in blocks]
        counts = np.bincount(whole.indices.to_numpy(), np.concatenate(in_blocks))
        multiline = {distinct[place]: int(counts[place]) for place in places if counts[place]}
    texts, lookup = merged_texts(distinct)
    lookup = lookup[whole.indices.to_numpy()]
    codes = np.empty(sum(block.size for block in blocks), lookup.dtype)
    row = place = 0
    for block in blocks:
        positions = block.positions()
        lookup[place:].take(positions, out=codes[row : row + len(positions)], mode="wrap")
        row, place = row + len(positions), place + len(block.texts)
    return Cells(texts, codes), multiline

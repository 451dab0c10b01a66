"""Opening a file or standard input, compressed or not, as bytes or as text."""

import io
import lzma
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import charset_normalizer
from pandas.io.common import extension_to_compression, get_handle

from samefold.errors import InputError

STANDARD_INPUT = "-"

_HEAD_BYTES = 2**22
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_DAMAGE = EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error


class Source:
    """A file that can be read more than once. Standard input is held in memory."""

    def __init__(self, path: str | Path, encoding: str | None = None) -> None:
        self.path, self._encoding = Path(path), encoding
        self.name = "standard input" if str(path) == STANDARD_INPUT else str(path)
        self._piped = sys.stdin.buffer.read() if str(path) == STANDARD_INPUT else None
        if self._piped is None and self.path.is_fifo():
            self._piped = self.path.read_bytes()

    @property
    def suffix(self) -> str:
        """The lower-case extension beneath any compression."""
        suffixes = self.path.suffixes
        kept = [suffix for suffix in suffixes if suffix.lower() not in extension_to_compression]
        return kept[-1].lower() if kept else ""

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The uncompressed bytes. A failure to read them is an `InputError`."""
        try:
            target = self.path if self._piped is None else io.BytesIO(self._piped)
            with get_handle(target, "rb", compression="infer", is_text=False) as handles:
                yield handles.handle
        except InputError:
            raise
        except FileNotFoundError:
            raise InputError(f"There is no file {self.name}.") from None
        except UnicodeError as error:
            raise InputError(f"Cannot decode {self.name}: {error}. Set `encoding`.") from None
        except (OSError, ValueError, LookupError, *_DAMAGE) as error:
            raise InputError(f"Cannot read {self.name}: {error}.") from None

    @property
    def encoding(self) -> str:
        """The given encoding, or else the one that the start of the file shows."""
        if self._encoding is None:
            with self.open() as file:
                head = file.read(_HEAD_BYTES)
            if len(head) == _HEAD_BYTES and b"\0" not in head:
                head = head[: head.rfind(b"\n") + 1]
            matches = charset_normalizer.from_bytes(
                head, cp_isolation=_ENCODINGS, threshold=2.0, preemptive_behaviour=False
            )
            possible = {name for match in matches for name in match.could_be_from_charset}
            self._encoding = next((name for name in _ENCODINGS if name in possible), None)
            if self._encoding is None:
                raise InputError(
                    f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252. Set `encoding`."
                )
        return self._encoding

    def text(self, characters: int = -1) -> str:
        """The text, or its start, with every line ending as a newline."""
        encoding = self.encoding
        with self.open() as file:
            text = io.TextIOWrapper(file, encoding).read(characters).removeprefix("\ufeff")
        if not text.strip():
            raise InputError(f"{self.name} is empty.")
        if "\0" in text:
            raise InputError(f"{self.name} holds zero bytes, so it is not text. Set `encoding`.")
        return text

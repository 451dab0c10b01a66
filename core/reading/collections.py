"""Several files of item sets or sequences, over one vocabulary."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from samefold.data.dataset import Dataset
from samefold.data.sequences import Sequences
from samefold.reading.sequences import read_sequences
from samefold.reading.sets import read_items


def read_collections(
    paths: Sequence[str | Path], *, ordered: bool, **options: Any
) -> Sequence[Dataset | Sequences]:
    """Each file as sequences if `ordered`, else as sets. The first holds the training rows."""
    if ordered and "prefix" not in options:
        return [read_sequences(path, **options) for path in paths]
    top = options.pop("top", None)
    parts = [read_items(path, **options) for path in paths]
    # `top` counts the training rows alone. Without it, no file's item is dropped.
    counted = parts[:1] if top else parts
    items = list(dict.fromkeys(item for part in counted for item in part.commonest(top)))
    return [part.ranked(items) if ordered else part.dataset(items) for part in parts]

"""Finding the items, the rating and the repeats in a file that names none of them."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.schema import Floats, Ints
from samefold.errors import InputError, RaggedRowsError, listing, suggestion
from samefold.reading.sets import ItemSets, read_items
from samefold.reading.tables import read_values

_FEWEST_ITEM_COLUMNS = 5
_RATING = re.compile(r"rating(?!.?count)", re.IGNORECASE)
_IDENTITY = re.compile(r"url$|(^|[\W_])(id|name)$", re.IGNORECASE)


def find_sets(file: str, **options: Any) -> ItemSets:
    """Item sets from a file in any of the three layouts.

    Ragged lines are baskets. In a table, the items are the largest family of sparse numeric
    columns with one prefix, or else the list column with the fewest distinct items.
    """
    if options.keys() & {"prefix", "column"}:
        return read_items(file, **options)
    try:
        frame = read_values(file, **{"header": True, **options})
    except RaggedRowsError:
        return read_items(file, **options)
    sparse = [name for name in frame if _is_numeric(frame[name]) and _absent(frame[name]).any()]
    prefixes = Counter(match[0] for name in sparse if (match := re.match(r"[^._:]+[._:]", name)))
    for prefix, count in prefixes.most_common(1):
        if count >= _FEWEST_ITEM_COLUMNS:
            return read_items(file, prefix=prefix, **options)
    vocabularies = {}
    for name in frame:
        lists = pd.Series(frame[name].cat.categories.astype(str)).str.split(r"\s*[,;|]\s*")
        if lists.str.len().mean() > 1.5:
            vocabularies[name] = lists.explode().nunique()
    if not vocabularies:
        # Lines of baskets that a spreadsheet padded to one width look like a table.
        if frame.shape[1] == 1 or frame.iloc[:, -1].isna().mean() > 0.5:
            return read_items(file, **options)
        raise InputError(f"Cannot find the items among {listing(frame)}. Give --prefix or --items.")
    return read_items(
        file, column=min(vocabularies, key=lambda name: vocabularies[name]), **options
    )


def find_ratings(sets: ItemSets, column: str | None) -> tuple[str, Floats] | None:
    """The named column, or else the first varying number whose name says that it is a rating."""
    other = sets.other
    if column is None:
        names = (n for n in other if _RATING.search(n) and _is_numeric(other[n]))
        if (column := next((n for n in names if other[n].nunique() > 1), None)) is None:
            return None
    if not _is_numeric(_named(other, column)):
        raise InputError(f"The rating column {column!r} holds something other than numbers.")
    return column, other[column].astype(np.float64).to_numpy()


def find_groups(sets: ItemSets, column: str | None) -> tuple[str, Ints]:
    """What marks repeats of one perfume, in words, and a code per row.

    Rows are joined if they agree in an identifying column, or in every column that is not an item.
    """
    other, own = sets.other, np.arange(len(sets))
    if column is None:
        names = [n for n in other if _IDENTITY.search(n) and other[n].nunique() > len(other) / 2]
        column = min(names, key=lambda name: other[name].nunique(), default=None)
    if column is not None:
        codes = pd.factorize(_named(other, column))[0]
        return f"share {column!r}", pd.factorize(np.where(codes < 0, -1 - own, codes))[0]
    labels = [name for name in other if not _is_numeric(other[name])]
    if (
        labels
        and (codes := other.groupby(labels, observed=True, dropna=False).ngroup()).nunique()
        > len(other) / 2
    ):
        return f"agree in {listing(labels)}", pd.factorize(codes)[0]
    return "", own


def _named(frame: pd.DataFrame, column: str) -> pd.Series:
    if column not in frame:
        raise InputError(f"There is no column {column!r}. {suggestion(column, frame)}")
    return frame[column]


def _is_numeric(values: pd.Series) -> bool:
    categorical = isinstance(values.dtype, pd.CategoricalDtype)
    return (values.cat.categories if categorical else values).dtype.kind in "iuf"


def _absent(values: pd.Series) -> pd.Series:
    return values.astype(np.float64).fillna(0) == 0

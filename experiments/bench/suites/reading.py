"""From a file or a DataFrame to codes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import samefold as sf
from samefold.experiments.bench.inputs import SHAPES, Inputs, generated, integer_frame
from samefold.experiments.bench.race import Race


def races(inputs: Inputs) -> Iterator[Race]:
    """Against pandas categoricals. pandas is told the layout, which `read` works out."""
    for number, shape in enumerate(SHAPES):
        frame, path = integer_frame(generated(shape)[1]), inputs.scratch / f"table{number}.csv"
        frame.to_csv(path, index=False)
        yield Race(
            "read", shape, "pandas", partial(sf.read, path), partial(_pandas, path), _same_cells
        )
        encode = partial(sf.Dataset.from_frame, frame)
        yield Race(
            "encode", shape, "pandas", encode, partial(frame.astype, "category"), _same_cells
        )


def _pandas(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype="category")


def _same_cells(ours: sf.Dataset, theirs: pd.DataFrame) -> tuple[bool, str]:
    cells = [frame.iloc[:5000].astype(np.int64).to_numpy() for frame in (ours.to_frame(), theirs)]
    return len(ours) == len(theirs) and np.array_equal(*cells), "same cells"

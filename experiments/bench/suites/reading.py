"""From a file or a DataFrame to codes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import samefold as sf
from samefold.experiments.bench.inputs import SHAPES, Inputs, write_csv
from samefold.experiments.bench.race import Contest, Peer, Race, on_each

_WORDS = "500k x 20 words"
_ANSWERS = "strongly agree", "agree", "neutral", "disagree", "strongly disagree", "no answer"


def races(inputs: Inputs) -> Iterator[Race]:
    """Against pandas categoricals. pandas is told the layout, which `read` works out."""
    yield from on_each("read", [*SHAPES, _WORDS], partial(_read, inputs))
    yield from on_each("encode", [*SHAPES, _WORDS], partial(_encode, inputs))


def _frame(inputs: Inputs, name: str) -> pd.DataFrame:
    if name != _WORDS:
        return inputs.frame(name)
    chosen = np.random.default_rng(0).choice(_ANSWERS, (500_000, 20))
    return pd.DataFrame(chosen).add_prefix("q")


def _read(inputs: Inputs, name: str) -> Contest:
    write_csv(_frame(inputs, name), path := inputs.scratch / "read.csv")
    peers = [
        Peer("pandas", partial(pd.read_csv, path, dtype="category")),
        Peer("pandas", lambda: pd.read_csv(path).astype("category")),
    ]
    return Contest(partial(sf.read, path), peers, _same_cells)


def _encode(inputs: Inputs, name: str) -> Contest:
    frame = _frame(inputs, name)
    peer = Peer("pandas", partial(frame.astype, "category"))
    return Contest(partial(sf.Dataset.from_frame, frame), [peer], _same_cells)


def _same_cells(ours: sf.Dataset, theirs: pd.DataFrame) -> tuple[bool, str]:
    step = len(theirs) // 500 + 1
    cells = [frame.iloc[::step].to_numpy().astype(str) for frame in (ours.to_frame(), theirs)]
    return len(ours) == len(theirs) and np.array_equal(*cells), "same cells"

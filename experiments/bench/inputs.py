"""The data that benchmarks run on: public files where they are at hand, else generated ones."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import samefold as sf
from samefold.native.fitted import FittedNetwork

SHAPES = {
    "150 x 5": (150, 5, 3, False),
    "2M x 20 binary": (2_000_000, 20, 2, False),
    "2k x 1,500 sparse": (2000, 1500, 2, True),
    "50k x 20, 30 states": (50_000, 20, 30, False),
}
"""Rows, columns, states and sparsity of the generated tables."""


@dataclass(frozen=True)
class Inputs:
    """Finds files by name anywhere under `folder`, and keeps scratch files in `scratch`."""

    folder: Path | None
    scratch: Path

    def find(self, *names: str) -> Path | None:
        """The first file under the folder with one of these names."""
        found = (
            (path for name in names for path in sorted(self.folder.rglob(name)))
            if self.folder
            else ()
        )
        return next(iter(found), None)

    def benchmark(self, name: str) -> sf.Dataset:
        """The training rows of one of the twenty sets."""
        path = self.find(f"{name}.train.data", f"{name}.train.data.gz")
        train: sf.Dataset = sf.load_benchmark(name, path and path.parent.parent).train
        return train

    def network(self, name: str) -> tuple[str, FittedNetwork]:
        """A named network, or a random one in its place, with its label."""
        if path := self.find(f"{name}.bif", f"{name}.bif.gz"):
            return name, sf.read_network(path)
        return f"random, for {name}", sf.random_network(40, states=(2, 4), seed=len(name))


def integer_frame(data: sf.Dataset) -> pd.DataFrame:
    """Codes as the plain int64 DataFrame that a user would hold."""
    return pd.DataFrame(data.codes.astype(np.int64), columns=list(data.schema.names))


@cache
def generated(shape: str) -> tuple[FittedNetwork, sf.Dataset]:
    """A random network and rows drawn from it, of one of `SHAPES`."""
    rows, columns, states, sparse = SHAPES[shape]
    fitted = sf.random_network(columns, states=states, max_parents=2, seed=1)
    if sparse:
        network = fitted.network
        tables = tuple(
            np.stack([1 - t[..., 1] ** 4 / 10, t[..., 1] ** 4 / 10], -1) for t in network.tables
        )
        fitted = FittedNetwork(sf.Network(network.schema, network.parents, tables))
    return fitted, sf.Dataset.from_frame(fitted.sample(rows, seed=1))

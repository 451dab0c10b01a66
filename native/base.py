"""The base class of native learners, which can load their kernels ahead of a timed fit."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.schema import Schema
from samefold.models.learner import Learner, SequenceFit, TableFit


@dataclass(frozen=True, kw_only=True)
class NativeLearner(Learner[TableFit, SequenceFit]):
    """A model whose kernels are compiled, or loaded from the cache, on first use."""

    takes_weights: ClassVar[bool] = True

    def prepare(self, schema: Schema) -> None:
        """Load the kernels by fitting and scoring a tiny table."""
        tiny = tiny_table()
        self._warm_up_model().fit(tiny).log_prob(tiny)

    def _warm_up_model(self) -> Self:
        """A cheap model that runs the same kernels. Its settings must not name a column."""
        return type(self)()


def tiny_table(*, real: int = 0) -> Dataset:
    """Three binary columns, and then any real ones. Some depend on others, as searches need."""
    rng = np.random.default_rng(0)
    codes = rng.integers(2, size=(3, 24)).astype(np.int16)
    codes[1] = codes[0]
    if not real:
        return Dataset(Schema.from_states(dict.fromkeys(range(3), (0, 1))), codes)
    numbers = rng.normal(10.0 * codes[np.arange(real) % 3])
    return Dataset.from_frame(pd.DataFrame(dict(enumerate([*codes, *numbers]))))

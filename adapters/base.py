"""The base of models that a library learns."""

import warnings
from dataclasses import dataclass
from importlib import import_module
from typing import ClassVar

from samefold.backends import require
from samefold.data.dataset import Data, Dataset
from samefold.data.schema import Schema
from samefold.models.learner import FittedT, Learner


def load(extra: str, *modules: str) -> None:
    """Import a library's modules, without the notices that they print about their own future."""
    require(extra)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        for module in modules:
            import_module(module)


@dataclass(frozen=True, kw_only=True)
class LibraryLearner(Learner[FittedT]):
    """A model that names the extra and the modules that it needs."""

    extra: ClassVar[str]
    modules: ClassVar[tuple[str, ...]]

    def prepare(self, schema: Schema) -> None:
        """Import the library."""
        load(self.extra, *self.modules)

    def _training_rows(self, data: Data) -> Dataset:
        load(self.extra, *self.modules)
        return super()._training_rows(data)

"""What a selection tried and chose."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Trial:
    """Settings, and their mean validation log-likelihood per row."""

    settings: dict[str, Any]
    score: float


@dataclass(frozen=True)
class Selection:
    """The chosen settings, every trial in order, and the settings that stop where the best did."""

    chosen: dict[str, Any]
    trials: tuple[Trial, ...]
    stopping: dict[str, Any] = field(default_factory=dict)

    @property
    def curve(self) -> pd.DataFrame:
        """The validation curve: one row per trial, with its settings and `log_likelihood`."""
        return pd.DataFrame([{**t.settings, "log_likelihood": t.score} for t in self.trials])

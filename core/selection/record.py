"""What a selection tried and chose."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Trial:
    """Settings, and their mean validation log-likelihood per row."""

    settings: dict[str, Any]
    score: float


@dataclass(frozen=True)
class Selection:
    """The chosen settings, and every trial in the order it ran."""

    chosen: dict[str, Any]
    trials: tuple[Trial, ...]

    @property
    def curve(self) -> pd.DataFrame:
        """The validation curve: one row per trial, with its settings and `log_likelihood`."""
        return pd.DataFrame([{**t.settings, "log_likelihood": t.score} for t in self.trials])

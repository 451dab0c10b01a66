"""Whether a native model and its library twin agreed in a run."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from samefold.data.schema import Ints
from samefold.experiments.metrics.statistics import difference
from samefold.models import registry
from samefold.models.catalog import LIBRARY_TWINS, MODELS

_SAME_NATS = 1e-4


class Description(NamedTuple):
    """A model's registered name and its settings."""

    name: str
    settings: Mapping[str, Any]


def twin_table(
    rows: pd.DataFrame, models: Mapping[str, Description], groups: Ints | None
) -> pd.DataFrame:
    """One line per ranked pair with the same model and settings, and a `verdict` on it.

    "agree" is the same score on every row. "tie" and "differ" compare the means of models that
    are not identical, as two local optima or two sets of draws are not.
    """
    lines, ranked = [], [label for label in rows if rows[label].notna().all()]
    for label, native in permutations(ranked, 2):
        if _are_twins(models[native], models[label]):
            ours, theirs = rows[native].to_numpy(), rows[label].to_numpy()
            gap = difference(ours, theirs, groups)
            same = np.allclose(ours, theirs, rtol=0, atol=_SAME_NATS)
            verdict = "agree" if same else "tie" if gap.is_tie else "differ"
            lines.append((native, label, verdict, gap.mean, gap.se))
    return pd.DataFrame(lines, columns=["native", "library", "verdict", "diff", "diff_se"])


def twin_sentences(twins: pd.DataFrame) -> list[str]:
    """Each verdict in words."""
    endings = {
        "agree": "agree on every row.",
        "tie": "fit different models, whose scores tie ({diff:+.4f} ± {diff_se:.4f}).",
        "differ": "fit different models, whose scores differ ({diff:+.4f} ± {diff_se:.4f}).",
    }
    return [
        f"{line['native']} and {line['library']} {endings[line['verdict']].format(**line)}"
        for line in twins.to_dict("records")
    ]


def _are_twins(native: Description, library: Description) -> bool:
    """Their shared settings are equal, and those that only one has are at their defaults."""
    twin = LIBRARY_TWINS.get(library.name, f"native.{library.name.partition('.')[2]}")
    if library.name not in MODELS or not library.name != twin == native.name:
        return False
    if "label" in {*native.settings, *library.settings}:
        # A grid has no settings of its own, and its label lists them.
        ours, theirs = (
            own.settings.get("label", "").partition(":")[2] for own in (native, library)
        )
        return bool(ours == theirs)
    for own, other in ((native, library), (library, native)):
        expected = registry.settings_of(registry.model(own.name)) | dict(other.settings)
        if any(_plain(v) != _plain(expected.get(name, v)) for name, v in own.settings.items()):
            return False
    return True


def _plain(value: Any) -> Any:
    """JSON has lists where a setting has tuples."""
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value

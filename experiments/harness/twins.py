"""Whether a native model and its library twin agreed in a run."""

import numpy as np
import pandas as pd

from samefold.data.schema import Ints
from samefold.experiments.metrics.statistics import difference
from samefold.models.catalog import LIBRARY_TWINS, MODELS

_SAME_NATS = 1e-4


def twin_table(rows: pd.DataFrame, groups: Ints | None) -> pd.DataFrame:
    """One line per ranked pair with the same model and settings, and a `verdict` on it.

    "agree" is the same score on every row. "tie" and "differ" compare the means of models that
    are not identical, as two local optima or two sets of draws are not.
    """
    lines, ranked = [], [label for label in rows if rows[label].notna().all()]
    for label in ranked:
        name, colon, settings = label.partition(":")
        twin = LIBRARY_TWINS.get(name, f"native.{name.partition('.')[2]}")
        if name in MODELS and twin != name and (native := twin + colon + settings) in ranked:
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

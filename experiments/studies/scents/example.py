"""Made-up perfumes, for running the study without a file."""

import numpy as np
import pandas as pd

from samefold.reading.sets import ItemSets

_STYLES = (
    ("citrus", "fresh", "green", "aromatic"),
    ("floral", "powdery", "fruity", "musky"),
    ("woody", "amber", "spicy", "animalic", "leather"),
    ("sweet", "vanilla", "amber", "fruity"),
)
_PERFUMES = 2000
_IN_STYLE, _OUT_OF_STYLE = 0.65, 0.1


class ExampleSets(ItemSets):
    """Sets that were made up, so that a report can say so."""


def example_sets(seed: int = 0) -> ExampleSets:
    """Perfumes that each lean to one of four styles, with intensities and a noisy rating."""
    rng = np.random.default_rng(seed)
    accords = np.array(sorted({accord for style in _STYLES for accord in style}))
    styles = np.array([np.isin(accords, style) for style in _STYLES])
    in_style = styles[rng.integers(len(styles), size=_PERFUMES)]
    present = rng.random(in_style.shape) < np.where(in_style, _IN_STYLE, _OUT_OF_STYLE)
    intensities = rng.uniform(20, 70, present.shape) + 30 * in_style
    ratings = 3.8 + present @ rng.normal(0, 0.08, len(accords)) + rng.normal(0, 0.2, _PERFUMES)
    rows, columns = np.nonzero(present)
    members = {"row": rows, "item": accords[columns].tolist(), "intensity": intensities[present]}
    note = f"GENERATED EXAMPLE: {_PERFUMES:,} made-up perfumes, which say nothing about real ones."
    return ExampleSets(pd.DataFrame(members), pd.DataFrame({"rating": ratings.round(2)}), (note,))

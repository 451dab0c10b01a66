"""The distribution that one value of the latent-class parameters defines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from samefold.data.schema import Codes, Floats, Schema
from samefold.distributions.base import counted
from samefold.distributions.mixture import FIT_RECORD, FittedMixture
from samefold.distributions.network import NetworkDistribution
from samefold.latent_class.draws import Point, draw_rows
from samefold.networks.graph import chain_parents
from samefold.networks.network import flat_tables, network_from_cells

_SHOWN_CLASSES = 12


class IndependentColumns(NetworkDistribution):
    """One class: a network with no edges, in plain NumPy."""

    def _log_prob(self, columns: Codes) -> Floats:
        # The code -1 picks the appended 1, which sums an unobserved cell out.
        tables = (np.append(table, 1.0) for table in self.network.tables)
        with np.errstate(divide="ignore"):
            logs = (np.log(table)[codes] for table, codes in zip(tables, columns, strict=True))
            return sum(logs, np.zeros(columns.shape[1]))

    def _log_marginal(self, columns: Codes) -> Floats:
        return self._log_prob(columns)

    def _sample(self, n: int, rng: np.random.Generator) -> Codes:
        one_class = Point(np.ones(1), flat_tables(self.network.tables)[None])
        return draw_rows(self.schema, one_class, n, rng)

    def _most_probable(self, columns: Codes) -> Codes:
        best = [
            np.where(np.arange(len(table)) == blank, -1, table).argmax()
            for table, blank in zip(self.network.tables, self.schema.missing_codes, strict=True)
        ]
        return np.where(columns < 0, np.array(best, np.int16)[:, None], columns)


@dataclass(frozen=True, eq=False, repr=False)
class LatentClasses(FittedMixture):
    """A mixture within whose components, the classes, all columns are independent.

    It has the attributes of a `FittedMixture`, and `profiles`.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> answers = pd.DataFrame([["yes"] * 3] * 300 + [["no"] * 3] * 100, columns=list("abc"))
        >>> fitted = sf.native.LatentClass(k=2).fit(answers)
        >>> sorted(fitted.weights.round(2).tolist())
        [0.25, 0.75]
        >>> sorted(fitted.profiles.loc[("a", "yes")].round(1).tolist())
        [0.0, 1.0]
    """

    stored_as: ClassVar[str] = "classes"
    component_type: ClassVar[type[NetworkDistribution]] = IndependentColumns

    components: tuple[NetworkDistribution, ...]

    @classmethod
    def at(cls, schema: Schema, point: Point, **record: Any) -> Self:
        """The distribution with these weights and profiles. `record` holds the other fields."""
        no_edges = chain_parents(len(schema), 0)
        networks = (network_from_cells(schema, no_edges, cells) for cells in point.profiles.copy())
        return cls(point.weights, tuple(map(cls.component_type, networks)), **record)

    @property
    def point(self) -> Point:
        """The weights, and the profiles as one array."""
        profiles = [flat_tables(component.network.tables) for component in self.components]
        return Point(self.weights, np.array(profiles))

    @property
    def profiles(self) -> pd.DataFrame:
        """P(state | class), with a row per (column, state) and a column per class."""
        return profile_table(self.schema, self.point)

    def _heading(self) -> str:
        classes = counted(len(self.weights), "latent class")
        return f"{classes} over {counted(len(self.schema), 'column')}"

    def _tables(self) -> dict[str, pd.DataFrame]:
        return class_tables(self.weights, self.profiles)

    def _stored(self) -> dict[str, Any]:
        """Laid out as a posterior is, with one chain of one draw."""
        point = self.point
        draws = {"weights": point.weights[None, None], "profiles": point.profiles[None, None]}
        return {"draws": draws | {"stats": {}}} | {name: vars(self)[name] for name in FIT_RECORD}

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> Self:
        point = Point(*(stored["draws"][name][0, 0] for name in ("weights", "profiles")))
        return cls.at(schema, point, **{name: stored[name] for name in stored.keys() & FIT_RECORD})


def profile_table(schema: Schema, point: Point) -> pd.DataFrame:
    """The profiles under their labels."""
    return pd.DataFrame(point.profiles.T, schema.state_labels).rename_axis(columns="class")


def class_tables(
    weights: Floats, profiles: pd.DataFrame, others: Mapping[str, pd.DataFrame] | None = None
) -> dict[str, pd.DataFrame]:
    """What a latent-class model prints. Of many classes, it shows the heaviest."""
    shown = np.sort(np.argsort(-weights, kind="stable")[:_SHOWN_CLASSES])
    heaviest = f", of the {len(shown)} heaviest" * (len(shown) < weights.size)
    tables = {
        f"Class weights{heaviest}": pd.DataFrame([weights], ["weight"]).rename_axis(
            columns="class"
        ),
        **(others or {}),
        "Profiles: P(state | class)": profiles,
    }
    return {caption: table[shown] for caption, table in tables.items() if len(table)}

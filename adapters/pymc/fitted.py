"""A user's PyMC model with its posterior draws."""

from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from samefold.data.dataset import Data, Dataset, as_table
from samefold.data.schema import Floats, Schema
from samefold.errors import UnsupportedError, listing
from samefold.posterior import export
from samefold.posterior.diagnostics import Diagnostics, worst_r_hat_and_ess
from samefold.posterior.export import SAMPLE_DIMS, ArvizData

if TYPE_CHECKING:
    from samefold.adapters.pymc.built import Build, Built
    from samefold.adapters.pymc.extension import Extension
    from samefold.adapters.pymc.roles import Roles
    from samefold.adapters.pymc.sampling import Posterior
    from samefold.adapters.pymc.scoring import Scores

# A rule of thumb: the largest r-hat of many parameters often passes 1.01 by chance, but not this.
_CLEAR_R_HAT = 1.1


class FittedPymc:
    """The posterior of a model from `from_pymc`.

    Attributes:
        schema: The columns that it was fitted to.
        scored_columns: Those that `log_prob` scores, given the others.
        is_normalised: Whether its likelihood is made only of PyMC's own distributions.
        model: The `pm.Model` of the training rows.
    """

    def __init__(
        self,
        build: "Build",
        schema: Schema,
        frame: pd.DataFrame,
        roles: "Roles",
        built: "Built",
        posterior: "Posterior",
        seed: int,
    ) -> None:
        self.schema = schema
        self.scored_columns: tuple[Hashable, ...] = roles.scored
        self.is_normalised, self.model = roles.is_normalised, built.model
        self._build, self._frame, self._roles = build, frame, roles
        self._built, self._posterior, self._seed = built, posterior, seed
        self._last: tuple[Dataset, Scores] | None = None

    def log_prob(self, data: Data) -> Floats:
        """The log of each row's mean likelihood over the draws, in nats: shape (rows,).

        Each row counts as a new one. Its own latent values, and the effect of a group that training
        did not have, are integrated out.
        """
        return self._scores(data).log_prob.copy() if len(as_table(data)) else np.empty(0)

    def point_masses(self, data: Data) -> dict[Hashable, Floats]:
        """The censored values and hurdles' zeros among these rows, for each real column.

        `log_prob` spreads the probability of each over its column's resolution.
        """
        return self._extension(data).point_masses(self.schema)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The worst figures over all its parameters."""
        return self._diagnostics(*worst_r_hat_and_ess(self._posterior.draws.values()))

    @property
    def warnings(self) -> list[str]:
        """A sentence on any parameters that did not converge."""
        return self.diagnostics.warnings

    def score_diagnostics(self, data: Data) -> Diagnostics:
        """Whether the mean score of these rows has converged, and its Monte Carlo error."""
        scores = self._scores(data)
        r_hat, ess = worst_r_hat_and_ess([scores.trace.reshape(self._shape)])
        error = np.hypot(scores.trace.std() / np.sqrt(max(ess, 1)), scores.bias)
        doubts = () if scores.is_refined else (f"its latents leave an error of {error:.2g} nats",)
        return self._diagnostics(r_hat, ess, mc_error=float(error), doubts=doubts)

    @property
    def remarks(self) -> list[str]:
        """What the diagnostics of a score would not show."""
        from samefold.adapters.pymc.extension import rounded_columns

        remarks = []
        if rounded := rounded_columns(self._roles, self.schema):
            remarks.append(f"Each value of {listing(rounded)} stands for the interval around it.")
        if self.diagnostics.r_hat > _CLEAR_R_HAT:
            remarks.append(
                f"Some parameters did not converge (r-hat over {_CLEAR_R_HAT}), as happens when "
                "labels can be swapped."
            )
        return remarks

    @property
    def n_parameters(self) -> int:
        """The number of free values, latent ones included."""
        return sum(value.size for value in self._built.start.values())

    def to_arviz(self) -> ArvizData:
        """The model's own variables and coordinates, in the installed ArviZ's container.

        The groups are the posterior with its deterministics, the sampler's statistics, the
        observed data, and its pointwise log-likelihood given any latent values.
        """
        from samefold.adapters.pymc.compiling import each_draw

        model, built = self.model, self._built
        names = [rv.name for rv in model.observed_RVs]
        observed = dict(zip(names, built.observed(), strict=True))
        size = max(1, sum(values.size for values in observed.values()))
        step = export.pointwise_step(*self._shape, size)
        thinned = {name: values[:, ::step] for name, values in self._posterior.draws.items()}
        inputs, deterministics, likelihoods = built.derived()
        derived = each_draw(inputs, deterministics, self._posterior.draws)
        stats = {name: (SAMPLE_DIMS, values) for name, values in self._posterior.stats.items()}
        groups = {
            "posterior": self._group(self._posterior.draws | derived, SAMPLE_DIMS),
            "sample_stats": export.group(stats),
        }
        if observed:
            pointwise = self._group(each_draw(inputs, likelihoods, thinned), SAMPLE_DIMS)
            groups["log_likelihood"] = pointwise.assign_coords(draw=range(0, self._shape[1], step))
            groups["observed_data"] = self._group(observed, ())
        return export.to_container(groups)

    def __repr__(self) -> str:
        given = "" if len(self.scored_columns) == len(self.schema) else ", given the other columns"
        chains, draws = self._shape
        lines = {
            name: (values[0, 0].size, *((values.mean(), values.std()) * (values.ndim == 2)))
            for name, values in self._posterior.draws.items()
        }
        table = pd.DataFrame.from_dict(lines, "index").reindex(columns=range(3))
        text = table.set_axis(["size", "mean", "sd"], axis=1).to_string(
            na_rep="", float_format="{:.3f}".format
        )
        heading = f"PyMC model of {listing(self.scored_columns)}{given}: {chains} x {draws:,} draws"
        return "\n".join([heading, *self.warnings, "", text])

    @property
    def _shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self._posterior.draws.values())).shape[:2]
        return chains, draws

    def _diagnostics(self, r_hat: float, ess: float, **further: Any) -> Diagnostics:
        divergences = int(np.sum(self._posterior.stats.get("diverging", 0)))
        pareto_k = self._posterior.pareto_k
        # An approximation's draws are independent, so r-hat would praise even a bad one.
        r_hat = r_hat if pareto_k is None else np.nan
        return Diagnostics(r_hat, ess, divergences, (), pareto_k=pareto_k, **further)

    def _extension(self, data: Data) -> "Extension":
        from samefold.adapters.pymc.extension import Extension

        table = as_table(data, self.schema.names)
        frame = table.to_values(aside=True) if isinstance(table, Dataset) else table
        if absent := [name for name in self._frame if name not in frame]:
            raise UnsupportedError(f"The rows lack {listing(absent)}, which the training rows had.")
        return Extension(self._build, self._roles, self._frame, frame[self._frame.columns])

    def _scores(self, data: Data) -> "Scores":
        from samefold.adapters.pymc.compiling import without_c
        from samefold.adapters.pymc.scoring import Likelihood, mean_likelihoods

        # The harness asks for the scores of a Dataset, which cannot change, and then about them.
        if self._last is not None and self._last[0] is data:
            return self._last[1]
        extension = self._extension(data)
        draws = {name: v.reshape(-1, *v.shape[2:]) for name, v in self._posterior.draws.items()}
        with without_c(), threadpool_limits(1):
            scores = mean_likelihoods(
                Likelihood(extension, self._roles, self.schema, self._built, draws, self._seed)
            )
        self._last = (data, scores) if isinstance(data, Dataset) else None
        return scores

    def _group(self, arrays: dict[str, np.ndarray], leading: tuple[str, ...]) -> Any:
        variables, coords = {}, dict[str, list[Any]]()
        for name, values in arrays.items():
            named = [*self.model.named_vars_to_dims.get(name, ()), *[None] * values.ndim]
            dims = [
                named[axis] or f"{name}_dim_{axis}" for axis in range(values.ndim - len(leading))
            ]
            variables[name] = (*leading, *dims), values
            coords |= {dim: list(labels) for dim in dims if (labels := self.model.coords.get(dim))}
        return export.group(variables, **coords)

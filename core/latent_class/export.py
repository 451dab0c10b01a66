"""A latent-class posterior as ArviZ's groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.schema import Codes, Schema
from samefold.latent_class.draws import (
    MixtureDraws,
    distinct_cells,
    draw_cells,
    prior_draws,
    profiled_columns,
)
from samefold.latent_class.real_columns import RealColumns
from samefold.posterior.export import (
    SAMPLE_DIMS,
    data_groups,
    group,
    labels,
    pointwise_step,
    predictive_step,
)

_CODES_PER_NUMBER = 4
"""A float64 takes the room of this many int16 codes."""


def mixture_groups(
    data: Dataset, draws: MixtureDraws, concentration: float, alpha: float, rng: np.random.Generator
) -> dict[str, Any]:
    """Every group of a latent-class posterior."""
    data, schema, (chains, length, k) = data.expanded(), data.schema, draws.weights.shape
    states, cells = draws.states_of(schema), draws.cells_of(data)
    step = pointwise_step(chains, length, len(data))
    table_size = cells.codes.size + _CODES_PER_NUMBER * cells.numbers.size
    sparse_step = predictive_step(chains, length, table_size)
    (rows, numbers), sparse = distinct_cells(cells), draws.thinned(sparse_step)
    pointwise = draws.thinned(step).log_likelihood(states, rows.columns, numbers)
    replicated_numbers = np.empty((*sparse.weights.shape[:2], *cells.numbers.T.shape))

    def replicas() -> Iterator[Codes]:
        """Each replicated table's codes. Its numbers go to `replicated_numbers`."""
        for at in np.ndindex(sparse.weights.shape[:2]):
            replica = draw_cells(schema, sparse.at(*at), len(data), rng)
            replicated_numbers[at] = replica.numbers.T
            yield replica.codes

    prior, real = (
        prior_draws(states, k, concentration, alpha, length, rng),
        RealColumns.of(cells.numbers),
    )
    means, deviations = real.prior_draws(prior.weights.shape, rng)
    prior = replace(prior, means=means, deviations=deviations).in_units_of(real)
    coded = data.with_fields(schema=states, columns=cells.codes)
    groups = {
        "posterior": _parameter_group(schema, draws),
        "prior": _parameter_group(schema, prior),
        "sample_stats": group(
            {name: (SAMPLE_DIMS, values) for name, values in draws.stats.items()}
        ),
        **data_groups(
            coded, pointwise.take(rows.which, axis=2), step, replicas(), sparse_step, length
        ),
    }
    if draws.has_real_columns:
        for name, variable in (
            ("observed_data", (("row", "real_column"), cells.numbers.T)),
            ("posterior_predictive", ((*SAMPLE_DIMS, "row", "real_column"), replicated_numbers)),
        ):
            with_numbers = groups[name].assign(numbers=variable)
            groups[name] = with_numbers.assign_coords(real_column=labels(schema.real_names))
    return groups


def _parameter_group(schema: Schema, draws: MixtureDraws) -> Any:
    """Columns with fewer states than the widest are padded with probability 0."""
    by_class, states = (*SAMPLE_DIMS, "component"), draws.states_of(schema)
    variables: dict[str, Any] = {"weights": (by_class, draws.weights)}
    coords: dict[str, Any] = {}
    if (is_shown := profiled_columns(schema, states)).any():
        shown = [variable for variable, is_kept in zip(states, is_shown, strict=True) if is_kept]
        sizes = states.cardinalities[is_shown]
        profiles = np.zeros((*draws.weights.shape, len(shown), sizes.max()))
        kept = draws.profiles[..., is_shown.repeat(states.cardinalities)]
        profiles[..., np.arange(sizes.max()) < sizes[:, None]] = kept
        variables["profiles"] = (*by_class, "column", "state"), profiles
        is_shared = len({variable.states for variable in shown}) == 1
        coords["column"] = labels(variable.name for variable in shown)
        coords["state"] = labels(shown[0].states) if is_shared else np.arange(sizes.max())
    if draws.has_real_columns:
        variables["means"] = (*by_class, "real_column"), draws.means
        variables["deviations"] = (*by_class, "real_column"), draws.deviations
        coords["real_column"] = labels(schema.real_names)
    return group(variables, **coords)

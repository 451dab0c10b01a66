"""The Bayesian latent class model in PyMC, sampled by nutpie.

Each Dirichlet is written by stick-breaking: state i takes a Beta-distributed fraction of what the
earlier states left. Given each row's class, those fractions are independent in the posterior too,
so NUTS needs only short trajectories. PyMC's simplex transform instead ties every state to the
rarest one, so that on a table with empty cells each draw takes the longest trajectory allowed.

A real column's precision is written as a share of the greatest that its floor allows. The prior, a
Gamma cut off there, is then a Beta(shape, 1) on that share times exp(-rate * precision).
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from samefold.adapters.base import load
from samefold.data.cells import categorical_part
from samefold.data.distinct import DistinctRows
from samefold.data.schema import Codes, Floats, Ints, Schema
from samefold.errors import require_cells
from samefold.latent_class.draws import MixtureDraws, Point
from samefold.latent_class.posterior import MixtureSampler, RunChain
from samefold.latent_class.real_columns import (
    NO_REAL_COLUMNS,
    PRECISION_RATE,
    PRECISION_SHAPE,
    RealColumns,
)
from samefold.numerics import safe_log
from samefold.settings import PositiveInt

_STATS = {"lp": "logp", "diverging": "diverging", "energy": "energy", "n_steps": "n_steps"}
"""Each sampler statistic's name in ArviZ, and in nutpie."""


@dataclass(frozen=True, kw_only=True)
class Mixture(MixtureSampler):
    """Bayesian latent classes in PyMC, with the class summed out of each row.

    A real column is normal within each class, under a weak prior that is scaled from the training
    rows. `fit` returns a `MixturePosterior`. The first fit for each `k` and size of table compiles
    the model, which can take half a minute.

    Args:
        k: Number of latent classes.
        alpha: Dirichlet prior per cell of each class's tables.
        concentration: Dirichlet prior per class weight.
        draws: Draws kept per chain.
        tune: Warm-up steps per chain.
        chains: Number of chains.
        scouts: Short pilot chains that find the best modes to start from; 0 starts from the prior.
        max_depth: A NUTS trajectory takes up to 2 to this power steps.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000"] * 70 + ["111"] * 30
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> model = sf.adapters.pymc.Mixture(k=2, draws=100, tune=100, chains=1, scouts=2)
        >>> fitted = model.fit(frame)
        >>> fitted.query("a").round(1).tolist()
        [0.7, 0.3]
        >>> bool(fitted.query("a", {"b": "1", "c": "1"})["1"] > 0.9)
        True

    References:
        Goodman (1974). Exploratory latent structure analysis using both identifiable and
        unidentifiable models.
    """

    max_depth: PositiveInt = 10

    def prepare(self, schema: Schema) -> None:
        """Import PyMC and compile the model, which then serves every fold."""
        self._compiled(Sticks(categorical_part(schema).cardinalities), len(schema.real_names))

    def chain_runner(
        self, schema: Schema, rows: DistinctRows, real: RealColumns = NO_REAL_COLUMNS
    ) -> RunChain:
        k, real_columns = self.k, len(real.numbers)
        per_row = int(schema.first_state[-1]) + k * real_columns
        require_cells(len(rows.counts) * per_row, "Fit a sample of the rows.")
        classes, tables = Sticks(np.array([k])), Sticks(schema.cardinalities)
        if (compiled := self._compiled(tables, real_columns)) is not None:
            compiled = compiled.with_data(**self._model_data(classes, tables, rows, real))

        def run(start: Point, tune: int, draws: int, seed: int) -> MixtureDraws:
            found: dict[str, Floats] = {}
            stats: dict[str, np.ndarray] = {"diverging": np.zeros((1, draws), bool)}
            if compiled is not None:
                shares = (real.floors / start.deviations) ** 2
                parts = (
                    classes.logits(start.weights),
                    tables.logits(start.profiles),
                    start.means,
                    safe_log(shares) - safe_log(1 - shares),
                )
                first = np.concatenate([part.ravel() for part in parts])
                found, stats = _sample(compiled, first, tune, draws, seed, self.max_depth)
            fractions = found.get("fractions", np.empty((1, draws, 0)))
            by_class = fractions[..., k - 1 :].reshape(1, draws, k, len(tables))
            weights = classes.probabilities(fractions[..., : k - 1])
            chain = MixtureDraws(weights, tables.probabilities(by_class), stats)
            if not real_columns:
                return chain
            deviations = real.floors / np.sqrt(found["precision_shares"])
            return replace(chain, means=found["means"], deviations=deviations)

        return run

    def _model_data(
        self, classes: "Sticks", tables: "Sticks", rows: DistinctRows, real: RealColumns
    ) -> dict[str, Floats]:
        """The rows and the priors, under the names that `_compile` gives them."""
        data: dict[str, Floats] = {"counts": rows.counts.astype(np.float64)}
        if len(classes) or len(tables):
            after = classes.states_after, np.tile(tables.states_after, self.k)
            prior = np.repeat([self.concentration, self.alpha], list(map(len, after)))
            data["prior_taken"], data["prior_passed"] = prior, prior * np.concatenate(after)
            # The last line, all ones, adds each class's log weight to every row.
            ones = np.ones(len(rows.counts))
            data["indicators"] = np.vstack([tables.indicators(rows.columns), ones])
        if len(real.numbers):
            data["numbers"] = np.nan_to_num(real.numbers)
            data["is_number"] = np.isfinite(real.numbers).astype(np.float64)
            data["reaches"], data["floors"] = real.reaches, real.floors
        return data

    def _compiled(self, tables: "Sticks", real_columns: int) -> Any:
        """The compiled model, or None if it has no free parameter."""
        load("pymc", "pymc", "nutpie")
        is_free = self.k > 1 or len(tables) or real_columns
        return _compile(self.k, len(tables), real_columns) if is_free else None


class Sticks:
    """The stick-breaking form of several distributions, whose states lie end to end.

    Every state but a distribution's last has a break. With b the fractions at the breaks,
    P(state i) = b[i] * (1 - b[0]) * ... * (1 - b[i - 1]): it takes its break, and passes earlier
    ones. The last state passes them all.
    """

    def __init__(self, sizes: Ints) -> None:
        self._bounds = sizes.cumsum()[:-1]
        self._break_bounds = (sizes - 1).cumsum()[:-1]
        self._owner = np.repeat(np.arange(len(sizes)), sizes - 1)
        self._state = np.concatenate([np.arange(size - 1) for size in sizes])
        self.states_after = sizes[self._owner] - 1 - self._state
        """Under Dirichlet(alpha), a break's fraction is Beta(alpha, alpha times this)."""

    def __len__(self) -> int:
        return len(self._owner)

    def indicators(self, columns: Codes) -> Floats:
        """The breaks that each row takes, then those that it passes; shape (2 breaks, rows)."""
        codes, state = columns[self._owner], self._state[:, None]
        return np.vstack([codes == state, codes > state]).astype(np.float64)

    def logits(self, probabilities: Floats) -> Floats:
        """The log odds of each break, along the last axis."""
        log_odds = []
        for table in np.split(probabilities, self._bounds, axis=-1):
            later = table[..., :0:-1].cumsum(axis=-1)[..., ::-1]
            log_odds.append(safe_log(table[..., :-1]) - safe_log(later))
        return np.concatenate(log_odds, axis=-1)

    def probabilities(self, fractions: Floats) -> Floats:
        """The distributions that these fractions break off, along the last axis."""
        whole, parts = np.ones((*fractions.shape[:-1], 1)), []
        for breaks in np.split(fractions, self._break_bounds, axis=-1):
            remaining = np.concatenate([whole, 1 - breaks], axis=-1).cumprod(axis=-1)
            parts.append(remaining * np.concatenate([breaks, whole], axis=-1))
        return np.concatenate(parts, axis=-1)


@lru_cache(maxsize=8)
def _compile(k: int, breaks: int, real_columns: int) -> Any:
    """Compile k classes, each with these breaks and normals. Rows and priors are supplied later."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad

    from samefold.adapters.pymc.compiling import without_c

    with pm.Model() as model:
        # pm.Mixture would give each cell a class of its own, which is a different model.
        by_class: Any = _categorical_scores(k, breaks) if k > 1 or breaks else 0
        if real_columns:
            by_class += _normal_scores(k, real_columns)
        top = disconnected_grad(by_class.max(axis=0))
        by_row = top + pt.log(pt.exp(by_class - top).sum(axis=0))
        pm.Potential("likelihood", pt.sum(pm.Data("counts", np.zeros(2)) * by_row))
    with without_c():
        return nutpie.compile_pymc_model(model, freeze_model=False)


def _categorical_scores(k: int, breaks: int) -> Any:
    """Add the weights and tables to the open model. Returns log P(class, codes), (k, rows)."""
    import pymc as pm
    import pytensor.tensor as pt

    size = k - 1 + k * breaks
    by_weight = Sticks(np.array([k])).indicators(np.arange(k, dtype=np.int16)[None]).T
    prior = (pm.Data(name, np.ones(size)) for name in ("prior_taken", "prior_passed"))
    fractions = pm.Beta("fractions", *prior, shape=size)
    taken, passed = pt.log(fractions), pt.log1p(-fractions)
    log_weights = by_weight @ pt.concatenate([taken[: k - 1], passed[: k - 1]])
    tables = [logs[k - 1 :].reshape((k, breaks)) for logs in (taken, passed)]
    logs = pt.concatenate([*tables, log_weights[:, None]], axis=1)
    return logs @ pm.Data("indicators", np.zeros((2 * breaks + 1, 2)))


def _normal_scores(k: int, columns: int) -> Any:
    """Add the normals to the open model. Returns log p(numbers | class) + a constant, (k, rows)."""
    import pymc as pm
    import pytensor.tensor as pt

    reaches, floors = (pm.Data(name, np.ones(columns)) for name in ("reaches", "floors"))
    numbers, is_number = (
        pm.Data(name, np.zeros((columns, 2))) for name in ("numbers", "is_number")
    )
    means = pm.Normal("means", 0, reaches, shape=(k, columns))
    precisions = pm.Beta("precision_shares", PRECISION_SHAPE, 1, shape=(k, columns)) / floors**2
    pm.Potential("precision_prior", -PRECISION_RATE * precisions.sum())
    squares = precisions[:, :, None] * is_number * (numbers - means[:, :, None]) ** 2
    return (pt.log(precisions) @ is_number - squares.sum(axis=1)) / 2


def _sample(
    compiled: Any, start: Floats, tune: int, draws: int, seed: int, depth: int
) -> tuple[dict[str, Floats], dict[str, np.ndarray]]:
    """Run a chain from an unconstrained point. Returns its variables and statistics, by name."""
    import nutpie

    trace = nutpie.sample(
        replace(compiled, initial_point_func=lambda _seed: start.copy()),
        draws=draws,
        tune=tune,
        chains=1,
        cores=1,
        seed=seed,
        maxdepth=depth,
        save_warmup=False,
        progress_bar=False,
    )
    stats = {name: trace.sample_stats[source].values for name, source in _STATS.items()}
    return {name: draws.values for name, draws in trace.posterior.data_vars.items()}, stats

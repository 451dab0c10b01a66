"""The latent-class model in PyMC, sampled by nutpie."""

import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np

from samefold.adapters.base import load
from samefold.adapters.pymc.sticks import Sticks
from samefold.data.distinct import DistinctRows
from samefold.data.schema import Floats, Schema
from samefold.limits import require_cells
from samefold.models.settings import PositiveInt
from samefold.posterior.draws import MixtureDraws, Point
from samefold.posterior.sampler import MixtureSampler, RunChain

_STATS = {"lp": "logp", "diverging": "diverging", "energy": "energy", "n_steps": "n_steps"}


@dataclass(frozen=True, kw_only=True)
class Mixture(MixtureSampler):
    """Bayesian latent classes in PyMC, with the class summed out of each row."""

    max_depth: Annotated[PositiveInt, "A trajectory takes up to 2 to this power steps."] = 10

    def prepare(self, schema: Schema) -> None:
        """Import PyMC and compile the model, which then serves every fold."""
        self._compiled(Sticks(schema.cardinalities))

    def chain_runner(self, schema: Schema, rows: DistinctRows) -> RunChain:
        require_cells(len(rows.counts) * int(schema.first_state[-1]), "Fit a sample of the rows.")
        k, classes, tables = self.k, Sticks(np.array([self.k])), Sticks(schema.cardinalities)
        if (compiled := self._compiled(tables)) is not None:
            after = classes.states_after, np.tile(tables.states_after, k)
            prior = np.repeat([self.concentration, self.alpha], list(map(len, after)))
            compiled = compiled.with_data(
                prior_taken=prior,
                prior_passed=prior * np.concatenate(after),
                indicators=_indicators(tables, rows),
                counts=rows.counts.astype(np.float64),
            )

        def run(start: Point, tune: int, draws: int, seed: int) -> MixtureDraws:
            shares: Floats = np.empty((1, draws, 0))
            stats: dict[str, np.ndarray] = {"diverging": np.zeros((1, draws), bool)}
            if compiled is not None:
                first = np.append(classes.logits(start.weights), tables.logits(start.profiles))
                shares, stats = _sample(compiled, first, tune, draws, seed, self.max_depth)
            by_class = shares[..., k - 1 :].reshape(1, draws, k, len(tables))
            weights = classes.probabilities(shares[..., : k - 1])
            return MixtureDraws(weights, tables.probabilities(by_class), stats)

        return run

    def _compiled(self, tables: Sticks) -> Any:
        """None if the model has no free parameter."""
        load("pymc", "pymc", "nutpie")
        return _compile(self.k, len(tables)) if self.k > 1 or len(tables) else None


def _indicators(tables: Sticks, rows: DistinctRows) -> Floats:
    """A last line of ones takes in each class's weight."""
    return np.vstack([tables.indicators(rows.columns), np.ones(len(rows.counts))])


@lru_cache(maxsize=8)
def _compile(k: int, breaks: int) -> Any:
    """The model of k classes with this many breaks each. It has room for any rows and priors."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.configdefaults import config
    from pytensor.gradient import disconnected_grad

    size = k - 1 + k * breaks
    by_weight = Sticks(np.array([k])).indicators(np.arange(k, dtype=np.int16)[None]).T
    with pm.Model() as model:
        prior = (pm.Data(name, np.ones(size)) for name in ("prior_taken", "prior_passed"))
        shares = pm.Beta("shares", *prior, shape=size)
        taken, passed = pt.log(shares), pt.log1p(-shares)
        log_weights = by_weight @ pt.concatenate([taken[: k - 1], passed[: k - 1]])
        tables = [logs[k - 1 :].reshape((k, breaks)) for logs in (taken, passed)]
        logs = pt.concatenate([*tables, log_weights[:, None]], axis=1)
        # pm.Mixture would mix each cell apart, which is another model.
        by_class = logs @ pm.Data("indicators", np.zeros((2 * breaks + 1, 2)))
        top = disconnected_grad(by_class.max(axis=0))
        by_row = top + pt.log(pt.exp(by_class - top).sum(axis=0))
        pm.Potential("likelihood", pt.sum(pm.Data("counts", np.zeros(2)) * by_row))
    # nutpie compiles through Numba; PyTensor's C backend would spend a minute on helpers.
    with config.change_flags(cxx=""), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", r"PyTensor could not link to a BLAS|.*np\.dot\(\) is faster"
        )
        return nutpie.compile_pymc_model(model, freeze_model=False)


def _sample(
    compiled: Any, start: Floats, tune: int, draws: int, seed: int, depth: int
) -> tuple[Floats, dict[str, np.ndarray]]:
    """One chain from the shares' log odds: shares of shape (1, draws, breaks), and statistics."""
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
    stats = {ours: trace.sample_stats[theirs].values for ours, theirs in _STATS.items()}
    return trace.posterior["shares"].values, stats

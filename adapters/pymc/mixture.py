"""The latent-class model in PyMC, sampled by nutpie."""

import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np

from samefold.adapters.base import load
from samefold.data.distinct import DistinctRows, one_hot
from samefold.data.schema import Floats, Ints, Schema
from samefold.limits import require_cells
from samefold.posterior.draws import MixtureDraws, Point, safe_log
from samefold.posterior.sampler import MixtureSampler, RunChain
from samefold.settings import PositiveInt

_STATS = {"lp": "logp", "diverging": "diverging", "energy": "energy", "n_steps": "n_steps"}


@dataclass(frozen=True, kw_only=True)
class Mixture(MixtureSampler):
    """Bayesian latent classes in PyMC, with the class summed out of each row."""

    max_depth: Annotated[PositiveInt, "A trajectory takes up to 2 to this power steps."] = 10

    def prepare(self, schema: Schema) -> None:
        """Import PyMC and compile the model, which then serves every fold."""
        self._compiled(schema)

    def chain_runner(self, schema: Schema, rows: DistinctRows) -> RunChain:
        groups = _state_groups(tuple(schema.cardinalities.tolist()))
        require_cells(len(rows.counts) * int(schema.first_state[-1]), "Fit a sample of the rows.")
        compiled = self._compiled(schema)
        if compiled is not None and groups:
            indicators = one_hot(schema, rows.columns)
            order = np.concatenate([states.ravel() for states in groups.values()])
            compiled = compiled.with_data(
                indicators=np.ascontiguousarray(indicators[:, order]),
                counts=rows.counts.astype(np.float64),
            )

        def run(start: Point, tune: int, draws: int, seed: int) -> MixtureDraws:
            weights = np.ones((1, draws, self.k))
            profiles = np.ones((1, draws, self.k, schema.first_state[-1]))
            if compiled is None:
                return MixtureDraws(weights, profiles, {"diverging": np.zeros((1, draws), bool)})
            simplexes = [start.weights, *(start.profiles[:, states] for states in groups.values())]
            trace = _sample(compiled, simplexes, tune, draws, seed, self.max_depth)
            if self.k > 1:
                weights = trace.posterior["weights"].values
            for name, states in groups.items():
                profiles[..., states] = trace.posterior[name].values
            stats = {ours: trace.sample_stats[theirs].values for ours, theirs in _STATS.items()}
            return MixtureDraws(weights, profiles, stats)

        return run

    def _compiled(self, schema: Schema) -> Any:
        load("pymc", "pymc", "nutpie")
        sizes = tuple(schema.cardinalities.tolist())
        return _compile(sizes, self.k, self.alpha, self.concentration)


def _state_groups(sizes: tuple[int, ...]) -> dict[str, Ints]:
    """Columns with equal state counts share a variable: their states' flat positions by name."""
    counts = np.array(sizes)
    first = counts.cumsum() - counts
    return {
        f"profiles_{size}": first[counts == size, None] + np.arange(size)
        for size in sorted(set(sizes) - {1})
    }


@lru_cache(maxsize=8)
def _compile(sizes: tuple[int, ...], k: int, alpha: float, concentration: float) -> Any:
    """The compiled model with room for any rows, or None if it has no free parameter."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.configdefaults import config

    groups = _state_groups(sizes)
    if k == 1 and not groups:
        return None
    with pm.Model() as model:
        log_weights = pt.log(pm.Dirichlet("weights", np.full(k, concentration))) if k > 1 else 0.0
        log_profiles = [
            pt.log(pm.Dirichlet(name, np.full((k, *states.shape), alpha))).reshape((k, states.size))
            for name, states in groups.items()
        ]
        if groups:
            width = sum(states.size for states in groups.values())
            indicators = pm.Data("indicators", np.zeros((2, width)))
            # pm.Mixture would mix each cell apart, which is another model.
            by_class = indicators @ pt.concatenate(log_profiles, axis=1).T + log_weights
            by_row = pt.logsumexp(by_class, axis=1)
            pm.Potential("likelihood", pt.sum(pm.Data("counts", np.zeros(2)) * by_row))
    # nutpie compiles through Numba; PyTensor's C backend would spend a minute on helpers.
    with config.change_flags(cxx=""), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        return nutpie.compile_pymc_model(model, freeze_model=False)


def _sample(
    compiled: Any, simplexes: list[Floats], tune: int, draws: int, seed: int, depth: int
) -> Any:
    """One chain from a start, which nutpie takes in PyMC's centred log coordinates."""
    import nutpie

    logs = [safe_log(simplex) for simplex in simplexes]
    start = np.concatenate([(x - x.mean(axis=-1, keepdims=True))[..., :-1].ravel() for x in logs])
    return nutpie.sample(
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

"""Minimum effective draws per second, with every chain started in the same mode."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import samefold as sf
from samefold import backends
from samefold.data.distinct import distinct_rows
from samefold.experiments.bench.inputs import Inputs
from samefold.experiments.bench.race import Race
from samefold.posterior.alignment import aligned
from samefold.posterior.diagnostics import diagnose, r_hat_and_ess
from samefold.posterior.draws import MixtureDraws, Point


def races(inputs: Inputs) -> Iterator[Race]:
    """From call to result, then with compiling left out. Mushrooms gets short chains."""
    yield from _on("nltcs", inputs.benchmark("nltcs"), k=4)
    if path := inputs.find("mushrooms.csv"):
        yield from _on("mushrooms", sf.read(path), k=2, chains=2, tune=200, draws=200)


def _on(name: str, data: sf.Dataset, **settings: int) -> Iterator[Race]:
    samplers: list[Any] = [
        sf.model(own, **settings) for own in ("native.bayesian_mixture", "pymc.mixture")
    ]
    start = samplers[0].fit(data).draws.last(0)
    ours, theirs = (partial(_sample, sampler, data, start) for sampler in samplers)
    for operation in ("posterior, from the call", "posterior, compiled"):
        yield Race(
            operation,
            f"{name}, k={settings['k']}",
            "nutpie",
            ours,
            theirs,
            _same_means,
            "pymc",
            _ess,
        )
        if backends.is_installed("pymc"):
            samplers[1].prepare(data.schema)


def _sample(sampler: Any, data: sf.Dataset, start: Point) -> MixtureDraws:
    run = sampler.chain_runner(data.schema, distinct_rows(data.columns))
    draws: MixtureDraws = sampler.run_chains(run, [start] * sampler.chains, 0)
    return draws


def _ess(draws: MixtureDraws) -> float:
    return diagnose(draws).ess


def largest_z(ours: MixtureDraws, theirs: MixtureDraws) -> float:
    """The largest difference of posterior means, in Monte Carlo standard errors."""
    both = [ours.parameters(), aligned(theirs, ours).parameters()]
    both = [own[..., np.ptp(both[0], axis=(0, 1)) > 0] for own in both]
    variance = sum(own.var(axis=(0, 1)) / r_hat_and_ess(own)[1] for own in both)
    return float(
        (np.abs(both[0].mean(axis=(0, 1)) - both[1].mean(axis=(0, 1))) / np.sqrt(variance)).max()
    )


def _same_means(ours: MixtureDraws, theirs: MixtureDraws) -> tuple[bool, str]:
    z = largest_z(ours, theirs)
    return z < 5, f"means within {z:.1f} MCSE; ESS {_ess(ours):.0f} and {_ess(theirs):.0f}"

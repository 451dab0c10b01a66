"""Structure search, from a DataFrame to a fitted model. The peers fit no tables."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import samefold as sf
from samefold.adapters.network import varying_columns
from samefold.adapters.pyagrum.bridge import learners
from samefold.experiments.bench.inputs import Inputs, generated, integer_frame
from samefold.experiments.bench.race import Race
from samefold.native.search.scoring import family_scorer
from samefold.networks.network import Parents, parents_from_edges

_NETWORKS = "alarm", "insurance", "hepar2", "win95pts", "hailfinder"


def races(inputs: Inputs) -> Iterator[Race]:
    """Hill climbing and order search against pyAgrum's greedy search, and exact search."""
    for name in ("plants", "baudio", "accidents", "dna"):
        yield _against_pyagrum("hill_climb", name, inputs.benchmark(name), 0.01)
    for name in _NETWORKS:
        label, network = inputs.network(name)
        rows = sf.Dataset.from_frame(network.sample(20_000))
        yield _against_pyagrum("hill_climb", f"{label}, 20k rows", rows, 0.01)
    for shape in ("150 x 5", "2M x 20 binary", "50k x 20, 30 states"):
        yield _against_pyagrum("hill_climb", shape, generated(shape)[1], 0.01)
    for name in ("plants", "baudio", "accidents", "dna", "jester", "bnetflix"):
        yield _against_pyagrum("order_search", name, inputs.benchmark(name), 0.0)
    yield _against_pyagrum("tabu", "baudio", inputs.benchmark("baudio"), 0.0)
    nltcs = inputs.benchmark("nltcs")
    data = nltcs.select(nltcs.schema.names[:10])
    yield Race(
        "exact",
        "nltcs, 10 columns",
        "pomegranate",
        partial(sf.model("native.exact").fit, integer_frame(data)),
        lambda: sf.model("pomegranate.exact").fit(data).network.parents,  # type: ignore[attr-defined]
        partial(_no_worse, data, 1e-9),
        "pomegranate",
    )


def _against_pyagrum(model: str, label: str, data: sf.Dataset, slack: float) -> Race:
    def greedy() -> Parents:
        (learner,), positions = learners(data, 1), varying_columns(data.schema)
        learner.useLocalSearchWithTabuList() if model == "tabu" else learner.useGreedyHillClimbing()
        learner.useScoreBIC()
        edges = [
            (positions[parent], positions[child]) for parent, child in learner.learnDAG().arcs()
        ]
        return parents_from_edges(len(data.schema), edges)

    ours = partial(sf.model(f"native.{model}").fit, integer_frame(data))
    peer = "pyAgrum tabu" if model == "tabu" else "pyAgrum greedy"
    return Race(model, label, peer, ours, greedy, partial(_no_worse, data, slack), "pyagrum")


def _no_worse(data: sf.Dataset, slack: float, ours: Any, theirs: Parents) -> tuple[bool, str]:
    score = family_scorer(data, "bic", 1.0)
    bic = [sum(score(*family) for family in enumerate(g)) for g in (ours.network.parents, theirs)]
    gain = (bic[0] - bic[1]) / np.abs(bic[1])
    return bool(gain >= -slack - 1e-12), f"BIC {gain:+.2%}"

"""Fitting and scoring ragged sequences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import samefold as sf
from samefold.experiments.bench.inputs import Inputs
from samefold.experiments.bench.race import Race

_PEER_SEQUENCES = 10_000


def races(inputs: Inputs) -> Iterator[Race]:
    """pomegranate scores in a Python loop, so it gets a sample; the ratio is of symbol rates."""
    if path := inputs.find("msnbc.seq", "msnbc.seq.gz"):
        label, data = "msnbc", sf.read_sequences(path)
    else:
        seeds = sf.Sequences.from_lists(
            np.random.default_rng(0).integers(17, size=(200, 5)).tolist()
        )
        label, data = "generated", sf.model("native.markov_chain").fit(seeds).sample(1_000_000)  # type: ignore[attr-defined]
    learner, few = sf.model("native.markov_chain", alpha=0), data.take(np.arange(_PEER_SEQUENCES))

    def ours() -> tuple[sf.Sequences, Any]:
        return data, learner.fit(data).log_prob(data)

    def theirs() -> tuple[sf.Sequences, Any]:
        import torch
        from pomegranate.markov_chain import MarkovChain

        # An end symbol makes it the same model as ours.
        end, lengths = len(few.symbols), few.lengths
        batches = [
            torch.tensor(
                np.pad(rows.codes.reshape(len(rows), -1), ((0, 0), (0, 1)), constant_values=end),
                dtype=torch.int64,
            )[..., None]
            for rows in (
                few.take(np.flatnonzero(lengths == length)) for length in np.unique(lengths)
            )
        ]
        chain = MarkovChain(k=1, n_categories=[end + 1])
        for batch in batches:
            chain.summarize(batch)
        chain.from_summaries()
        return few, sum(float(chain.log_probability(batch).sum()) for batch in batches)

    def agree(_ours: Any, result: Any) -> tuple[bool, str]:
        gap = abs(learner.fit(few).log_prob(few).sum() - result[1]) / len(few.codes)
        return bool(gap < 1e-5), "equal to 1e-05 per symbol"

    yield Race(
        "markov_chain, with scoring",
        f"{label}, {len(data):,} sequences",
        "pomegranate, per symbol",
        ours,
        theirs,
        agree,
        "pomegranate",
        lambda result: len(result[0].codes),
    )

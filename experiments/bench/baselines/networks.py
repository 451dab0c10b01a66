"""An autoregressive network with direct links and a NADE layer, by minibatch Adam in float32."""

import numpy as np

from samefold.data.schema import Floats
from samefold.native.autoregressive.training import Recipe, epoch_plan

_RATE = 0.01


def _by_column(values: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Each column's (rows, states) times its (states, units). One state needs no matrix product."""
    values = np.ascontiguousarray(values.transpose(1, 0, 2))
    return values * layer if values.shape[2] == 1 else values @ layer


class Network:
    """Every column has the states of the widest, and the first state's logit is 0."""

    def __init__(self, rows: np.ndarray, recipe: Recipe) -> None:
        """Train on as many rows, in as many batches, as the native learner does."""
        self._rng, self._recipe = np.random.default_rng(0), recipe
        columns, self._states = rows.shape[1], np.arange(1, rows.max() + 1)
        owner = np.arange(columns).repeat(len(self._states))
        self._earlier = (owner[:, None] < owner).astype(np.float32)
        counts = np.array([np.bincount(own, minlength=rows.max() + 1) for own in rows.T]) + 0.5
        layer = columns, len(self._states), recipe.hidden
        start = (
            np.zeros(self._earlier.shape),
            self._rng.normal(0, 0.1, layer),
            np.zeros(layer),
            np.log(counts[:, 1:] / counts[:, :1]),
        )
        self._weights = [own.astype(np.float32) for own in start]
        self._train(rows)

    def log_prob(self, rows: np.ndarray) -> Floats:
        """Each row's log-probability."""
        scores = []
        for block in np.array_split(rows, len(rows) // 256 + 1):
            marks, _, logits, totals = self._forward(block, np.float32(1))
            scores.append((marks * logits).sum(axis=(1, 2)) - np.log(totals).sum(axis=(1, 2)))
        return np.concatenate(scores)

    def _train(self, rows: np.ndarray) -> None:
        (size, batches), recipe, step = epoch_plan(len(rows)), self._recipe, 0
        means, squares = ([np.zeros_like(own) for own in self._weights] for _ in range(2))
        for _ in range(recipe.epochs):
            for batch in np.array_split(self._rng.integers(len(rows), size=size), batches):
                step += 1
                rate = _RATE * (1 - 0.999**step) ** 0.5 * min(1.0, step / 20)
                slopes = self._slopes(rows[batch], recipe.l1 / len(rows), recipe.decay / len(rows))
                for own, slope, mean, square in zip(
                    self._weights, slopes, means, squares, strict=True
                ):
                    slope += 1e-12  # Subnormal numbers are very slow.
                    mean += 0.1 * (slope - mean)
                    square += 0.001 * (slope * slope - square)
                    own -= rate * mean / (np.sqrt(square) + 1e-6)

    def _forward(self, rows: np.ndarray, keep: np.ndarray | np.float32) -> tuple[np.ndarray, ...]:
        links, inputs, outputs, intercepts = self._weights
        marks = (rows[:, :, None] == self._states).astype(np.float32)
        effects = _by_column(marks, inputs)
        hidden = np.maximum(effects.cumsum(axis=0) - effects, 0) * keep
        logits = (marks.reshape(len(rows), -1) @ links).reshape(marks.shape) + intercepts
        logits += (hidden @ outputs.transpose(0, 2, 1)).transpose(1, 0, 2)
        return marks, hidden, logits, 1 + np.exp(logits).sum(axis=2, keepdims=True)

    def _slopes(self, rows: np.ndarray, l1: float, decay: float) -> list[np.ndarray]:
        (links, inputs, outputs, _), kept = self._weights, 1 - self._recipe.dropout
        keep = ((self._rng.random((len(rows), inputs.shape[2])) < kept) / kept).astype(np.float32)
        marks, hidden, logits, totals = self._forward(rows, keep)
        errors = (np.exp(logits) / totals - marks) / len(rows)
        back = _by_column(errors, outputs) * (hidden > 0) * keep
        later = back.sum(axis=0) - back.cumsum(axis=0)
        direct = marks.reshape(len(rows), -1).T @ errors.reshape(len(rows), -1)
        return [
            direct * self._earlier + l1 * np.sign(links),
            marks.transpose(1, 2, 0) @ later + decay * inputs,
            errors.transpose(1, 2, 0) @ hidden + decay * outputs,
            errors.sum(axis=0),
        ]

"""Whether a fitted mixture is a fixed point of EM, from its parts or else from its joint."""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr, xlogy

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.experiments.checks import joints
from samefold.experiments.checks.cases import clustered
from samefold.experiments.checks.subject import (
    Grade,
    NotApplicableError,
    Subject,
    TableSubject,
    allowed_smoothing,
    checked,
)
from samefold.native.chow_liu import spanning_tree
from samefold.native.mixtures.latent_class import LatentClass
from samefold.networks.graph import Parents
from samefold.numerics import joint_states
from samefold.protocol import (
    CutsEmShort,
    Fitted,
    HasClassTables,
    HasComponents,
    HasWeights,
    Model,
    selection_of,
)

# Rules of thumb, tried on the mixtures that docs/validating.md counts. The gains are in nats per
# row, and lie above the usual stopping tolerances, of which the loosest is 1e-3.
_SIZES, _ROWS, _STARTS = (2, 3, 2, 2, 2, 3, 2, 2, 2), 3000, 2
_WEIGHT_GAIN, _TABLE_GAIN, _MARGIN_GAP = 3e-3, 3e-3, 0.012
_TREE_GAIN, _SAME_MARGINS, _MANY_FITS = 0.01, 0.06, 3
_JOINT_COUNT, _SAME_JOINT_NATS = 1e12, 1e-6
_CLUSTERS = (
    ((0.7, 0.3), 0.5, 0.3),
    ((0.7, 0.3), 0.9, 0.7),
    ((0.85, 0.15), (1.0, 0.03), 0.0),
    ((0.9, 0.05, 0.05), 0.3, 0.0),
    ((0.8, 0.1, 0.1), (1.0, 0.1, 0.1), 0.0),
    ((0.3, 0.7), (1.0, 0.1), 0.0),
    ((0.55, 0.3, 0.15), 0.65, 0.0),
)
"""The weights, noise and links of each table. Loose clusters can be cut to suit any weights, so
some tables have tight ones; others overlap, which is where responsibilities matter."""

MARGINS_ONLY = "Its margins are right. The full check needs a fit with `weights` and `components`."


class Parts(NamedTuple):
    """A mixture's weights, and its components' joint tables along the first axis."""

    weights: Floats
    components: Floats

    @property
    def is_classes(self) -> bool:
        """Whether the columns are independent within every component."""
        return all(map(joints.is_independent, self.components))


def parts_of(subject: TableSubject) -> Parts | None:
    """What a fit exposes, read in the first way that reproduces its joint."""
    if not isinstance(subject.fitted, HasWeights) or subject.scored:
        return None
    for components in _readings(subject):
        with suppress(TypeError, ValueError):
            weights = np.asarray(subject.fitted.weights, dtype=np.float64)
            mixed = np.tensordot(weights, components, 1)
            if mixed.shape == subject.joint.shape and np.allclose(
                mixed, subject.joint, 1e-3, 1e-12
            ):
                return Parts(weights, components)
    return None


def _readings(subject: TableSubject) -> Iterator[Floats]:
    fitted, shape = subject.fitted, subject.joint.shape

    def class_joint(tables: Any) -> Floats:
        columns = (
            np.asarray(table if np.ndim(table) else [1 - table, table], dtype=np.float64)[:size]
            for table, size in zip(tables, shape, strict=True)
        )
        return reduce(np.multiply.outer, columns)

    def component_joint(component: Fitted) -> Floats:
        return np.exp(np.reshape(component.log_prob(subject.probes), shape))

    shown = [fitted.components] if isinstance(fitted, HasComponents) else []
    for given in shown + ([fitted.tables] if isinstance(fitted, HasClassTables) else []):
        # These attributes may hold anything, and a wrong reading may raise anything.
        with suppress(Exception):
            yield np.array(list(map(component_joint, given)))
        with suppress(Exception):
            yield np.array(list(map(class_joint, given)))
        with suppress(Exception):
            yield np.array(list(map(class_joint, zip(*given, strict=True))))


def is_fixed_point(subject: TableSubject, trusted: Model | None) -> str | None:
    """One more step of EM changes little."""
    subject.require_generated()
    subject.require_joint()
    tables = [
        clustered(subject.sizes(_SIZES), weights, _ROWS, subject.seed, noisy, linked)
        for weights, noisy, linked in _CLUSTERS
    ]
    reference = None if trusted is None else _em_parts(subject, trusted, tables[0])
    if reference is None and not is_mixture(subject):
        raise NotApplicableError("Neither it nor a trusted model shows a mixture's `weights`.")
    if stops_early(subject):
        raise NotApplicableError("It stops early, or chooses its settings on validation rows.")
    if not subject.is_one(subject.total()):
        raise NotApplicableError("It does not sum to one.")
    fits = [subject.on(data) for data in tables]
    if reference is None and _is_ensemble(fits[0]):
        raise NotApplicableError("Each component fits the whole table, as in an ensemble.")
    alpha, learns_trees = (
        allowed_smoothing(subject.model, trusted),
        not (reference is None or reference.is_classes),
    )
    faults: list[str] = []
    is_judged = False
    for fit in fits:
        starts = [fit, *(fit.on(fit.data, later) for later in range(1, _STARTS))]
        for start in starts:
            parts = parts_of(start) or _recovered_classes(start, reference)
            if parts is not None and (fault := _step_fault(start, parts, alpha, learns_trees)):
                faults.append(fault)
            is_judged |= parts is not None
        # A start may be cut off on a plateau, so a gain counts only if many fits leave one.
        if len(faults) >= _MANY_FITS:
            return faults[-1]
        # But every M-step gives the mixture the data's margins, apart from smoothing.
        gap = max(_margin_gap(start.joint, start.counts) for start in starts)
        if gap > _MARGIN_GAP * alpha + subject.room:
            return (
                f"Its margins are up to {gap:.3f} from the data's, which any step of EM matches. "
                "Are the weights updated, and from the same responsibilities as the tables?"
            )
    if not is_judged:
        raise NotApplicableError(MARGINS_ONLY)
    return None


def _recovered_classes(subject: TableSubject, reference: Parts | None) -> Parts | None:
    """The classes behind a fit that shows none, if as many as the reference has give its joint."""
    if reference is None or not reference.is_classes:
        return None
    schema, counts = subject.data.schema, np.ceil(subject.joint.ravel() * _JOINT_COUNT).clip(min=1)
    states = Dataset(schema, joint_states(schema.cardinalities))
    learner = LatentClass(k=len(reference.weights), alpha=0, restarts=4, max_iter=500, tol=1e-12)
    exact = TableSubject(learner, states.with_attributes(counts=counts.astype(np.int64)), 0)
    is_same = rel_entr(counts / counts.sum(), exact.joint.ravel()).sum() < _SAME_JOINT_NATS
    return parts_of(exact) if is_same else None


def is_mixture(subject: Subject) -> bool:
    """Whether its `weights` are a distribution, which those of a neural network are not."""
    with suppress(TypeError, ValueError):
        if isinstance(subject.fitted, HasWeights):
            weights = np.asarray(subject.fitted.weights, dtype=np.float64)
            return weights.ndim == 1 and weights.min() >= 0 and abs(weights.sum() - 1) < 1e-4
    return False


def stops_early(subject: Subject) -> bool:
    """Whether its EM is meant to end before an optimum."""
    is_cut = isinstance(subject.model, CutsEmShort) and subject.model.stop_after is not None
    return is_cut or selection_of(subject.fitted) is not None


def _is_ensemble(subject: TableSubject) -> bool:
    parts = parts_of(subject)
    return parts is not None and all(
        _margin_gap(component, subject.counts) < _SAME_MARGINS for component in parts.components
    )


def _em_parts(subject: TableSubject, trusted: Model, data: Dataset) -> Parts | None:
    """The trusted model's fit to clusters, if it is a mixture that has found them."""
    fit = TableSubject(trusted, data, subject.seed)
    if checked(lambda: None if is_mixture(fit) else "").grade is not Grade.PASSES:
        return None
    return None if _is_ensemble(fit) else parts_of(fit)


def _margin_gap(joint: Floats, counts: Floats) -> float:
    error = joint / joint.sum() - counts / counts.sum()
    return max(float(np.abs(joints.margin(error, [axis])).max()) for axis in range(error.ndim))


def _step_fault(
    subject: TableSubject, parts: Parts, alpha: float, learns_trees: bool
) -> str | None:
    joint, counts = subject.joint, subject.counts
    expected = [
        weight * component * counts / np.maximum(joint, np.finfo(float).tiny)
        for weight, component in zip(*parts, strict=True)
    ]
    due = np.array([table.sum() for table in expected]) / counts.sum()
    if rel_entr(due, (parts.weights + 1 / _ROWS) / (1 + len(due) / _ROWS)).sum() > _WEIGHT_GAIN:
        return (
            f"Its weights are {parts.weights.round(2).tolist()}, but its mean responsibilities are "
            f"{due.round(2).tolist()}. Are the weights updated at each step, and used in the "
            "E-step, and does EM run until it converges?"
        )
    table_gain = tree_gain = 0.0
    for component, table in zip(parts.components, expected, strict=True):
        graph = ((),) * joint.ndim if joints.is_independent(component) else _best_tree(component)
        if table.sum() < 1 or not joints.factorises(component, graph):
            continue
        reached = xlogy(table, component).sum()
        table_gain += (joints.fitted_log_likelihood(table, graph, alpha) - reached) / _ROWS
        if learns_trees:
            tree_gain += (
                joints.fitted_log_likelihood(table, _best_tree(table), alpha) - reached
            ) / _ROWS
    if table_gain > _TABLE_GAIN:
        return (
            f"One more M-step gains {table_gain:.3f} nats per row. Does EM stop too soon, or are "
            "its responsibilities wrong, as with hard assignments or an E-step without the weights?"
        )
    if tree_gain > _TREE_GAIN:
        return (
            f"Other trees in its components gain {tree_gain:.3f} nats per row. Is each tree "
            "relearned at every step, from counts weighted by its responsibilities?"
        )
    return None


def _best_tree(table: Floats) -> Parents:
    parents = spanning_tree(joints.information(table))
    return tuple((int(parent),) if parent >= 0 else () for parent in parents)

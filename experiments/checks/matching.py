"""Whether a model fits its training data as well as a trusted one, and if not, why."""

from collections.abc import Hashable
from dataclasses import is_dataclass, replace
from itertools import combinations
from math import log
from typing import Any, NamedTuple

import numpy as np

from samefold import native
from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.data.sequences import Sequences
from samefold.experiments.checks.cases import close_calls, drawn, measured, short_sequences, zigzag
from samefold.experiments.checks.densities import M_STEP_HINT, DensitySubject
from samefold.experiments.checks.joints import is_independent
from samefold.experiments.checks.mixtures import parts_of
from samefold.experiments.checks.searches import graphs_of, shown_graph, stated_score
from samefold.experiments.checks.subject import (
    Finding,
    Grade,
    NotApplicableError,
    Subject,
    TableSubject,
)
from samefold.experiments.harness.conditioning import state_scores
from samefold.experiments.harness.lengths import given_length, is_conditional_on_length
from samefold.experiments.metrics.statistics import difference
from samefold.native.chains import MarkovChain
from samefold.numerics import log_sum_exp
from samefold.protocol import HasTarget, HasWeights, Model, Smooths, selection_of, traits_of

# Rules of thumb: tighter bounds catch subtler faults, and fail more right models on rounding or on
# another local optimum. The shares are of the trusted model's gain over independent columns.
_SAME_NATS, _SMALL_SHARE, _SHARE_AT_A_FIXED_POINT = 1e-4, 0.02, 0.05
_MOST_SEEDS, _TRUSTED_SEEDS, _ROWS = 12, 3, 2000
_CLOSE_CALL_NATS = 2.0
"""What a whole table may lose when smoothing settles a close call between links the other way."""


class Evidence(NamedTuple):
    """What the other checks found of the model."""

    is_unnormalised: bool
    is_local_optimum: bool
    is_fixed_point: bool


class _Terms(NamedTuple):
    """What the model's scores are conditional on, and so every other's must be."""

    scored: tuple[Hashable, ...]
    is_given_length: bool

    @property
    def are_conditional(self) -> bool:
        return bool(self.scored) or self.is_given_length

    def scores(self, fit: Subject) -> Floats:
        """A fit's scores of its training data, on these terms."""
        fitted, data = fit.fitted, fit.data
        scores = np.asarray(fitted.log_prob(data), dtype=np.float64)
        if (terms := _terms_of(fit)) == self:
            return scores
        if self.scored and not terms.are_conditional and not _is_density(fit, self):
            return scores - log_sum_exp(state_scores(fitted.log_prob, data, self.scored), axis=1)
        if self.is_given_length and (given := given_length(fitted, data, scores)) is not None:
            return given
        raise NotApplicableError("The two models are conditional on different things.")


def _terms_of(fit: Subject) -> _Terms:
    if isinstance(fit.data, Sequences):
        return _Terms((), is_conditional_on_length(fit.fitted, fit.data))
    return _Terms(fit.scored, False)


def generated_data(subject: Subject, trusted: Model) -> dict[str, Dataset | Sequences]:
    """The data to compare on. Close calls would only send a local search another way."""
    seed = subject.seed
    if isinstance(subject, DensitySubject):
        # Densities join a categorical column to the others in many ways, so few are given one.
        with_class = any(isinstance(model, HasTarget) for model in (subject.model, trusted))
        with_class &= len(subject.data.schema) > len(subject.data.schema.real_names)
        data = measured(seed, rows=_ROWS, with_class=with_class)
        return {"real columns": data} if traits_of(trusted).takes_real_columns else {}
    if not isinstance(subject, TableSubject):
        return {"sequences": short_sequences(3, _ROWS, seed)}
    tables: dict[str, Dataset | Sequences] = {"binary data": drawn((2,) * 7, _ROWS, seed)}
    if subject.states is None:
        tables["mixed state counts"] = drawn((3, 2, 4, 2, 3), _ROWS, seed)
    if _has_one_optimum(trusted) and not subject.scored:
        sizes = subject.sizes((2, 5, 3, 2, 4, 2, 6, 3, 2, 3))
        tables["close calls"] = close_calls(sizes, 2 * seed)
        tables["more close calls"] = close_calls(sizes, 2 * seed + 1)
    return tables


def matches(subject: Subject, trusted: Model, data: Any, evidence: Evidence) -> Finding:
    """Compare the two models' scores of their training data, over several seeds if they differ."""
    subject.require_takes(data)
    fit, reference = (Subject(one, data, subject.seed) for one in (subject.model, trusted))
    terms = _terms_of(fit)
    if _is_density(fit, terms) != _is_density(reference, terms):
        raise NotApplicableError(
            "One scores real columns by a density, and the other by their bins."
        )
    scores, expected = terms.scores(fit), terms.scores(reference)
    if np.allclose(scores, expected, rtol=0, atol=_SAME_NATS):
        return Finding(Grade.AGREES)
    alone = terms.scores(_unlinked(fit)).mean()
    gain = expected.mean() - alone
    is_strict = _has_one_optimum(trusted) and _terms_of(reference) == terms and not subject.noise
    share = _SHARE_AT_A_FIXED_POINT if evidence.is_fixed_point else _SMALL_SHARE

    def is_small() -> bool:
        gap = difference(scores, expected)
        return gap.is_tie or abs(gap.mean) <= share * abs(gain)

    seeds, spread = 1, 0.0
    if not _has_one_optimum(trusted) and scores.mean() < expected.mean() and not is_small():
        expected = min(_by_seed(reference, expected, terms, _TRUSTED_SEEDS), key=np.mean)
        tried = _by_seed(fit, scores, terms, _MOST_SEEDS, expected.mean() - share * abs(gain))
        scores, seeds = max(tried, key=np.mean), len(tried)
        spread = float(np.std([one.mean() for one in tried]))

    gap = scores.mean() - expected.mean()
    opening = f"Its training log-likelihood is {scores.mean():.6f} against {expected.mean():.6f}"
    opening += f", at its best of {seeds} seeds" * (seeds > 1)

    def finding(grade: Grade, text: str) -> Finding:
        return Finding(grade, f"{opening}: {text}")

    if is_small():
        if not is_strict or abs(gap) <= _leeway(fit, reference, terms):
            return finding(Grade.EQUIVALENT, "a tie, though not the same on every row.")
        cause = "the gap is small, but more than a tie explains. Is the smoothing the same?"
        return finding(Grade.FAILS, f"{cause} {_family_hint(subject, trusted)}")
    if np.allclose(scores * log(2), expected, rtol=0.01):
        return finding(Grade.FAILS, "it is in bits, where nats are expected.")
    if evidence.is_unnormalised:
        return finding(Grade.FAILS, "it is not normalised, so the two cannot be compared.")
    if gap > 0:
        if _has_one_optimum(trusted) or _is_richer_mixture(subject, trusted):
            return finding(Grade.FAILS, "it is a richer model, or smooths less.")
        return finding(Grade.EQUIVALENT, "a better optimum, unless it is a richer model.")
    if not _has_one_optimum(trusted) and (evidence.is_local_optimum or -gap <= spread):
        return finding(Grade.EQUIVALENT, "another local optimum.")
    if _has_no_links(subject) and gain > 0:
        cause = "it treats the columns as independent. Is each cell mixed apart, or do all "
        return finding(Grade.FAILS, cause + "components start alike?")
    if gain > 0 and (reached := (scores.mean() - alone) / gain) >= 0:
        cause = f"it gets {reached:.0%} of the gain over independence."
    else:
        cause = "it does worse than independence."
    return finding(Grade.FAILS, f"{cause} {_family_hint(subject, trusted)}")


def _is_density(fit: Subject, terms: _Terms) -> bool:
    real = () if isinstance(fit.data, Sequences) else fit.data.schema.real_names
    is_scored = any(name in terms.scored for name in real) if terms.scored else bool(real)
    return is_scored and traits_of(fit.model).takes_real_columns


def _unlinked(fit: Subject) -> Subject:
    """The model of independent columns, on the same data and in the same units."""
    is_density = _is_density(fit, _terms_of(fit))
    return Subject(
        native.GaussianNetwork(search=None) if is_density else MarkovChain(order=0), fit.data
    )


def _by_seed(
    fit: Subject, first: Floats, terms: _Terms, most: int, enough: float = np.inf
) -> list[Floats]:
    """Training scores under successive seeds, until their mean is `enough`."""
    tried = [first]
    is_random = not traits_of(fit.model).is_deterministic
    while is_random and len(tried) < most and tried[-1].mean() < enough:
        tried.append(terms.scores(fit.on(fit.data, len(tried))))
    return tried


def _has_one_optimum(model: Model) -> bool:
    return traits_of(model).has_one_optimum and isinstance(model, Smooths) and is_dataclass(model)


def _leeway(fit: Subject, reference: Subject, terms: _Terms) -> float:
    """Equally good graphs differ only in what smoothing costs them, so by about that cost."""
    raw = Subject(replace(reference.model, alpha=0), reference.data)
    cost = abs(terms.scores(raw).mean() - terms.scores(reference).mean())
    if isinstance(fit.data, Dataset) and fit.data.is_complete:
        unlinked = terms.scores(_unlinked(fit))
        # Where the links gain next to nothing, the choice among them is a close call.
        if terms.scores(reference).mean() - unlinked.mean() < -_SMALL_SHARE * 2 * unlinked.mean():
            cost += _CLOSE_CALL_NATS / len(fit.data)
    return max(1e-7, float(cost))


def _small_fit(subject: Subject) -> TableSubject | None:
    """The subject, if its joint is that of a small generated table."""
    is_listed = isinstance(subject, TableSubject) and not (subject.is_own_data or subject.scored)
    return subject if isinstance(subject, TableSubject) and is_listed else None


def _has_no_links(subject: Subject) -> bool:
    return (small := _small_fit(subject)) is not None and is_independent(small.joint)


def _is_richer_mixture(subject: Subject, trusted: Model) -> bool:
    """Whether it has more components than a trusted mixture, or a joint that those cannot give."""
    if (small := _small_fit(subject)) is None:
        return False
    fit = small.on(drawn((2,) * 8, _ROWS, subject.seed))
    reference = replace(fit, model=trusted)
    if (parts := parts_of(reference)) is None or selection_of(reference.fitted) is not None:
        return False
    if (own := parts_of(fit)) is not None and len(own.weights) > len(parts.weights):
        return True
    # k classes give a matrix of rank k at most, however the columns are split into two halves.
    halves = (np.moveaxis(fit.joint, half, range(4)) for half in combinations(range(8), 4))
    rank = max(np.linalg.matrix_rank(table.reshape(16, 16), tol=1e-6) for table in halves)
    return parts.is_classes and rank > len(parts.weights)


_EM_HINT = (
    "Have both the same number of components? Does EM start its components apart, update both "
    "weights and tables from the responsibilities, and run until it converges?"
)


def _family_hint(subject: Subject, trusted: Model) -> str:
    """What to look at, going by the model's own kind where that can be told."""
    if isinstance(subject.data, Sequences):
        return (
            "Is the order the same, are transitions counted from each symbol to the next, and "
            "does the context restart with each sequence?"
        )
    if isinstance(subject, DensitySubject) and not subject.scored:
        fits = subject.fitted, Subject(trusted, subject.data, subject.seed).fitted
        if any(isinstance(fitted, HasWeights) for fitted in fits):
            return f"Have both the same components and kind of covariance? {M_STEP_HINT}"
    if isinstance(subject.fitted, HasWeights) and not subject.scored:
        return _EM_HINT
    if (small := _small_fit(subject)) is None:
        return "Does it use the same columns and settings?"
    if stated_score(subject.model) or stated_score(trusted):
        return "Does its search try every move, under the same score?"
    other = zigzag(tuple(small.data.schema.cardinalities.tolist()), len(small.data), small.seed)
    references = [TableSubject(trusted, data, small.seed) for data in (small.data, other)]
    if isinstance(references[0].fitted, HasWeights):
        return _EM_HINT
    first, second = map(shown_graph, references)
    if first is not None and first == second:
        return "Does each column have the same parents, and is its table read the right way round?"
    if any(max(map(len, graph)) <= 1 for graph in graphs_of(small)):
        return (
            "Are links weighed by their mutual information, and does it keep the strongest, not "
            "the weakest as a minimum spanning tree does?"
        )
    return "Is it the same kind of model, with the same settings?"

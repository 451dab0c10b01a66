"""Whether a model's scores are probabilities that sum to one, and how that is known.

How it is known is a short text, which leaderboards show and stored runs keep: "enumerated",
"integrated", "by design", an estimate such as "1.00±0.02", a lower bound such as ">0.60", or
"unknown". Only this module writes that text or reads it back.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import log, prod
from typing import Any, NamedTuple

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.distinct import distinct_rows
from samefold.data.schema import Floats
from samefold.data.sequences import Sequences
from samefold.errors import UnsupportedError, listing
from samefold.experiments.harness.conditioning import integrate, state_scores
from samefold.experiments.harness.densities import Density, spaced
from samefold.experiments.harness.folding import Rows
from samefold.experiments.harness.integration import Proposal, Terms, sampled_terms, settled_axes
from samefold.numerics import joint_states, log_sum_exp
from samefold.protocol import DiagnosesScores

TOLERANCE = 1e-4
"""Room for a model that works in float32."""

BY_DESIGN = "by design"
_UNKNOWN = "unknown"
_JACOBIAN = " If it transforms a column, is the Jacobian missing?"

# The constants below are rules of thumb, which no recorded measurement tuned.

# Larger sizes check the mass more surely, and make the first fold slower.
_ENUMERATED_BUILT_IN, _ENUMERATED_OTHER = 2**10, 2**17
_FEWEST_ROWS_SCORED_AGAIN, _ROWS_SCORED_AGAIN = 10, 200
_CONDITIONED_ROWS = 50
_ROUGH_TOLERANCE = 0.02
"""Room for the error of an integral, or of scores by Monte Carlo."""
_CLEARLY_LOW, _SUSPICIOUSLY_LOW = 0.9, 0.7
"""A lower integral is invalid, and a lower estimate by sampling gets a warning."""
_STEADY = 0.1
"""An estimate with a smaller relative error has hardly missed any mass."""
_PRECISE, _TOO_VAGUE = 0.02, 0.25
"""Sampling may stop at the first standard error. Past the second, as a share, it tells nothing."""
_FALSE_ALARM = 1e-8
"""The chance of wrongly calling a model invalid. A smaller one lets more real faults through."""
_STAKES = np.geomspace(1e-4, 0.9, 20)


class Mass(NamedTuple):
    """How a model's total mass is known, and any proof or mere sign that it is not one."""

    known_by: str
    fault: str | None = None
    doubt: str = ""


def _estimate_text(mean: float, error: float) -> str:
    """Mass where the proposal seldom goes is missed, so a low estimate is only a lower bound."""
    return f"{mean:.2f}±{error:.2f}" if mean > 1 - 3 * error else f">{mean - 2 * error:.2f}"


def is_estimated(known_by: str) -> bool:
    """Whether a mass is an estimate with a standard error."""
    return "±" in known_by


def is_unconfirmed(known_by: str) -> bool:
    """Whether a mass is unknown, or has only a lower bound."""
    return known_by.startswith((_UNKNOWN, ">"))


def excess_nats(known_by: str) -> float:
    """The log of the most that an estimated mass may be, at two errors; otherwise 0."""
    mean, _, error = known_by.partition("±")
    return max(0.0, log(float(mean) + 2 * float(error))) if error else 0.0


def score_fault(scores: Any, rows: int, *, is_density: bool = False) -> str | None:
    """What is wrong with the result of `log_prob`, if anything is."""
    if np.shape(scores) != (rows,):
        return f"log_prob returned shape {np.shape(scores)} for {rows:,} rows."
    if (count := int(np.isnan(scores).sum())) > 0:
        return f"log_prob is NaN for {count:,} of {rows:,} rows."
    if rows and not is_density and np.max(scores) > TOLERANCE:
        return f"log_prob reaches {np.max(scores):.4g}, which is a probability above 1."
    return None


def batch_fault(log_prob: Callable[[Rows], Floats], test: Rows, scores: Floats) -> str | None:
    """Evidence that a row's score depends on the rows scored with it. Mere noise is none."""
    rows = np.flatnonzero(np.isfinite(scores))[: min(len(test) // 2, _ROWS_SCORED_AGAIN)]
    if len(rows) < _FEWEST_ROWS_SCORED_AGAIN:
        return None
    if not (shift := _clear_shift(log_prob(test.take(rows)), scores[rows])):
        return None
    return (
        f"The same rows score {shift:+.3g} nats apart in a smaller batch. A row's "
        "probability must not depend on the rows scored with it."
    )


def marginal_fault(log_prob: Callable[[Rows], Floats], test: Rows, scores: Floats) -> str | None:
    """Evidence that a row with an unobserved cell scores above the sum over that cell's states.

    The total mass is that of complete rows, so it cannot show this.
    """
    if isinstance(test, Sequences) or test.is_complete:
        return None
    rows = np.flatnonzero(np.isfinite(scores) & (test.columns < 0).any(axis=0))[:_ROWS_SCORED_AGAIN]
    first_blank, sums = (test.columns[:, rows] < 0).argmax(axis=0), np.empty(len(rows))
    for column in np.unique(first_blank):
        blank_rows = test.take(rows[first_blank == column])
        by_state = state_scores(log_prob, blank_rows, [test.schema.names[column]])
        sums[first_blank == column] = log_sum_exp(by_state, axis=1)
    if len(rows) < _FEWEST_ROWS_SCORED_AGAIN or (shift := _clear_shift(scores[rows], sums)) <= 0:
        return None
    return f"Rows with an unobserved cell score {shift:.3g} nats above the sum over its states."


def _clear_shift(scores: Floats, expected: Floats) -> float:
    """The mean difference between two scorings of some rows; 0 if noise or rounding explains it."""
    shifts, rounding = scores - expected, TOLERANCE * (1 + np.abs(expected).mean())
    is_clear = abs(shifts.mean()) > rounding + 8 * shifts.std() / np.sqrt(len(shifts))
    return float(shifts.mean()) if is_clear else 0.0


def total_mass(fitted: Any, train: Rows, test: Rows, scores: Floats, *, built_in: bool) -> Mass:
    """Enumerate a small space. In a large one, estimate the mass of a user's model."""
    sizes = train.schema.cardinalities
    most = _ENUMERATED_BUILT_IN if built_in else _ENUMERATED_OTHER
    if isinstance(train, Dataset) and prod(sizes.tolist()) <= most:
        everything = Dataset(train.schema, joint_states(sizes))
        total = float(np.exp(log_sum_exp(_scores(fitted, everything), axis=0)))
        if abs(total - 1) > TOLERANCE and not built_in and _is_noisy(fitted, test):
            return _sampled_mass(fitted, train)
        fault = f"Its probabilities sum to {total:.6g} over all {len(everything):,} rows, not 1."
        return Mass("enumerated", None if abs(total - 1) <= TOLERANCE else fault)
    if built_in:
        return Mass(BY_DESIGN)
    if (least := float(np.exp(scores[_exclusive(test)]).sum())) > 1 + TOLERANCE:
        return Mass(_UNKNOWN, f"Its probabilities sum to at least {least:.4g}, not 1.")
    return _sampled_mass(fitted, train)


def density_mass(density: Density) -> Mass:
    """Integrate a user's density over all its columns: on a grid if they are few, else by sampling.

    Cell means have the integral of the density that they are taken from, so that is what is found.
    """
    try:
        mass = _density_mass(density, density.counted)
        is_amiss = bool(mass.fault or mass.doubt) and not density.is_averaged
        if is_amiss and density.whole != density.counted:
            # A formula for counts may also have values between them, which no row can use.
            summed = _density_mass(density, density.whole)
            mass = mass if summed.fault or summed.doubt else summed
    except UnsupportedError:
        return Mass(_UNKNOWN)
    return mass


def _density_mass(density: Density, counted: Sequence[Hashable]) -> Mass:
    if settled := settled_axes(density, counted):
        terms = settled[1]
        total, least = (
            float(np.exp(t.log_total)) for t in (terms, _signed_as_data(density, terms))
        )
        return _integrated(density, least, total, "Its density integrates to")
    proposal, seen = Proposal.of_numbers(density), list[Floats]()

    def batches() -> Iterator[tuple[Floats, Floats]]:
        for terms in sampled_terms(density, proposal, counted):
            seen.append(terms.log_terms)
            yield _signed_as_data(density, terms).log_terms, terms.log_terms

    mass = _estimated(batches(), "Its density integrates to")
    if mass.fault:
        return mass._replace(fault=mass.fault + _JACOBIAN)
    weights = _weights(np.concatenate(seen))
    mean, error = float(weights.mean()), weights.std() / np.sqrt(len(weights))
    if density.is_averaged or mean + 3 * error > _SUSPICIOUSLY_LOW:
        return mass
    # A vague estimate may have missed narrow peaks, but those would lift the rows that lie on them.
    rows = density.train.take(spaced(len(density.train), _ROWS_SCORED_AGAIN))
    has_peaks = np.median(density.at_points(rows) - proposal.log_prob(rows)) > 0
    if has_peaks and not error < _STEADY * mean:
        return mass
    doubt = f"Sampling finds a total mass of only {mean:.2g}, so its scores may be too low."
    return mass._replace(doubt=doubt + _JACOBIAN)


def _signed_as_data(density: Density, terms: Terms) -> Terms:
    """The terms without negative numbers in columns that have none.

    A formula for positive numbers, such as the half-normal's, need not rule the others out.
    """
    log_terms = terms.log_terms.copy()
    for name, (low, _) in density.ranges.items():
        if low >= 0:
            log_terms[terms.rows.measurements[name] < 0] = -np.inf
    return Terms(terms.rows, log_terms)


def _integrated(density: Density, least: float, total: float, opening: str) -> Mass:
    """The finding from a numerical integral, of which `least` lies where rows can be."""
    if least > 1 + _ROUGH_TOLERANCE:
        return Mass(_UNKNOWN, f"{opening} {least:.3g}, not 1.{_JACOBIAN}")
    if total >= 1 - _ROUGH_TOLERANCE:
        return Mass("integrated")
    # The nodes miss spikes, and whatever lies where the model would not be asked.
    if total < _CLEARLY_LOW and not (density.is_averaged or density.is_confined):
        return Mass(_UNKNOWN, f"{opening} {total:.3g}, not 1.{_JACOBIAN}")
    doubt = f"{opening} only {total:.2g} where it can be scored.{_JACOBIAN}"
    return Mass(f">{total:.2f}", doubt=doubt * (total < _CLEARLY_LOW and not density.is_averaged))


def conditional_mass(
    fitted: Any, test: Dataset, scored: Sequence[Hashable], density: Density | None
) -> Mass:
    """Sum or integrate a user's conditional model over its columns, for some held-out rows."""
    positions = [test.schema.position(name) for name in scored]
    rows = test.take(np.flatnonzero((test.columns[positions] >= 0).all(axis=0))[:_CONDITIONED_ROWS])
    states = prod(test.schema.cardinalities[positions].tolist())
    if not len(rows) or (len(scored) > 1 if density else states > _ENUMERATED_BUILT_IN):
        return Mass(_UNKNOWN)
    opening = f"Given the other columns, its probabilities of {listing(scored)} sum to"
    try:
        if density:
            integral = integrate(density, rows, scored[0])
            total = float(np.exp(integral.log_totals).mean())
            is_positive = density.ranges[scored[0]][0] >= 0
            least = float(
                (np.exp(integral.log_totals) * (1 - is_positive * integral.negative)).mean()
            )
            return _integrated(density, least, total, opening)
        totals = np.exp(state_scores(fitted.log_prob, rows, scored)).sum(axis=1)
    except UnsupportedError:
        return Mass(_UNKNOWN)
    if not _is_noisy(fitted, test):
        worst = totals[np.nan_to_num(np.abs(totals - 1), nan=np.inf).argmax()]
        fault = f"{opening} {worst:.6g}, not 1. Does it read what it predicts?"
        return Mass("enumerated", None if abs(worst - 1) <= TOLERANCE else fault)
    if (total := float(totals.mean())) > 1 + _ROUGH_TOLERANCE:
        return Mass(_UNKNOWN, f"{opening} {total:.3g}, not 1.")
    return Mass(f">{total:.2f}" if total < 1 - _ROUGH_TOLERANCE else "enumerated")


def _is_noisy(fitted: Any, test: Rows) -> bool:
    """Whether a model scores by Monte Carlo, so that even an enumerated total has an error."""
    return isinstance(fitted, DiagnosesScores) and fitted.score_diagnostics(test).mc_error > 0


def _exclusive(rows: Rows) -> list[int]:
    """Positions of rows of which no two can both be true: distinct, and with no unobserved cell."""
    if isinstance(rows, Sequences):
        return list({tuple(symbols): position for position, symbols in enumerate(rows)}.values())
    first = np.unique(distinct_rows(rows.columns).which, return_index=True)[1]
    return first[rows.columns[:, first].min(axis=0) >= 0].tolist()


def _sampled_mass(fitted: Any, train: Rows) -> Mass:
    """The mass of a model of states or sequences, by importance sampling."""
    proposal = Proposal.of_states(train)
    log_weights = (_scores(fitted, rows) - proposal.log_prob(rows) for rows in proposal.batches())
    try:
        return _estimated(((batch, batch) for batch in log_weights), "Its probabilities sum to")
    except Exception:
        # A model may take only sequences like those that it has seen.
        if isinstance(train, Sequences):
            return Mass(_UNKNOWN)
        raise


def _estimated(batches: Iterable[tuple[Floats, Floats]], opening: str) -> Mass:
    """Take log importance weights until their mean is plain.

    Each batch has those that may be held against the model, and then all of them.
    """
    against, weights = np.empty(0), np.empty(0)
    for of_some, of_all in batches:
        against, weights = (
            np.append(against, _weights(of_some)),
            np.append(weights, _weights(of_all)),
        )
        if _disproves(against, 1 + TOLERANCE):
            bounds = np.geomspace(1 + TOLERANCE, max(mean := against.mean(), 2), 200)
            least = max(bound for bound in bounds if _disproves(against, bound))
            return Mass(_UNKNOWN, f"{opening} about {mean:.3g}, and at least {least:.3g}, not 1.")
        kept = against if _disproves(weights, 1 + TOLERANCE) else weights
        mean, error = kept.mean(), kept.std() / np.sqrt(len(kept))
        if error < _PRECISE and mean < 1 + 2 * error + TOLERANCE and mean > 1 - 3 * _PRECISE:
            break
    if error > _TOO_VAGUE * mean or not mean > 0.1:
        return Mass(_UNKNOWN)
    return Mass(_estimate_text(mean, max(error, 0.01)))


def _weights(log_weights: Floats) -> Floats:
    return np.exp(np.nan_to_num(log_weights, nan=-np.inf).clip(max=200))


def _disproves(weights: Floats, bound: float) -> bool:
    """Whether these importance weights show that their mean is above a bound.

    Stake a share s of one's wealth on each weight w: it is multiplied by 1 - s + s w / bound. If
    the mean is within the bound, wealth reaches 1 / p with a chance of at most p, however heavy
    the weights' tail and whenever one stops (Ville's inequality).
    """
    log_wealth = np.log1p(_STAKES[:, None] * (weights / bound - 1)).sum(axis=1)
    return bool(log_wealth.max() > log(len(_STAKES) / _FALSE_ALARM))


def _scores(fitted: Any, rows: Rows) -> Floats:
    return np.array(fitted.log_prob(rows), dtype=np.float64)

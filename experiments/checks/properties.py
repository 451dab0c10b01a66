"""What must hold of every model. Each property returns what is wrong, or None."""

from collections.abc import Callable
from copy import deepcopy
from math import log
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from samefold.data.dataset import Dataset
from samefold.data.matching import encode
from samefold.data.schema import UNOBSERVED, Floats, Ints
from samefold.data.sequences import Sequences, encode_sequences
from samefold.distributions.tables import TableDistribution
from samefold.errors import UnsupportedError
from samefold.experiments.checks.cases import clustered, drawn, with_unseen_states, zigzag
from samefold.experiments.checks.joints import is_independent, margin
from samefold.experiments.checks.subject import NotApplicableError, Subject, TableSubject
from samefold.protocol import (
    HasWeights,
    Predicts,
    Queries,
    Samples,
    Smooths,
    optional_network,
    traits_of,
)

# Rules of thumb: more samples show a smaller fault, and a smaller chance spares a right model.
_SAMPLES = 20_000
FALSE_ALARM = 1e-7

NAN_SCORES = "log_prob is NaN for some rows; is it taking 0 log 0, or 0 / 0?"


def sums_to_one(subject: TableSubject) -> str | None:
    """The probabilities of all possible rows add up to 1; if conditional, in every context."""
    if np.isnan(subject.scores).any():
        return NAN_SCORES
    if subject.is_one(total := subject.total()):
        return None
    opening = f"The probabilities sum to {total:.6g}, not 1"
    if unit := other_unit(lambda scale: subject.is_one(subject.total(scale))):
        return f"{opening}: {unit}"
    if subject.scored:
        return (
            f"{opening}, over the states of {list(subject.scored)} with the other columns fixed. "
            "Does it divide by the sum over those states, and score no other column?"
        )
    if dropped := keeps_every_column(subject):
        return f"{opening}. {dropped}"
    if isinstance(subject.fitted, HasWeights):
        return f"{opening}: do its weights, and each component's tables, sum to one?"
    if 0.3 < total < 3:
        return (
            f"{opening}: a table is not normalised over its child. Are its axes transposed, "
            "or does its denominator miss some pseudo-counts?"
        )
    return f"{opening}: a table is unnormalised, as raw counts are."


def other_unit(is_normalised: Callable[[float], bool]) -> str | None:
    """A hint, if the scores are right once they are scaled from another base to nats."""
    for base, unit in ((2, "bits"), (10, "base-10 logarithms")):
        if is_normalised(log(base)):
            return f"log_prob is in {unit}, where nats are expected."
    return None


def keeps_every_column(subject: TableSubject) -> str | None:
    """No column is left out of the score."""
    outcomes, names = subject.outcomes(), subject.data.schema.names
    for axis, name in enumerate(subject.scored or names, start=1):
        is_flat = np.allclose(outcomes, outcomes.take([0], axis), 1e-9, 0)
        if outcomes.shape[axis] > 1 and is_flat and subject.total() > 1 + subject.mass_tolerance:
            return f"Column {name!r} is dropped: its value never changes log_prob."
    network = None if subject.scored else optional_network(subject.fitted)
    lost = set(names) - set(network.nodes if network else names)
    return f"Its network has dropped the columns {sorted(map(str, lost))}." if lost else None


def finite_on_unseen_states(subject: TableSubject) -> str | None:
    """A declared state that training never showed still has some probability."""
    subject.require_generated()
    data = subject.data
    unseen = subject.on(_equal_unseen(data) if subject.states else with_unseen_states(data))
    return unseen_fault(unseen) or (None if sums_to_one(subject) else sums_to_one(unseen))


def unseen_fault(unseen: Subject) -> str | None:
    """What is wrong with the scores of a fit to data that lacks some declared states."""
    if isinstance(unseen.model, Smooths) and unseen.model.alpha == 0:
        raise NotApplicableError("alpha is 0, so unseen states are impossible by design.")
    try:
        impossible = int((~np.isfinite(unseen.scores)).sum())
    except (IndexError, KeyError) as error:
        return f"An unseen state raises {error!r}; tables must follow the schema's declared states."
    if impossible:
        return (
            f"{impossible} rows with unseen states are not finite: smoothing is missing or ignored."
        )
    return None


def _equal_unseen(data: Dataset) -> Dataset:
    """The same schema, where every other column never shows its last state."""
    highest = data.schema.cardinalities - 1 - np.arange(1, len(data.schema) + 1) % 2
    return Dataset(data.schema, np.minimum(data.columns, highest[:, None]))


def ignores_row_order(subject: Subject) -> str | None:
    """A row's score does not depend on its place in the batch."""
    order = np.random.default_rng(0).permutation(len(subject.probes))
    shuffled = subject.fitted.log_prob(subject.probes.take(order))
    is_same = subject.is_same(shuffled, subject.scores[order])
    return None if is_same else "Scores change when rows are shuffled."


def ignores_batch_size(subject: Subject) -> str | None:
    """A row's score does not depend on the other rows scored with it."""
    for rows in filter(len, np.split(np.arange(len(subject.probes)), [1, 3])):
        if not subject.is_same(
            subject.fitted.log_prob(subject.probes.take(rows)), subject.scores[rows]
        ):
            return "A row's score depends on its batch; is log_prob estimating from its input?"
    return None


def repeats_with_the_seed(subject: Subject) -> str | None:
    """The same seed gives the same fit and the same sample, and another seed another sample."""
    scores = subject.on(subject.data).scores
    # Two fits can differ by rounding, which is far below what another seed would change.
    is_exact = np.allclose(scores, subject.scores, rtol=1e-9, atol=0, equal_nan=True)
    if not (is_exact or (subject.noise and subject.is_same(scores, subject.scores))):
        return "Two fits with one seed differ: the seed is ignored, or other randomness is used."
    if isinstance(subject.fitted, Samples) and not subject.scored:
        first, again, other = (sampled(subject, 200, seed).fingerprint() for seed in (1, 1, 2))
        if first != again or first == other:
            return "`sample` ignores its seed: one seed must repeat, and two must differ."
    return None


def sampled(subject: Subject, n: int, seed: int) -> Any:
    """A sample from the fit, under the schema of its training data."""
    match = encode_sequences if isinstance(subject.data, Sequences) else encode
    sample = match(subject.fitted.sample(n, seed=seed), subject.data.schema)
    if len(sample) != n:
        raise ValueError(f"`sample({n})` gave {len(sample)} observations.")
    return sample


def leaves_its_input_alone(subject: Subject) -> str | None:
    """Fitting and scoring change neither the data nor the model's settings."""
    data, settings = deepcopy(subject.data), repr(getattr(subject.model, "__dict__", None))
    try:
        subject.model.fit(data, seed=1).log_prob(data)
    except ValueError as error:
        if "read-only" in str(error):
            return "It writes into the data's codes, which are read-only; copy them first."
        raise
    numbers = subject.data.measurements.items() if isinstance(data, Dataset) else ()
    is_intact = all(np.array_equal(data.measurements[n], v, equal_nan=True) for n, v in numbers)
    if not is_intact or data.fingerprint() != subject.data.fingerprint():
        return "It changed the data that it was given."
    if repr(getattr(subject.model, "__dict__", None)) != settings:
        return "`fit` changed the model itself; return a new fitted object instead."
    before = subject.scores
    subject.model.fit(subject.data.take(np.arange(0, len(data), 2)), seed=0)
    if not subject.is_same(subject.fitted.log_prob(subject.probes), before):
        return "A later fit changed an earlier one; return a new fitted object from each."
    return None


def samples_follow_log_prob(subject: TableSubject) -> str | None:
    """The frequencies of sampled rows match their probabilities, whichever way the links run."""
    subject.require(Samples, "sample")
    if (fault := _sampling_fault(subject)) or subject.is_own_data:
        return fault
    sizes = tuple(subject.data.schema.cardinalities.tolist())
    if fault := _sampling_fault(subject.on(zigzag(sizes, len(subject.data), subject.seed))):
        return (
            f"{fault} The links in that table run against the column order; is each parent "
            "drawn before its children?"
        )
    return _sampling_fault(
        subject.on(clustered(sizes, (0.8, 0.2), len(subject.data), subject.seed))
    )


def _sampling_fault(subject: TableSubject) -> str | None:
    joint = subject.joint / subject.joint.sum()
    sample = sampled(subject, sample_size(subject), subject.seed)
    cells = np.ravel_multi_index(tuple(sample.columns), joint.shape)
    counts = np.bincount(cells, minlength=joint.size)
    if (chance := chance_of(counts, joint.ravel())) >= FALSE_ALARM:
        return None
    error = counts.reshape(joint.shape) / len(sample) - joint
    worst = max(np.abs(margin(error, [axis])).max() for axis in range(joint.ndim))
    opening = f"Samples do not follow log_prob (p = {chance:.1g}; margins differ by {worst:.2f})."
    if is_independent(joint):
        return f"{opening} log_prob treats the columns as independent; is each cell mixed apart?"
    if isinstance(subject.fitted, HasWeights):
        return f"{opening} Does it pick one component for the whole row, by the weights?"
    return f"{opening} Is each cell drawn afresh, given cells that are already drawn?"


def sample_size(subject: Subject) -> int:
    """Few enough draws that the scores' own Monte Carlo error adds about 1 to chi-squared."""
    return max(100, int(1 / max(subject.noise**2, 1 / _SAMPLES)))


def chance_of(counts: Ints, probabilities: Floats) -> float:
    """The p-value of some counts, by a chi-squared test."""
    expected = probabilities * counts.sum()
    # Rare cells are pooled, together with the commonest so that the pool is never small itself.
    pooled = expected < 20
    pooled[expected.argmax()] = True
    seen, due = (np.append(cells[~pooled], cells[pooled].sum()) for cells in (counts, expected))
    return float(chdtrc(max(1, len(due) - 1), ((seen - due) ** 2 / due).sum()))


def queries_match_enumeration(subject: TableSubject) -> str | None:
    """Scores of partial rows, `query` and `predict_proba` agree with sums over `log_prob`."""
    subject.require_joint()
    says_so = traits_of(subject.model).fits_unobserved_cells
    takes_blanks = says_so or isinstance(subject.fitted, TableDistribution)
    if takes_blanks and not _sums_out_first_cell(subject):
        return "A row with an unobserved cell, the code -1, does not score the sum over its states."
    subject.require(Queries, "query")
    if len(subject.data.schema) < 3:
        raise NotApplicableError("The query needs three columns.")
    query, joint = subject.fitted.query, subject.joint
    first, second, *_, last = subject.data.schema
    given = {second.name: second.states[code := subject.data.columns[1, 0]]}
    expected = joint[:, code].reshape(len(first.states), -1, len(last.states)).sum(axis=1)
    expected /= expected.sum()
    answer = query([last.name, first.name], given=given)
    table = [[answer[b, a] for b in last.states] for a in first.states]
    if not np.allclose(table, expected, atol=1e-6 + subject.room):
        return "`query` differs from the sums of log_prob; check the order of its axes."
    if isinstance(subject.fitted, Predicts):
        predicted = subject.fitted.predict_proba(pd.DataFrame([given]), first.name)
        if not np.allclose(
            predicted[list(first.states)], expected.sum(axis=1), atol=1e-6 + subject.room
        ):
            return "`predict_proba` differs from the sums of log_prob."
    return None


def _sums_out_first_cell(subject: TableSubject) -> bool:
    """Whether each row whose first cell is unobserved scores the sum over that cell's states."""
    sums = subject.joint.sum(axis=0).ravel()
    columns = subject.probes.columns[:, : len(sums)].copy()
    columns[0] = UNOBSERVED
    return subject.is_same(
        np.exp(subject.fitted.log_prob(Dataset(subject.data.schema, columns))), sums
    )


def _survives(make: Callable[[TableSubject], Dataset]) -> Callable[[TableSubject], str | None]:
    def survives(subject: TableSubject) -> str | None:
        subject.require_generated()
        try:
            return sums_to_one(subject.on(make(subject)))
        except UnsupportedError as error:
            raise NotApplicableError(f"It declines: {error}") from None

    return survives


def _one_column(subject: TableSubject) -> Dataset:
    subject.require_joint()
    return subject.data.select(subject.data.schema.names[:1])


def _constant_columns(subject: TableSubject) -> Dataset:
    data = drawn((1, 2, 1, 2), len(subject.data))
    # A model that takes one number of states is not given columns of a single state.
    return Dataset(subject.data.schema, data.columns) if subject.states else data


GENERAL_PROPERTIES: dict[str, Callable[[Subject], str | None]] = {
    "ignores row order": ignores_row_order,
    "ignores batch size": ignores_batch_size,
    "repeats with the seed": repeats_with_the_seed,
    "leaves its input alone": leaves_its_input_alone,
}

TABLE_PROPERTIES: dict[str, Callable[[TableSubject], str | None]] = {
    "sums to one": sums_to_one,
    "keeps every column": keeps_every_column,
    "finite on unseen states": finite_on_unseen_states,
    **GENERAL_PROPERTIES,
    "samples follow log_prob": samples_follow_log_prob,
    "queries match enumeration": queries_match_enumeration,
    "survives one row": _survives(lambda subject: subject.data.take(np.arange(1))),
    "survives one column": _survives(_one_column),
    "survives constant columns": _survives(_constant_columns),
}

"""Outcomes to the ranked table, the verdict in words, and whether twins agreed."""

from collections import Counter
from collections.abc import Hashable, Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from samefold.catalog import LIBRARY_TWINS, MODELS
from samefold.data.schema import Floats
from samefold.errors import listing
from samefold.experiments.harness.job import Design
from samefold.experiments.harness.mass import excess_nats, is_estimated, is_unconfirmed
from samefold.experiments.harness.outcome import FitRecord, Outcome, Outcomes, Status
from samefold.experiments.metrics import statistics
from samefold.experiments.metrics.prediction import (
    FORECAST_METRICS,
    forecast_summary,
    prediction_summary,
)
from samefold.experiments.metrics.statistics import TIE_NATS, HeldOut, Scores, estimate
from samefold.models import registry
from samefold.models.registry import format_settings
from samefold.protocol import Identity

_LEADING = ["log_likelihood", "se", "diff", "diff_se", "margin", "tie", "mass"]
BEHIND = "It is clearly behind"
"""Opens the last sentence of a note, where a model other than the best has beaten this one."""
CONVERGENCE = ["r_hat", "ess", "mc_error"]
_TRAILING = ["parameters", "fit_seconds", "prepare_seconds", "chosen", "status", "note"]

# Rules of thumb that affect only the wording of the verdict, and which caveats it adds.
_FEW_FITS, _MOST_NAMED = 4, 4
_WIDE_TIE_ERRORS = 4
_OUTLYING_NATS, _OUTLYING_NATS_PER_ROW = 100.0, 1.0

# Rules of thumb for when twins agree: room for float32, and for the noise of two samplers.
_SAME_NATS = 1e-4
_MONTE_CARLO_ERRORS = 4.0


def learner_scores(
    design: Design, outcomes: Mapping[str, Outcomes], *, of_targets: bool = False
) -> dict[str, Scores]:
    """The held-out log-probabilities of each model that has them all: of rows, or of targets.

    If any are densities, those of the models of bins are made densities too.
    """
    contest = _contest(design, outcomes, of_targets=of_targets)
    shared = next((within for _, within in contest.values() if within[0] is not None), None)
    scores = {}
    for label, (by_fit, within_bins) in contest.items():
        if shared is not None and within_bins[0] is None:
            by_fit = [values + within for values, within in zip(by_fit, shared, strict=True)]
        records = [fit.record for fit in _every_fit(design, outcomes[label])]
        is_random = not all(record.is_deterministic for record in records)
        excess = 0.0 if of_targets else excess_nats(records[0].mass)
        scores[label] = design.held_out.scores(by_fit, is_random)._replace(excess=excess)
    return scores


def has_densities(
    design: Design, outcomes: Mapping[str, Outcomes], *, of_targets: bool = False
) -> bool:
    """Whether the scores of rows, or of targets, are densities."""
    contest = _contest(design, outcomes, of_targets=of_targets)
    return any(within_bins[0] is not None for _, within_bins in contest.values())


def predicted_columns(design: Design, outcomes: Mapping[str, Outcomes]) -> tuple[Hashable, ...]:
    """The run's targets. If it names none, the columns that most conditional models score."""
    found = Counter(filter(None, (_scored_columns(design, stored) for stored in outcomes.values())))
    return design.targets or (found.most_common(1)[0][0] if found else ())


def _scored_columns(design: Design, outcomes: Outcomes) -> tuple[Hashable, ...]:
    """The columns that a finished conditional model scores."""
    if _failure(design, outcomes):
        return ()
    return tuple(
        design.schema.names[at] for at in _every_fit(design, outcomes)[0].record.scored_columns
    )


def _contest(
    design: Design, outcomes: Mapping[str, Outcomes], *, of_targets: bool
) -> dict[str, tuple[list[Any], list[Any]]]:
    """For each model that can be ranked, the scores and the `within_bins` of each fit."""
    contest, predicted = {}, predicted_columns(design, outcomes) if of_targets else ()
    for label, stored in outcomes.items():
        scores_others = _scored_columns(design, stored) not in ((), predicted)
        if _failure(design, stored) or (scores_others and not (of_targets and design.targets)):
            continue
        fits = _every_fit(design, stored)
        by_fit = [fit.target_log_prob if of_targets else fit.log_prob for fit in fits]
        within_bins = [fit.target_within_bins if of_targets else fit.within_bins for fit in fits]
        if all(values is not None for values in by_fit):
            contest[label] = by_fit, within_bins
    return contest


def row_scores(design: Design, labels: list[str], scores: Mapping[str, Scores]) -> pd.DataFrame:
    """Each held-out row's log-probability under its own index; NaN for a model not ranked."""
    rows = np.arange(len(design.folds[0].assignment))[design.held_out.rows]
    values = np.full((len(labels), len(rows)), np.nan)
    for line, label in zip(values, labels, strict=True):
        if label in scores:
            line[:] = scores[label].by_row
    if design.source is not None and design.counts is not None:
        # A counted row's score is the mean over its observations, in whichever folds they fell.
        counts = design.counts[rows]
        rows, row = np.unique(design.source[rows], return_inverse=True)
        values = np.array([np.bincount(row, line * counts) for line in values])
        values /= np.bincount(row, counts)
    index = design.index if len(rows) == len(design.index) else design.index[rows]
    return pd.DataFrame(values.T, index, pd.Index(labels, name="model"), copy=False)


def standings(design: Design, scores: Mapping[str, Scores]) -> dict[str, dict[str, Any]]:
    """Each model's score and its gap from the best, best first."""
    held_out = design.held_out
    levels = {label: estimate(one.by_row, held_out.sampling) for label, one in scores.items()}
    ranked = sorted(levels, key=lambda label: (-round(levels[label].mean, 10), label))
    places = statistics.standings(held_out, [scores[label] for label in ranked])
    return {
        label: {
            "log_likelihood": levels[label].mean,
            "se": levels[label].se,
            "diff": place.gap.mean,
            "diff_se": place.gap.se,
            "margin": place.margin,
            "tie": place.beaten_by is None,
            "note": f"{BEHIND} {ranked[place.beaten_by]}." if place.beaten_by else "",
        }
        for label, place in zip(ranked, places, strict=True)
    }


def leaderboard(
    design: Design,
    outcomes: Mapping[str, Outcomes],
    scores: Mapping[str, Scores],
    conditional: pd.DataFrame,
) -> pd.DataFrame:
    """One line per model, best first. Conditional ones and those that missed a fold come last."""
    lines = _ranked_lines(design, outcomes, scores)
    for label in (label for label in outcomes if label not in lines):
        if failure := _failure(design, outcomes[label]):
            lines[label] = _unranked_line(*failure)
        else:
            scored = listing(_scored_columns(design, outcomes[label]))
            note = f"It scores {scored} given the other columns, so see `conditional`."
            lines[label] = _unranked_line(Status.CONDITIONAL, note)
    if design.targets and len(ranked_lines(conditional)):
        for label, line in lines.items():
            line["target_tie"] = bool(conditional.loc[label, "tie"])
    return _table(lines)


def conditional_board(design: Design, outcomes: Mapping[str, Outcomes]) -> pd.DataFrame:
    """The leaderboard of the predicted columns given the others. Joint models need a `target`."""
    if not predicted_columns(design, outcomes):
        return _table({})
    lines = _ranked_lines(design, outcomes, learner_scores(design, outcomes, of_targets=True))
    for label in (label for label in outcomes if label not in lines):
        scored = _scored_columns(design, outcomes[label])
        if failure := _failure(design, outcomes[label]):
            lines[label] = _unranked_line(*failure)
        elif design.targets:
            fits = _every_fit(design, outcomes[label])
            missed = next(fit.record for fit in fits if fit.target_log_prob is None)
            lines[label] = _unranked_line(Status.DECLINED, " ".join(missed.warnings[-1:]))
        elif scored:
            note = f"It scores other columns, {listing(scored)}. Choose among them with `target`."
            lines[label] = _unranked_line(Status.DECLINED, note)
    table = _table(lines)
    if has_densities(design, outcomes, of_targets=True):
        # Accuracy and the like are those of bins, which a density does not predict.
        kept = *_LEADING, *FORECAST_METRICS, *CONVERGENCE, *_TRAILING
        return table[[name for name in table if name in kept]]
    return table


def ranked_lines(table: pd.DataFrame) -> pd.DataFrame:
    """The lines of a leaderboard that have a rank."""
    return table[table["status"] == Status.OK]


def _ranked_lines(
    design: Design, outcomes: Mapping[str, Outcomes], scores: Mapping[str, Scores]
) -> dict[str, dict[str, Any]]:
    lines = standings(design, scores)
    for label, line in lines.items():
        fits = _every_fit(design, outcomes[label])
        records = [outcome.record for outcome in fits]
        line |= _metrics(design, records) | _forecast_metrics(design, fits)
        line |= _convergence(records) | _details(records)
        line["note"] = f"{_note(design, records, scores[label])} {line['note']}".strip()
    return lines


def _unranked_line(status: Status, note: str) -> dict[str, Any]:
    return {"tie": False, "mass": "", "chosen": "", "status": str(status), "note": note}


def _table(lines: dict[str, dict[str, Any]]) -> pd.DataFrame:
    found = dict.fromkeys(name for line in lines.values() for name in line)
    metrics = [name for name in found if name not in (*_LEADING, *CONVERGENCE, *_TRAILING)]
    convergence = [name for name in CONVERGENCE if name in found]
    index = pd.Index(list(lines), name="model")
    return pd.DataFrame(
        list(lines.values()), index, [*_LEADING, *metrics, *convergence, *_TRAILING]
    )


def finished_line(design: Design, label: str, outcomes: Outcomes) -> str:
    """A model's result, to show while the others still run."""
    if failure := _failure(design, outcomes):
        return f"{label}: {failure[0]}"
    fits, held_out = _every_fit(design, outcomes), design.held_out
    by_fit: list[Any] = [fit.log_prob for fit in fits]
    score = held_out.sampling.mean(held_out.scores(by_fit).by_row)
    subject = f" for {listing(scored)}" if (scored := _scored_columns(design, outcomes)) else ""
    if fits[0].within_bins is None and set(scored or design.schema.names) & set(
        design.schema.real_names
    ):
        subject += " in bins"
    seconds = sum(outcome.record.fit_seconds for outcome in outcomes.values())
    return f"{label}: {score:.4f}{subject} ({seconds:.1f} s of fitting)"


def _every_fit(design: Design, outcomes: Outcomes) -> list[Outcome]:
    """On a single split, one fit of a deterministic learner stands for every seed."""
    first = next(iter(outcomes.values()), None)
    if design.is_single_split and first is not None and first.record.is_deterministic:
        return [outcomes[min(outcomes)]] * len(design.folds)
    return [outcome for _, outcome in sorted(outcomes.items())]


def _failure(design: Design, outcomes: Outcomes) -> tuple[Status, str] | None:
    for _, outcome in sorted(outcomes.items()):
        if not outcome.is_ok:
            return outcome.record.status, outcome.record.note
    if len(_every_fit(design, outcomes)) < len(design.folds):
        return Status.UNFINISHED, f"{len(outcomes)} of {len(design.folds)} fits are stored."
    return None


def _details(records: list[FitRecord]) -> dict[str, Any]:
    sizes = [record.parameters for record in records if record.parameters is not None]
    choices = Counter(format_settings(r.selection.chosen) for r in records if r.selection)
    return {
        "mass": records[0].mass,
        "parameters": np.mean(np.array(sizes, dtype=np.float64)) if sizes else np.nan,
        "fit_seconds": np.mean([record.fit_seconds for record in records]),
        "prepare_seconds": max(record.prepare_seconds for record in records),
        "chosen": choices.most_common(1)[0][0] if choices else "",
        "status": str(Status.OK),
    }


def _convergence(records: list[FitRecord]) -> dict[str, float]:
    """A sampler's worst figures over the fits, and the Monte Carlo error of their mean score."""
    fits = (
        pd.DataFrame([record.diagnostics for record in records]) if records[0].diagnostics else {}
    )
    figures = {"r_hat": fits["r_hat"].max(), "ess": fits["ess"].min()} if "r_hat" in fits else {}
    if "mc_error" in fits:
        figures["mc_error"] = np.linalg.norm(fits["mc_error"]) / len(records)
    return figures


def _metrics(design: Design, records: list[FitRecord]) -> dict[str, float]:
    metrics = {}
    totals = [record.predictions for record in records if record.predictions]
    if len(totals) == len(records) and (metrics := prediction_summary(totals)):
        sizes = zip(totals, design.folds, strict=True)
        rows = sum(len(fold.test) if total.rows is None else total.rows for total, fold in sizes)
        if len(design.targets) == len(design.schema):
            metrics["pseudo_log_likelihood"] = -sum(t.sums["log_loss"] for t in totals) / rows
    divergences = [record.divergence for record in records if record.divergence]
    if len(divergences) == len(records) and (sums := np.sum(divergences, axis=0))[1]:
        metrics["kl"] = sums[0] / sums[1]
    return metrics


def _forecast_metrics(design: Design, fits: list[Outcome]) -> dict[str, float]:
    by_fit = [fit.forecast_errors for fit in fits if fit.forecast_errors is not None]
    if len(by_fit) < len(fits):
        return {}
    held_out = design.held_out
    by_row = [held_out.scores(lines).by_row for lines in zip(*by_fit, strict=True)]
    return forecast_summary(np.array(by_row), held_out.sampling)


def _note(design: Design, records: list[FitRecord], scores: Scores) -> str:
    notes = list(dict.fromkeys(record.note for record in records if record.note))
    notes += filter(None, [records[0].mass_doubt])
    if impossible := int(np.isneginf(scores.by_row).sum()):
        notes.append(f"{impossible:,} held-out {design.unit}s have probability 0.")
    elif design.schema.real_names:
        notes += _on_an_outlier(design, scores.by_row)
    if warned := [record.warnings for record in records if record.warnings]:
        notes += warned[int(np.argmax(list(map(len, warned))))]
        if len(records) > 1:
            notes.append(f"({len(warned)} of {len(records)} fits warned.)")
    return " ".join(notes)


def _on_an_outlier(design: Design, by_row: Floats) -> list[str]:
    """A density has no lower bound, so one row can outweigh all the others."""
    worst, usual = int(by_row.argmin()), float(np.median(by_row))
    if usual - by_row[worst] < max(_OUTLYING_NATS, _OUTLYING_NATS_PER_ROW * len(by_row)):
        return []
    row = np.arange(len(design.folds[0].assignment))[design.held_out.rows][worst]
    label = design.index[row if design.source is None else design.source[row]]
    return [
        f"Row {label} scores {by_row[worst]:.3g}, where {usual:.3g} is usual; check its numbers."
    ]


def verdict(
    design: Design, table: pd.DataFrame, conditional: pd.DataFrame, outcomes: Mapping[str, Outcomes]
) -> str:
    """Who scores best, and who predicts the targets best, from the two leaderboards."""
    of_rows, of_targets = (_with_finite_best(ranked_lines(one)) for one in (table, conditional))
    if of_rows.empty and of_targets.empty:
        return "No model has a finite score."

    def first_fits(ranked: pd.DataFrame) -> list[FitRecord]:
        return [next(iter(outcomes[label].values())).record for label in ranked.index]

    sentences = [_on_rows(design, of_rows)] if len(of_rows) else []
    if len({fit.is_given_length for fit in first_fits(of_rows)}) > 1:
        sentences += _on_symbols(design, outcomes)
    has_conditional_model = any(fit.scored_columns for fit in first_fits(of_targets))
    if len(of_targets) > 1 or has_conditional_model:
        sentences.append(_on_targets(design, of_targets, outcomes))
    for ranked in (of_rows, of_targets) if has_conditional_model else (of_rows,):
        if len(ranked) > 1:
            any_random = not all(fit.is_deterministic for fit in first_fits(ranked))
            sentences += _caveats(design, ranked, any_random)
    return " ".join(dict.fromkeys(sentences))


def _with_finite_best(ranked: pd.DataFrame) -> pd.DataFrame:
    return ranked if len(ranked) and np.isfinite(ranked["log_likelihood"].iloc[0]) else ranked[:0]


def _on_rows(design: Design, ranked: pd.DataFrame) -> str:
    best, score = ranked.index[0], ranked["log_likelihood"].iloc[0]
    if len(ranked) == 1:
        return f"{best} scores {score:.4f} nats per {design.unit}."
    opening = f"{best} scores best, at {score:.4f} nats per {design.unit}"
    if tied := ranked.index[1:][ranked["tie"].iloc[1:]].tolist():
        return f"{opening}, tied with {_some(tied)}."
    gap, error = ranked[["diff", "diff_se"]].iloc[1]
    # In ASCII, so that a script can print it whatever its encoding.
    digits = 4 if -gap >= 1e-3 else 6
    margin = f" by {-gap:.{digits}f} +/- {error:.{digits}f}" if np.isfinite(error) else ""
    return f"{opening}, ahead of {ranked.index[1]}{margin}."


def _on_symbols(design: Design, outcomes: Mapping[str, Outcomes]) -> list[str]:
    """Where only some models were given a distribution of lengths, the contest without it."""
    sentences = ["Those scores also reflect how lengths are modelled."]
    lines = standings(design, learner_scores(design, outcomes, of_targets=True))
    if len(lines) > 1:
        best, *others = lines
        tied = [label for label in others if lines[label]["tie"]]
        ending = f"tied with {_some(tied)}" if tied else f"ahead of {_some(others)}"
        score = lines[best]["log_likelihood"]
        sentences.append(
            f"Given its length, {best} scores a sequence best, at {score:.4f}, {ending}."
        )
    return sentences


def _on_targets(design: Design, ranked: pd.DataFrame, outcomes: Mapping[str, Outcomes]) -> str:
    best, line = ranked.index[0], ranked.iloc[0]
    is_all = len(design.targets) == len(design.schema) > 1
    subject = (
        "each cell from the others" if is_all else listing(predicted_columns(design, outcomes))
    )
    score = f"at {line['log_likelihood']:.4f} nats per row"
    if len(ranked) == 1:
        return f"{best} predicts {subject} {score}."
    if pd.notna(line.get("log_loss")):
        score = f"with log loss {line['log_loss']:.4f}"
    tied = ranked.index[1:][ranked["tie"].iloc[1:].astype(bool)].tolist()
    ending = f"tied with {_some(tied)}" if tied else "ahead of all the others"
    return f"{best} predicts {subject} best, {score}, {ending}."


def _some(labels: list[str]) -> str:
    if len(labels) <= _MOST_NAMED:
        return ", ".join(labels)
    return f"{', '.join(labels[: _MOST_NAMED - 1])} and {len(labels) - _MOST_NAMED + 1} others"


def _caveats(design: Design, ranked: pd.DataFrame, any_random: bool) -> list[str]:
    caveats, fits = [], len(design.folds)
    best, mass = ranked.index[0], ranked["mass"].iloc[0]
    tied = ranked.iloc[1:][ranked["tie"].iloc[1:].astype(bool)]
    has_wide_tie = (-tied["diff"] > np.maximum(_WIDE_TIE_ERRORS * tied["diff_se"], TIE_NATS)).any()
    if is_unconfirmed(mass):
        caveats.append(f"Whether {best} sums to one could not be confirmed.")
    if any_random and fits == 1:
        caveats.append("With one seed, this compares these fits and not their learners.")
    elif has_wide_tie and is_estimated(mass):
        caveats.append(f"The ties allow for the error in the total mass of {best}.")
    elif has_wide_tie or (any_random and fits < _FEW_FITS and len(tied)):
        remedy = "`seeds`" if design.is_single_split else "`folds` or `repeats`"
        caveats.append(f"{fits} fits each can hardly rule out luck; more {remedy} would tell more.")
    if design.is_single_split and len(tied) < len(ranked) - 1:
        caveats.append("This holds for these training rows; folds would vary them too.")
    return caveats


def twin_table(
    held_out: HeldOut,
    scores: Mapping[str, Scores],
    models: Mapping[str, Identity],
    mc_errors: Mapping[str, float],
) -> pd.DataFrame:
    """One line per ranked pair with the same model and settings, and a `verdict` on it.

    Twins "agree" if they give the same score on every row or, being samplers, the same mean within
    their Monte Carlo error `mc_se`. Otherwise they "tie" or "differ" as any two learners do.
    """
    lines = []
    for library, native in permutations(scores, 2):
        if not _are_twins(models[native], models[library]):
            continue
        gap = held_out.gap(scores[native], scores[library])
        mc_error = np.hypot(mc_errors.get(native, np.nan), mc_errors.get(library, np.nan))
        if np.isfinite(mc_error):
            verdict = "agree" if abs(gap.mean) <= _MONTE_CARLO_ERRORS * mc_error else "differ"
        elif np.allclose(scores[native].by_row, scores[library].by_row, rtol=0, atol=_SAME_NATS):
            verdict = "agree"
        else:
            verdict = "tie" if gap.is_tie() else "differ"
        lines.append((native, library, verdict, gap.mean, gap.se, mc_error))
    return pd.DataFrame(lines, columns=["native", "library", "verdict", "diff", "diff_se", "mc_se"])


def twin_sentences(twins: pd.DataFrame) -> list[str]:
    """Each verdict in words."""
    endings = {
        "agree": "agree on every row.",
        "tie": "fit different models, whose scores tie ({diff:+.4f} ± {diff_se:.4f}).",
        "differ": "fit different models, whose scores differ ({diff:+.4f} ± {diff_se:.4f}).",
    }
    by_chance = "Monte Carlo error ({diff:+.4f} ± {mc_se:.4f})."
    sampled = {
        "agree": f"sample one model, and agree within {by_chance}",
        "differ": f"sample one model, but differ beyond {by_chance}",
    }
    sentences = []
    for line in twins.to_dict("records"):
        ending = (sampled if np.isfinite(line["mc_se"]) else endings)[line["verdict"]]
        sentences.append(f"{line['native']} and {line['library']} {ending.format(**line)}")
    return sentences


def _are_twins(native: Identity, library: Identity) -> bool:
    """Their shared settings are equal, and those that only one has are at their defaults."""
    twin = LIBRARY_TWINS.get(library.name, f"native.{library.name.partition('.')[2]}")
    if library.name not in MODELS or not library.name != twin == native.name:
        return False
    if any(registry.CHOICES in model.settings for model in (native, library)):
        return native.settings == library.settings
    for model, other in ((native, library), (library, native)):
        expected = {**registry.identity_of(registry.model(model.name)).settings, **other.settings}
        if any(_plain(v) != _plain(expected.get(name, v)) for name, v in model.settings.items()):
            return False
    return True


def _plain(value: Any) -> Any:
    """JSON has lists where a setting has tuples."""
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value

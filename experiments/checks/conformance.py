"""The conformance suite for any model, and its comparison with a trusted one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.data.sequences import Sequences
from samefold.distributions.base import counted
from samefold.errors import InputError
from samefold.experiments.checks import densities
from samefold.experiments.checks.cases import drawn, measured
from samefold.experiments.checks.densities import (
    DENSITY_PROPERTIES,
    INTEGRATES,
    MOMENTS_ONLY,
    DensitySubject,
)
from samefold.experiments.checks.matching import Evidence, generated_data, matches
from samefold.experiments.checks.mixtures import MARGINS_ONLY, is_fixed_point
from samefold.experiments.checks.properties import GENERAL_PROPERTIES, TABLE_PROPERTIES
from samefold.experiments.checks.searches import is_local_optimum
from samefold.experiments.checks.sequences import SEQUENCE_PROPERTIES, SequenceSubject
from samefold.experiments.checks.subject import (
    Finding,
    Grade,
    Subject,
    TableSubject,
    attempt,
    checked,
)
from samefold.experiments.harness.entries import Entry, Models, make_entries
from samefold.experiments.report.document import Document, Showable, Table, Text
from samefold.models.adapted import FunctionModel
from samefold.protocol import Model, traits_of

# The state counts of the first test table, and its rows.
_UNEQUAL, _ROWS = (2, 3, 4, 2), 400

# A rule of thumb. Code for binary columns is far from normalised on others, while a wrong
# pseudo-count in general code moves the total by a few parts in `_ROWS`.
_NEARLY_ONE = 0.1

_FITS, _LOCAL_OPTIMUM, _FIXED_POINT = (
    "fits and scores",
    "is a local optimum",
    "is a fixed point of EM",
)
_ON_REAL_COLUMNS = " on real columns"


@dataclass(frozen=True, eq=False, repr=False)
class Conformance(Showable):
    """A line per model and check: its `verdict`, and a `note` that points at any cause."""

    table: pd.DataFrame

    @property
    def failures(self) -> list[str]:
        """Each failed check in a sentence."""
        failed = self.table[self.table["verdict"] == Grade.FAILS]
        return [f"{line.model}, {line.check}: {line.note}" for line in failed.itertuples()]

    @property
    def failed(self) -> bool:
        """Whether any check failed."""
        return bool(self.failures)

    def summary(self) -> Document:
        """The verdicts, then the notes."""
        noted = self.table[self.table["note"] != ""].itertuples()
        notes = [Text(f"{line.model}, {line.check}: {line.note}") for line in noted]
        count = len(self.failures)
        verdict = f"{count} of {len(self.table)} checks fail." if count else "No check fails."
        if (self.table["verdict"] == Grade.SKIPPED).all():
            verdict = "No check could run."
        if ties := (self.table["verdict"] == Grade.EQUIVALENT).sum():
            verdict += f" In {ties}, the models tie but are not the same."
        if warnings := (self.table["verdict"] == Grade.WARNS).sum():
            verdict += f" It has {counted(warnings, 'warning')}."
        table = Table(self.table.drop(columns="note"), "", "checks", self.table)
        return Document("Conformance", verdict, [table, *notes])


def check_model(
    models: Models,
    *,
    against: str | Model | None = None,
    data: Data | Sequences | None = None,
    seed: int = 0,
) -> Conformance:
    """Run the conformance suite on a model, or on several.

    Args:
        models: As for `compare`.
        against: A trusted model that each should match, such as "native.chow_liu".
        data: The table or sequences for that comparison; by default, generated ones. A model
            that takes no generated data is checked on this throughout.
        seed: Seeds the generated data and the fits.

    Returns:
        A `Conformance`. Its `table` has a line per model and check, with a `verdict` and a `note`
        on the likely cause. `failures` lists each failed check in a sentence.

    Example:
        >>> import samefold as sf
        >>> sf.check_model(sf.native.ChowLiu()).failed
        False
        >>> sf.check_model("native.independent", against="native.chow_liu").failures[0]
        'native.independent, matches native.chow_liu on binary data: ...as independent...'
    """
    given = None if data is None else _unweighted(data)
    (trusted,) = [None] if against is None else make_entries(against)
    lines = [
        (entry.label, check, str(finding.grade), finding.note)
        for entry in make_entries(models)
        for check, finding in _findings(entry.model, trusted, given, seed).items()
    ]
    return Conformance(pd.DataFrame(lines, columns=["model", "check", "verdict", "note"]))


def assert_conforms(
    model: str | Model, *, against: str | Model | None = None, data: Data | Sequences | None = None
) -> None:
    """Run `check_model` in a test suite, and raise if any check fails.

    Args:
        model: A name or a model.
        against: A trusted model that it should match, such as "native.chow_liu".
        data: The table or sequences for that comparison; by default, generated ones. A model
            that takes no generated data is checked on this throughout.

    Raises:
        AssertionError: With a line for each failed check.

    Example:
        >>> import samefold as sf
        >>> sf.assert_conforms(sf.native.ChowLiu())
        >>> sf.assert_conforms(sf.native.Independent(), against="native.chow_liu")
        Traceback (most recent call last):
        AssertionError: native.independent, matches native.chow_liu on binary data: ...
    """
    __tracebackhide__ = True
    if failures := check_model(model, against=against, data=data).failures:
        raise AssertionError("\n".join(failures))


def _unweighted(data: Data | Sequences) -> Dataset | Sequences:
    rows = data if isinstance(data, Sequences) else as_dataset(data)
    if rows.is_weighted:
        raise InputError("Models are matched on unweighted rows; check without the weights.")
    return rows.expanded()


class _Scope(NamedTuple):
    """The model on each kind of data that it takes, and what to say of that choice."""

    subjects: list[Subject]
    finding: Finding | None = None
    on_real_columns: Finding | None = None


def _findings(
    model: Model, trusted: Entry | None, given: Dataset | Sequences | None, seed: int
) -> dict[str, Finding]:
    subjects, finding, on_real_columns = _scope(model, given, seed)
    findings = {} if finding is None else {_FITS: finding}
    if not subjects:
        return findings
    for subject in subjects:
        findings.update(_properties(subject, trusted.model if trusted else None))
    if on_real_columns is not None:
        findings[_FITS + _ON_REAL_COLUMNS] = on_real_columns
    if trusted is None:
        if given is not None and not subjects[0].is_own_data:
            findings["scores your data"] = checked(
                _own_data_fault, _subject_for(given, subjects), given
            )
        return findings
    evidence = Evidence(
        is_unnormalised=any(
            f.grade is Grade.FAILS
            for name, f in findings.items()
            if name.startswith(("sums to one", INTEGRATES))
        ),
        is_local_optimum=findings.get(_LOCAL_OPTIMUM) == Finding(Grade.PASSES),
        is_fixed_point=findings.get(_FIXED_POINT)
        in (Finding(Grade.PASSES), Finding(Grade.SKIPPED, MARGINS_ONLY)),
    )
    of_density = evidence._replace(
        is_local_optimum=False,
        is_fixed_point=findings.get(_FIXED_POINT + _ON_REAL_COLUMNS)
        in (Finding(Grade.PASSES), Finding(Grade.SKIPPED, MOMENTS_ONLY)),
    )
    if given is None:
        cases = [
            (name, subject, data)
            for subject in subjects
            for name, data in generated_data(subject, trusted.model).items()
        ]
    else:
        cases = [("your data", _subject_for(given, subjects), given)]
    for name, subject, data in cases:
        comparison = partial(
            matches,
            subject,
            trusted.model,
            data,
            of_density if isinstance(subject, DensitySubject) else evidence,
        )
        findings[f"matches {trusted.label} on {name}"] = attempt(comparison)
    return findings


def _subject_for(given: Dataset | Sequences, subjects: list[Subject]) -> Subject:
    """The one whose kind of data is the user's, or else the first."""
    if isinstance(given, Sequences):
        return subjects[-1]
    of_densities = (one for one in subjects if isinstance(one, DensitySubject))
    return next(of_densities, subjects[0]) if given.schema.real_names else subjects[0]


def _properties(subject: Subject, trusted: Model | None) -> Iterator[tuple[str, Finding]]:
    if isinstance(subject, DensitySubject):
        yield from ((name, checked(holds, subject)) for name, holds in DENSITY_PROPERTIES.items())
        yield _FIXED_POINT + _ON_REAL_COLUMNS, checked(densities.is_fixed_point, subject, trusted)
        return
    if isinstance(subject, TableSubject):
        yield from ((name, checked(holds, subject)) for name, holds in TABLE_PROPERTIES.items())
        yield _LOCAL_OPTIMUM, checked(is_local_optimum, subject, trusted)
        yield _FIXED_POINT, checked(is_fixed_point, subject, trusted)
        return
    properties = SEQUENCE_PROPERTIES if isinstance(subject, SequenceSubject) else GENERAL_PROPERTIES
    for name, holds in properties.items():
        yield f"{name} on sequences", checked(holds, subject)


def _own_data_fault(subject: Subject, given: Dataset | Sequences) -> str | None:
    subject.require_takes(given)
    scores = Subject(subject.model, given, subject.seed).scores
    return None if np.isfinite(scores).all() else "Some of its training rows have no finite score."


def _scope(model: Model, given: Dataset | Sequences | None, seed: int) -> _Scope:
    """Find what the model takes, by trying generated tables, generated sequences, then `given`."""
    scope = _table_scope(model, seed)
    if traits_of(model).takes_real_columns:
        scope = _with_density(scope, model, seed)
    subjects, finding, on_real_columns = scope
    sequences = SequenceSubject.generated(model, seed)
    # A model of tables that reads nothing but the schema gives every sequence one score.
    if _scores(sequences) and not (subjects and np.ptp(sequences.scores) == 0):
        return _Scope([*subjects, sequences], finding if subjects else None, on_real_columns)
    if subjects:
        return _Scope(subjects, finding, on_real_columns)
    if given is not None:
        own = _own_subject(model, given, seed)
        if (tried := checked(_score_fault, own)).grade is not Grade.PASSES:
            return _Scope([], tried)
        note = "It takes no generated data, so it is checked on yours."
        return _Scope([own], Finding(Grade.PASSES, note))
    advice = "If it needs columns of its own, give it a FILE, or `data=`."
    assert finding is not None
    if traits_of(model).takes_real_columns:
        note = f"It gives no distribution over categorical columns. {finding.note}"
        return _Scope([], Finding(Grade.SKIPPED, f"{note} {advice}"))
    note = f"On tables: {finding.note.rstrip('.')}. "
    note += f"On sequences: {checked(_score_fault, sequences).note.rstrip('.')}. {advice}"
    return _Scope([], Finding(Grade.FAILS, note))


def _own_subject(model: Model, given: Dataset | Sequences, seed: int) -> Subject:
    if isinstance(given, Sequences):
        return Subject(model, given, seed, is_own_data=True)
    if traits_of(model).takes_real_columns and given.schema.real_names:
        density = DensitySubject(model, given, seed, is_own_data=True)
        # A classifier reads the numbers, but its outcomes can still be listed.
        if not _scores(density) or set(density.outcome) & set(given.schema.real_names):
            return density
    return TableSubject(model, given, seed, is_own_data=True)


def _with_density(of_tables: _Scope, model: Model, seed: int) -> _Scope:
    """The scope of a model that takes real columns, given its scope on categorical tables."""
    density, finding = _density_subject(model, seed)
    found: list[Subject] = [] if density is None else [density]
    is_mixed = density is not None and finding is None and _integral(density).grade is Grade.PASSES
    if not (any(map(_is_normalised, of_tables.subjects)) or (is_mixed and of_tables.subjects)):
        # A model of real columns alone may do anything with categorical ones.
        return _Scope(found, finding)
    # A function does not say what it takes, and one of categories may still score numbers.
    is_function = isinstance(model, FunctionModel)
    if is_function and found and (total := _integral(found[0])).grade is not Grade.PASSES:
        note = f"It is checked on categorical tables only. {total.note}"
        found, finding = [], Finding(Grade.SKIPPED, note)
    return _Scope([*of_tables.subjects, *found], of_tables.finding, finding)


def _integral(subject: Subject) -> Finding:
    return checked(densities.integrates_to_one, subject)


def _density_subject(model: Model, seed: int) -> tuple[DensitySubject | None, Finding | None]:
    """The model on a mixed table or else on real columns alone, and any reason for neither."""
    mixed, real = (
        DensitySubject(model, measured(seed, with_class=with_class), seed)
        for with_class in (True, False)
    )
    # A model of numbers may read the codes of a class as numbers too, or ignore them.
    if _scores(mixed) and _integral(mixed).grade is Grade.PASSES:
        return mixed, None
    if (tried := checked(_score_fault, real)).grade is Grade.PASSES:
        is_right = _integral(real).grade is Grade.PASSES
        why = _integral(mixed).note
        note = f"It is checked on real columns alone. With a categorical one: {why}"
        return real, Finding(Grade.PASSES, note) if is_right else None
    if _scores(mixed):
        return mixed, None
    return None, Finding(
        Grade.SKIPPED, f"It takes no generated table of real columns: {tried.note}"
    )


def _table_scope(model: Model, seed: int) -> _Scope:
    """Tell a general model from one for binary columns, and both from a transposed table."""
    general = TableSubject(model, drawn(_UNEQUAL, _ROWS, seed), seed)
    first = checked(_score_fault, general)
    if first.grade is Grade.PASSES and _is_normalised(general):
        return _Scope([general])
    square, binary = (
        replace(general, data=drawn((states,) * len(_UNEQUAL), _ROWS, seed), states=states)
        for states in (3, 2)
    )
    has_general_scores, has_square_scores = first.grade is Grade.PASSES, _scores(square)
    if has_general_scores and has_square_scores:
        is_close = all(abs(one.total() - 1) < _NEARLY_ONE for one in (general, square))
        if is_close or _is_normalised(square):
            return _Scope([general])
    is_binary_only = not (
        has_square_scores and (_is_normalised(square) or not _is_normalised(binary))
    )
    if is_binary_only and _scores(binary):
        why = first.note or f"Its probabilities sum to {general.total():.6g}"
        note = f"It is checked on binary tables only. With more states: {why.rstrip('.')}."
        return _Scope([binary], Finding(Grade.PASSES, note))
    if has_general_scores:
        # It is wrong on binary tables too, where no limit on its states can be the cause.
        return _Scope([binary if _scores(binary) else general])
    if not has_square_scores:
        return _Scope([], first)
    if first.grade is Grade.SKIPPED:
        note = f"It is checked on tables with three states in every column. {first.note}"
        return _Scope([square], Finding(Grade.PASSES, note))
    hint = "It works when all state counts are equal, so a table's axes may be transposed."
    return _Scope([square], Finding(Grade.FAILS, f"{first.note} {hint}"))


def _score_fault(subject: Subject) -> str | None:
    return None if subject.scores.size else "It gives no scores."


def _scores(subject: Subject) -> bool:
    return checked(_score_fault, subject).grade is Grade.PASSES


def _is_normalised(subject: Subject) -> bool:
    return checked(TABLE_PROPERTIES["sums to one"], subject).grade is Grade.PASSES

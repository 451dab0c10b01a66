"""Native code and each library against the referee, on everything that both compute."""

import pkgutil
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from itertools import islice
from pprint import pformat

import numpy as np
import pandas as pd

from samefold import backends
from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.errors import InputError, MissingBackendError, UnsupportedError, suggestion
from samefold.experiments.checks import quantities as topics
from samefold.experiments.checks.cases import built_in_cases, built_in_real_cases, real_table
from samefold.experiments.checks.quantity import (
    EXACT,
    Quantity,
    Reading,
    Verdict,
    leading,
    real_numbers,
    sample_of,
)
from samefold.experiments.report.document import Block, Code, Document, Showable, Table, Text
from samefold.experiments.report.progress import progress_bar

# Rules of thumb, which no recorded measurement tuned: larger ones check more of a table and shrink
# a disagreement further, and take longer.
_MOST_SHRINK_TRIALS = 80
MOST_COLUMNS, MOST_ROWS, MOST_STATES = 24, 20_000, 50

_SCRIPT = '''"""Reproduces a disagreement that `samefold check` found. Rows are state codes."""

import pandas as pd

import samefold as sf

SIZES = {sizes}
ROWS = {rows}

frame = pd.DataFrame(ROWS)
for column, size in enumerate(SIZES):
    frame[column] = pd.Categorical(frame[column], range(size))
print(sf.check(frame, quantities=[{quantity!r}], libraries=[{library!r}], shrink=False))
'''

_SCRIPT_OF_NUMBERS = '''"""Reproduces a disagreement that `samefold check` found on real columns."""

import pandas as pd

import samefold as sf

ROWS = {rows}

frame = pd.DataFrame(ROWS)
data = sf.Dataset.from_frame(frame, bins=dict.fromkeys(frame, "real"))
print(sf.check(data, quantities=[{quantity!r}], libraries=[{library!r}], shrink=False))
'''

_GRAVEST_FIRST = (
    Verdict.NATIVE_WRONG,
    Verdict.LIBRARY_DEVIATES,
    Verdict.EQUIVALENT,
    Verdict.AGREES,
    Verdict.SKIPPED,
)

# Each new set of state counts costs PyMC a compilation.
_FIRST_CASE_ONLY = "pymc"


@dataclass(frozen=True)
class Line:
    """The three values where they differ most, the tolerance there, and the verdict."""

    native: float
    library_value: float
    referee: float
    tolerance: float
    verdict: Verdict
    note: str = ""


def judge(quantity: Quantity, library: str, data: Dataset) -> Line:
    """The referee alone decides who deviates. Native code is judged even with no library."""
    try:
        expected = np.ravel(np.asarray(quantity.referee(sample_of(data), data), dtype=np.float64))
    except UnsupportedError as error:
        return Line(np.nan, np.nan, np.nan, np.nan, Verdict.SKIPPED, str(error))
    if not expected.size:
        return Line(np.nan, np.nan, np.nan, np.nan, Verdict.SKIPPED, "It needs two columns.")

    def read_library() -> Reading:
        backends.require(library)
        return quantity.library(library, data)

    native = _Side(lambda: quantity.native(data), expected, EXACT)
    other = _Side(read_library, expected, quantity.libraries[library])
    if native.is_wrong:
        shown, verdict = native, Verdict.NATIVE_WRONG
    elif other.is_wrong:
        shown, verdict = other, Verdict.LIBRARY_DEVIATES
    elif native.stood_aside or other.stood_aside:
        shown, verdict = native if native.stood_aside else other, Verdict.SKIPPED
    else:
        shown = other
        verdict = Verdict.AGREES if native.witness == other.witness else Verdict.EQUIVALENT
    at = int(np.nan_to_num(shown.excess, nan=np.inf).argmax())
    note = "Another graph, as good by the referee." if verdict is Verdict.EQUIVALENT else shown.note
    return Line(native.values[at], other.values[at], expected[at], shown.allowed[at], verdict, note)


class _Side:
    """One implementation's attempt, measured against the referee."""

    def __init__(self, read: Callable[[], Reading], expected: np.ndarray, tolerance: float) -> None:
        self.values, self.witness = np.full(len(expected), np.nan), None
        self.allowed = tolerance * np.maximum(1, np.abs(expected))
        self.note, self.stood_aside = "", False
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                reading = read()
            self.values[:] = np.ravel(reading.values).reshape(expected.shape)
            self.allowed, self.witness = self.allowed + reading.error, reading.witness
        except (MissingBackendError, UnsupportedError) as error:
            self.note, self.stood_aside = str(error), True
        except Exception as error:
            self.note = f"It raised {type(error).__name__}: {str(error)[:200]}"
        self.excess = np.abs(self.values - expected) / self.allowed
        self.is_wrong = not self.stood_aside and not (self.excess <= 1).all()


def shrunk(quantity: Quantity, library: str, data: Dataset, line: Line) -> Dataset:
    """A small table that gives the same verdict, found by dropping columns and runs of rows."""
    trials = _MOST_SHRINK_TRIALS
    while trials:
        for smaller in islice(_smaller(data), trials):
            trials -= 1
            again = judge(quantity, library, smaller)
            if again.verdict is line.verdict and bool(again.note) == bool(line.note):
                data = smaller
                break
        else:
            break
    return data


def _smaller(data: Dataset) -> Iterator[Dataset]:
    """Halves first, then ever smaller cuts."""
    names, rows, parts = data.schema.names, np.arange(len(data)), 2
    while parts < 2 * max(len(names), len(rows)):
        if parts < 2 * len(names) and len(names) > 1:
            for cut in np.array_split(np.arange(len(names)), min(parts, len(names))):
                yield data.select([name for at, name in enumerate(names) if at not in cut])
        if parts < 2 * len(rows) and len(rows) > 1:
            for cut in np.array_split(rows, min(parts, len(rows))):
                yield data.take(np.delete(rows, cut))
        parts *= 2


@dataclass(frozen=True, eq=False)
class Disagreement:
    """A deviation, shrunk to a small table."""

    quantity: str
    library: str
    data: Dataset
    line: Line
    is_of_numbers: bool = False

    @property
    def file_name(self) -> str:
        """The name of its script."""
        return re.sub(r"\W+", "_", f"{self.library} {self.quantity}".lower()) + ".py"

    @property
    def script(self) -> str:
        """A program that shows it again."""
        if self.is_of_numbers:
            rows = pformat(real_numbers(self.data).tolist(), compact=True, width=90)
            return _SCRIPT_OF_NUMBERS.format(
                rows=rows, quantity=self.quantity, library=self.library
            )
        rows = pformat(self.data.codes.tolist(), compact=True, width=90)
        sizes = self.data.schema.cardinalities.tolist()
        return _SCRIPT.format(sizes=sizes, rows=rows, quantity=self.quantity, library=self.library)

    @property
    def sentence(self) -> str:
        """It in words."""
        line, small = self.line, len(self.data) <= 8 and self.data.schema.cardinalities.max() <= 10
        rows = ", ".join("".join(map(str, row)) for row in self.data.codes.tolist())
        table = f"rows {rows}" if small else f"{len(self.data):,} rows"
        is_native = line.verdict is Verdict.NATIVE_WRONG
        who, value = ("native", line.native) if is_native else (self.library, line.library_value)
        outcome = line.note or f"{who} gives {value:.6g}, the referee {line.referee:.6g}."
        sizes = self.data.schema.cardinalities.tolist()
        table += f" with state counts {sizes}"
        if self.is_of_numbers:
            moments = (f"{one.mean():.3g}±{one.std():.2g}" for one in real_numbers(self.data).T)
            table = f"{len(self.data):,} rows of numbers around {', '.join(moments)}"
        return f"{self.quantity}, {who}: on {table}, {outcome}"


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Showable):
    """Native code and the libraries, each against the referee.

    `write` puts a script for each disagreement beside the report.

    Attributes:
        table: A line per case, quantity and library.
        disagreements: The first deviation of each quantity and library, shrunk.
        notes: Which part of the data was used.
    """

    table: pd.DataFrame
    disagreements: tuple[Disagreement, ...]
    notes: tuple[str, ...]

    @property
    def failed(self) -> bool:
        """Whether native code is wrong anywhere. A library's deviation is only a finding."""
        return bool((self.table["verdict"] == Verdict.NATIVE_WRONG).any())

    def _attachments(self) -> dict[str, str]:
        """A script for each disagreement."""
        return {found.file_name: found.script for found in self.disagreements}

    def summary(self) -> Document:
        """For each quantity and library, its gravest line."""
        gravity = {verdict: rank for rank, verdict in enumerate(_GRAVEST_FIRST)}
        ordered = self.table.sort_values("verdict", key=lambda v: v.map(gravity), kind="stable")
        gravest = ordered.drop_duplicates(["quantity", "library"]).index
        first = self.table.groupby(["quantity", "library"], sort=False).ngroup()
        shown = self.table.loc[sorted(gravest, key=first.get)]
        return self._document(shown, "The gravest line of each quantity and library")

    def document(self) -> Document:
        """Every line, and each script."""
        whole = self._document(self.table, "Every line")
        scripts = [Code(f"# {found.file_name}\n{found.script}") for found in self.disagreements]
        return Document(whole.title, whole.verdict, [*whole.blocks, *scripts])

    def _document(self, lines: pd.DataFrame, caption: str) -> Document:
        shown = lines.drop(columns="note").reset_index(drop=True)
        if self.table["case"].nunique() == 1:
            shown = shown.drop(columns="case")
        for name in ("native", "library_value", "referee", "tolerance"):
            digits = 1 if name == "tolerance" else 8
            shown[name] = shown[name].map(f"{{:.{digits}g}}".format, na_action="ignore")
        counts = self.table["verdict"].value_counts()
        tally = ", ".join(f"{kind}: {counts[kind]}" for kind in Verdict if kind in counts)
        blocks = [Table(shown, caption, "lines", self.table), *self._remarks()]
        opening = "Native code " + ("is wrong somewhere" if self.failed else "matches the referee")
        return Document("Cross-check", f"{opening}. Of {len(self.table)} lines, {tally}.", blocks)

    def _remarks(self) -> Iterator[Block]:
        yield from map(Text, self.notes)
        skipped = self.table[self.table["verdict"] == Verdict.SKIPPED]
        yield from (Text(f"Skipped: {note}") for note in skipped["note"].unique())
        yield from (Text(found.sentence) for found in self.disagreements)


def check(
    data: Data | None = None,
    *,
    libraries: Sequence[str] | None = None,
    quantities: Sequence[str] | None = None,
    shrink: bool = True,
    seed: int = 0,
    progress: bool | None = None,
) -> CrossCheck:
    """Compare native code with each library, and both with a brute-force referee.

    Args:
        data: A table; by default, small generated ones.
        libraries: Only these of pgmpy, pomegranate, pyagrum, pymc and sklearn.
        quantities: Only the quantities with these names.
        shrink: Whether to cut each disagreement down to a small table.
        seed: Seeds the generated tables.
        progress: Whether to show a progress bar.

    Returns:
        A `CrossCheck`. Its `table` has a line per table, quantity and library, with the three
        values and a `verdict`. `failed` says whether native code is wrong anywhere, and
        `disagreements` has a small table and a script for each deviation.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(4).sample(200)
        >>> result = sf.check(frame, libraries=["sklearn"], progress=False)
        >>> result.table[["quantity", "verdict"]].to_numpy().tolist()
        [['classifier posteriors', 'agrees']]
    """
    known = all_quantities()
    _require_known(quantities, [quantity.name for quantity in known], "quantity")
    _require_known(
        libraries, {name for quantity in known for name in quantity.libraries}, "library"
    )
    given = None if data is None else as_dataset(data)
    cases, notes = (built_in_cases(seed), []) if given is None else _given_case(given)
    real_cases = built_in_real_cases(seed) if given is None else _given_real_case(given, notes)
    plan = [
        (case, table, quantity, library)
        for quantity in known
        for number, (case, table) in enumerate(
            (real_cases if quantity.takes_real_columns else cases).items()
        )
        for library in quantity.libraries
        if (quantities is None or quantity.name in quantities)
        and (libraries is None or library in libraries)
        and not (number and library == _FIRST_CASE_ONLY)
    ]
    if not plan:
        raise InputError("None of those libraries computes any of those quantities on this table.")
    lines, found = [], {}
    with progress_bar(len(plan), progress) as shown:
        for done, (case, table, quantity, library) in enumerate(plan):
            shown.advance(done, f"{quantity.name}, {library}")
            part = quantity.restrict(table)
            line = judge(quantity, library, part)
            place = {"quantity": quantity.name, "library": library, "case": case}
            size = {"rows": len(part), "columns": len(part.schema)}
            lines.append(place | size | asdict(line) | {"verdict": str(line.verdict)})
            disagrees = line.verdict in (Verdict.LIBRARY_DEVIATES, Verdict.NATIVE_WRONG)
            if disagrees and (key := (quantity.name, library)) not in found:
                if shrink and library != _FIRST_CASE_ONLY:
                    part = shrunk(quantity, library, part, line)
                    line = judge(quantity, library, part)
                found[key] = Disagreement(*key, part, line, quantity.takes_real_columns)
    return CrossCheck(pd.DataFrame(lines), tuple(found.values()), tuple(notes))


def all_quantities() -> list[Quantity]:
    """The `QUANTITIES` of every module in the `quantities` package."""
    modules = pkgutil.iter_modules(topics.__path__, prefix=f"{topics.__name__}.")
    return [quantity for module in modules for quantity in import_module(module.name).QUANTITIES]


def _given_case(data: Dataset) -> tuple[dict[str, Dataset], list[str]]:
    if data.is_weighted:
        raise InputError("The referee and most libraries take no weights; check without them.")
    data = data.expanded()
    narrow = [variable.name for variable in data.schema if len(variable.states) <= MOST_STATES]
    if not narrow:
        raise InputError(f"Every column has over {MOST_STATES} states; bin some with `bins`.")
    part = leading(replace(data.select(narrow), aside={}), MOST_COLUMNS, rows=MOST_ROWS)
    note = (
        f"The referee is slow, so it took {len(part):,} of {len(data):,} rows, and the first "
        f"{len(part.schema)} of {len(data.schema)} columns with at most {MOST_STATES} states."
    )
    whole = part.columns.shape == data.columns.shape
    return {"your data": part.with_missing("state")}, [] if whole else [note]


def _given_real_case(data: Dataset, notes: list[str]) -> dict[str, Dataset]:
    """The rows that have a number in every real column, if any do. `notes` is told of others."""
    if not (names := data.schema.real_names):
        return {}
    numbers = real_numbers(data.select(names).expanded())
    kept = numbers[np.isfinite(numbers).all(axis=1)]
    if len(kept) < len(numbers):
        notes.append(
            f"The Gaussian quantities can use the {len(kept):,} of {len(numbers):,} rows that have "
            "a finite number in every real column."
        )
    return {"your data": real_table(kept)} if len(kept) else {}


def _require_known(names: Sequence[str] | None, known: Collection[str], what: str) -> None:
    for name in names or ():
        if name not in known:
            hint = suggestion(name, sorted(known))
            raise InputError(f"There is no {what} {name!r} to check. {hint}")

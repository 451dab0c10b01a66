"""Running suites of races."""

import logging
import pkgutil
import platform
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from samefold.errors import InputError, suggestion
from samefold.experiments.bench import suites
from samefold.experiments.bench.inputs import Inputs
from samefold.experiments.report.document import Document, Report, Table
from samefold.threads import thread_count

_COLUMNS = ["operation", "input", "peer", "ours_s", "peer_s", "ratio", "peak_mb", "check"]


def run_suites(names: Sequence[str], folder: Path | None, only: str = "") -> Report:
    """A table of every race in the named suites, or in all, whose line contains `only`."""
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    for name in set(names) - set(known):
        raise InputError(f"There is no suite {name!r}. {suggestion(name, known)}")
    lines = []
    with TemporaryDirectory() as scratch:
        for name in names or known:
            for race in import_module(f"{suites.__name__}.{name}").races(
                Inputs(folder, Path(scratch))
            ):
                if only in (title := f"{race.operation} on {race.input} against {race.peer}"):
                    logging.getLogger(__name__).info("Timing %s", title)
                    lines.append(race.run())
    table = pd.DataFrame(lines, columns=_COLUMNS)
    shown = table.assign(peak_mb=table["peak_mb"].astype(float).round().astype("Int64"))
    for column in ("ours_s", "peer_s", "ratio"):
        shown[column] = table[column].map(lambda x: f"{float(f'{x:.3g}'):,g}", na_action="ignore")
    differing = int(table["check"].astype(str).str.startswith("DIFFERS").sum())
    caption = f"Ratio is the peer's time over ours; {thread_count()} threads, {platform.machine()}"
    verdict = (
        f"{differing} answers differ from the peer's." if differing else "Every answer matches."
    )
    return Report(
        Document("Benchmarks", verdict, [Table(shown, caption, "races", table)]), differing > 0
    )

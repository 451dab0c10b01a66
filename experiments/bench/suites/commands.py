"""Whole processes, and the harness's own cost. Here the "peer" is a yardstick."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

import samefold as sf
from samefold.experiments.bench.inputs import Inputs, integer_frame
from samefold.experiments.bench.race import Race, close
from samefold.experiments.checks.cross_check import all_quantities
from samefold.experiments.report.figures import new_figure, png_bytes
from samefold.splits import k_fold

_THREE = ["native.independent", "native.chow_liu", "native.hill_climb"]
_PGMPY_IMPORT = "from pgmpy.causal_discovery import HillClimbSearch"


class Finished(NamedTuple):
    """What a process printed, and its peak resident memory."""

    output: str
    peak_bytes: int


def races(inputs: Inputs) -> Iterator[Race]:
    """The ratio is the yardstick's time over ours, so under 1 is expected of all but the first."""
    data, path = inputs.benchmark("nltcs"), inputs.scratch / "nltcs.csv"
    integer_frame(data).to_csv(path, index=False)
    warm = partial(_compare, path)
    importing = partial(_python, "-c", _PGMPY_IMPORT)
    yield Race(
        "compare process", "nltcs, 3 models", "importing pgmpy", warm, importing, _all_ok, "pgmpy"
    )

    def cold() -> Finished:
        return _compare(path, NUMBA_CACHE_DIR=mkdtemp(dir=inputs.scratch))

    yield Race("first compare process", "nltcs, 3 models", "a warm one", cold, warm, _all_ok)

    baudio, learner = inputs.benchmark("baudio"), sf.model("native.tree_mixture", k=64)
    folds = [(baudio.take(fold.train), baudio.take(fold.test)) for fold in k_fold(len(baudio), 5)]
    yield Race(
        "compare",
        "baudio, tree_mixture",
        "its bare fits",
        lambda: sf.compare(baudio, [learner], progress=False).table,
        lambda: np.concatenate([learner.fit(train).log_prob(test) for train, test in folds]).mean(),
        close(1e-9, lambda table: table["log_likelihood"]),
    )

    stored = sf.compare(data, _THREE, progress=False)
    yield Race(
        "report",
        "nltcs, 3 models",
        "as many empty figures",
        stored.to_html,
        partial(_bare_figures, stored.to_html().count("<img")),
        lambda page, count: (page.count("<img") == count, "as many figures"),
    )
    yield Race(
        "check, of BIC",
        "nltcs",
        "pgmpy's own scoring",
        partial(sf.check, data, libraries=["pgmpy"], quantities=["BIC"], progress=False),
        lambda: next(q for q in all_quantities() if q.name == "BIC").library("pgmpy", data),
        lambda result, _: (set(result.table["verdict"]) == {"agrees"}, "agrees"),
        "pgmpy",
    )

    paths = [inputs.scratch / f"{name}.csv" for name in ("whole", "tenth")]
    for rows, target in zip((5_000_000, 500_000), paths, strict=True):
        _write_sample(rows, target)
    whole, tenth = (partial(_compare, target) for target in paths)
    yield Race("compare process", "5M x 50, 3 models", "a tenth of the rows", whole, tenth, _all_ok)


def _bare_figures(count: int) -> int:
    for _ in range(count):
        png_bytes(lambda: new_figure(4)[0])
    return count


def _write_sample(rows: int, path: Path) -> None:
    import pyarrow
    import pyarrow.csv

    data = sf.Dataset.from_frame(sf.random_network(50, states=(2, 4)).sample(rows))
    pyarrow.csv.write_csv(
        pyarrow.table(dict(zip(data.schema.names, data.columns, strict=True))), path
    )


def _compare(path: Path, **environment: str) -> Finished:
    models = [argument for name in _THREE for argument in ("-m", name)]
    return _python("-m", "samefold", "compare", str(path), *models, "--json", **environment)


def _python(*arguments: str, **environment: str) -> Finished:
    """Memory is polled, since the system's own record starts from the parent's peak."""
    import psutil

    with psutil.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | environment,
    ) as process:
        peak = 0
        while True:
            peak = max(peak, process.memory_info().rss)
            try:
                return Finished(process.communicate(timeout=0.02)[0], peak)
            except (subprocess.TimeoutExpired, psutil.TimeoutExpired):
                continue


def _all_ok(ours: Finished, _theirs: Any) -> tuple[bool, str]:
    statuses = [line["status"] for line in json.loads(ours.output or '{"models": []}')["models"]]
    return statuses == ["ok"] * len(_THREE), "all ranked"

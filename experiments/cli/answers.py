"""What `samefold query` and `samefold models` answer, as tables."""

import inspect
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samefold import backends
from samefold.data.schema import Schema
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.sequences import SequenceChain
from samefold.errors import InputError
from samefold.experiments.report.document import Block, Document, Heading, Showable, Table, Text
from samefold.models import registry
from samefold.models.registry import format_settings
from samefold.native.classifiers import explain
from samefold.native.networks import read_network
from samefold.networks.writing import WRITERS, network_suffix
from samefold.reading.source import Source
from samefold.saving import load_model
from samefold.settings import setting_help

_USUAL_LEVEL = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Answer(Showable):
    """A table under its question, and any second table of real columns."""

    question: str
    table: pd.DataFrame
    real_columns: "Answer | None" = None

    def summary(self) -> Document:
        """The tables."""
        tables = [Table(self.table, self.question, "answer")]
        if real := self.real_columns:
            tables.append(Table(real.table, real.question, "real_columns"))
        return Document("Query", "", tables)


def open_model(path: Path, encoding: str | None = None) -> Any:
    """A saved model, or the network in a file."""
    # A Source sees through every kind of compression, but making one would drain a pipe.
    suffix = Source(path).suffix if path.is_file() else network_suffix(path)
    if suffix in WRITERS:
        return read_network(path, encoding=encoding)
    if encoding is not None:
        raise InputError(f"--encoding is for a network file, which {path} is not.")
    return load_model(path)


def answer(
    fitted: Any,
    columns: Sequence[str],
    given: Sequence[str],
    most_probable: bool,
    explained: bool,
    samples: int | None,
    seed: int,
    level: float | None = None,
) -> Answer:
    """The answer to `samefold query`."""
    modes = most_probable + explained + (samples is not None)
    if level is not None and not isinstance(fitted, DensityDistribution):
        raise InputError("--level is for the real columns of a density, which this model is not.")
    if isinstance(fitted, SequenceChain):
        if given or modes:
            raise InputError("A chain takes only the symbols so far.")
        return Answer(f"After: {' '.join(columns)}", fitted.predict_next(columns).to_frame())
    if modes > 1:
        raise InputError("Choose one of --most-probable, --explain and --samples.")
    evidence = _evidence(fitted.schema, given)
    names = [_column(fitted.schema, text) for text in columns]
    condition = f" | {', '.join(given)}" if given else ""
    question = f"P({', '.join(columns) or 'each column'}{condition})"
    row = pd.DataFrame([evidence], index=[0])
    if most_probable:
        values = fitted.impute(row).iloc[0].rename_axis("column").astype(object)
        table = values[names or slice(None)].to_frame("value")
        subject = "The most probable row"
        if isinstance(fitted, DensityDistribution):
            subject = "Each real column's mean, and each other's likeliest state"
        return Answer(f"{subject}{condition}", table)
    if explained:
        if len(names) != 1:
            raise InputError("--explain needs exactly one column.")
        if isinstance(fitted, DensityDistribution):
            return Answer(question, _explained_density(fitted, names[0], evidence))
        return Answer(question, explain(fitted, names[0], evidence))
    if isinstance(fitted, DensityDistribution) and set(names) & set(fitted.schema.real_names):
        return _described(fitted, names, evidence, condition, level, samples, seed)
    if isinstance(fitted, DensityDistribution) and not names:
        return _described(fitted, None, evidence, condition, level, samples, seed)
    if samples is not None:
        return Answer(question, fitted.estimate(names, evidence, samples=samples, seed=seed))
    if names:
        return Answer(question, fitted.query(names, evidence).to_frame())
    return Answer(question, fitted.posteriors(row).iloc[0].to_frame("probability"))


def _described(
    fitted: DensityDistribution,
    names: list[Hashable] | None,
    evidence: dict[Hashable, str],
    condition: str,
    level: float | None,
    samples: int | None,
    seed: int,
) -> Answer:
    """Each of these columns by itself, or else all that are not given. Real ones are summarised."""
    names = names or [name for name in fitted.schema.names if name not in evidence]
    if not names:
        raise InputError("Every column is given, so there is none to ask about.")
    level, real = _USUAL_LEVEL if level is None else level, fitted.schema.real_names
    sampling = {} if samples is None else {"samples": samples}
    described = None
    if asked := [name for name in names if name in real]:
        table = fitted.describe(asked, evidence, level=level, seed=seed, **sampling)
        question = f"Mean, standard deviation and central {100 * level:g}% interval{condition}"
        described = Answer(question, table if table["se"].any() else table.drop(columns="se"))
    by_column = [
        fitted.estimate([name], evidence, seed=seed, **sampling)
        if sampling
        else fitted.query([name], evidence).to_frame()
        for name in names
        if name not in real
    ]
    if described and not by_column:
        return described
    labels = [(part.index.name, state) for part in by_column for state in part.index]
    index = pd.MultiIndex.from_tuples(labels, names=["column", "state"])
    return Answer(f"P(each column{condition})", pd.concat(by_column).set_axis(index), described)


def _explained_density(
    fitted: DensityDistribution, target: Hashable, evidence: dict[Hashable, str]
) -> pd.DataFrame:
    """Bayes' theorem, where the likelihood and the evidence are densities."""
    if target in fitted.schema.real_names:
        raise InputError(f"--explain needs a categorical column, and {target!r} is real.")
    prior, posterior = fitted.query([target]), fitted.query([target], evidence)
    total = float(np.exp(fitted.log_evidence(pd.DataFrame([evidence], index=[0]))[0]))
    likelihood = posterior * total / prior
    return pd.DataFrame(
        {"prior": prior, "likelihood": likelihood, "evidence": total, "posterior": posterior}
    )


def _column(schema: Schema, text: str) -> Hashable:
    return schema[next((name for name in schema.names if str(name) == text), text)].name


def _evidence(schema: Schema, given: Sequence[str]) -> dict[Hashable, str]:
    """Names and values may hold "=" themselves, so the split is where a column's name ends."""
    evidence = {}
    for text in given:
        fits = [str(name) for name in schema.names if text.startswith(f"{name}=")]
        written = max(fits, key=len, default=text.partition("=")[0])
        name, value = _column(schema, written), text[len(written) + 1 :]
        if not value:
            raise InputError(f"Give COLUMN=VALUE, or leave an unknown column out; got {text!r}.")
        if name in evidence:
            raise InputError(f"Column {name!r} is given twice.")
        evidence[name] = value
    return evidence


@dataclass(frozen=True, repr=False)
class ModelList(Showable):
    """Every model in brief, or the named ones with each setting explained."""

    names: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Each model's name, summary, availability and settings."""
        return {"models": [_describe(name) for name in self.names or registry.model_names()]}

    def summary(self) -> Document:
        """The list as tables."""
        models, blocks = self.to_json()["models"], list[Block]()
        if self.names:
            for model in models:
                blocks += [Heading(model["model"]), Text(model["summary"])]
                blocks += [Table(pd.DataFrame(model["settings"], dtype=object).astype(str))]
        else:
            lines = [
                {
                    "model": model["model"],
                    "installed": "yes" if model["available"] else "no",
                    "settings": " ".join(
                        format_settings({s["setting"]: s["default"]}) for s in model["settings"]
                    ),
                }
                for model in models
            ]
            blocks.append(Table(pd.DataFrame(lines)))
        blocks += map(Text, dict.fromkeys(m["install"] for m in models if not m["available"]))
        hint = "" if self.names else "`samefold models NAME` explains a model and its settings."
        return Document("Models", hint, blocks)


def _describe(name: str) -> dict[str, Any]:
    factory, available = registry.model_class(name), registry.is_available(name)
    return {
        "model": name,
        "summary": (inspect.getdoc(factory) or "").partition("\n")[0],
        "available": available,
        "install": None if available else backends.install_hint(registry.backend_of(name)),
        "settings": [
            {
                "setting": setting,
                "default": None if parameter.default is parameter.empty else parameter.default,
                "meaning": setting_help(factory, setting),
            }
            for setting, parameter in inspect.signature(factory).parameters.items()
        ],
    }

"""`wrap`, which tells what kind of object a user gave, and finds the learner that runs it.

Learners are found by name, so that no library is imported unless the object is one of its own.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from samefold.errors import InputError
from samefold.models.graphs import Graph, libraries_of, optional_gaussian_network, optional_graph
from samefold.models.learner import Learner
from samefold.protocol import Model
from samefold.settings import ColumnName

# pgmpy's searches are scikit-learn estimators too, so the order matters.
_WRAPPERS = {
    "pgmpy": "samefold.adapters.pgmpy.objects:wrap_search",
    "pomegranate": "samefold.adapters.pomegranate.objects:wrap_model",
    "sklearn": "samefold.adapters.sklearn.objects:wrap_estimator",
    "pyagrum": "samefold.adapters.pyagrum.objects:wrap_learner",
}

_TWO_METHODS = """Any object is a model once it has these two methods:

    class MyModel:
        def fit(self, data, *, seed=0):  # data.to_values() is a DataFrame
            return MyFit(...)

    class MyFit:
        def log_prob(self, data):
            return ...  # one log-probability per row, in nats"""


def wrap(obj: object, *, target: ColumnName | None = None, alpha: float | None = None) -> Model:
    """Another library's object, a graph, a network or a function, as a model.

    `compare`, `check_model`, `Stack`, `recover` and `bootstrap_edges` call this themselves. Each
    fit uses a fresh copy of an estimator, with its own options. A `random_state` that was left
    unset follows the seed. The object itself never changes.

    Args:
        obj: A scikit-learn classifier, density estimator, pipeline or search; a pgmpy search; a
            pomegranate model; a pyAgrum `BNLearner`; a directed graph or a list of edges, whose
            tables are fitted; a network or network file, whose own tables or regressions are
            kept; or a function from a DataFrame of training rows to a scorer. A model is returned
            as it is.
        target: The column that a classifier or regressor predicts. By default it is the run's
            `target`, or else the last column.
        alpha: Pseudo-count per table cell, for a graph, a structure search, or the categorical
            columns beside a library's density. By default it is 1.

    Returns:
        A model, not yet fitted.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"sky": ["grey"] * 3 + ["blue"] * 3, "rain": [1, 1, 0, 0, 0, 0]})
        >>> fitted = sf.wrap([("sky", "rain")], alpha=0).fit(frame)
        >>> fitted.query("rain", {"sky": "grey"}).round(2).tolist()
        [0.33, 0.67]
    """
    model: Any = _learner_for(obj)
    options = {"target": target, "alpha": alpha}
    options = {name: value for name, value in options.items() if value is not None}
    known = {field.name for field in fields(model)} if is_dataclass(model) else set()
    if unknown := options.keys() - known:
        raise InputError(f"`{min(unknown)}` does not apply to this {type(obj).__name__}.")
    wrapped: Model = replace(model, **options) if options else model
    return wrapped


def _learner_for(given: Any) -> Any:
    if isinstance(given, type):
        raise InputError(f"{given.__name__} is a class. Pass an instance: {given.__name__}().")
    libraries = libraries_of(given)
    library = next((name for name in _WRAPPERS if name in libraries), None)
    if isinstance(given, Learner) or _fits_with_a_seed(given, by_name=library is not None):
        return given
    if (gaussian := optional_gaussian_network(given)) is not None:
        return resolve_name("samefold.models.adapted:FixedGaussianNetwork")(adapted=gaussian)
    if isinstance(graph := optional_graph(given), Graph):
        if graph.real:
            return resolve_name("samefold.adapters.pgmpy.objects:WrappedGaussianGraph")(
                adapted=graph
            )
        return resolve_name("samefold.native.fixed:FixedGraph")(edges=graph.edges)
    if graph is not None:
        name = Path(given).name if isinstance(given, str | Path) else None
        return resolve_name("samefold.native.fixed:FixedNetwork")(adapted=graph, name=name)
    if library is not None:
        return resolve_name(_WRAPPERS[library])(given)
    if "pymc" in libraries:
        raise InputError(
            "A PyMC model is bound to its rows. Pass the function that builds it from a DataFrame."
        )
    if isinstance(given, Model):
        raise cannot_wrap(given, "Its `fit` takes no `seed`.")
    if callable(given) and _accepts(given, "rows"):
        return resolve_name("samefold.models.adapted:FunctionModel")(adapted=given)
    if isinstance(given, str):
        raise InputError(f"`wrap` takes an object. For a name such as {given!r}, use `sf.model`.")
    raise cannot_wrap(given, "A function must take the training rows." if callable(given) else "")


def load_from_pymc() -> Callable[..., Model]:
    """`from_pymc`, which lives in a layer above this one."""
    found: Callable[..., Model] = resolve_name("samefold.adapters.pymc.user_model:from_pymc")
    return found


def cannot_wrap(given: object, reason: str) -> InputError:
    """The error for an object that no learner runs. It shows what to write instead."""
    name = given.__name__ if inspect.isroutine(given) else f"This {type(given).__name__}"
    return InputError(" ".join(filter(None, [f"{name} is not a model.", reason, _TWO_METHODS])))


def _fits_with_a_seed(given: object, *, by_name: bool) -> bool:
    """Whether it keeps the contract. A library's `fit(X, **options)` only seems to."""
    if not (isinstance(given, Model) and callable(given.fit)):
        return False
    if by_name:
        return "seed" in inspect.signature(given.fit).parameters
    return _accepts(given.fit, "rows", seed=0)


def _accepts(function: Any, *arguments: object, **keywords: object) -> bool:
    try:
        inspect.signature(function).bind_partial(*arguments, **keywords)
    except TypeError:
        return False
    except ValueError:  # Compiled code may have no signature.
        return True
    return True

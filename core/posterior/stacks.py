"""Everything that differs between ArviZ 0.23 with PyMC 5 and ArviZ 1 with PyMC 6."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from samefold.backends import require
from samefold.data.schema import Floats


class LeaveOneOut(NamedTuple):
    """PSIS-LOO: each row's expected log predictive density, and its Pareto shape."""

    pointwise: Floats
    pareto_k: Floats


def arviz() -> Any:
    """The installed ArviZ, without 0.23's notice of its successor."""
    require("arviz")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    return arviz


def to_container(groups: Mapping[str, Any]) -> Any:
    """InferenceData on ArviZ 0.23, and a DataTree on ArviZ 1."""
    if _is_legacy():
        return arviz().InferenceData(**groups)
    import xarray

    return xarray.DataTree.from_dict(dict(groups))


def leave_one_out(container: Any) -> LeaveOneOut:
    """ArviZ's PSIS-LOO. Callers judge the Pareto shapes, so its warnings are left out."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = arviz().loo(container, pointwise=True)
    pointwise = result.loo_i if _is_legacy() else result.elpd_i
    return LeaveOneOut(np.asarray(pointwise), np.asarray(result.pareto_k))


def _is_legacy() -> bool:
    return str(arviz().__version__).startswith("0.")

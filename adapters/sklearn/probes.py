"""scikit-learn's own numbers, with none of the adapters' workarounds, for cross-checks."""

from samefold.adapters.base import load
from samefold.adapters.gaussian_mixture import Parameters
from samefold.adapters.sklearn.gaussian import SklearnMixture, run_em
from samefold.data.schema import Floats, Ints
from samefold.settings import Covariance

load("sklearn", "sklearn.mixture", "sklearn.naive_bayes")

mixture_log_densities = SklearnMixture.library_scores


def mixture_steps(
    rows: Floats, start: Parameters, covariance: Covariance, steps: int
) -> Parameters:
    """Steps of EM with `reg_covar=0`."""
    return run_em(rows, start, covariance, ridge=0.0, steps=steps, tol=0.0).parameters


def fitted_variances(rows: Floats) -> Floats:
    """Those of a mixture of one normal, with the default `reg_covar`."""
    from sklearn.mixture import GaussianMixture

    return GaussianMixture(covariance_type="diag", random_state=0).fit(rows).covariances_[0]


def class_posteriors(rows: Floats, classes: Ints, scored: Floats) -> Floats:
    """GaussianNB's, with the default `var_smoothing`."""
    from sklearn.naive_bayes import GaussianNB

    return GaussianNB().fit(rows, classes).predict_proba(scored)

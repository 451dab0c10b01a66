"""Right densities pass and planted faults fail, on `SAMEFOLD_CHECK_SEEDS` seeds."""

import os
import re

import numpy as np
import outside_densities as outside
import pytest
from helpers import needs
from outside_densities import hidden
from scipy.stats import norm

import samefold as sf

SEEDS = range(int(os.environ.get("SAMEFOLD_CHECK_SEEDS", 1)))
MIXTURE = "native.gaussian_mixture:k=2"

RIGHT = {
    "mixture": (outside.Mixture(), MIXTURE),
    "mixture, hidden": (hidden(outside.Mixture()), MIXTURE),
    "diagonal mixture": (outside.DiagonalMixture(), f"{MIXTURE},covariance=diagonal"),
    "log-normal": (outside.Transformed(), None),
    "kernels": (outside.Kernels(), None),
    "mixed columns": (outside.Independent(), "native.gaussian_mixture:k=1,covariance=diagonal"),
}

FAULTS = {
    "Jacobian of a logarithm": (outside.ForgetsTheLogsJacobian(), None, "is the Jacobian missing"),
    "Jacobian of a scaler": (
        outside.ForgetsTheScalersJacobian(),
        None,
        "Jacobian of standardising",
    ),
    "no 2 pi": (outside.NoTwoPi(), None, "2 pi"),
    "one 2 pi for all columns": (outside.OneTwoPi(), None, "2 pi"),
    "samples no correlation": (outside.SamplesWithoutCorrelations(), None, "ignore correlations"),
    "samples by variances": (outside.SamplesWithVariances(), None, "variance used as a deviation"),
    "divides by all rows": (outside.DividesByAllRows(), MIXTURE, "divided by their sum"),
    "unweighted covariance": (outside.IgnoresResponsibilities(), MIXTURE, "weighted by the resp"),
    "deviations for variances": (outside.StoresDeviations(), None, "M-step gains"),
    "deviations for variances, hidden": (hidden(outside.StoresDeviations()), MIXTURE, "any M-step"),
    "centres on the grand mean": (outside.CentresOnTheGrandMean(), MIXTURE, "its own mean"),
    "frozen weights": (outside.FrozenWeights(), None, "weights updated"),
    "one step of EM": (outside.Mixture(steps=1), None, "until it converges"),
    "counts only in the mean": (outside.CountsOnlyInTheMean(), None, "data.frequencies"),
    "fills blanks": (outside.FillsBlanksWithTheMean(), None, "is it filled in"),
    "centres in place": (outside.CentresInPlace(), None, "changed the data"),
}


def verdicts(*arguments, **options):
    return sf.check_model(*arguments, **options).table.set_index("check")["verdict"]


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.parametrize("seed", SEEDS)
def test_right_code_passes(name, seed):
    model, trusted = RIGHT[name]
    result = sf.check_model(model, against=trusted, seed=seed)
    assert result.failures == []
    found = result.table.set_index("check")["verdict"]
    assert found["integrates to one"] == "passes"
    assert trusted is None or found.iloc[-1] in ("agrees", "equivalent")


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_is_caught_with_its_hint(name, seed):
    model, trusted, hint = FAULTS[name]
    failures = "\n".join(sf.check_model(model, against=trusted, seed=seed).failures)
    assert re.search(hint, failures), failures


def test_a_collapse_and_a_dependence_on_units_only_warn(run):
    spike, units = "has no spike on a repeated value", "follows a change of units"
    assert verdicts(outside.Mixture(k=3))[[spike, units]].tolist() == ["passes", "passes"]
    assert verdicts(outside.Kernels())[units] == "warns"
    assert "all alike" in repr(sf.check_model(outside.IgnoresResponsibilities()))
    result = run("check", "-m", "outside_densities:Mixture:k=3,ridge=1e-12")
    assert result.exit_code == 0
    assert "It collapses" in result.stdout


def test_a_function_is_checked_on_the_columns_that_it_is_right_for():
    def normals(train):
        return lambda rows: norm.logpdf(rows, train.mean(), train.std()).sum(axis=1)

    def coins(train):
        return lambda rows: np.full(len(rows), -np.log(train.nunique()).sum())

    assert verdicts(normals)["integrates to one"] == "passes"
    found = verdicts(coins)
    assert (found["sums to one"], found["fits and scores on real columns"]) == ("passes", "skipped")


def test_a_density_is_not_matched_with_bins():
    frame = sf.random_network(2, real=2).sample(200)
    assert verdicts(outside.Mixture(), against="native.chow_liu", data=frame).iloc[-1] == "skipped"


@pytest.mark.slow
@needs("sklearn")
def test_scikit_learns_estimators_pass():
    from sklearn.linear_model import BayesianRidge
    from sklearn.mixture import GaussianMixture

    for estimator in (GaussianMixture(2), BayesianRidge()):
        found = verdicts(estimator)
        assert found["integrates to one"] == "passes"
        assert "fails" not in found.tolist()

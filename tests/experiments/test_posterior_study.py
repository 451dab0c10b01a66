from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import needs

import samefold as sf
from samefold.experiments.posterior import plots


@needs("arviz")
def test_an_instance_gives_what_its_name_gives(data):
    models = (
        sf.native.BayesianMixture(draws=50, tune=50),
        "native.bayesian_mixture:draws=50,tune=50",
    )
    first, second = (sf.posterior_study(data, [2], model=model, folds=2) for model in models)
    assert first.table.equals(second.table)


@pytest.mark.parametrize(
    ("model", "message"),
    [(sf.native.BayesianMixture(k=7), "as `ks`"), (sf.native.ChowLiu(), "bayesian_mixture or")],
)
def test_an_instance_must_be_a_sampler_that_leaves_k_open(data, model, message):
    with pytest.raises(sf.InputError, match=message):
        sf.posterior_study(data, [2], model=model)


@needs("arviz")
@pytest.mark.slow
@pytest.mark.posterior
@pytest.mark.parametrize("has_categories", [False, True])
def test_a_study_draws_its_real_columns(tmp_path, has_categories):
    rng, classes = np.random.default_rng(0), np.repeat([0, 1], 100)
    frame = pd.DataFrame({"$^$ cost": rng.normal(8 * classes).round(1)})
    if has_categories:
        frame["kind"] = np.where(rng.random(200) < 0.1 + 0.8 * classes, "a", "b")
        frame.iloc[::9, 0] = np.nan
    model = "native.bayesian_mixture:draws=100,tune=100,chains=2"
    study = sf.posterior_study(frame, [1, 2], model=model, folds=4)
    assert study.table["tie"].tolist() == [False, True]
    assert study.table["loo"].to_numpy() == pytest.approx(study.table["held_out"], abs=0.05)

    replace(study, fits={2: study.fits[2]}).write(tmp_path)
    written = {path.name for path in tmp_path.iterdir()}
    assert {"means-k2.png", "densities-k2.png", "posterior-k2.nc"} <= written
    assert ("profiles-k2.png" in written) == has_categories
    middles, heights = plots.densities(study.fits[2]).axes[0].lines[-1].get_data()
    assert np.trapezoid(heights, middles) == pytest.approx(1, abs=0.02)


def test_the_predictive_check_does_not_blame_the_model_for_rounding():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(0, 0.4, 5000).round(1)})
    fitted = sf.native.BayesianMixture(k=1, draws=100, tune=50).fit(frame)
    shares = plots.predictive_check(fitted, np.random.default_rng(0)).marginals
    assert fitted.schema.real_names == ("x",)
    assert shares["median"].to_numpy() == pytest.approx(shares["observed"], abs=0.015)

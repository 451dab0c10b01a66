"""The libraries' Gaussian models, against closed forms and published maxima."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import needs
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

import samefold as sf

pytestmark = pytest.mark.slow


def library(spec):
    return pytest.param(spec, marks=needs(spec.partition(".")[0]))


MIXTURES = [library("sklearn.gaussian_mixture"), library("pomegranate.gaussian_mixture")]
JOINT = [
    library("sklearn.gaussian_mixture:k=2"),
    library("pomegranate.gaussian_mixture:k=2"),
    library("pgmpy.gaussian_network"),
]


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, y, z = rng.normal(size=(3, 300)) + np.repeat([0.0, 5.0], [200, 100])
    return pd.DataFrame({"x": x, "y": x + y, "z": z})


@pytest.fixture
def pets(frame):
    return frame.assign(home=["flat", "house", "house"] * 100, pet=["cat"] * 200 + ["dog"] * 100)


@pytest.mark.parametrize("name", MIXTURES)
def test_mixtures_reach_mclusts_maximum_on_iris(name, shared):
    iris = pd.read_csv(shared / "data" / "tables" / "iris.csv")
    fitted = sf.model(name, k=3).fit(iris)
    assert fitted.log_prob(iris).sum() == pytest.approx(-180.186 - 150 * np.log(3), abs=2e-3)
    assert "'species' got independent tables" in fitted.remarks[0]


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("name", MIXTURES)
def test_the_library_scores_as_the_parameters_say(name, covariance, pets):
    fitted = sf.model(name, k=2, covariance=covariance, alpha=2).fit(pets.drop(columns="pet"))
    parts = zip(fitted.weights, fitted.means, fitted.covariances, strict=True)
    numbers = pets[["x", "y", "z"]]
    by_component = [np.log(w) + multivariate_normal(m, c).logpdf(numbers) for w, m, c in parts]
    homes = np.log(pets["home"].map({"flat": 102 / 304, "house": 202 / 304}).to_numpy())
    assert fitted.log_prob(pets) == pytest.approx(logsumexp(by_component, axis=0) + homes, abs=1e-9)
    assert fitted.n_parameters == 1 + 2 * (3 + (6 if covariance == "full" else 3)) + 1
    assert fitted.covariances.ndim == (3 if covariance == "full" else 2)
    partial = pets.assign(x=pets["x"].mask(pets.index % 2 == 0))
    assert fitted.log_prob(partial)[::2] == pytest.approx(
        fitted.log_evidence(pets[["y", "z", "home"]])[::2]
    )


@pytest.mark.parametrize("spec", JOINT)
def test_units_change_only_the_jacobian(spec, frame):
    scaled = frame * [1e-9, 1e7, 1] + [0, 0, 1e7]
    expected = sf.model(spec).fit(frame).log_prob(frame) - np.log(1e-9 * 1e7)
    assert sf.model(spec).fit(scaled).log_prob(scaled) == pytest.approx(expected, abs=1e-5)


@needs("sklearn", "pomegranate")
@pytest.mark.parametrize("extra", ["collinear", "constant", "zeros"])
def test_both_mixtures_widen_a_collapsed_fit_alike(extra, frame):
    x = frame["x"].round(1)
    column = {"collinear": 2 * x, "constant": 0.5, "zeros": x.where(frame.index >= 200, 0)}[extra]
    data = sf.Dataset.from_frame(frame.assign(x=x, w=column), bins={"w": "real"})
    start = np.eye(2)[(frame.index >= 200).astype(int)]
    one, other = (
        package.GaussianMixture(max_iter=4, tol=0).fit_from(data, start)
        for package in (sf.adapters.sklearn, sf.adapters.pomegranate)
    )
    assert "collapsed" in one.warnings[0]
    assert np.sqrt(np.linalg.eigvalsh(one.covariances[:, ::3, ::3])).min() > 0.049
    assert other.log_prob(data) == pytest.approx(one.log_prob(data), abs=1e-4)


@pytest.mark.parametrize("name", MIXTURES)
def test_a_mixture_chooses_k_and_keeps_to_its_steps(name, frame):
    assert sf.model(name).fit(frame).selection.chosen["k"] == 2
    short = sf.model(name, k=4, max_iter=3, restarts=1).fit(frame)
    assert (short.converged, "its limit was 3" in short.warnings[0]) == (False, True)
    with pytest.raises(sf.InputError, match="responsibilities"):
        sf.model(name).fit_from(frame, np.ones((len(frame), 2)))


@pytest.mark.parametrize("spec", JOINT)
def test_what_a_library_cannot_do_is_declined(spec, frame, data):
    with pytest.raises(sf.UnsupportedError, match="number in every cell of 'x'"):
        sf.model(spec).fit(frame.assign(x=frame["x"].mask(frame.index < 3)))
    with pytest.raises(sf.UnsupportedError, match="infinite"):
        sf.model(spec).fit(frame.assign(x=frame["x"].mask(frame.index < 3, np.inf)))
    with pytest.raises(sf.UnsupportedError, match="the table has none"):
        sf.model(spec).fit(data)


@needs("pomegranate")
def test_pomegranate_declines_tied_covariance(frame):
    with pytest.raises(sf.UnsupportedError, match="no tied covariance"):
        sf.model("pomegranate.gaussian_mixture:covariance=tied").fit(frame)


@needs("pgmpy")
def test_pgmpy_finds_a_collider_whatever_the_columns_are_called():
    a, b, noise, alone = np.random.default_rng(0).normal(size=(4, 500))
    frame = pd.DataFrame({"a + b": a, "1 / 0": b, 7: a + b + noise, "alone": alone})
    fitted = sf.model("pgmpy.gaussian_network").fit(frame)
    assert {frozenset(edge) for edge in fitted.edges} >= {
        frozenset({"a + b", 7}),
        frozenset({"1 / 0", 7}),
    }
    assert fitted.table("alone").iloc[0].tolist() == pytest.approx([alone.mean(), alone.std()])
    with pytest.raises(sf.UnsupportedError, match="'sum' is constant, or a linear function"):
        sf.model("pgmpy.gaussian_network").fit(frame.assign(sum=a + b))
    with pytest.raises(sf.UnsupportedError, match="no conditional Gaussian"):
        sf.model("pgmpy.gaussian_network").fit(frame.assign(sign=a > 0))


@needs("pgmpy")
def test_a_gaussian_network_goes_to_pgmpy_and_back():
    truth = sf.random_network(5, edges=3, real=5)
    model, rows = sf.to_pgmpy(truth), truth.sample(100)
    assert model.log_likelihood(rows) == pytest.approx(truth.log_prob(rows).sum())
    given = sf.wrap(model).fit(rows[rows.columns[::-1]])
    assert given.log_prob(rows) == pytest.approx(truth.log_prob(rows))
    assert "not fitted here" in given.remarks[0]
    model.cpds.pop()
    with pytest.raises(sf.InputError, match="no LinearGaussianCPD for 'x5'"):
        sf.wrap(model)
    with pytest.raises(sf.UnsupportedError, match="only numbers"):
        sf.to_pgmpy(sf.random_network(5, real=2))


@needs("pgmpy")
def test_a_gaussian_graph_is_fitted_and_an_edge_list_stays_discrete(frame):
    from pgmpy.models import LinearGaussianBayesianNetwork

    pair = frame[["x", "y"]]
    fitted = sf.wrap(LinearGaussianBayesianNetwork([("x", "y")])).fit(pair)
    expected = multivariate_normal(pair.mean(), pair.cov(ddof=0)).logpdf(pair)
    assert fitted.log_prob(pair) == pytest.approx(expected)
    assert isinstance(sf.wrap([("x", "y")]).fit(pair), sf.FittedNetwork)


@needs("sklearn")
def test_naive_bayes_is_its_closed_form_on_any_scale(pets):
    pets = pets.assign(x=pets["x"] * 1e-9, y=pets["y"] * 1e6)
    fitted, by_pet = sf.model("sklearn.gaussian_naive_bayes").fit(pets), pets.groupby("pet")
    numbers = by_pet[["x", "y", "z"]]
    scores = norm.logpdf(
        pets[["x", "y", "z"]], numbers.transform("mean"), numbers.transform("std", ddof=0)
    )
    sizes = by_pet["x"].transform("size")
    homes = (pets.groupby(["pet", "home"])["x"].transform("size") + 1) / (sizes + 2)
    expected = scores.sum(axis=1) + np.log(homes * (sizes + 1) / 302).to_numpy()
    assert fitted.log_prob(pets) == pytest.approx(expected)


@needs("sklearn")
def test_naive_bayes_gives_a_rare_class_no_spike(pets):
    labels = pd.Categorical(["eel", *pets["pet"][1:]], ["cat", "dog", "eel", "fox"])
    fitted = sf.model("sklearn.gaussian_naive_bayes").fit(pets.assign(pet=labels))
    assert fitted.table("x")["(sd)"].tolist()[2:] == pytest.approx([pets["x"].std(ddof=0)] * 2)
    assert "'eel', 'fox'" in fitted.warnings[0]


@needs("sklearn", "pomegranate", "pgmpy")
def test_wrapped_densities_are_ranked_beside_a_categorical_column(pets):
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel
    from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
    from sklearn.neighbors import KernelDensity

    models = {
        "twin": "sklearn.gaussian_mixture:k=2",
        "mixture": GaussianMixture(2),
        "normals": GeneralMixtureModel([Normal(), Normal()]),
        "bayesian": BayesianGaussianMixture(n_components=2),
        "kernel": KernelDensity(bandwidth=0.7),
    }
    table = sf.compare(pets.assign(z=pets["z"] + 1e4), models, folds=2, workers=0).table
    assert set(table["status"]) == {"ok"}
    scores = table["log_likelihood"]
    assert scores[["mixture", "normals"]].tolist() == pytest.approx([scores["twin"]] * 2, abs=1e-3)
    assert scores.min() > scores["twin"] - 0.5
    assert table["note"].str.contains("independent tables").all()


@pytest.mark.parametrize("spec", [*JOINT, library("sklearn.gaussian_naive_bayes")])
def test_each_is_its_native_twin(spec, frame, pets, tmp_path):
    rows = pets if "naive" in spec else frame
    fitted, twin = (sf.model(name).fit(rows) for name in (spec, "native." + spec.partition(".")[2]))
    assert fitted.log_prob(rows) == pytest.approx(twin.log_prob(rows), abs=5e-3)
    sf.save_model(fitted, tmp_path / "m")
    assert sf.load_model(tmp_path / "m").log_prob(rows) == pytest.approx(fitted.log_prob(rows))
    settings = [
        dataclasses.asdict(sf.model(name)) for name in (spec, "native." + spec.partition(".")[2])
    ]
    assert settings[0].items() <= settings[1].items()


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("name", MIXTURES)
def test_steps_from_one_start_are_the_native_ones(name, covariance, frame):
    start = np.random.default_rng(0).dirichlet([1, 1, 1], len(frame))
    ours, theirs = (
        sf.model(one, covariance=covariance, max_iter=6, tol=0)
        .fit_from(frame, start)
        .log_prob(frame)
        for one in ("native.gaussian_mixture", name)
    )
    # pomegranate keeps a few constants and sums in single precision.
    assert theirs == pytest.approx(ours, abs=1e-8 if "sklearn" in name else 1e-6)

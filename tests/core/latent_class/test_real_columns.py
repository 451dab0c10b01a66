"""Real indicators in both Bayesian mixtures. PyMC's tests share one shape, so it compiles once."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import needs
from scipy import stats
from scipy.special import betaln

import samefold as sf
from samefold.data.matching import encode
from samefold.data.rounding import Rounding
from samefold.experiments.bench.suites.posterior import largest_z
from samefold.latent_class.draws import MixtureDraws, aligned, chain_modes
from samefold.latent_class.posterior import diagnose
from samefold.native.bayes import sampler
from samefold.posterior.diagnostics import r_hat_and_ess
from samefold.posterior.export import arviz

pytestmark = pytest.mark.posterior

NATIVE = "native.bayesian_mixture"
PYMC = pytest.param("pymc.mixture", marks=[pytest.mark.slow, needs("pymc")])
SHORT = {"k": 2, "draws": 100, "tune": 100, "chains": 2}

MEANS, DEVIATIONS = np.array([[0.0, 4.0], [50.0, 30.0]]), np.array([[1.0, 0.5], [5.0, 10.0]])


def planted(rows=600):
    """Classes of weight 0.7 and 0.3. In the second, `y` is often blank."""
    rng = np.random.default_rng(0)
    classes = (np.arange(rows) % 10 >= 7).astype(int)
    x, y = rng.normal(MEANS[:, classes], DEVIATIONS[:, classes])
    y[rng.random(rows) < 0.05 + 0.35 * classes] = np.nan
    kind = np.where(rng.random(rows) < 0.2 + 0.6 * classes, "b", "a")
    return pd.DataFrame({"x": x, "kind": kind, "y": y}), classes


def as_planted(frame):
    """Rows under the planted schema, where `x` and `y` are real however few values they have."""
    return encode(frame, sf.Dataset.from_frame(planted()[0]).schema)


@pytest.fixture(scope="module")
def fitted():
    return sf.model(NATIVE, k=2, draws=500).fit(planted()[0])


def normal_evidence(numbers, training):
    """p(one class's numbers), with the mean in closed form and the precision by quadrature."""
    if not len(numbers := numbers[~np.isnan(numbers)]):
        return 1.0
    rounding = Rounding.of(training)
    centre = np.median(rounding.values)
    reach = max(rounding.spread, np.abs(rounding.values - centre).max())
    precisions = np.exp(np.linspace(-25, 0, 4000)) / (rounding.widest / 2) ** 2
    prior = precisions * stats.expon.pdf(precisions, scale=100 / rounding.spread**2)
    n, mean = len(numbers), numbers.mean()
    within = (precisions / (2 * np.pi)) ** ((n - 1) / 2) * np.exp(
        -precisions * n * numbers.var() / 2
    )
    of_mean = stats.norm.pdf(mean, centre, np.sqrt(reach**2 + 1 / (n * precisions))) / np.sqrt(n)
    return np.trapezoid(prior * within * of_mean) / np.trapezoid(prior)


def evidence(rows, training, k):
    """p(rows), summed over every assignment to one or two classes."""
    x, y, kinds = (rows[name].to_numpy() for name in ("x", "y", "kind"))

    def of_flags(flags):
        return np.exp(betaln(1 + flags.sum(), 1 + (~flags).sum()))

    def of_class(members):
        normals = normal_evidence(x[members], training["x"].to_numpy())
        normals *= normal_evidence(y[members], training["y"].to_numpy())
        return normals * of_flags(kinds[members] == "a") * of_flags(np.isnan(y[members]))

    if k == 1:
        return of_class(np.ones(len(rows), bool))
    splits = map(np.array, product([False, True], repeat=len(rows)))
    return sum(of_flags(split) * of_class(split) * of_class(~split) for split in splits)


def assert_exact(model, k):
    """The floor of `y` binds, a cell of `y` is blank, and one of `x` is unobserved."""
    x, y = [-1.0, -0.7, np.nan, 2.0, 2.4], [0.0, 0.0, 0.0, np.nan, 3.0]
    rows = pd.DataFrame({"x": x, "kind": list("aaabb"), "y": y})
    new = pd.DataFrame({"x": [-0.8, 2.2, 0.5], "kind": list("aba"), "y": [0.0, np.nan, 5.0]})
    posterior = model.fit(as_planted(rows))
    draws = posterior.draws
    cells = draws.cells_of(as_planted(new))
    values = np.exp(draws.log_likelihood(draws.states_of(posterior.schema), *cells))
    errors = values.std(axis=(0, 1)) / np.sqrt(r_hat_and_ess(values)[1])
    joint = [evidence(pd.concat([rows, new[at : at + 1]]), rows, k) for at in range(len(new))]
    right = np.array(joint) / evidence(rows, rows, k)
    assert (errors < 0.06 * right).all()
    assert (np.abs(np.exp(posterior.log_prob(new)) - right) < 4 * errors).all()


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("autocorrelation", [0.0, 0.99], ids=["gibbs", "with trajectories"])
def test_the_native_sampler_finds_the_exact_predictive(monkeypatch, k, autocorrelation):
    monkeypatch.setattr(sampler, "_autocorrelation", lambda _draws: autocorrelation)
    assert_exact(sf.model(NATIVE, k=k, draws=8000), k)


@pytest.mark.slow
@needs("pymc")
def test_pymc_finds_the_exact_predictive():
    assert_exact(sf.model("pymc.mixture", k=2, draws=3000, scouts=0), 2)


@pytest.mark.slow
@needs("pymc")
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_twins_agree(is_weighted):
    weights = np.random.default_rng(0).gamma(2, size=300) if is_weighted else None
    data = sf.Dataset.from_frame(planted(300)[0], weights=weights)
    ours, theirs = (sf.model(name, k=2, scouts=4).fit(data) for name in (NATIVE, "pymc.mixture"))
    assert ours.warnings == theirs.warnings == []
    assert largest_z(ours.draws, theirs.draws) < 4
    spreads = [fit.draws.parameters().std(axis=(0, 1)) for fit in (ours, theirs)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.1, abs=1e-12)


def test_planted_classes_are_recovered(fitted):
    frame, classes = planted()
    summary = fitted.summary(level=0.999)
    truths = {"weight": [0.7, 0.3], "mean": MEANS.T.ravel(), "deviation": DEVIATIONS.T.ravel()}
    for parameter, truth in truths.items():
        lines = summary.loc[parameter]
        assert ((lines["lower"] < truth) & (truth < lines["upper"])).all()
    assert fitted.means.to_numpy() == pytest.approx(MEANS, rel=0.05, abs=0.15)
    assert fitted.deviations.to_numpy() == pytest.approx(DEVIATIONS, rel=0.15)
    assert fitted.profiles.loc["y", "?"].tolist() == pytest.approx([0.05, 0.4], abs=0.07)
    assert (fitted.responsibilities(frame).idxmax(axis=1) == classes).mean() > 0.99
    assert fitted.n_parameters == 1 + 2 * (2 + 4)
    assert fitted.warnings == fitted.score_diagnostics(frame).warnings == []


@pytest.mark.parametrize("name", [NATIVE, PYMC])
def test_units_shift_scores_by_the_jacobian(name):
    frame, model = planted(200)[0], sf.model(name, **SHORT)
    # Powers of two change no digit, so the chains are the same.
    scaled = frame.assign(x=frame["x"] * 2.0**-60, y=frame["y"] * 2.0**20)
    before, after = model.fit(frame), model.fit(as_planted(scaled))
    jacobian = np.log(2) * (60 - 20 * frame["y"].notna().to_numpy())
    assert after.log_prob(scaled) == pytest.approx(before.log_prob(frame) + jacobian, abs=1e-9)
    assert after.diagnostics == before.diagnostics


def test_so_does_a_change_of_origin():
    frame, model = planted(200)[0].round(1), sf.model(NATIVE, **SHORT)
    moved = frame.assign(x=1e6 + 1.8 * frame["x"])
    right = model.fit(frame).log_prob(frame) - np.log(1.8)
    assert model.fit(moved).log_prob(moved) == pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize("name", [NATIVE, PYMC])
@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 1.5, 300)], ids=["plain", "weighted"])
def test_zeros_and_constants_stop_at_the_floor(name, weights):
    frame, classes = planted(300)
    frame = frame.assign(x=np.where(classes, (3 * frame["x"]).round(), 0.0), y=7.0)
    data = as_planted(frame).with_attributes(weights=weights)
    posterior = sf.model(name, k=2, draws=500, tune=300, scouts=4).fit(data)
    deviations = posterior.draws.deviations
    assert deviations.min() >= 0.5 - 1e-12
    assert deviations[..., 0, 0].mean() < 0.51
    assert deviations[..., 1].mean() < 0.51
    assert posterior.means.loc["y"].tolist() == pytest.approx([7, 7], abs=0.02)
    assert posterior.diagnostics.r_hat < 1.03


def test_a_column_without_numbers_is_declined():
    """Nothing would give its prior a centre or a scale."""
    with pytest.raises(sf.UnsupportedError, match="'x' has no number"):
        sf.model(NATIVE, k=1).fit(as_planted(planted(100)[0].assign(x=np.nan)))


def test_a_wild_number_gets_a_class_and_widens_no_other():
    frame = planted()[0]
    frame.loc[0, "x"] = 1e9
    posterior = sf.model(NATIVE, k=3, draws=200).fit(frame)
    assert posterior.deviations.to_numpy()[:, :2] == pytest.approx(DEVIATIONS, rel=0.15)


def test_counts_are_repeated_rows():
    frame, model = planted(100)[0].round(1), sf.model(NATIVE, **SHORT)
    counted = sf.Dataset.from_frame(frame, counts=1 + np.arange(100) % 20)
    assert np.array_equal(model.fit(counted).draws.means, model.fit(counted.expanded()).draws.means)


def test_weights_tilt_the_posterior():
    frame, classes = planted()
    data = sf.Dataset.from_frame(frame, weights=np.where(classes, 7.0, 1.0))
    posterior = sf.model(NATIVE, k=2, draws=300).fit(data)
    assert posterior.weights == pytest.approx([0.75, 0.25], abs=0.02)
    assert posterior.means.to_numpy()[:, ::-1] == pytest.approx(MEANS, rel=0.05, abs=0.15)


def test_classes_that_differ_only_in_their_normals_are_aligned():
    rng, shape = np.random.default_rng(0), (4, 500, 3, 1)
    means = 1e-20 * rng.normal([[0], [0], [9]], 0.05, shape)
    deviations = 1e-20 * rng.normal([[1], [5], [1]], 0.05, shape)
    labels = rng.permuted(np.broadcast_to(np.arange(3)[:, None], shape), axis=2)
    normals = (np.take_along_axis(values, labels, 2) for values in (means, deviations))
    stats = {"diverging": np.zeros(shape[:2], bool)}
    switched = MixtureDraws(np.full(shape[:3], 1 / 3), np.ones(shape), stats, *normals)
    draws = aligned(switched)
    assert draws.parameters()[..., 6:].std(axis=(0, 1)).max() < 0.06e-20
    assert diagnose(draws).problems == []
    apart = replace(draws, means=draws.means + 1e-20 * np.array([0, 0, 1, 0])[:, None, None, None])
    assert chain_modes(apart) == [[0, 1, 3], [2]]


def test_it_is_a_density_that_answers_queries(fitted):
    assert isinstance(fitted, sf.MixturePosterior)
    assert isinstance(fitted, sf.DensityDistribution)
    grid = np.linspace(-8, 10, 500)
    joint = np.exp(fitted.log_evidence(pd.DataFrame({"x": grid, "y": 40.0})))
    density = joint / np.exp(fitted.log_evidence(pd.DataFrame({"y": [40.0]})))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-6)
    mean = np.trapezoid(grid * density, grid)
    assert fitted.describe("x", {"y": 40.0})["mean"].item() == pytest.approx(mean, abs=1e-5)
    assert fitted.impute(pd.DataFrame({"y": [40.0]}))["x"].item() == pytest.approx(mean, abs=1e-5)
    drawn = fitted.sample(20_000, given={"y": 40.0})
    assert (drawn["y"] == 40).all()
    assert drawn["x"].mean() == pytest.approx(mean, abs=0.06)
    given_blank = fitted.sample(20_000, given={"y": "?", "kind": "a"})
    assert given_blank["y"].isna().all()
    right = fitted.describe("x", {"y": "?", "kind": "a"})["mean"].item()
    assert given_blank["x"].mean() == pytest.approx(right, abs=0.06)


@pytest.mark.parametrize("columns", ["kind", "y", ["y", "kind"]])
def test_query_intervals_surround_the_answer(fitted, columns):
    interval, answer = fitted.query_interval(columns, {"x": 3.5}), fitted.query(columns, {"x": 3.5})
    assert interval["mean"].to_numpy() == pytest.approx(answer.to_numpy(), abs=2e-3)
    assert ((interval["lower"] < answer) & (answer < interval["upper"])).all()


def test_it_prints_and_reopens(fitted, tmp_path):
    sf.save_model(fitted, tmp_path / "m")
    again = sf.load_model(tmp_path / "m")
    assert "Standard deviations" in repr(again)
    assert repr(again) == repr(fitted)
    assert again.data.to_values().equals(fitted.data.to_values())
    assert np.array_equal(again.log_prob(again.data), fitted.log_prob(planted()[0]))


@needs("arviz")
@pytest.mark.filterwarnings("ignore")
def test_arviz_reads_the_export(fitted, tmp_path):
    az, frame = arviz(), planted()[0]
    fitted.to_arviz().to_netcdf(str(tmp_path / "p.nc"))
    container = az.from_netcdf(tmp_path / "p.nc")
    means = container.posterior["means"].sel(real_column="y").mean(("chain", "draw"))
    assert means.values == pytest.approx(fitted.means.loc["y"].to_numpy())
    assert container.posterior["column"].values.tolist() == ["kind", "y"]
    assert az.summary(container)["r_hat"].astype(float).max() < 1.05
    pointwise = np.exp(container.log_likelihood["rows"].values)
    assert np.log(pointwise.mean(axis=(0, 1))) == pytest.approx(fitted.log_prob(frame))
    one_class = sf.model(NATIVE, k=1, draws=100).fit(frame).to_arviz()
    assert az.compare({"one": one_class, "two": container}).index[0] == "two"

    observed = container.observed_data["numbers"].values
    assert np.array_equal(observed, frame[["x", "y"]], equal_nan=True)
    replicated = container.posterior_predictive["numbers"].values.reshape(-1, 2)
    assert np.nanstd(replicated, axis=0) == pytest.approx(np.nanstd(observed, axis=0), rel=0.03)
    assert np.isnan(replicated).mean(axis=0) == pytest.approx(np.isnan(observed).mean(0), abs=0.01)
    spread = Rounding.of(frame["x"].to_numpy()).spread
    precisions = container.prior["deviations"].sel(real_column="x").values.ravel() ** -2
    assert stats.kstest(precisions * spread**2 / 100, "expon").pvalue > 1e-3

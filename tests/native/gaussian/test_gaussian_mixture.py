import numpy as np
import pandas as pd
import pytest
from helpers import needs
from scipy import stats

import samefold as sf
from samefold.distributions.normals import Normals
from samefold.native.gaussian import blanks, kernels
from samefold.parallel import thread_limit

Mixture = sf.native.GaussianMixture


def clusters(rows=600, columns=3, k=3, seed=0, apart=4.0):
    rng = np.random.default_rng(seed)
    centres, shapes = apart * rng.normal(size=(k, columns)), rng.normal(size=(k, columns, columns))
    classes = rng.integers(k, size=rows)
    noise = np.einsum(
        "rij,rj->ri", shapes[classes] / 2 + np.eye(columns), rng.normal(size=(rows, columns))
    )
    return pd.DataFrame(centres[classes] + noise).add_prefix("x"), classes


def with_blanks(frame, share=0.2):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def random_normals(k, columns, rng):
    shapes = rng.normal(size=(k, columns, 2 * columns))
    return rng.normal(size=(k, columns)), shapes @ shapes.mT


@pytest.mark.parametrize(
    ("rows", "columns"), [(1, 1), (7, 2), (129, 6), (300, 7), (90, 16), (5000, 17)]
)
def test_the_kernels_equal_plain_formulas(rows, columns):
    rng = np.random.default_rng(rows)
    (means, covariances), numbers = (
        random_normals(3, columns, rng),
        rng.normal(size=(columns, rows)),
    )
    for shape in covariances, np.einsum("kii->ki", covariances):
        right = [
            stats.multivariate_normal(*one).logpdf(numbers.T)
            for one in zip(means, shape, strict=True)
        ]
        found = kernels.log_densities(Normals.of(means, shape), numbers)
        assert pytest.approx(np.reshape(right, (3, rows)), rel=1e-10) == found.T
    weights, residuals = rng.random((rows, 3)) ** 40, numbers.T - means[:, None]
    right = np.einsum("rk,kri,krj->kij", weights, residuals, residuals)
    sums, scatters = kernels.moments(numbers, weights, means, weights.sum(axis=0))
    assert scatters == pytest.approx(right)
    assert sums == pytest.approx(np.einsum("rk,kri->ki", weights, residuals))


def test_unknown_numbers_are_summed_out_by_both_routes():
    rng = np.random.default_rng(0)
    (means, covariances), numbers = random_normals(2, 5, rng), rng.normal(size=(5, 60))
    numbers[rng.random(numbers.shape) < 0.4] = np.nan
    numbers[:, 0], numbers[:, 1], numbers[:, 3] = np.nan, 1.0, numbers[:, 2]
    weights, right = rng.random((60, 2)), np.zeros((60, 2))
    sums, scatters = np.zeros((2, 5)), np.zeros((2, 5, 5))
    for (row, index), weight in np.ndenumerate(weights):
        known, covariance = ~np.isnan(numbers[:, row]), covariances[index]
        block, residuals = covariance[np.ix_(known, known)], (numbers[:, row] - means[index])[known]
        if known.any():
            right[row, index] = stats.multivariate_normal(cov=block).logpdf(residuals)
        slopes = covariance[:, known] @ np.linalg.inv(block)
        expected = slopes @ residuals
        sums[index] += weight * expected
        scatters[index] += weight * (
            np.outer(expected, expected) + covariance - slopes @ covariance[known]
        )
    normals = Normals.of(means, covariances)
    assert normals.log_densities(numbers) == pytest.approx(right, abs=1e-10)
    assert blanks.log_densities(normals, numbers) == pytest.approx(right, abs=1e-10)
    found = blanks.expected_sums(normals, numbers, weights)
    assert (found[0], found[1]) == (pytest.approx(sums), pytest.approx(scatters))
    diagonal = Normals.of(means, variances := np.einsum("kii->ki", covariances))
    by_cell = stats.norm(means[:, None], np.sqrt(variances[:, None])).logpdf(numbers.T)
    assert kernels.log_densities(diagonal, numbers) == pytest.approx(np.nansum(by_cell, axis=2).T)
    assert diagonal.log_densities(numbers) == pytest.approx(np.nansum(by_cell, axis=2).T)


@needs("sklearn")
@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize(
    ("ours", "theirs"), [("full", "full"), ("diagonal", "diag"), ("tied", "tied")]
)
def test_steps_from_one_start_equal_scikit_learns(ours, theirs):
    from sklearn.mixture import GaussianMixture

    frame, _ = clusters(columns=13, apart=1.0)
    start = np.random.default_rng(0).dirichlet([0.3] * 3, len(frame))
    first, last = (
        Mixture(covariance=ours, max_iter=n, tol=0).fit_from(frame, start) for n in (1, 21)
    )
    precisions = 1 / first.covariances if ours == "diagonal" else np.linalg.inv(first.covariances)
    library = GaussianMixture(3, covariance_type=theirs, reg_covar=0, tol=0, max_iter=20)
    library.set_params(
        weights_init=first.weights,
        means_init=first.means,
        precisions_init=precisions[0] if ours == "tied" else precisions,
    )
    scores = library.fit(frame.to_numpy()).score_samples(frame.to_numpy())
    assert last.log_prob(frame) == pytest.approx(scores, abs=1e-8)
    assert library.bic(frame.to_numpy()) == pytest.approx(
        last.n_parameters * np.log(len(frame)) - 2 * scores.sum()
    )


@pytest.mark.parametrize(
    ("file", "k", "maximum"),
    [("measurements/faithful.csv", 2, -1130.264), ("tables/iris.csv", 3, -180.186)],
)
def test_it_reaches_mclusts_maxima(shared, file, k, maximum):
    frame = pd.read_csv(shared / "data" / file).select_dtypes("number")
    for seed in range(5):
        fitted = Mixture(k=k).fit(frame, seed=seed)
        assert fitted.log_prob(frame).sum() == pytest.approx(maximum, abs=2e-3)
        assert fitted.converged


@pytest.mark.parametrize("covariance", ["full", "diagonal", "tied"])
def test_em_with_blanks_and_categories_never_falls(covariance):
    frame, classes = clusters()
    frame = with_blanks(frame.assign(kind=np.array(list("aab"))[classes]))
    data = sf.Dataset.from_frame(frame, missing="marginalize")
    fitted = Mixture(k=3, covariance=covariance, alpha=0, max_iter=30, tol=0).fit(data)
    assert np.diff(fitted.trace).min() > -1e-12
    assert fitted.trace[-1] == pytest.approx(fitted.log_prob(data).mean(), abs=1e-10)


def test_one_normal_with_blanks_is_the_closed_form():
    """With y blank where x is high, y's regression on x comes from the complete rows."""
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    y = np.where(x < 0.5, 2 * x + noise, np.nan)
    data = sf.Dataset.from_frame(pd.DataFrame({"x": x, "y": y}), missing="marginalize")
    fitted, line = Mixture(k=1, tol=1e-14).fit(data), stats.linregress(x[x < 0.5], y[x < 0.5])
    assert fitted.means[0] == pytest.approx(
        [x.mean(), line.intercept + line.slope * x.mean()], abs=1e-5
    )
    assert fitted.covariances[0, 0, 1] == pytest.approx(line.slope * x.var(), abs=1e-5)


def test_it_usually_chooses_the_planted_k():
    chosen = [
        Mixture().fit(clusters(1500, k=k, seed=k, apart=8)[0]).weights.size for k in range(1, 6)
    ]
    assert sum(np.array(chosen) == np.arange(1, 6)) >= 4


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_it_does_not_collapse_on_repeated_values(covariance):
    rng = np.random.default_rng(0)
    zeros = rng.lognormal(size=500) * (rng.random(500) < 0.6)
    frame = pd.DataFrame({"zeros": zeros, "rounded": rng.normal(size=500).round(1)})
    fitted = Mixture(k=12, covariance=covariance, restarts=2).fit(frame)
    grid = pd.DataFrame({"rounded": np.arange(-80, 81) / 10})
    assert np.exp(fitted.log_evidence(grid)).sum() * 0.1 == pytest.approx(1, abs=0.015)
    width = 0.01 * stats.iqr(np.unique(zeros)) / 1.349
    assert 0.2 < np.exp(fitted.log_evidence(pd.DataFrame({"zeros": [0.0]}))) * width < 0.45


def test_a_few_outliers_get_no_spike_of_their_own():
    frame, _ = clusters(k=1)
    frame.iloc[:2] += 50
    fitted = Mixture(k=2).fit(frame)
    assert fitted.weights[1] == pytest.approx(2 / len(frame))
    assert fitted.log_prob(frame)[:2].max() < fitted.log_prob(frame)[2:].max()


def test_units_only_shift_the_scores():
    frame, _ = clusters()
    scales, model = np.array([1e-9, 1.0, 1e7]), Mixture(k=3)
    moved = (frame + 1e4) * scales
    shifted = model.fit(moved).log_prob(moved) + np.log(scales).sum()
    assert shifted == pytest.approx(model.fit(frame).log_prob(frame), abs=1e-4)


def test_counts_equal_repeated_rows_and_threads_change_nothing():
    frame, _ = clusters(9000, columns=12)
    counts, model = np.random.default_rng(0).integers(1, 4, len(frame)), Mixture(k=3, restarts=2)
    with thread_limit(1):
        counted = model.fit(sf.Dataset.from_frame(frame, counts=counts)).log_prob(frame)
    with thread_limit(3):
        assert np.array_equal(
            model.fit(frame.loc[frame.index.repeat(counts)]).log_prob(frame), counted
        )


@pytest.mark.parametrize("name", ["gaussian_mixture:k=2", "gaussian_mixture", "gaussian_network"])
def test_awkward_columns_get_a_fit_or_a_message(name):
    frame, model = clusters(200)[0], sf.model(f"native.{name}")
    with pytest.raises(sf.UnsupportedError, match="'x0' is infinite in some"):
        model.fit(frame.assign(x0=frame["x0"].mask(frame.index == 3, np.inf)))
    for scale in 1e200, 1e-200:
        with pytest.raises(sf.UnsupportedError, match="Rescale"):
            model.fit(frame * scale)
    for awkward in frame["x0"] - 2 * frame["x1"], 3.5:
        data = sf.Dataset.from_frame(frame.assign(z=awkward), bins={"z": "real"})
        fitted = model.fit(data)
        assert np.isfinite(fitted.log_prob(data)).all()
        assert "no spread" in fitted.warnings[-1]
    wide = clusters(30, columns=40)[0]
    assert np.isfinite(model.fit(wide).log_prob(wide + 0.1)).all()
    assert "bins={'x0': 'real'}" in model.fit(frame[:12]).warnings[-1]


def test_copies_of_rows_do_not_raise_the_chosen_k():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3))).round(2)
    for rows in pd.concat([frame] * 3), sf.Dataset.from_frame(frame, counts=np.full(200, 3)):
        assert len(Mixture().fit(rows).weights) <= 2
    result = sf.compare(frame.assign(n=3), Mixture(k=30, restarts=1), counts="n", folds=2)
    assert result.table["log_likelihood"].iloc[0] < stats.norm.entropy() * -3


def test_a_bin_holds_what_would_be_recorded_in_it(tmp_path):
    rng = np.random.default_rng(0)
    heaped, whole = rng.lognormal(size=3000) * (rng.random(3000) < 0.4), rng.poisson(150, 3000)
    for values in heaped, whole:
        data = sf.Dataset.from_frame(pd.DataFrame({"x": values}))
        sf.save_model(Mixture(k=4, restarts=2).fit(data), tmp_path / "m")
        fitted, shares = sf.load_model(tmp_path / "m"), np.bincount(data.columns[0]) / 3000
        assert fitted.query("x").cumsum().to_numpy() == pytest.approx(shares.cumsum(), abs=0.015)
        estimate = fitted.estimate("x", samples=20_000)["probability"]
        assert estimate.to_numpy() == pytest.approx(fitted.query("x").to_numpy(), abs=0.012)


def test_a_start_from_a_sample_reaches_the_planted_optimum():
    frame, classes = clusters(20_000, columns=6, k=6, apart=1.5)
    frame = with_blanks(frame, 0.02).assign(kind=classes % 2 * (frame.index % 3))
    planted = Mixture().fit_from(frame, np.eye(6)[classes])
    assert Mixture(k=6).fit(frame).trace[-1] == pytest.approx(planted.trace[-1], abs=1e-4)

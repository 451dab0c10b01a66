import numpy as np
import pytest
from helpers import table
from scipy import optimize, special, stats

import samefold as sf
from samefold.data.distinct import DistinctRows, distinct_rows
from samefold.experiments.checks.cases import drawn
from samefold.experiments.checks.quantity import sample_of
from samefold.experiments.checks.referee import posterior_predictive
from samefold.experiments.studies.scents.recommend import fit_regression
from samefold.latent_class.draws import draw_rows, prior_draws
from samefold.latent_class.real_columns import RealColumns
from samefold.native.bayes import moves, sampler
from samefold.posterior.diagnostics import r_hat_and_ess

pytestmark = pytest.mark.posterior


@pytest.fixture(params=["gibbs", "with trajectories"])
def both_moves(request, monkeypatch):
    monkeypatch.setattr(
        sampler, "_autocorrelation", lambda draws: 0.99 * (request.param != "gibbs")
    )


@pytest.mark.parametrize(("trials", "chance"), [(13, 0.3), (40, 0.9), (5000, 0.2), (10**6, 1e-5)])
def test_binomial_draws(trials, chance):
    rng = np.random.default_rng(0)
    draws = np.array([moves._binomial(rng, trials, chance) for _ in range(5000)])
    spread = stats.binom.cdf(draws - 1, trials, chance) + rng.random(5000) * stats.binom.pmf(
        draws, trials, chance
    )
    assert stats.kstest(spread, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("shape", "rate", "least"),
    [(1, 0.01, 1e-200), (1, 0.01, 0.25), (50, 47, 1), (50, 46, 1), (200, 1, 1)],
)
def test_variance_draws_follow_the_cut_gamma(shape, rate, least):
    rng = np.random.default_rng(0)
    excess = np.array(
        [moves._excess_variance(rng, *map(float, (shape, rate, least))) for _ in range(5000)]
    )

    # The Gamma's own distribution function underflows when the cut is far in its tail.
    def log_cdf(precisions):
        scaled = rate * precisions
        return shape * np.log(scaled) - scaled + np.log(special.hyp1f1(1, shape + 1, scaled))

    if least > 1e-100:
        shares = np.exp(log_cdf(1 / (least + excess)) - log_cdf(1 / least))
    else:
        shares = stats.gamma.cdf(rate / excess, shape)
    assert excess.min() > 0
    assert stats.kstest(shares, "uniform").pvalue > 1e-3


def test_the_gradient_is_that_of_the_density_that_ranks_the_scouts():
    rng, schema = np.random.default_rng(0), sf.Schema.from_states({"c": "abc"})
    rows = DistinctRows(rng.integers(-1, 3, (1, 30)).astype(np.int16), 1 + rng.random(30), None)
    numbers = np.where(rng.random((2, 30)) < 0.2, np.nan, rng.normal(size=(2, 30)).round())
    real = RealColumns.of(numbers)
    chains = sampler.Sampler(schema, rows, real, 0.7, 2.0)
    target, space = chains._target, moves.new_workspace(chains._target, 3)
    positions = rng.normal(size=(5, 7, 3))
    positions[:, -1, 0] = 0

    draws = chains._draws(positions, {})
    right = draws.log_likelihood(schema, rows.columns, real.numbers) @ rows.counts
    right += draws.log_prior(2.0, 0.7, real)
    found = [moves.evaluate(target, position, space) for position in positions]
    assert np.ptp(found - right) < 1e-9
    assert chains._position(draws.last(0)) == pytest.approx(positions[-1])

    def density(flat):
        return moves.evaluate(target, flat.reshape(7, 3), space)

    gradient = np.empty((7, 3))
    moves._gradient(target, positions[0], space, gradient)
    differences = optimize.approx_fprime(positions[0].ravel(), density, 1e-7).reshape(7, 3)
    differences[-1, 0] = 0
    assert gradient == pytest.approx(differences, abs=1e-4)


@pytest.mark.usefixtures("both_moves")
def test_the_exact_posterior_of_a_tiny_table():
    data = table(
        [[0, 0, 0], [0, 0, 1], [1, 2, 1], [1, 2, 1], [1, 1, 0], [0, 0, 0], [0, 2, 0]], [2, 3, 2]
    )
    fitted = sf.model("native.bayesian_mixture", k=3, alpha=0.7, concentration=2, draws=5000).fit(
        data
    )
    values = np.exp(fitted.draws.log_likelihood(data.schema, data.columns))
    errors = values.std(axis=(0, 1)) / np.sqrt(r_hat_and_ess(values)[1])
    right = posterior_predictive(sample_of(data), 3, 0.7, 2.0, sample_of(data).rows)
    assert (np.abs(np.exp(fitted.log_prob(data)) - right) < 4 * errors).all()


def calibration_chance(alpha):
    """Simulation-based calibration on label-free quantities, with some cells unobserved."""
    schema, rng, ranks = drawn((2, 3, 2), 1).schema, np.random.default_rng(0), []
    sampler = sf.model("native.bayesian_mixture", k=2, alpha=alpha)
    for seed in range(300):
        truth = prior_draws(schema, 2, 1.0, 1.0, 1, rng)
        columns = draw_rows(schema, truth.last(0), 30, rng)
        columns[1, :8] = -1
        start = prior_draws(schema, 2, 1.0, 1.0, 1, rng).last(0)
        draws = sampler.chain_runner(schema, distinct_rows(columns))(start, 100, 285, seed).thinned(
            15
        )

        def quantities(sample, columns=columns):
            scores = sample.log_likelihood(schema, columns)[0]
            return np.column_stack(
                [
                    scores.sum(axis=1),
                    sample.weights[0].max(axis=1),
                    (sample.weights[0, ..., None] * sample.profiles[0]).sum(axis=1)[:, 2],
                ]
            )

        ranks.append((quantities(draws) < quantities(truth)).sum(axis=0))
    return min(
        stats.chisquare(np.bincount(column // 2, minlength=10)).pvalue
        for column in np.transpose(ranks)
    )


@pytest.mark.slow
@pytest.mark.usefixtures("both_moves")
def test_calibration_passes_and_fails_with_a_wrong_prior():
    assert calibration_chance(alpha=1.0) > 1e-3
    assert calibration_chance(alpha=6.0) < 1e-6


def test_an_unconverged_fit_is_flagged_in_the_leaderboard(data):
    table = sf.compare(data, "native.bayesian_mixture:draws=20,tune=20", folds=2).table
    assert "Not converged" in table["note"].iloc[0]


def test_a_query_interval_is_the_beta_posterior():
    data = table([[0, 1]] * 7 + [[0, 0]] * 3 + [[1, 0]] * 5, [2, 2])
    interval = (
        sf.model("native.markov_chain")
        .fit(data)
        .posterior(draws=20_000)
        .query_interval("x2", {"x1": 0})
    )
    assert interval.loc[1].tolist() == pytest.approx(
        [8 / 12, *stats.beta(8, 4).ppf([0.025, 0.975])], abs=0.01
    )
    assert "conditional on the structure" in interval.columns.name


def test_regression_intervals_cover():
    rng = np.random.default_rng(0)
    inputs, effects = rng.integers(2, size=(6000, 5)) * 1.0, np.array([1, -0.5, 0, 0.2, 0])
    values = 4 + inputs @ effects + rng.normal(0, 0.3, 6000)
    posterior = fit_regression(inputs[:1000], values[:1000])
    inside = np.abs(values - posterior.mean(inputs)) < posterior.half_width(inputs, new_row=True)
    assert posterior.effects == pytest.approx(effects, abs=0.06)
    assert inside[1000:].mean() == pytest.approx(0.95, abs=0.02)

import numpy as np
import pytest
from helpers import joint, needs

import samefold as sf
from samefold.adapters.pymc import mixture
from samefold.experiments.bench.suites.posterior import largest_z
from samefold.experiments.checks.cases import drawn, with_unseen_states

pytestmark = [pytest.mark.slow, pytest.mark.posterior, needs("pymc")]


def test_both_samplers_match_the_exact_posterior():
    assert sf.check(quantities=["posterior means"]).table["verdict"].tolist() == ["agrees"]


def test_one_compilation_serves_every_fold():
    data, before = with_unseen_states(drawn((2, 1, 3), 60)), mixture._compile.cache_info().misses
    model = sf.model("pymc.mixture", k=2, draws=50, tune=50, chains=2, scouts=0)
    assert np.isfinite(sf.compare(data, [model], folds=3, workers=0).rows).all().all()
    fitted = model.fit(data)
    assert mixture._compile.cache_info().misses == before + 1
    assert joint(fitted).sum() == pytest.approx(1)
    mean_likelihood = np.exp(fitted.to_arviz().log_likelihood["rows"].values).mean(axis=(0, 1))
    assert fitted.log_prob(data) == pytest.approx(np.log(mean_likelihood))


@pytest.mark.parametrize(
    ("name", "k"), [("tables/house-votes-84.data", 2), ("debd/nltcs/nltcs.train.data.gz", 4)]
)
def test_the_samplers_converge_and_agree_on_real_data(shared, name, k):
    data = sf.read(shared / "data" / name)
    ours, theirs = (
        sf.model(spec, k=k).fit(data) for spec in ("native.bayesian_mixture", "pymc.mixture")
    )
    assert ours.diagnostics.r_hat < 1.01
    assert theirs.diagnostics.r_hat < 1.01
    assert largest_z(ours.draws, theirs.draws) < 4

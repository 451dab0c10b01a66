import faulty
import numpy as np
import outside
import pandas as pd
import pytest
from helpers import needs

import samefold as sf
from samefold.catalog import MODELS
from samefold.experiments.checks.cases import drawn
from samefold.models import registry
from samefold.posterior.diagnostics import Diagnostics
from samefold.protocol import traits_of

LIGHTER = {
    "native.auto": {"effort": 0.1},
    "native.neural_network": {"orders": 2, "epochs": 5},
    "native.logistic_network": {"orders": 2, "epochs": 5, "k": 2},
    **{
        f"{name}.gaussian_mixture": {"k": 2, "restarts": 2}
        for name in ("native", "sklearn", "pomegranate")
    },
    "pymc.mixture": {"draws": 30, "tune": 30, "chains": 2, "scouts": 0},
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name,
            marks=[
                needs(registry.backend_of(name)),
                *[pytest.mark.slow] * (not name.startswith("native")),
            ],
        )
        for name in MODELS
    ],
)
def test_every_registered_model_conforms(name):
    result = sf.check_model(sf.model(name, **LIGHTER.get(name, {})))
    assert result.failures == []
    found = result.table.set_index("check")["verdict"]
    is_density = traits_of(sf.model(name)).takes_real_columns
    assert "warns" not in found.tolist()
    assert found.get("integrates to one") == ("passes" if is_density else None)
    # A library's Gaussian models decline a table with no real column.
    if name.startswith("native") or "gaussian" not in name:
        assert found.head(12).tolist() == ["passes"] * 12


def test_a_right_model_passes(run):
    result = run("check", "-m", "planted:Tree", "--against", "native.chow_liu")
    assert result.exit_code == 0
    assert "agrees" in result.stdout


def test_a_fault_fails_the_command_and_the_assertion(run):
    result = run("check", "-m", "planted:Bits", "--against", "native.chow_liu")
    assert result.exit_code == 1
    assert "in bits" in result.stdout
    with pytest.raises(AssertionError, match="in bits"):
        sf.assert_conforms("planted:Bits")


@pytest.mark.parametrize("seed", range(3))
def test_another_root_is_equivalent(seed):
    result = sf.check_model("planted:OtherRoot", against="native.chow_liu", seed=seed)
    assert set(result.table["verdict"].tail(3)) <= {"agrees", "equivalent"}
    assert "tie but are not the same" in repr(result)


def verdicts(*arguments, **options):
    return sf.check_model(*arguments, **options).table.set_index("check")["verdict"]


def test_a_better_optimum_passes():
    short = "native.latent_class:k=3,restarts=1,max_iter=3"
    result = sf.check_model("native.latent_class:k=3,restarts=10", against=short)
    assert result.failures == []
    assert "a better optimum" in repr(result)


def test_a_richer_model_fails_against_one_optimum():
    assert "richer" in sf.check_model("native.full_joint", against="native.chow_liu").failures[0]


class Declines(outside.BinaryTree):
    def fit(self, data, *, seed=0):
        if data.schema.cardinalities.max() > 2:
            raise sf.UnsupportedError("Binary columns only.")
        return super().fit(data, seed=seed)


@pytest.mark.parametrize("model", [Declines(), outside.BinaryTree(), outside.BernoulliMixture()])
def test_binary_code_is_checked_on_binary_tables(model):
    result = sf.check_model(model, data=drawn((2,) * 5, 300))
    assert result.failures == []
    assert "binary tables only" in result.table["note"][0]
    assert (result.table["verdict"] == "passes").sum() >= 12


def test_binary_code_is_not_judged_on_a_wider_file(data):
    found = verdicts(outside.BinaryTree(), against="native.chow_liu", data=data)
    assert found["matches native.chow_liu on your data"] == "skipped"


def test_a_model_with_columns_of_its_own_is_checked_on_the_file(run, data, tmp_path):
    frame = data.to_frame().rename(columns={"x2": "party"})
    frame.to_csv(tmp_path / "own.csv", index=False)
    right = "outside:NaiveBayes:column=party"
    assert "give it a FILE" in sf.check_model(right).failures[0]
    assert run("check", "own.csv", "-m", right).exit_code == 0
    trusted = "native.naive_bayes:target=party"
    assert verdicts(right, against=trusted, data=frame).iloc[-1] == "agrees"
    wrong = faulty.NeverDividesByTheEvidence("party")
    assert verdicts(wrong, data=frame)["sums to one"] == "fails"


def test_sequences_are_read_from_a_file(run, tmp_path):
    (tmp_path / "clicks.txt").write_text("a b a\nb b\na c b a\n" * 20)
    models = "-m", "outside:EndedChain", "--against", "native.markov_chain"
    result = run("check", "clicks.txt", "--as", "sequences", *models)
    assert result.exit_code == 0
    assert "agrees" in result.stdout


class Noisy:
    """Scores with an error of 0.01 nats, and states an error and a bias of its choosing."""

    def __init__(self, stated, bias=0.0):
        self.stated, self.bias = stated, bias

    def fit(self, data, *, seed=0):
        exact, rng = sf.native.ChowLiu().fit(data), np.random.default_rng(seed)
        fit = outside.OnlyScores(
            lambda rows: exact.log_prob(rows) + rng.normal(self.bias, 0.01, len(rows))
        )
        fit.score_diagnostics = lambda rows: Diagnostics(
            1.0, 1000.0, 0, (), self.stated / np.sqrt(len(rows))
        )
        return fit


def test_monte_carlo_scores_get_room_for_their_stated_error():
    assert sf.check_model(Noisy(0.01), against="native.chow_liu").failures == []
    assert verdicts(Noisy(0.0))["sums to one"] == "fails"
    assert verdicts(Noisy(0.01, bias=0.2))["sums to one"] == "fails"


class Normal:
    takes_real_columns = True

    def fit(self, data, *, seed=0):
        mean = data.measurements["kg"].mean()
        return outside.OnlyScores(
            lambda rows: -((rows.measurements["kg"] - mean) ** 2 + np.log(2 * np.pi)) / 2
        )


def test_a_model_of_real_columns_is_skipped_or_checked_on_the_data():
    assert verdicts(Normal()).tolist() == ["skipped"]
    found = verdicts(Normal(), data=pd.DataFrame({"kg": np.linspace(0, 3, 100)}))
    assert found[["integrates to one", "ignores batch size on real columns"]].eq("passes").all()
    assert "fails" not in found.tolist()


@pytest.mark.parametrize(
    "shown",
    [
        {"edges": [("x1", "x2"), ("x2", "x3"), ("x3", "x1")]},
        {"edges": np.array([(0, 1), (1, 2), (2, 0)])},
        {"parents": {"x2": ["x1"], "x3": ["x2"], "x1": ["x3"]}},
        {"parents": [2, 0, 1, -1, None, -1]},
    ],
)
def test_a_cycle_is_found_in_any_plain_form(shown):
    class Cyclic(outside.Climber):
        def fit(self, data, *, seed=0):
            fit = outside.OnlyScores(super().fit(data).log_prob)
            vars(fit).update(shown)
            return fit

    assert "has a cycle" in sf.check_model(Cyclic()).failures[0]

import numpy as np
import pandas as pd
import pytest
from helpers import check_against_enumeration, joint, needs, table

import samefold as sf
from samefold.data.matching import encode_evidence


def test_predict_proba_sums_out_absent_columns_and_ignores_the_target(data):
    fitted = sf.model("native.hill_climb").fit(data)
    frame = pd.DataFrame({"x1": [0, 1], "x2": ["nonsense", 0], "x3": [np.nan, 2]}, index=["p", "q"])
    predicted = fitted.predict_proba(frame, "x2")
    assert predicted.loc["p"].tolist() == pytest.approx(fitted.query("x2", {"x1": 0}).tolist())
    assert predicted.loc["q"].tolist() == pytest.approx(
        fitted.query("x2", {"x1": 1, "x3": 2}).tolist()
    )


def test_a_blank_is_a_state_when_scoring_and_unobserved_when_asking():
    frame = pd.DataFrame({"a": ["x", None, None, "y"], "b": [0, 1, 1, 0]})
    fitted = sf.model("native.chow_liu", alpha=0).fit(frame)
    assert np.exp(fitted.log_prob(frame)) == pytest.approx([0.25, 0.5, 0.5, 0.25])
    assert fitted.query("b", {"a": None})[1] == pytest.approx(0.5)
    assert fitted.query("b", {"a": "?"})[1] == pytest.approx(1)


@pytest.mark.parametrize("spec", ["chow_liu", "full_joint", "latent_class:k=1"])
def test_impossible_evidence_is_named(spec):
    fitted = sf.model(f"native.{spec}", alpha=0).fit(table([[0, 0], [1, 1]], [3, 2]))
    frame = pd.DataFrame({"x1": [0, 2]})
    for ask in (
        lambda: fitted.query("x2", {"x1": 2}),
        lambda: fitted.predict_proba(frame, "x2"),
        lambda: fitted.posteriors(frame),
        lambda: fitted.impute(frame),
        lambda: fitted.sample(3, given={"x1": 2}),
    ):
        with pytest.raises(sf.ImpossibleEvidenceError, match="x1=2"):
            ask()


def test_a_model_with_only_log_prob_can_be_asked(data):
    plain = sf.as_distribution(sf.model("planted:Tree").fit(data), data.schema)
    check_against_enumeration(plain, data, 0)


@pytest.mark.parametrize(
    "spec",
    [
        "native.chow_liu",
        "native.tree_mixture:k=3",
        "native.full_joint",
        "native.logistic_network:l1=1,orders=1,epochs=3",
        pytest.param("pyagrum.hill_climb", marks=needs("pyagrum")),
    ],
)
def test_imputation_gives_the_best_real_values(data, spec):
    frame = data.to_frame().astype(float)
    frame.loc[::2, ["x2", "x3", "x5"]] = np.nan
    fitted = sf.model(spec).fit(frame)
    asked = frame.iloc[:12].astype(object)
    asked.loc[0, "x2"] = "?"
    filled, table = fitted.impute(asked), joint(fitted)
    assert (filled == "?").equals(asked == "?")
    for codes, score in zip(
        encode_evidence(asked, fitted.schema).codes, fitted.log_prob(filled), strict=True
    ):
        real = (slice(size) if c < 0 else c for c, size in zip(codes, (2, 3, 4, 2, 3), strict=True))
        assert score == pytest.approx(np.log(table[tuple(real)].max()))


def test_further_columns_are_passed_over_unless_one_could_be_a_typo(data):
    fitted, frame = sf.model("native.chow_liu").fit(data), data.to_frame().drop(columns="x1")
    assert fitted.predict_proba(frame.assign(id=1), "x1").equals(fitted.predict_proba(frame, "x1"))
    with pytest.raises(sf.InputError, match="Did you mean 'x2'"):
        fitted.predict_proba(frame.rename(columns={"x2": "X2"}), "x1")
    assert set(fitted.sample(9, given=pd.Series({"x1": 1, "x2": 0}))["x1"]) == {1}

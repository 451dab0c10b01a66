import numpy as np
import pandas as pd
import pytest
from helpers import needs
from outside_densities import hidden

import samefold as sf

pytestmark = pytest.mark.slow


@needs("sklearn")
def test_any_model_is_a_scikit_learn_classifier():
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    features, classes = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), sf.Classifier("native.tree_mixture:k=2", bins=4))
    assert cross_val_score(pipeline, features, classes).mean() > 0.85
    search = GridSearchCV(
        sf.Classifier(bins="ceil"), {"model__alpha": [1e6, 1.0]}, scoring="neg_log_loss"
    )
    assert search.fit(features, classes).best_params_ == {"model__alpha": 1.0}
    words = sf.Classifier().fit(pd.DataFrame({"a": list("xxyy")}), list("ppqq"))
    assert words.predict_proba(pd.DataFrame({"a": ["x", "new"]})) == pytest.approx(
        np.array([[0.75, 0.25], [0.5, 0.5]])
    )


@needs("sklearn")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_estimator_checks_pass():
    from sklearn.utils.estimator_checks import check_estimator

    checks = check_estimator(sf.Classifier(), on_fail=None)
    assert len(checks) > 50
    assert [check["check_name"] for check in checks if check["status"] == "failed"] == []


@needs("sklearn")
def test_validation_keeps_the_type_of_each_column():
    declared = pd.DataFrame({"a": pd.Categorical(list("xxyy"), list("xyz"))})
    schema = sf.Classifier().fit(declared, list("ppqq")).fitted_.schema
    assert schema.variables[0].states == ("x", "y", "z")
    schema = sf.Classifier().fit([["x", 1], ["y", 2]], list("pq")).fitted_.schema
    assert schema.variables[1].states == (1, 2)


@needs("sklearn")
def test_a_wrong_model_name_is_reported_by_fit():
    classifier = sf.Classifier().set_params(model="native.chowliu")
    with pytest.raises(sf.InputError, match="Did you mean"):
        classifier.fit([[0], [1]], [0, 1])


@needs("sklearn")
def test_whole_weights_repeat_rows_and_others_are_sampling_weights(data):
    frame, repeats = data.to_frame(), np.arange(len(data)) % 4
    classes, rows = frame.pop("x1").to_numpy(), np.arange(len(data)).repeat(repeats)

    def predicted(features, labels, weights=None):
        return sf.Classifier().fit(features, labels, weights).predict_proba(frame)

    repeated = predicted(frame.iloc[rows], classes[rows])
    assert predicted(frame, classes, repeats) == pytest.approx(repeated)
    weighted = predicted(frame, classes, repeats / 7)
    assert predicted(frame, classes, repeats / 700) == pytest.approx(weighted)
    assert weighted != pytest.approx(predicted(frame, classes), abs=0.01)
    with pytest.raises(ValueError, match="Negative"):
        predicted(frame, classes, -repeats)


def test_bins_for_an_unknown_column_get_a_suggestion(data):
    with pytest.raises(sf.InputError, match="Did you mean 'x1'"):
        sf.Classifier(bins={"x11": 2}).fit(data.to_frame(), data.columns[0])


@needs("sklearn")
@pytest.mark.parametrize("name", ["native.gaussian_naive_bayes", "sklearn.gaussian_naive_bayes"])
def test_gaussian_naive_bayes_predicts_as_scikit_learns_does(name):
    from sklearn.naive_bayes import GaussianNB

    classes = np.arange(18) % 3
    features = np.random.default_rng(0).normal(classes[:, None], size=(18, 2))
    classifier, rows = sf.Classifier(f"{name}:alpha=0").fit(features, classes), features + 0.1
    expected = GaussianNB(var_smoothing=0).fit(features, classes).predict_proba(rows)
    assert classifier.predict_proba(rows) == pytest.approx(expected)
    rows[:, 0] = np.nan
    second = GaussianNB(var_smoothing=0).fit(features[:, 1:], classes).predict_proba(rows[:, 1:])
    assert classifier.predict_proba(rows) == pytest.approx(second)


@needs("sklearn")
def test_a_users_density_is_a_classifier_by_its_scores_alone():
    classes = np.arange(40) % 2
    features = np.random.default_rng(0).normal(classes[:, None], size=(40, 2))
    model = sf.native.GaussianNaiveBayes()
    classifier = sf.Classifier(hidden(model)).fit(features, classes)
    expected = sf.Classifier(model).fit(features, classes).predict_proba(features)
    assert classifier.predict_proba(features) == pytest.approx(expected)
    with pytest.raises(sf.UnsupportedError, match="cannot sum out"):
        classifier.predict([[np.nan, 0.5]])

import numpy as np
import pandas as pd
import pytest

import samefold as sf

pytest.importorskip("sklearn")

from scipy.stats import multivariate_normal, norm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, PowerTransformer, StandardScaler
from sklearn.svm import LinearSVC


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    kg, pet = rng.normal(5, 2, 150), rng.choice(["cat", "dog", "eel"], 150)
    sick = np.where(kg + 3 * (pet == "dog") + rng.normal(0, 2, 150) > 6, "yes", "no")
    return pd.DataFrame({"kg": kg, "cm": 9 * kg + rng.normal(0, 9, 150), "pet": pet, "y": sick})


def by_hand(classifier, features, y, **options):
    chances = classifier.fit(features, y, **options).predict_proba(features)
    return np.log(chances[np.arange(len(y)), np.searchsorted(classifier.classes_, y)])


def dummies(frame):
    return pd.get_dummies(frame.drop(columns="y"), dtype=float)


def test_a_bare_classifier_gets_one_hot_text_and_the_users_labels(frame):
    classifier = LogisticRegression(C=2, class_weight={"yes": 3}, solver="newton-cholesky")
    data = sf.Dataset.from_frame(frame).with_fields(aside={"leak": frame["y"].array})
    fitted = sf.wrap(classifier).fit(data)
    assert not hasattr(classifier, "coef_")
    assert classifier.random_state is None
    assert fitted.scored_columns == ("y",)
    assert fitted.log_prob(data) == pytest.approx(by_hand(classifier, dummies(frame), frame["y"]))


def test_a_pipeline_that_names_columns_gets_the_frame(frame):
    columns = make_column_transformer((OneHotEncoder(), ["pet"]), (StandardScaler(), ["kg"]))
    pipeline = make_pipeline(columns, LogisticRegression())
    expected = by_hand(pipeline, frame.drop(columns="y"), frame["y"])
    assert sf.wrap(pipeline).fit(frame).log_prob(frame) == pytest.approx(expected)
    assert len(sf.wrap(pipeline).label) <= 72


def test_categorical_naive_bayes_gets_codes(data):
    expected = by_hand(CategoricalNB(), data.codes[:, 1:], data.codes[:, 0])
    assert sf.wrap(CategoricalNB(), target="x1").fit(data).log_prob(data) == pytest.approx(expected)


def test_unset_random_states_follow_the_seed(frame):
    def fitted(seed, **options):
        forest = make_pipeline(StandardScaler(), RandomForestClassifier(2, **options))
        search = GridSearchCV(forest, {}, cv=KFold(2, shuffle=True))
        return sf.wrap(search).fit(frame, seed=seed).estimator

    assert fitted(4).cv.random_state == fitted(4).best_estimator_[-1].random_state == 4
    assert fitted(4, random_state=9).best_estimator_[-1].random_state == 9


def test_a_searchs_inner_folds_keep_groups_whole(frame):
    groups = np.arange(len(frame)) // 10
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [3, 9]}, cv=3)
    data = sf.Dataset.from_frame(frame).with_attributes(groups=groups)
    found = sf.wrap(search).fit(data).estimator.cv_results_["split0_test_score"]
    search.set_params(cv=GroupKFold(3)).fit(dummies(frame), frame["y"], groups=groups)
    assert found == pytest.approx(search.cv_results_["split0_test_score"])


@pytest.mark.parametrize("seen", [["cat", "eel"], ["eel"]])
def test_a_class_that_training_lacks_is_impossible(frame, seen):
    data, is_seen = sf.Dataset.from_frame(frame), frame["pet"].isin(seen).to_numpy()
    model = sf.wrap(LogisticRegression(solver="newton-cholesky"), target="pet")
    fitted = model.fit(data.take(np.flatnonzero(is_seen)))
    assert np.array_equal(np.isfinite(fitted.log_prob(data)), is_seen)
    assert "'dog'" in fitted.warnings[0]


def test_weights_are_passed_on_or_declined(frame):
    data = sf.Dataset.from_frame(frame, weights=np.linspace(0.1, 3, len(frame)))
    classifier = LogisticRegression(solver="newton-cholesky")
    expected = by_hand(classifier, dummies(frame), frame["y"], sample_weight=data.frequencies)
    assert sf.wrap(make_pipeline(classifier)).fit(data).log_prob(data) == pytest.approx(expected)
    with pytest.raises(sf.UnsupportedError, match="no sampling weights"):
        sf.wrap(KNeighborsClassifier()).fit(data)


@pytest.mark.parametrize("steps", [[], [StandardScaler()], [MinMaxScaler(), PCA(whiten=True)]])
def test_a_density_is_in_the_columns_own_units(frame, steps):
    real = frame[["kg", "cm"]]
    expected = multivariate_normal(real.mean(), real.cov(ddof=0)).logpdf(real)
    fitted = sf.wrap(make_pipeline(*steps, GaussianMixture(reg_covar=0))).fit(real)
    assert fitted.log_prob(real) == pytest.approx(expected)


@pytest.mark.parametrize(
    "estimator",
    [
        BayesianGaussianMixture(n_components=2, max_iter=1000),
        GridSearchCV(
            make_pipeline(StandardScaler(), KernelDensity()), {"kerneldensity__bandwidth": [0.3, 1]}
        ),
    ],
)
def test_a_density_integrates_to_one(frame, estimator):
    grid = pd.DataFrame({"kg": np.arange(-20, 30, 0.05)})
    mass = np.exp(sf.wrap(estimator).fit(frame[["kg"]]).log_prob(grid)).sum() * 0.05
    assert mass == pytest.approx(1, abs=1e-5)


def test_densities_that_would_be_wrong_are_declined(frame):
    for step in (PCA(1), PowerTransformer()):
        with pytest.raises(sf.UnsupportedError, match="invertible linear"):
            sf.wrap(make_pipeline(step, GaussianMixture())).fit(frame[["kg", "cm"]])
    with pytest.raises(sf.UnsupportedError, match="categorical column: 'pet'"):
        sf.wrap(GaussianMixture()).fit(frame[["pet", "y"]])


def test_a_regressor_with_a_spread_gives_a_density(frame):
    mean, sd = BayesianRidge().fit(frame[["kg"]], frame["cm"]).predict(frame[["kg"]], True)
    fitted = sf.wrap(BayesianRidge()).fit(frame[["kg", "cm"]])
    assert fitted.log_prob(frame) == pytest.approx(norm.logpdf(frame["cm"], mean, sd))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LinearRegression(), "no density"),
        (LinearSVC(), "CalibratedClassifierCV"),
        (IsolationForest(), "neither"),
        (StandardScaler(), "neither"),
    ],
)
def test_an_estimator_with_no_probabilities_is_refused(estimator, message):
    with pytest.raises(sf.InputError, match=message):
        sf.wrap(estimator)


def test_labels_show_changed_options():
    assert (
        sf.model("sklearn.linear_model:LogisticRegression:C=2").label == "LogisticRegression(C=2)"
    )
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(3))
    assert sf.wrap(pipeline).label == "StandardScaler+GaussianMixture(n_components=3)"


@pytest.mark.slow
def test_a_classifier_is_ranked_on_the_same_folds_in_a_worker(frame):
    classifier, folds = LogisticRegression(solver="newton-cholesky"), KFold(2)
    models = [classifier, "native.chow_liu"]
    result = sf.compare(frame, models, target="y", folds=folds, workers=1)
    expected = cross_val_score(
        classifier, dummies(frame), frame["y"], cv=folds, scoring="neg_log_loss"
    )
    scores = result.conditional["log_likelihood"]
    assert scores[sf.wrap(classifier).label] == pytest.approx(expected.mean())


@pytest.mark.slow
def test_a_density_is_ranked_from_the_command_line(frame, run):
    frame[["kg", "cm"]].to_csv("real.csv", index=False)
    specs = "-m", "sklearn.mixture:GaussianMixture:n_init=2", "-m", "native.independent"
    done = run("compare", "real.csv", *specs, "--folds", 2, "--workers", 0, "--out", "run")
    assert done.exit_code == 0, done.output
    scores = sf.load("run").table["log_likelihood"]
    assert scores["GaussianMixture(n_init=2)"] > scores["native.independent"]

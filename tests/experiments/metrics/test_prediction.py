import numpy as np
import pandas as pd
import planted
import pytest
from helpers import needs

import samefold as sf

PAIR = ["native.independent", "native.chow_liu"]


@needs("sklearn")
def test_metrics_match_their_definitions(data):
    from sklearn import metrics

    train, test = data.take(np.arange(200)), data.take(np.arange(200, 300))
    fitted, frame, truth = (
        sf.model("native.tan", target="x3").fit(train),
        test.to_frame(),
        test.columns[2],
    )
    predicted = fitted.predict_proba(test, "x3").to_numpy()
    line = sf.compare(train, "native.tan", test=test, target="x3").table.iloc[0]
    assert line["accuracy"] == pytest.approx(
        metrics.accuracy_score(truth, predicted.argmax(axis=1))
    )
    assert line["log_loss"] == pytest.approx(metrics.log_loss(truth, predicted))
    assert line["brier"] == pytest.approx(metrics.brier_score_loss(truth, predicted))
    misses = pd.Series(predicted.max(axis=1) - (predicted.argmax(axis=1) == truth))
    assert line["calibration_error"] == pytest.approx(
        misses.groupby(predicted.max(axis=1) // 0.1).sum().abs().sum() / 100
    )
    total = 0.0
    for other in ("x1", "x2", "x4", "x5"):
        for value, rows in frame.groupby(other):
            shares = rows["x3"].value_counts(normalize=True).loc[lambda own: own > 0]
            total += (
                len(rows)
                * (
                    shares
                    * np.log(shares / fitted.query("x3", {other: value})[shares.index].to_numpy())
                ).sum()
            )
    assert line["kl"] == pytest.approx(total / 400)


def test_the_pseudo_likelihood_of_independent_columns_is_their_likelihood(data):
    line = sf.compare(data, PAIR[0], target="all").table.iloc[0]
    assert line["pseudo_log_likelihood"] == pytest.approx(line["log_likelihood"])


def test_a_model_with_only_log_prob_gets_the_same_kl(data):
    table = sf.compare(data, [planted.Tree(), "native.chow_liu"], target="x2", workers=0).table
    assert table.loc["Tree", "kl"] == pytest.approx(table.loc["native.chow_liu", "kl"])

import numpy as np
import pandas as pd
import pytest
from helpers import needs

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

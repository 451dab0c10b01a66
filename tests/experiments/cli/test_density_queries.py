import json

import numpy as np
import pandas as pd
import pytest

import samefold as sf


@pytest.fixture
def fitted(run, tmp_path):
    rng = np.random.default_rng(0)
    kind, x = rng.integers(2, size=300), rng.normal(size=300)
    frame = pd.DataFrame({"kind": np.array(["a", "b"])[kind], "x": x + 2 * kind})
    frame["y"] = (2 * frame["x"] + rng.normal(size=300)).round().clip(-5, 8)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    arguments = "rows.csv", "-m", "native.gaussian_network", "--bins", "y=real"
    assert run("fit", *arguments, "-o", "rows.model").exit_code == 0
    assert "cannot hold" in run("fit", *arguments, "-o", "rows.bif").stderr
    return sf.load_model(tmp_path / "rows.model")


def test_a_density_is_fitted_and_queried(run, fitted):
    def ask(*arguments):
        return json.loads(run("query", "rows.model", *arguments, "--json").stdout)

    assert fitted.schema.real_names == ("x", "y")
    expected = fitted.describe("y", {"x": 1.0}, level=0.5).drop(columns="se").iloc[0].to_dict()
    assert ask("y", "-g", "x=1", "--level", 0.5)["answer"] == [{"column": "y", **expected}]
    posterior = fitted.query("kind", {"x": 1.0}).tolist()
    everything = ask("-g", "x=1")
    assert [line["probability"] for line in everything["answer"]] == posterior
    assert everything["real_columns"][0]["mean"] == expected["mean"]
    explained = pd.DataFrame(ask("kind", "-g", "x=1", "--explain")["answer"])
    assert explained["posterior"].tolist() == posterior
    given_class = fitted.log_evidence(pd.DataFrame({"x": 1.0, "kind": ["a", "b"]}))
    assert explained.eval("prior * likelihood").tolist() == pytest.approx(np.exp(given_class))
    row = {line["column"]: line["value"] for line in ask("-g", "x=1", "--most-probable")["answer"]}
    assert row["y"] == pytest.approx(expected["mean"])
    sampled = pd.DataFrame(ask("kind", "-g", "x=1", "--samples", 2000)["answer"])
    assert sampled["probability"].tolist() == pytest.approx(posterior, abs=0.05)

    for arguments in (["y", "-g", "x=tall"], ["y", "--explain"], ["y", "--level", 2]):
        assert run("query", "rows.model", *arguments).exit_code == 2

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from helpers import needs
from scipy import stats

import samefold as sf
from samefold.native.search import regressions

Network = sf.native.GaussianNetwork
SEARCHES = "hill_climb", "tabu", "order_search", "exact"


def mixed(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    g, noise = rng.integers(2, size=rows), rng.normal(size=(4, rows))
    h = (g + rng.choice(3, rows, p=[0.7, 0.25, 0.05])) % 3
    a = noise[0] + 2 * g
    b = a * (h - 1) + noise[1] * (1 + g)
    c = 0.3 * a - 0.5 * b + noise[2]
    return pd.DataFrame({"c": c, "g": g, "a": a, "d": 0.2 * c + noise[3], "h": h, "b": b})


def regression_score(frame, child, parents, score):
    """By least squares on the rows, or for BGe by the marginal likelihood of each subset."""
    real = [name for name in parents if frame[name].dtype.kind == "f"]
    switches = [name for name in parents if name not in real]
    groups = [rows for _, rows in frame.groupby(switches)] if switches else [frame]
    if score == "bge":
        centred = [rows[[*real, child]] - frame[[*real, child]].mean() for rows in groups]
        return sum(evidence(rows.to_numpy()) - evidence(rows[real].to_numpy()) for rows in centred)

    def mean_log_likelihood(rows):
        design = np.column_stack([np.ones(len(rows)), rows[real]])
        residuals = rows[child] - design @ np.linalg.lstsq(design, rows[child])[0]
        return stats.norm(0, residuals.std(ddof=0)).logpdf(residuals).mean()

    total = sum(
        len(rows) * mean_log_likelihood(rows if len(rows) >= 2 * (len(real) + 2) else frame)
        for rows in groups
    )
    parameters = frame[switches].nunique().prod() * (len(real) + 2)
    return total - parameters * (np.log(len(frame)) / 2 if score == "bic" else 1)


def evidence(rows):
    """The product of each row's predictive Student t under the normal-Wishart prior."""
    total, size = 0.0, rows.shape[1]
    mean, scale = np.zeros(size), np.eye(size) / 2
    for seen, row in enumerate(rows if size else (), 1):
        freedom = seen + 2
        total += stats.multivariate_t(mean, scale * (seen + 1) / seen / freedom, freedom).logpdf(
            row
        )
        scale = scale + np.outer(row - mean, row - mean) * seen / (seen + 1)
        mean = mean + (row - mean) / (seen + 1)
    return total


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize("score", ["bic", "aic", "bge"])
def test_a_family_and_its_neighbours_score_as_by_hand(score, is_stored, monkeypatch):
    from samefold.data.cells import Cells
    from samefold.native.gaussian.networks import _Layout
    from samefold.native.search.cache import new_scorer, slot_of

    monkeypatch.setattr(regressions, "_MOST_STORED_MOMENTS", 10**6 * is_stored)
    data = sf.Dataset.from_frame(frame := mixed(80))
    layout = _Layout.of(data.schema)
    names = [data.schema.names[position] for position in layout.order]
    scorer = new_scorer(Network(score=score)._problem(data, Cells.of(data), layout), 8)
    for parents in [], ["a"], ["h"], ["a", "d", "g"], ["b", "g", "h"]:
        positions = np.array(sorted(map(names.index, parents)), dtype=np.int64)
        found = scorer.scores[slot_of(scorer, names.index("c"), positions)]
        toggled = [sorted({*parents} ^ {name} - {"c"}) for name in names]
        right = [regression_score(frame, "c", family, score) for family in toggled]
        assert found == pytest.approx(right, abs=1e-7)


@pytest.mark.parametrize(
    "constraints", [{}, {"max_parents": 1}, {"required": [("d", "a")], "forbidden": [("h", "b")]}]
)
def test_exact_search_finds_the_best_of_all_graphs(constraints):
    frame, real = mixed().drop(columns="g"), list("abcd")

    def is_legal(child, parents):
        edges = {(parent, child) for parent in parents}
        needed = {edge for edge in constraints.get("required", ()) if edge[1] == child}
        is_small = len(parents) <= constraints.get("max_parents", 9)
        return is_small and needed <= edges and not edges & {*constraints.get("forbidden", ())}

    scores = {
        (child, frozenset(parents)): regression_score(frame, child, parents, "bic")
        for child in real
        for size in range(5)
        for parents in combinations([name for name in frame if name != child], size)
        if is_legal(child, parents)
    }

    def best_family(child, earlier):
        legal = (s for (one, parents), s in scores.items() if one == child and parents <= earlier)
        return max(legal, default=-np.inf)

    best = max(
        sum(best_family(child, {"h", *order[:place]}) for place, child in enumerate(order))
        for order in permutations(real)
    )
    best += sf.network_score([], frame[["h"]])
    for search in SEARCHES:
        fitted = Network(search=search, **constraints).fit(frame)
        assert all(is_legal(child, [p for p, c in fitted.edges if c == child]) for child in real)
        assert sf.network_score(fitted, frame) <= best + 1e-6
        if search != "hill_climb":
            assert sf.network_score(fitted, frame) == pytest.approx(best, abs=1e-6)


def test_the_fit_has_the_likelihood_that_its_score_says():
    frame = mixed(2000)
    fitted = Network(search="tabu", alpha=0).fit(frame)
    assert sorted(map("".join, fitted.edges)) == ["ab", "ac", "bc", "cd", "ga", "gb", "gh", "hb"]
    penalty = fitted.n_parameters * np.log(len(frame)) / 2
    assert fitted.log_prob(frame).sum() - penalty == pytest.approx(sf.network_score(fitted, frame))
    assert sf.network_score(fitted.edges, frame, gaussian=True) == sf.network_score(fitted, frame)
    line = stats.linregress(*frame.query("g == 1 and h == 2")[["a", "b"]].to_numpy().T)
    assert fitted.table("b").loc[(1, 2)].tolist()[:2] == pytest.approx([line.intercept, line.slope])
    assert set(Network(search="tabu").fit(frame[frame.columns[::-1]]).edges) == set(fitted.edges)


def test_constraints_hold_across_both_kinds_of_column():
    frame = mixed()
    fitted = Network(tiers=[["d", "h"], ["g"], ["a", "b", "c"]], required=[("g", "c")]).fit(frame)
    assert {("h", "g"), ("g", "c")} <= set(fitted.edges)
    assert not [edge for edge in fitted.edges if edge[1] == "d" and edge[0] != "h"]
    assert Network(search=None, required=[("g", "h"), ("b", "a")]).fit(frame).edges == [
        ("b", "a"),
        ("g", "h"),
    ]
    with pytest.raises(sf.InputError, match="no real parent"):
        Network(required=[("a", "g")]).fit(frame)
    with pytest.raises(sf.InputError, match="cycle"):
        Network(required=[("a", "b"), ("b", "a")]).fit(frame)
    with pytest.raises(sf.LimitError, match="at most 22 columns"):
        Network(search="exact").fit(np.random.default_rng(0).normal(size=(99, 23)))


def test_counts_equal_repeated_rows_even_with_blanks():
    frame, counts = mixed(), np.random.default_rng(0).integers(1, 4, 400)
    for rows in frame, frame.assign(a=frame["a"].mask(frame.index % 7 == 0)):
        counted = Network().fit(sf.Dataset.from_frame(rows, counts=counts))
        expanded = Network().fit(rows.loc[rows.index.repeat(counts)])
        assert counted.log_prob(rows) == pytest.approx(expanded.log_prob(rows))


def test_blanks_are_imputed_without_losing_the_dependence():
    frame = mixed(4000)[["a", "b", "c"]]
    fitted = Network(search=None, required=[("a", "c"), ("b", "c")]).fit(
        frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3)
    )
    assert fitted.table("c")[["a", "b", "(sd)"]].iloc[0].tolist() == pytest.approx(
        [0.3, -0.5, 1], abs=0.06
    )
    assert "imputation" in fitted.remarks[0]


@pytest.mark.parametrize("noise", [0, 1e-9, 1e-6, 1e-4, 1e-3])
def test_searches_end_on_nearly_collinear_columns(noise):
    rng = np.random.default_rng(0)
    group, base = rng.integers(3, size=300), rng.normal(size=(300, 3))
    derived = (
        base @ rng.integers(-2, 3, (3, 6)) + 50 * group[:, None] + noise * rng.normal(size=(300, 6))
    )
    frame = pd.DataFrame(np.hstack([base, derived])).assign(group=group)
    for settings in {"search": "tabu"}, {"search": "order_search", "effort": 0.1, "score": "bge"}:
        assert np.isfinite(Network(**settings).fit(frame).log_prob(frame)).all()


@pytest.mark.parametrize(
    ("name", "graph", "bic"),
    [
        ("gaussian", "AC AF BC BD DF EF GF", -53221.348),
        ("clgaussian", "AD AG BE BF CF DE DG EG FG HD", -20291.322),
    ],
)
def test_it_matches_bnlearn(shared, name, graph, bic):
    frame = pd.read_csv(shared / f"data/measurements/{name}.test.csv.gz")
    fitted = Network().fit(frame)
    assert sorted(map("".join, fitted.edges)) == graph.split()
    # bnlearn divides each sum of squares by n - p - 1, where maximum likelihood divides by n.
    lost = 0.0
    for one in fitted.regressions:
        switches = [frame.columns[parent] for parent in one.categorical_parents]
        sizes = frame.groupby(switches).size().to_numpy() if switches else np.array([len(frame)])
        freedom = sizes - len(one.real_parents) - 1
        lost += (sizes * np.log(sizes / freedom) + freedom - sizes).sum() / 2
    assert sf.network_score(fitted, frame) - lost == pytest.approx(bic, abs=1e-3)


@pytest.mark.parametrize(("name", "bnlearn_tabu"), [("ecoli70", 46), ("sangiovese", 25)])
def test_order_search_reaches_the_true_graphs_score(shared, name, bnlearn_tabu):
    frame = pd.read_csv(shared / f"data/measurements/{name}.5000.csv.gz")
    true = pd.read_csv(shared / f"data/measurements/{name}.edges.csv").to_numpy().tolist()
    fitted = Network(search="order_search").fit(frame)
    assert sf.network_score(fitted, frame) >= sf.network_score(true, frame, gaussian=True)
    assert sf.compare_graphs(fitted.edges, true).shd <= bnlearn_tabu / 2


@needs("sklearn")
def test_naive_bayes_equals_scikit_learns():
    from sklearn.naive_bayes import GaussianNB

    frame = mixed().drop(columns="g")
    features = frame.drop(columns="h")
    library = GaussianNB(var_smoothing=0).fit(features, frame["h"])
    fitted = sf.native.GaussianNaiveBayes(target="h", alpha=0).fit(frame)
    assert fitted.predict_proba(features, "h").to_numpy() == pytest.approx(
        library.predict_proba(features)
    )
    assert fitted.predict(features).tolist() == library.predict(features).tolist()


def test_naive_bayes_fits_each_column_to_the_rows_that_have_it():
    frame = mixed()
    frame["a"] = frame["a"].mask((frame["g"] == 1) & (frame.index % 2 == 0))
    fitted = sf.native.GaussianNaiveBayes(target="g").fit(frame)
    assert fitted.table("a")["(intercept)"].tolist() == pytest.approx(
        frame.groupby("g")["a"].mean().tolist()
    )
    assert fitted.query("g", {"a": "?"})[1] > 0.98
    with pytest.raises(sf.UnsupportedError, match="'b' is a real column"):
        sf.native.GaussianNaiveBayes().fit(frame)


def test_a_rare_state_keeps_its_own_level_and_shares_the_slope():
    x, noise = np.random.default_rng(0).normal(size=(2, 303))
    kind = np.repeat(["common", "rare"], [300, 3])
    frame = pd.DataFrame({"kind": kind, "x": x, "y": 2 * x + noise + 50 * (kind == "rare")})
    fitted = Network(search="none", required=[("kind", "y"), ("x", "y")]).fit(frame)
    design = np.column_stack([kind == "common", kind == "rare", x])
    (_, level, slope), (squares,), *_ = np.linalg.lstsq(design, frame["y"])
    assert fitted.table("y").loc["rare"].tolist() == pytest.approx(
        [level, slope, np.sqrt(squares / 300 * 4 / 3)]
    )
    assert set(fitted.to_networkx().edges) == {("kind", "y"), ("x", "y")}

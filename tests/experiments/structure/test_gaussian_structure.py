"""Gaussian networks in graph comparisons, divergences, bootstraps and recovery."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from helpers import needs

import samefold as sf


def colliders(edges):
    adjacent = set(map(frozenset, edges))
    return {
        (frozenset({a, b}), child)
        for (a, child), (b, other) in combinations(edges, 2)
        if child == other and frozenset({a, b}) not in adjacent
    }


@pytest.mark.parametrize("real", [2, 3, 4, 6])
def test_the_class_is_that_of_every_equivalent_graph_that_is_allowed(real):
    for seed in range(12):
        truth = sf.random_network(6, edges=5 + seed % 4, real=real, seed=seed)
        numeric, shared = set(truth.schema.real_names), set(truth.edges)
        for edges in product(*([edge, edge[::-1]] for edge in truth.edges)):
            is_allowed = not any(a in numeric and b not in numeric for a, b in edges)
            is_same = is_allowed and colliders(edges) == colliders(truth.edges)
            if is_same and nx.is_directed_acyclic_graph(nx.DiGraph(edges)):
                shared &= set(edges)
        assert sf.cpdag(truth).directed == shared


def test_an_arrow_into_a_real_column_is_known_and_isolated_nodes_stay():
    truths = (sf.random_network(4, edges=1, real=2, seed=seed) for seed in range(50))
    truth = next(one for one in truths if sf.cpdag(one).directed)
    ((parent, child),) = truth.edges
    assert (truth.schema[parent].kind, truth.schema[child].kind) == ("categorical", "real")
    assert sf.compare_graphs([(parent, child)], truth).shd == 0
    backwards = sf.compare_graphs([(child, parent)], truth)
    assert backwards.differences["kind"].tolist() == ["reversed"]
    assert backwards.true.nodes == truth.nodes


def test_a_random_network_keeps_its_graph_and_checks_its_setting():
    truth = sf.random_network(8, real=5, seed=3)
    assert truth.edges == sf.random_network(8, seed=3).edges
    assert truth.sample(5).dtypes.eq(float).sum() == 5
    for wrong in (-1, 9, 0.5):
        with pytest.raises(sf.InputError, match="real"):
            sf.random_network(8, real=wrong)


def test_a_given_network_is_matched_by_names_and_labels():
    truth = sf.random_network(6, edges=9, states=3, real=3)
    rows = truth.sample(200)
    turned = rows[rows.columns[::-1]].apply(
        lambda column: column.cat.reorder_categories([2, 0, 1]) if column.dtype != float else column
    )
    assert sf.wrap(truth).fit(turned).log_prob(rows) == pytest.approx(truth.log_prob(rows))


@pytest.mark.parametrize("real", [3, 5])
def test_kl_is_the_mean_log_ratio(real):
    truth = sf.random_network(5, real=real)
    train, rows = truth.sample(60, seed=1), truth.sample(50_000, seed=2)
    fitted = sf.native.GaussianNetwork().fit(train[train.columns[::-1]])
    ratios = truth.log_prob(rows) - fitted.log_prob(rows)
    found = sf.kl_divergence(truth, fitted)
    assert found.mean == pytest.approx(ratios.mean(), abs=5 * ratios.std() / np.sqrt(len(rows)))
    assert (found.se == 0) == (real == 5)
    with pytest.raises(sf.InputError, match="`bins`"):
        sf.kl_divergence(truth, sf.native.ChowLiu().fit(train))


def test_a_bootstrap_averages_to_a_gaussian_network():
    truth = sf.random_network(5, edges=3, real=3)
    strength = sf.bootstrap_edges(truth.sample(2000), "native.gaussian_network", samples=5)
    averaged = strength.averaged()
    assert isinstance(averaged, sf.FittedGaussianNetwork)
    assert sf.compare_graphs(averaged, truth).shd == 0


def test_a_model_with_its_own_bins_has_a_graph_and_a_divergence():
    truth = sf.random_network(2, edges=1, real=2)
    fitted = sf.model("native.chow_liu:bins=4").fit(truth.sample(500))
    assert sf.compare_graphs(fitted, truth).shd == 0
    assert 0 < sf.kl_divergence(truth, fitted).mean < 0.5


@pytest.mark.parametrize("real", [3, 5])
def test_recovery_scores_every_model_as_a_density(real):
    truth = sf.random_network(5, edges=4, real=real)
    models = {
        "gaussian": "native.gaussian_network:search=exact",
        "bins": "native.hill_climb",
        "truth": truth,
    }
    table = sf.recover(truth, models, sizes=[20, 3000], repeats=1, workers=0).table
    assert table.loc["truth", ["shd", "kl"]].to_numpy() == pytest.approx(0, abs=1e-9)
    assert table.loc[("gaussian", 3000), "shd"] == 0
    assert 0 < table["kl"]["gaussian", 3000] < 0.02 < table["kl"]["gaussian", 20] < np.inf
    assert table["kl"]["bins", 3000] > 0.05


@pytest.mark.slow
@needs("pgmpy")
def test_recovery_takes_pgmpys_network_and_runs_its_search():
    truth = sf.to_pgmpy(sf.random_network(4, edges=2, real=4))
    result = sf.recover(truth, sizes=[500], repeats=1, workers=0)
    assert not result.failed
    assert result.table.loc[("pgmpy.gaussian_network", 500), "kl"] < 0.05
    assert "4 nodes and 2 edges" in repr(result)

import numpy as np
import pytest
from helpers import table, tables
from hypothesis import given
from hypothesis import strategies as st

import samefold as sf
from samefold.experiments.checks import referee
from samefold.experiments.checks.cases import drawn
from samefold.experiments.checks.cross_check import all_quantities
from samefold.experiments.checks.quantity import EXACT, sample_of
from samefold.native.counting.indicators import pack, row_bits
from samefold.native.counting.pairs import add_pair_counts, empty_pair_counts, pair_counts
from samefold.native.search.learners import family_scorer
from samefold.parallel import thread_limit

EXACT_QUANTITIES = [
    quantity
    for quantity in all_quantities()
    if quantity.name != "posterior means" and not quantity.takes_real_columns
]


@pytest.mark.parametrize("quantity", EXACT_QUANTITIES, ids=lambda quantity: quantity.name)
@given(data=tables())
def test_native_equals_the_referee(quantity, data):
    part = quantity.restrict(data)
    right = np.ravel(quantity.referee(sample_of(part), part))
    assert np.ravel(quantity.native(part).values) == pytest.approx(right, rel=EXACT, abs=EXACT)


@given(tables(columns=70, rows=700), st.sampled_from(["bic", "aic", "bdeu", "k2"]))
def test_large_families_score_like_the_referee(data, score):
    parents = tuple(range(1, min(6, len(data.schema))))
    right = referee.family_score(sample_of(data), score, 3.0, 0, parents)
    assert family_scorer(data, score, 3.0)(0, parents) == pytest.approx(right, abs=1e-8)


@given(tables(columns=70), st.integers(0, 99))
def test_weights_count_like_repeated_rows(data, seed):
    weights = np.random.default_rng(seed).integers(1, 4, size=len(data))
    indicators = pack(data.columns, data.schema.cardinalities)
    counts = empty_pair_counts(indicators.layout)
    add_pair_counts(row_bits(indicators), weights * 1.0, counts)
    repeated = data.take(np.repeat(np.arange(len(data)), weights))
    assert np.array_equal(
        counts, pair_counts(pack(repeated.columns, data.schema.cardinalities, indicators.layout))
    )


@pytest.mark.parametrize(
    "spec",
    [
        "chow_liu",
        "hill_climb",
        "tabu:restarts=3",
        "order_search:effort=0.1",
        "tree_mixture:k=4,max_iter=3",
        "bagged_trees:k=3,r=9",
        "neural_network:orders=2,l1=3,decay=3,epochs=1",
    ],
)
def test_the_thread_count_changes_nothing(spec):
    data, scores = drawn((2, 3) * 30, 300_000 if spec == "hill_climb" else 20_000), []
    for threads in (1, 3):
        with thread_limit(threads):
            scores.append(sf.model(f"native.{spec}").fit(data).log_prob(data))
    assert np.array_equal(*scores)


def test_huge_tables_are_refused_or_avoided():
    rows = np.random.default_rng(0).integers(20, size=(2000, 7))
    with pytest.raises(sf.LimitError, match="`order`"):
        sf.model("native.markov_chain", order=5).fit(table(rows, [20] * 7))
    wide = table(np.column_stack([np.arange(2000) % 1000, rows[:, :3]]), [1000, 20, 20, 20])
    for spec in ("chow_liu", "hill_climb:score=k2", "tree_mixture:k=2", "exact"):
        assert np.isfinite(sf.model(f"native.{spec}").fit(wide).log_prob(wide)).all()


@pytest.mark.parametrize(
    ("name", "independent", "tree"),
    [
        ("nltcs", -9.234, -6.759),
        ("msnbc", -6.770, -6.540),
        ("kdd", -2.446, -2.295),
        ("plants", -31.266, -16.524),
        ("baudio", -49.337, -44.375),
        ("jester", -63.883, -58.230),
        ("bnetflix", -64.561, -60.250),
        ("accidents", -45.560, -33.188),
        ("dna", -100.386, -87.735),
    ],
)
def test_known_benchmark_scores(shared, name, independent, tree):
    result = sf.compare(
        sf.load_benchmark(name, shared / "data/debd"), ["native.independent", "native.chow_liu"]
    )
    assert result.table["log_likelihood"].tolist() == pytest.approx([tree, independent], abs=0.01)

import pytest
from helpers import needs

import samefold as sf
from samefold.catalog import MODELS

pytestmark = pytest.mark.slow

SEARCHES = [
    pytest.param(name, marks=needs(name.partition(".")[0]))
    for name in MODELS
    if not name.startswith("native.") and hasattr(sf.model(name), "max_parents")
]


def dense_table(columns, real=0):
    return sf.random_network(columns, edges=2 * columns, real=real, seed=2).sample(1000)


@pytest.mark.parametrize("limit", [0, 1, 2])
@pytest.mark.parametrize("name", SEARCHES)
def test_the_limit_on_parents_holds_or_the_model_declines(name, limit):
    rows = dense_table(10 if name.startswith("pyagrum") else 6)
    rows = dense_table(6, real=6) if "gaussian" in name else rows
    result = sf.compare(rows, {"m": sf.model(name, max_parents=limit)}, test=rows, workers=0)
    status, note = result.table.loc["m", ["status", "note"]]
    if status == "declined":
        assert name in ("pyagrum.miic", "pyagrum.tabu")
        assert f"max_parents={limit}" in note
    else:
        children = [child for _, child in result.edges("m")]
        assert status == "ok"
        assert max(map(children.count, children), default=0) <= limit


@needs("pyagrum")
def test_a_limit_that_miic_meets_is_no_reason_to_decline():
    rows = dense_table(10)
    free = sf.model("pyagrum.miic").fit(rows).network
    limited = sf.model("pyagrum.miic", max_parents=max(map(len, free.parents)))
    assert limited.fit(rows).network.edges == free.edges

from importlib.metadata import EntryPoint

import pytest

import samefold as sf
from samefold.models import registry


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("native.chowliu", "Did you mean 'native.chow_liu'"),
        ("hill_climb", "Did you mean 'native.hill_climb'"),
        ("native.hill_climb:max_parent=2", "Did you mean 'max_parents'"),
        ("native.hill_climb:score=bde", "Did you mean 'bdeu'"),
        ("native.independent:alpha=-1", "alpha=-1"),
        ("native.independent:alpha=nan", "alpha"),
        ("native.markov_chain:order=1.5", "order=1.5"),
        ("native.markov_chain:order", "setting=value"),
        ("native.latent_class:k=2|0", "k=0"),
        ("no_such_module:Model", "Cannot load"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(sf.InputError, match=message):
        sf.model(spec)


@pytest.mark.parametrize(
    "spec",
    [
        "native.chow_liu",
        "native.tree_mixture:k=8,alpha=0.5",
        "native.latent_class:k=2|4",
        "native.tabu:score=k2,required=(('a', 'b'), ('b', 'c'))",
        "pgmpy.hill_climb:score=bdeu",
    ],
)
def test_a_label_is_its_spec(spec):
    assert registry.label_of(sf.model(spec)) == spec


def test_models_are_immutable():
    with pytest.raises(AttributeError):
        sf.model("native.chow_liu").alpha = 2


def test_users_models_by_path_and_by_entry_point(monkeypatch):
    assert sf.model("planted:Tree:alpha=2").alpha == 2
    entry = EntryPoint("mine.tree", "planted:Tree", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "entry_points", lambda group: [entry])
    assert sf.model("mine.tree", alpha=3).alpha == 3

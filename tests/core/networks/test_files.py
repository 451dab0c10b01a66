import numpy as np
import pytest
from helpers import joint, needs

import samefold as sf

AWKWARD = sf.Schema.from_states({"a b": ["None", "1", "<5"], "<script>": ["Asy/Patch", "x, y"]})
BIF = """network n { property "a; {b}" ; }
variable a { type discrete [ 2 ] { None, 1 }; } // a comment
variable b { type discrete[2] {u, v}; }
probability ( a ) { table 0.333, 0.666; }
probability ( b | a ) { default 0.5, 0.5; (1) 0.1, 0.9; }
"""


@pytest.mark.parametrize("name", ["n.bif", "n.xml", "n.bif.gz", "n.xmlbif.gz"])
def test_files_round_trip(tmp_path, name):
    awkward = sf.Network(
        AWKWARD, ((), (0,)), (np.array([0.2, 0.3, 0.5]), np.array([[1e-9, 1 - 1e-9]] * 3))
    )
    for network in (sf.random_network(6, states=(2, 4)).network, awkward):
        network.save(tmp_path / name)
        again = sf.read_network(tmp_path / name).network
        assert again.edges == network.edges
        assert [v.states for v in again.schema] == [
            tuple(map(str, v.states)) for v in network.schema
        ]
        assert all(map(np.allclose, again.tables, network.tables))


def test_rounded_rows_and_names(tmp_path):
    (tmp_path / "n.bif").write_text(BIF)
    fitted = sf.read_network(tmp_path / "n.bif")
    assert fitted.schema["a"].states == ("None", "1")
    assert joint(fitted) == pytest.approx(np.array([[1 / 6, 1 / 6], [2 / 30, 18 / 30]]))
    assert fitted.query("b", {"a": 1})["v"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.666", "0.5", "sums to 0.833"),
        ("default 0.5, 0.5;", "", "lacks a row"),
        ("(1) 0.1", "(2) 0.1", "no state '2'"),
        ("( a ) { table 0.333, 0.666; }", "( a | b ) { default 0.5, 0.5; }", "cycle"),
        ("probability ( a ) { table 0.333, 0.666; }", "", "no table for 'a'"),
        ("0.9; }", "0.9;", "Expected a BIF block"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, old, new, message):
    (tmp_path / "n.bif").write_text(BIF.replace(old, new))
    with pytest.raises(sf.InputError, match=message):
        sf.read_network(tmp_path / "n.bif")


def test_dot_keeps_names_as_text(tmp_path):
    schema = sf.Schema.from_states({'a"b\\': [0], "<script>": [0]})
    sf.Network(schema, ((), (0,)), (np.ones(1), np.ones((1, 1)))).save(tmp_path / "n.dot")
    assert (
        '[label="a\\"b\\\\"];\n  n1 [label="<script>"];\n  n0 -> n1;'
        in (tmp_path / "n.dot").read_text()
    )


def test_random_networks_are_seeded():
    one, again, other = (sf.random_network(9, edges=11, max_parents=2, seed=s) for s in (1, 1, 2))
    assert one.edges == again.edges != other.edges
    assert len(one.edges) == 11
    assert max(map(len, one.network.parents)) == 2
    assert joint(one).sum() == pytest.approx(1)


def test_other_tools_files_hold_the_same_asia(shared):
    folder = shared / "data/networks"
    expected = np.sort(joint(sf.read_network(folder / "asia.bif.gz")), axis=None)
    paths = list(folder.glob("formats/asia.*"))
    assert len(paths) == 4
    for path in paths:
        assert np.sort(joint(sf.read_network(path)), axis=None) == pytest.approx(
            expected, abs=1e-6
        ), path


@pytest.mark.slow
@needs("pgmpy", "pyagrum")
def test_every_network_loads_and_its_export_reaches_the_libraries(shared, tmp_path):
    import pyagrum
    from pgmpy.readwrite import BIFReader, XMLBIFReader

    paths = [path for path in (shared / "data/networks").rglob("*") if path.is_file()]
    assert len(paths) == 20
    for path in paths:
        fitted = sf.read_network(path)
        rows, expected = (sample := fitted.sample(3)).to_dict("records"), fitted.log_prob(sample)
        plain = all(
            s.replace("_", "").isalnum() for variable in fitted.schema for s in variable.states
        )
        for name, reader in [("n.bifxml", XMLBIFReader), ("n.bif", BIFReader)][: 1 + plain]:
            fitted.network.save(tmp_path / name)
            net, model = (
                pyagrum.loadBN(str(tmp_path / name)),
                reader(str(tmp_path / name)).get_model(),
            )
            for row, score in zip(rows, expected, strict=True):
                cell = net.completeInstantiation()
                cell.fromdict(row)
                assert net.log2JointProbability(cell) * np.log(2) == pytest.approx(
                    score, abs=1e-4
                ), path
                cells = [cpd.get_value(**{v: row[v] for v in cpd.variables}) for cpd in model.cpds]
                assert np.log(cells).sum() == pytest.approx(score), path

import json

import pytest
from helpers import needs

import samefold as sf
from samefold.posterior.export import arviz

TREE = "-m", "native.chow_liu"


def test_json_is_all_that_standard_output_holds(run, csv):
    result = run("compare", csv, *TREE, "-m", "planted:Slow:seconds=0", "--workers", 0, "--json")
    expected = sf.compare(sf.read(csv), TREE[1]).table["log_likelihood"].iloc[0]
    best = json.loads(result.stdout)["models"][0]
    assert (best["model"], best["log_likelihood"]) == (TREE[1], expected)
    assert "300 rows; 5 columns" in result.stderr
    assert result.exit_code == 0


def test_standard_input(run, csv):
    results = [run("compare", name, *TREE, input=csv.read_bytes()).stdout for name in ("-", csv)]
    assert results[0].splitlines()[-1] == results[1].splitlines()[-1]


def test_a_failed_model_is_status_one(run, csv):
    assert run("compare", csv, *TREE, "-m", "planted:Raises", "--workers", 0).exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare empty.csv", "empty.csv is empty"),
        ("compare absent.csv", "no file absent.csv"),
        ("compare .", "Cannot read"),
        ("compare table.csv --test other.csv", "other columns"),
        ("compare table.csv --folds 301", "more folds (301) than rows (300)"),
        ("compare table.csv -m native.chowliu", "Did you mean"),
        ("compare table.csv --target x11", "Did you mean 'x1'"),
        ("compare table.csv --top 3", "--top does not apply"),
        ("compare table.csv --bins many", "--bins takes"),
        ("compare table.csv --out .", "holds other files"),
        ("compare --config other.csv", "Cannot read"),
        ("fit table.csv -o other.csv", "--force"),
        ("query table.csv x1", "not a file that samefold saved"),
        ("recover table.csv", "is not a file that samefold saved"),
        ("study density nltsc", "Did you mean 'nltcs'"),
        ("study scents --have wood", "Did you mean 'woody'"),
        ("tune table.csv -m native.chow_liu --space alpha=3", "--space takes"),
    ],
)
def test_bad_input_is_one_message_and_status_two(run, csv, arguments, message):
    csv.with_name("empty.csv").write_text("")
    csv.with_name("other.csv").write_text("p,q\n1,2\n")
    result = run(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]


def test_an_experiment_in_a_file(run, csv):
    (csv.parent / "sub").mkdir()
    (csv.parent / "sub/e.toml").write_text(
        'file = "../table.csv"\nfolds = 3\n'
        'models = ["native.chow_liu", {name = "native.tabu", score = "k2"}]\n'
    )
    result = json.loads(run("compare", "--config", "sub/e.toml", "--seed", 2, "--json").stdout)
    assert {line["model"] for line in result["models"]} == {
        "native.chow_liu",
        "native.tabu:score=k2",
    }
    assert result["design"] == "3 folds of 300 rows, seed 2"


def test_top_items_come_from_the_training_file(run, tmp_path):
    (tmp_path / "train.txt").write_text("a,b\na\na,c,b\n")
    (tmp_path / "test.txt").write_text("z,c\nz\nz,a\n")
    run(
        "compare",
        "train.txt",
        "--test",
        "test.txt",
        "--as",
        "sets",
        "--top",
        2,
        *TREE,
        "--out",
        "run",
    )
    assert sf.load("run").design.schema.names == ("a", "b")


@pytest.mark.parametrize("name", ["m.model", "m.bif", "m.xml.gz"])
def test_fit_then_query(run, csv, name):
    run("fit", csv, *TREE, "-o", name)
    answer = json.loads(run("query", name, "x2", "-g", "x1=1", "--json").stdout)["answer"]
    expected = sf.model(TREE[1]).fit(sf.read(csv)).query("x2", {"x1": 1})
    assert [line["probability"] for line in answer] == pytest.approx(expected.tolist())
    for mode, heading in (
        ("--explain", "posterior"),
        ("--most-probable", "value"),
        ("--samples=999", "se"),
    ):
        assert heading in run("query", name, "x2", "-g", "x1=1", mode).stdout
    unknown = run("query", name, "x2", "-g", "x1=7")
    assert unknown.exit_code == 2
    assert "no state '7'" in unknown.stderr


def test_sequences_from_fit_to_query(run, tmp_path):
    (tmp_path / "s.txt").write_text("a b\na b a\n")
    run("fit", "s.txt", "--as", "sequences", "-m", "native.markov_chain:alpha=0", "-o", "m")
    answer = json.loads(run("query", "m", "a", "b", "--json").stdout)["answer"]
    assert {line["next"]: line["probability"] for line in answer} == {
        "a": 0.5,
        "b": 0,
        "<end>": 0.5,
    }


def test_models_lists_settings_and_availability(run):
    listed = {line["model"]: line for line in json.loads(run("models", "--json").stdout)["models"]}
    assert listed["native.tabu"]["available"]
    assert all(own["meaning"] for line in listed.values() for own in line["settings"])
    assert "Equivalent sample size" in run("models", "native.hill_climb").stdout


def test_recover_takes_a_gaussian_network(run, tmp_path):
    sf.save_model(sf.random_network(4, real=3), tmp_path / "truth.model")
    options = "--sizes=3000", "--repeats=1", "-mnative.gaussian_network:search=tabu", "--json"
    for truth in ["truth.model"], ["--nodes=4", "--real=3"]:
        (line,) = json.loads(run("recover", *truth, *options).stdout)["recovery"]
        assert line["shd"] == 0


def test_recover_draws(run, tmp_path):
    assert (
        run(
            "recover", "--sizes", "50,500", "--repeats", 2, "-m", "native.tabu", "--out", "r"
        ).exit_code
        == 0
    )
    assert {path.name for path in (tmp_path / "r").glob("*.png")} == {"curves.png", "graph-1.png"}


@pytest.mark.slow
@pytest.mark.posterior
@needs("arviz")
def test_posterior(run, csv, tmp_path):
    result = json.loads(run("posterior", csv, "-k", "1,2", "--folds", 2, "--json").stdout)
    folder = tmp_path / "table-posterior"
    assert result["verdict"].startswith("k = 2 predicts best")
    assert len(list(folder.glob("*.png"))) == 9
    assert arviz().from_netcdf(folder / "posterior-k2.nc").posterior["weights"].shape == (
        4,
        1000,
        2,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare table.csv --columns x1 --columns x2", "--columns is given more than once"),
        ("study iris --flower 1,2,3,4 --flower 1,2,3,4", "by commas"),
        ("fit table.csv -m native.chow_liu --target x1 -o m", "is for a classifier"),
    ],
)
def test_no_option_is_dropped_in_silence(run, csv, arguments, message):
    result = run(*arguments.split())
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_report_on_other_data_is_not_replaced(run, csv):
    command = (
        "tune",
        csv,
        "-m",
        "native.chow_liu",
        "--method",
        "random",
        "--budget",
        2,
        "--out",
        "o",
    )
    assert [run(*command).exit_code for _ in range(2)] == [0, 0]
    assert "other data" in run(*command, "--drop", "x1").stderr

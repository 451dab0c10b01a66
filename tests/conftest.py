from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from samefold.experiments.checks.cases import drawn
from samefold.experiments.cli.main import program

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Public data sets and published figures, which are kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the shared data folder is absent")
    return folder


@pytest.fixture
def data():
    return drawn((2, 3, 4, 2, 3), 300)


@pytest.fixture
def csv(tmp_path, data):
    path = tmp_path / "table.csv"
    data.to_frame().to_csv(path, index=False)
    return path


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def invoke(*arguments, **options):
        return CliRunner().invoke(
            program(), list(map(str, arguments)), catch_exceptions=False, **options
        )

    return invoke

import tempfile

import pytest
from helpers import needs

import samefold as sf

pytestmark = pytest.mark.slow


@needs("pyagrum")
def test_pyagrum_leaves_no_copy_of_the_data(data, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert sf.model("pyagrum.miic").fit(data).network.edges
    assert list(tmp_path.iterdir()) == []

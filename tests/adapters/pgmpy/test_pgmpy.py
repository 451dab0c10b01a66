import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import needs, table

import samefold as sf

pytestmark = pytest.mark.slow


@needs("pgmpy")
def test_pgmpy_keeps_columns_joined_by_no_information():
    data = table([[0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]], [2] * 4)
    assert np.exp(sf.model("pgmpy.chow_liu", alpha=0).fit(data).log_prob(data)) == pytest.approx(
        [0.25] * 4
    )


@needs("pgmpy")
def test_pgmpy_ignores_the_hash_seed():
    script = (
        "import samefold as sf; rows = sf.random_network(8).sample(500)\n"
        "print(sf.model('pgmpy.hill_climb').fit(rows).network.edges)"
    )
    runs = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "12"
    )
    assert len(set(runs)) == 1

import numpy as np
import pytest
from hypothesis import strategies as st

import samefold as sf
from samefold import backends
from samefold.distributions.enumeration import joint_states


def needs(*extras):
    absent = [extra for extra in extras if not backends.is_installed(extra)]
    return pytest.mark.skipif(bool(absent), reason=f"{absent} not installed")


def table(rows, sizes):
    schema = sf.Schema.from_states({f"x{i + 1}": range(size) for i, size in enumerate(sizes)})
    return sf.Dataset(schema, np.array(rows).reshape(-1, len(sizes)).T)


def everything(schema):
    return sf.Dataset(schema, joint_states(schema.cardinalities))


def joint(fitted):
    """Every row's probability, with one axis per column."""
    return np.exp(fitted.log_prob(everything(fitted.schema))).reshape(fitted.schema.cardinalities)


@st.composite
def tables(draw, columns=5, states=4, rows=200):
    """Tables with dependence, constant columns, unseen states and sparse columns."""
    sizes = draw(st.lists(st.integers(1, states), min_size=1, max_size=columns))
    count, rng = draw(st.integers(1, rows)), np.random.default_rng(draw(st.integers(0, 999)))
    codes = np.zeros((count, len(sizes)), dtype=int)
    for child, size in enumerate(sizes):
        noise = rng.choice(size, count, p=rng.dirichlet(np.full(size, 0.5)))
        copied = codes[:, rng.integers(child + 1)] % size
        codes[:, child] = np.where(rng.random(count) < rng.random(), copied, noise)
    return table(codes, sizes)

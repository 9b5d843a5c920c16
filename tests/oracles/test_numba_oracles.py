import re
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import tailsgd as ts
from tailsgd import oracles

pytestmark = pytest.mark.numba


@pytest.fixture
def numba():
    return pytest.importorskip("numba")


def test_a_numba_oracle_equals_the_native_one(numba):
    @numba.cfunc(oracles.Compiled.SIGNATURE)
    def gradient(w, noise, out, size):
        for j in range(size):
            out[j] = w[j] + noise[j]

    mine = oracles.Compiled(gradient, [0.5] * 3, noise="sign", strong_convexity=1)
    assert_array_equal(ts.sgd(mine, 999).last, ts.sgd(oracles.NoisyQuadratic(3), 999).last)


def test_the_documented_numba_example_runs(numba):
    page = (Path(__file__).parents[2] / "docs" / "lab.md").read_text("utf-8")
    (example,) = re.findall(r"^```python numba\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    namespace = {}
    exec(example, namespace)
    mean_gaps = namespace["table"].groupby("T")["gap"].mean()
    assert 0 < mean_gaps[1000] < mean_gaps[10]

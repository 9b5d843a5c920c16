"""The tests that depend on the kernels, again at each instruction set that this machine runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tailsgd import _core

pytestmark = pytest.mark.no_sanitizer


def run_python_at_level(level, *arguments):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"TAILSGD_SIMD": level},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("level", _core.available_levels())
def test_the_variable_picks_the_level(level):
    script = "from tailsgd import _core; print(_core.active_level())"
    assert run_python_at_level(level, "-c", script).stdout.strip() == level


def test_an_unknown_level_names_those_that_exist():
    script = "import tailsgd as ts; ts.LinearProblem([[1.0]], [1])"
    choices = " ".join(_core.available_levels())
    assert f"this machine runs only: {choices}" in run_python_at_level("mmx", "-c", script).stderr


@pytest.mark.parametrize("level", sorted(set(_core.available_levels()) - {_core.active_level()}))
def test_the_other_levels_pass(level):
    options = "-q", "-x", "-p", "no:cacheprovider", "-m", "kernels"
    result = run_python_at_level(level, "-m", "pytest", *options, Path(__file__).parents[1])
    assert result.returncode == 0, result.stdout[-4000:]

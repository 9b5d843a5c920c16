"""The lazily imported names behave as ordinary module attributes."""

import pickle
import pydoc
import subprocess
import sys

import pytest

import tailsgd as ts
from tailsgd import lab


def run_python(script):
    """Runs in a new interpreter, where no name has been resolved yet."""
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("package", ["tailsgd", "tailsgd.lab"])
def test_all_lists_the_lazy_names_and_dir_imports_nothing(package):
    script = f"""import sys, types, {package} as package
lazy_names = [k for k, v in vars(package).items() if type(v) is types.LazyImportType]
print(sorted(lazy_names) == sorted(package.__all__), set(lazy_names) <= set(dir(package)))
print("numpy" in sys.modules)"""
    assert run_python(script).split() == ["True", "True", "False"]


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    "statement",
    [
        "from tailsgd import Suffix",
        "from tailsgd import *",
        "import tailsgd; Suffix = getattr(tailsgd, 'Suffix')",
        "import pickle; Suffix = pickle.loads(b'ctailsgd\\nSuffix\\n.')",
    ],
)
def test_first_access_resolves_the_name(statement):
    assert run_python(f"{statement}; print(Suffix(0.25))") == repr(ts.Suffix(0.25))


@pytest.mark.parametrize("package", [ts, lab])
def test_public_names_pickle_and_have_help(package):
    text = pydoc.plain(pydoc.render_doc(package))
    for name in set(package.__all__) - {"oracles"}:
        value = getattr(package, name)
        assert pickle.loads(pickle.dumps(value)) is value
        assert f"{name}(" in text

"""Imports run one way through the package's layers."""

import ast
import importlib.util
from pathlib import Path

import pytest

import tailsgd

PACKAGE_DIRECTORY = Path(tailsgd.__file__).parent
LAYERS = [  # each may import itself and those before it
    {"_core", "utils"},
    {"averages", "schedules", "domains"},
    {"data"},
    {"objectives", "models", "oracles", "io"},  # io builds models and sources
    {"solvers"},
    {"training"},
    {"estimators"},
    {"distributed", "lab"},
    {"cli", "__main__"},
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def list_imports(component):
    """Each module's path with each absolute name that it imports, in functions too."""
    paths = [*PACKAGE_DIRECTORY.glob(f"{component}.py")]
    for path in paths or PACKAGE_DIRECTORY.glob(f"{component}/**/*.py"):
        relative_path = path.relative_to(PACKAGE_DIRECTORY.parent)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((str(relative_path), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), ".".join(relative_path.parent.parts)
                )
                yield from ((str(relative_path), f"{module}.{alias.name}") for alias in node.names)


def test_every_module_has_a_layer():
    paths = PACKAGE_DIRECTORY.rglob("*.py")
    components = {Path(path.relative_to(PACKAGE_DIRECTORY).parts[0]).stem for path in paths}
    assert components - set(RANKS) == {"__init__"}


@pytest.mark.parametrize("component", RANKS)
def test_no_import_goes_to_a_higher_layer(component):
    """A name of the top-level package counts as an estimator."""
    violations = [
        (path, name)
        for path, name in list_imports(component)
        if name.startswith("tailsgd.")
        and name != "tailsgd.__version__"
        and RANKS.get(name.split(".")[1], RANKS["estimators"]) > RANKS[component]
    ]
    assert violations == []


@pytest.mark.parametrize("component", [x for x in RANKS if RANKS[x] < RANKS["estimators"]])
def test_nothing_below_the_estimators_imports_scikit_learn(component):
    assert [item for item in list_imports(component) if item[1].startswith("sklearn")] == []

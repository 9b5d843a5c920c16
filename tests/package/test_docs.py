"""The examples in the manual and in the docstrings run as written."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import tailsgd

pytestmark = pytest.mark.no_sanitizer

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(tailsgd.__path__, "tailsgd.")
    if module.name not in ("tailsgd.__main__", "tailsgd._core")
]


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_above = "\n" * text.count("\n", 0, block.start(1))  # for true line numbers
        exec(compile(lines_above + block[1], str(page), "exec"), namespace)


def find_doctests():
    """A class with `@public` belongs to `tailsgd`, so the search of its own module omits it."""
    finder = doctest.DocTestFinder()
    for name in MODULES:
        yield from finder.find(importlib.import_module(name))
    public_values = {name: getattr(tailsgd, name) for name in tailsgd.__all__}
    for name, value in public_values.items():
        if getattr(value, "__module__", None) == "tailsgd":
            yield from finder.find(value, f"tailsgd.{name}", globs=public_values)


def test_docstrings():
    tests = [test for test in find_doctests() if test.examples]
    assert {"tailsgd.SGDClassifier", "tailsgd.LinearSVM"} <= {test.name for test in tests}
    sources = [path.read_text("utf-8") for path in Path(tailsgd.__file__).parent.rglob("*.py")]
    example_count = sum(len(re.findall(r"^ *>>> ", source, re.MULTILINE)) for source in sources)
    assert sum(len(test.examples) for test in tests) == example_count
    runner = doctest.DocTestRunner()
    assert [test.name for test in tests if runner.run(test).failed] == []

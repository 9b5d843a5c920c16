"""Findings as one self-contained HTML page, with a figure and a CSV file for each."""

import base64
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from .. import __version__
from ..io.atomic import PathLike, atomic_write

_DOTS_PER_INCH = 150
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True, eq=False)
class Finding:
    """One section of a report. `conclusion` is a list of sentences, and all text is plain."""

    title: str
    question: str
    figure: Figure
    table: pd.DataFrame
    conclusion: list[str]


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Writes a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    escaped = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = table[name].map(_escape_formula)
    with atomic_write(path) as file:
        escaped.rename(columns=_escape_formula).to_csv(file, index=False, encoding="utf-8-sig")


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value


def write_report(
    findings: Mapping[str, Finding],
    folder: PathLike,
    title: str = "Is averaging needed?",
    note: str = "",
) -> Path:
    """Writes NAME.png and NAME.csv for each finding, then index.html, whose path it returns."""
    for name in findings:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} cannot name a file: use letters, digits, '_', '.' and '-'")
    directory = Path(folder)
    directory.mkdir(parents=True, exist_ok=True)
    images = {}
    for name, finding in findings.items():
        image = io.BytesIO()
        finding.figure.savefig(image, format="png", dpi=_DOTS_PER_INCH)
        images[name] = base64.b64encode(image.getvalue()).decode()
        with atomic_write(directory / f"{name}.png") as file:
            file.write(image.getvalue())
        write_csv(finding.table, directory / f"{name}.csv")

    source = files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(
        title=title, note=note, findings=findings, images=images, version=__version__
    )
    with atomic_write(directory / "index.html") as file:
        file.write(page.encode())
    return directory / "index.html"

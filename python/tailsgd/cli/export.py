"""Writes a model as text that liblinear-predict reads, and from which it predicts the same.

example:
  tailsgd export model.npz --format liblinear -o model.txt
  liblinear-predict test.svm model.txt predictions.txt
"""

import argparse

from ..io.liblinear import write_liblinear
from ..io.models import read_any_model
from ..io.text import resolve_input
from .common import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from `tailsgd train` or `tailsgd.save`")
    parser.add_argument("--format", choices=["liblinear"], default="liblinear")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="or - for standard output"
    )


def run(arguments: argparse.Namespace) -> None:
    check_output(arguments.output, [arguments.model])
    write_liblinear(read_any_model(resolve_input(arguments.model)).model, arguments.output)

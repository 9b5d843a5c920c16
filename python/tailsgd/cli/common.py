"""The options and the reporting that commands share."""

import argparse
import json
import math
import os
import sys
from collections.abc import Sequence
from typing import Any

from ..io.atomic import check_writable, find_descriptor
from ..io.text import resolve_output
from ..utils.validation import resolve_thread_count


def add_data_options(group: Any, base_default: str) -> None:
    group.add_argument("--labels", metavar="FILE.npy", help="y, for NumPy data that lacks it")
    options = group.add_mutually_exclusive_group()
    for flag, base in ("--zero-based", 0), ("--one-based", 1):
        help_text = f"indices start at {base}" + (f" (default: {base_default})" if base else "")
        options.add_argument(flag, dest="base", action="store_const", const=base, help=help_text)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="report as one line of JSON")


def resolve_reader_thread_count(jobs: int | None) -> int:
    """Default to every core, since the parsed rows do not depend on the thread count."""
    return resolve_thread_count(-1 if jobs is None else jobs)


def reject_labels_option(arguments: argparse.Namespace) -> None:
    if arguments.labels is not None:
        raise ValueError("--labels requires DATA to be one .npy or .npz file")


def check_output(output: str, inputs: Sequence[str | None]) -> None:
    check_writable(resolve_output(output))
    target = os.path.realpath(output)
    if output != "-" and any(name and os.path.realpath(name) == target for name in inputs):
        raise ValueError(f"{output} is also an input of this command, so it will not be replaced")


def print_report(arguments: argparse.Namespace, fields: dict[str, Any], text: str) -> None:
    """Print `text` or JSON `fields`, to standard error if the output is standard output."""
    uses_stdout = arguments.output and find_descriptor(resolve_output(arguments.output)) == 1
    if arguments.json:
        text = json.dumps({key: _replace_non_finite(value) for key, value in fields.items()})
    print(text, file=sys.stderr if uses_stdout else sys.stdout)


def _replace_non_finite(value: Any) -> Any:
    """JSON has no infinity or NaN."""
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

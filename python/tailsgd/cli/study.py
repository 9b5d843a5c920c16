"""Runs studies of which iterate to return, and writes DIR/index.html with a figure and a CSV table
for each. It needs the lab extra.

examples:
  tailsgd study all --quick -o report
  tailsgd study svm tradeoff --data train.svm -o report
"""

import argparse
from importlib import import_module
from pathlib import Path

from tqdm import tqdm

from .. import lab
from ..io.atomic import check_writable
from ..lab.studies import DATA_STUDIES, STUDIES, Options
from ..utils.validation import resolve_thread_count
lazy from ..io.svmlight import load_svmlight


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "studies:\n" + "\n".join(f"  {name:12}{text}" for name, text in STUDIES.items())
    parser.add_argument(
        "names", nargs="+", choices=["all", *STUDIES], metavar="NAME", help="a study below, or all"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="fewer repeats and shorter runs")
    parser.add_argument(
        "--data", metavar="FILE", help=f"an svmlight file for {' and '.join(DATA_STUDIES)}"
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the noise (default: 0)")
    parser.add_argument("--jobs", type=int, default=-1, help="threads (default: all cores)")


def run(arguments: argparse.Namespace) -> None:
    names = list(STUDIES) if "all" in arguments.names else list(dict.fromkeys(arguments.names))
    thread_count = resolve_thread_count(arguments.jobs)
    data = None
    if arguments.data:
        if not set(names) & set(DATA_STUDIES):
            raise ValueError(f"only the studies {' and '.join(DATA_STUDIES)} use --data")
        X, y = load_svmlight(arguments.data, n_jobs=thread_count)
        data = Path(arguments.data).name, X, y
    options = Options(arguments.quick, arguments.seed, thread_count, data)
    arguments.output.mkdir(parents=True, exist_ok=True)
    check_writable(arguments.output / "index.html")

    findings = {}
    with tqdm(names, unit="study", leave=False, disable=None) as bar:
        for name in bar:
            bar.set_description(name)
            findings[name] = import_module(f"tailsgd.lab.studies.{name}").run(options)
    note = f"This is a {'quick' if options.quick else 'full'} run with seed {options.seed}."
    print(lab.write_report(findings, arguments.output, note=note))

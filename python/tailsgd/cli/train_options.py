"""The arguments of `tailsgd train`, and the settings that they stand for."""

import argparse

from .. import averages
from ..objectives.objective import L2Penalty, Objective
from ..solvers.base import DEFAULT_EXACT_TOL, DEFAULT_SGD_TOL, FitOptions
from ..utils.validation import check_integer, check_number, resolve_thread_count
from . import common

_AVERAGES = "last, last:K, suffix:FRACTION, uniform, poly:POWER, window:FIRST or anytime"


def parse_average(text: str) -> averages.Average:
    try:
        match text.lower().split(":"):
            case ["last"]:
                return averages.Last()
            case ["last", k]:
                return averages.LastK(int(k))
            case ["suffix", *fraction] if len(fraction) < 2:
                return averages.Suffix(*map(float, fraction))
            case ["uniform"]:
                return averages.Uniform()
            case ["poly", *power] if len(power) < 2:
                return averages.PolynomialDecay(*map(float, power))
            case ["window", first]:
                return averages.Window(int(first))
            case ["anytime"]:
                return averages.AnytimeSuffix()
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    raise argparse.ArgumentTypeError(f"expected {_AVERAGES}, not {text!r}")


def parse_label(text: str) -> int | float:
    """An integer stays exact, however large it is."""
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA... -o MODEL [options]"
    parser.add_argument(
        "data",
        nargs="+",
        metavar="DATA",
        help="svmlight text (also .gz, .bz2, .xz, .zst, or - for standard input), .npy or .npz",
    )
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model to write")
    common.add_json_option(parser)

    group = parser.add_argument_group("objective (alpha/2 * |w|^2 + the mean loss)")
    group.add_argument(
        "--loss",
        default="hinge",
        help="hinge (default), squared_hinge, log_loss or modified_huber; "
        "for regression, squared_error, huber or epsilon_insensitive",
    )
    penalty = group.add_mutually_exclusive_group()
    penalty.add_argument("--alpha", type=float, default=1e-4, metavar="A", help="default: 0.0001")
    penalty.add_argument(
        "-c", "-C", type=float, dest="C", help="alpha = 1/(C * rows), as in LIBLINEAR"
    )
    group.add_argument(
        "--epsilon", type=float, default=0.1, metavar="E", help="of the last two losses"
    )
    group.add_argument("--no-intercept", action="store_true", help="fix b at 0")
    group.add_argument("--class-weight", choices=["balanced"], help="give each class equal weight")

    group = parser.add_argument_group("solver")
    group.add_argument(
        "--solver",
        choices=["auto", "sgd", "exact"],
        help="default: auto with --average, --epochs or streaming, and otherwise exact",
    )
    group.add_argument("--average", type=parse_average, help=f"the iterates to return: {_AVERAGES}")
    group.add_argument(
        "--epochs", type=int, metavar="N", help="exactly N; at most N with --tol or exact"
    )
    group.add_argument(
        "--tol",
        type=float,
        help=f"the relative gap to prove (default: {DEFAULT_SGD_TOL}; exact: {DEFAULT_EXACT_TOL})",
    )
    group.add_argument("--seed", type=int, default=0, help="fixes the result (default: 0)")
    group.add_argument(
        "--jobs", type=int, metavar="N", help="threads (default: all to read, one to train)"
    )

    group = parser.add_argument_group("data")
    common.add_data_options(group, base_default="0 if index 0 occurs")
    group.add_argument(
        "--float32",
        dest="dtype",
        action="store_const",
        const="float32",
        default="float64",
        help="read text in single precision",
    )

    group = parser.add_argument_group("larger than memory (each of these implies --stream)")
    group.add_argument("--stream", action="store_true", help="hold only the model and a buffer")
    group.add_argument("--buffer", metavar="SIZE", help="in which rows are shuffled (default: 32M)")
    cache = group.add_mutually_exclusive_group()
    cache.add_argument("--cache-dir", metavar="DIR", help="for a binary copy (default: $TMPDIR)")
    cache.add_argument("--no-cache", action="store_true", help="one pass, in the order given")
    group.add_argument(
        "--classes",
        type=parse_label,
        nargs="+",
        metavar="LABEL",
        help="for --no-cache, if the first rows lack one",
    )
    group.add_argument("--checkpoint", metavar="FILE", help="run the command again to resume")


def is_streamed(arguments: argparse.Namespace) -> bool:
    flags = "stream", "buffer", "cache_dir", "no_cache", "classes", "checkpoint"
    return len(arguments.data) > 1 or any(getattr(arguments, flag) for flag in flags)


def parse_settings(arguments: argparse.Namespace) -> tuple[Objective, FitOptions]:
    """Checks all that can be checked without the data."""
    if arguments.C is not None:
        check_number("-c", arguments.C, greater_than=0)
    if arguments.epochs is not None:
        check_integer("--epochs", arguments.epochs)
    suggests_sgd = arguments.average or arguments.epochs is not None or is_streamed(arguments)
    solver, tol = arguments.solver or ("auto" if suggests_sgd else "exact"), arguments.tol
    if solver == "exact" and (arguments.average or arguments.no_cache):
        raise ValueError("--solver exact takes neither --average nor --no-cache")
    if solver == "exact" and arguments.C is None:
        check_number("alpha", arguments.alpha, greater_than=0)
    if arguments.no_cache and tol is not None:
        raise ValueError("--tol needs the cache: --no-cache makes one pass, whatever it reaches")
    if tol is None and (solver == "exact" or arguments.epochs is None):
        tol = DEFAULT_EXACT_TOL if solver == "exact" else DEFAULT_SGD_TOL
    penalties = (L2Penalty(arguments.alpha, arguments.C),)
    objective = Objective(
        arguments.loss,
        penalties,
        epsilon=arguments.epsilon,
        fit_intercept=not arguments.no_intercept,
    )
    if arguments.class_weight and not objective.loss.classifies:
        raise ValueError(f"--class-weight needs classes, and {arguments.loss} is a regression loss")
    seed, thread_count = (
        check_integer("--seed", arguments.seed, minimum=0),
        resolve_thread_count(arguments.jobs),
    )
    return objective, FitOptions(
        solver, tol, arguments.epochs, arguments.average, seed=seed, thread_count=thread_count
    )

"""The `tailsgd` command.

Each command is a module here with `configure(parser)`, which adds its arguments, and
`run(arguments)`. Its docstring is its help. Only the command that is asked for is imported.
"""

import argparse
import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__

COMMANDS = {
    "demo": "compare iterate averages on a small real data set",
    "study": "run studies of which iterate to return, and write a report",
    "train": "fit a linear model to an svmlight or NumPy file",
    "predict": "apply a model to a file, and score it",
    "export": "write a model in LIBLINEAR's format",
}

_EXAMPLES = """\
examples:
  tailsgd demo
  tailsgd train train.svm -o model.npz
  tailsgd predict model.npz test.svm -o predictions.txt
  tailsgd train --help
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nTry '{self.prog} --help'.\n")


def _parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="tailsgd",
        description="Linear models by projected SGD with exact tail averages.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"tailsgd {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name in argv[:1]:
            module = importlib.import_module(f".{name}", __name__)
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.configure(command)
    return parser.parse_args(argv)


def _start_process() -> argparse.Namespace:
    """Imports are a third of a short run, so a standalone process reduces their cost."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin for a while
    gc.disable()  # modules make many objects and no garbage
    arguments = _parse_arguments(sys.argv[1:] or ["--help"])
    gc.freeze()
    gc.enable()
    return arguments


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory ({error})" if str(error) else "out of memory"
    return str(error)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"tailsgd: note: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    # Termination unwinds like Ctrl-C, so that caches and unfinished outputs are removed.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = _show_warning
            arguments = _start_process() if argv is None else _parse_arguments(argv)
            arguments.run(arguments)
            sys.stdout.flush()
    except KeyboardInterrupt:
        print("tailsgd: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        print(f"tailsgd: error: {_format_error(error)}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0

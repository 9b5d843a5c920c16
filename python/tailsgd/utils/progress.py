"""A progress bar for long work at a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm  # slow to import, so only a terminal loads it

_DELAY_SECONDS = 1.0


@contextmanager
def open_progress_bar(
    total: int | None, unit: str, large: bool = False
) -> Iterator[Callable[[int, str], None]]:
    """Yields advance(amount, note). `large` amounts are shown in k, M and G."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda amount, note: None
        return
    with tqdm(total=total, unit=unit, unit_scale=large, delay=_DELAY_SECONDS, leave=False) as bar:

        def advance(amount: int, note: str) -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(amount)

        yield advance

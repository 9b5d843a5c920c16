"""The state of a computation as named arrays, which files store without pickle."""

from typing import Any

from numpy.typing import NDArray

type State = dict[str, NDArray[Any]]


def select_state(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): x for key, x in state.items() if key.startswith(prefix)}


def prefix_state(state: State, prefix: str) -> State:
    return {prefix + key: array for key, array in state.items()}

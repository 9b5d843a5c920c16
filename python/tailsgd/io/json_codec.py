"""Parameters and labels as JSON. Decoding builds only the package's own frozen values."""

import dataclasses
from typing import Any

import numpy as np

from .. import averages, domains, schedules

_VALUE_TYPES: dict[str, type] = {
    name: kind
    for module in (averages, domains, schedules)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and not name.startswith("_")
} | {"SGDOptions": dict}  # format 1 wraps the settings of a stream
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset}


def encode(value: Any) -> Any:
    """Anything but a plain scalar or a list becomes {type name: contents}."""
    if isinstance(value, np.generic | np.ndarray):
        return encode(value.tolist())
    kind = type(value).__name__
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list | range):
        return [encode(item) for item in value]
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, dict):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if _COLLECTIONS.get(kind) is type(value):
        return {kind: [encode(item) for item in value]}
    if dataclasses.is_dataclass(value) and _VALUE_TYPES.get(kind) is type(value):
        given = (field.name for field in dataclasses.fields(value) if field.init)
        return {kind: {name: encode(getattr(value, name)) for name in given}}
    raise TypeError(
        f"{value!r} cannot be saved: a model file holds numbers, text and tailsgd's own settings, "
        "and never code. Replace it with set_params, or use pickle"
    )


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, contents),) = value.items()
    if kind == "bytes":
        return bytes.fromhex(contents)
    if kind == "dict":
        return dict(decode(contents))
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](decode(contents))
    return _VALUE_TYPES[kind](**{name: decode(item) for name, item in contents.items()})

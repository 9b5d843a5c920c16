"""The model file: a NumPy .npz archive with a JSON header, as docs/model-files.md describes."""

import io
import json
import math
import tokenize
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..models.linear import LinearModel, history_from_array, history_to_array
from ..utils.state import State, prefix_state, select_state
from . import json_codec
from .atomic import PathLike, atomic_write
from .compression import Source, get_source_name, open_input

FORMAT = 2
MAX_UNPACKED_BYTES = 2**37

_MAX_COMPRESSION_RATIO = 1100  # deflate's limit is 1032 to 1; a larger claim is false
_ONLINE = "online."
_HEADER_FIELDS = ("loss", "n_iter", "feature_names", "index_base", "status", "solver")
_ARRAY_FIELDS = ("coef", "intercept", "objective", "gap")
# What zipfile, NumPy, json and the checks here raise on a damaged file.
CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
)


@dataclass(eq=False)
class SavedModel:
    """A model, the estimator and parameters that made it, and what a stream needs to continue."""

    model: LinearModel
    estimator: str
    params: dict[str, Any] = field(default_factory=dict)
    online: tuple[Any, Any, State] | None = None  # settings, positive classes and state
    attributes: dict[str, Any] = field(default_factory=dict)  # the estimator's other results


def write_archive(path: PathLike, header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    text = json.dumps({"tailsgd": FORMAT} | {k: json_codec.encode(v) for k, v in header.items()})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in ({"header": np.frombuffer(text.encode(), np.uint8)} | arrays).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


class NewerFormatError(ValueError):
    pass


def check_format(name: object, version: int) -> None:
    if version > FORMAT:
        raise NewerFormatError(
            f"{name} is in model format {version}, and this tailsgd reads up to "
            f"{FORMAT}: upgrade tailsgd"
        )


def read_archive(source: Source, build: Any) -> Any:
    """Return build(header, arrays) of a file or pipe. A corrupt archive raises ValueError."""
    path = get_source_name(source)
    with open_input(source) as stream:
        file: BinaryIO = stream
        is_empty = not stream.peek()
        if not stream.seekable():  # a ZIP archive has its directory at the end
            file = io.BytesIO(stream.read() if stream.peek().startswith(b"PK") else b"")
        try:
            if is_empty:
                raise ValueError("it is empty")
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                limit = min(MAX_UNPACKED_BYTES, _MAX_COMPRESSION_RATIO * file.seek(0, 2))
                if sum(member.file_size for member in members) > limit:
                    raise ValueError(f"it would unpack to more than {limit:,} bytes")
                header = json.loads(_read_array(archive, archive.getinfo("header.npy")).tobytes())
                check_format(path, header.pop("tailsgd"))
                arrays = {m.filename.removesuffix(".npy"): _read_array(archive, m) for m in members}
            return build({key: json_codec.decode(value) for key, value in header.items()}, arrays)
        except NewerFormatError:
            raise
        except CORRUPTION_ERRORS as error:
            raise ValueError(f"{path} is damaged, or is not a tailsgd file: {error}") from error


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """NumPy allocates whatever shape a file claims, so the claim is checked first."""
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * max(dtype.itemsize, 1) != member.file_size - file.tell():
            raise ValueError(f"{member.filename} does not hold the shape that it claims")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def write_model(path: PathLike, saved: SavedModel) -> None:
    write_archive(path, *pack_model(saved))


def read_model(source: Source) -> SavedModel:
    saved: SavedModel = read_archive(source, unpack_model)
    return saved


def pack_model(saved: SavedModel) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The format's header and arrays."""
    model, online = saved.model, saved.online
    header = {name: getattr(model, name) for name in _HEADER_FIELDS}
    header |= {"estimator": saved.estimator, "params": saved.params, "attributes": saved.attributes}
    arrays = {name: getattr(model, name) for name in _ARRAY_FIELDS}
    arrays["history"] = history_to_array(model.history)
    if model.classes is not None and model.classes.dtype.hasobject:
        header |= {"classes": model.classes.tolist(), "class_dtype": model.classes.dtype.kind}
    elif model.classes is not None:
        arrays["classes"] = model.classes
    if online is not None:
        header["online"] = list(online[:2])
        arrays |= prefix_state(online[2], _ONLINE)
    return header, arrays


def unpack_model(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> SavedModel:
    """Format 1 lacks only keys that have a default."""
    classes = arrays.get("classes")
    if (labels := header.get("classes")) is not None:
        dtype = "T" if header.get("class_dtype") == "T" else "O"
        classes = np.fromiter(labels, object, len(labels)).astype(dtype)
    fields = {name: header[name] for name in _HEADER_FIELDS if name in header}
    fields |= {name: np.ascontiguousarray(arrays[name], np.float64) for name in _ARRAY_FIELDS}
    model = LinearModel(classes=classes, history=history_from_array(arrays["history"]), **fields)
    model.check_shapes()
    online = None
    if "online" in header:
        settings, positive_classes = header["online"]
        if len(positive_classes) != len(model.coef):
            raise ValueError("its stream does not fit its model")
        online = settings, positive_classes, select_state(arrays, _ONLINE)
    params, attributes = dict(header["params"]), dict(header["attributes"])
    return SavedModel(model, header["estimator"], params, online, attributes)

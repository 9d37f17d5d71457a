"""Storable objects as JSON text and flat arrays with a checksum, which `uns`, h5mu, zarr and npz can all hold.

Users' names appear only inside the JSON. Loading looks classes up in the `_storable` registry, so it never imports or
runs anything that the state names. docs/model-format.md describes the format.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from omicsint._errors import InputError, InputTypeError
from omicsint._io.migrations import migrate_object, migrate_record
from omicsint._storable import CLASSES_BY_TAG, OPTIONAL_FIELDS, TAGS_BY_CLASS, check_fields, get_field_names

FORMAT_VERSION = 2
RECORD_KEYS = {
    "step": {"layer", "applied"},
    "screen": {"screen", "n_features", "read", "leaked"},
    "fusion": {"layers", "covariates", "kernels", "normalize", "robust", "prepare"},
}
"""The keys of the kinds of state whose value is a dict. The other kind is "model"."""


def serialize_with_checksum(value: object, kind: str, outcome: str | None = None) -> dict[str, Any]:
    """Return the state of a storable value, which shares no memory with it."""
    arrays: dict[str, np.ndarray] = {}
    structure = json.dumps({"kind": kind, "outcome": outcome, "value": _encode_value(value, arrays)})
    state = {"format": FORMAT_VERSION, "structure": structure, "arrays": arrays}
    return state | {"digest": compute_digest(state)}


def deserialize_with_checksum(state: Mapping[str, Any], kind: str, name: str, hint: str) -> Any:
    """Rebuild a value of the given `kind` from any format. Errors call the state `name`, and give `hint` for damage."""
    try:
        version = int(state["format"])
        if version <= FORMAT_VERSION:
            return _decode_state(state, version, kind)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name} is damaged, or was changed after it was stored ({reason}).", hint) from error
    raise make_version_error(name, version)


def make_version_error(name: str, version: int) -> InputError:
    """Return the error for a state or a result from a later release."""
    return InputError(
        f"{name} has format {version}, and this omicsint reads up to {FORMAT_VERSION}.", "Upgrade omicsint."
    )


def compute_digest(state: Mapping[str, Any]) -> str:
    """Return the SHA-256 of a state, which depends on neither the byte order nor the file type."""
    digest = hashlib.sha256(f"{int(state['format'])}\n{state['structure']}\n".encode())
    for key in sorted(state["arrays"], key=int):
        array = np.asarray(state["arrays"][key])
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        digest.update(f"{key} {array.dtype.str} {array.size}\n".encode())
        digest.update(array.view(np.uint8).data)
    return digest.hexdigest()


def _encode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return the JSON node of `value`, and add its numeric arrays to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, range | pd.Index | pd.Series):
        value = list(value)
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            return {"texts": [str(text) for text in value.tolist()]}
        arrays[str(len(arrays))] = value.flatten()
        return {"array": str(len(arrays) - 1), "shape": value.shape}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_encode_value(item, arrays) for item in value]}
    if isinstance(value, Mapping):
        return {"dict": [[_encode_value(side, arrays) for side in pair] for pair in value.items()]}
    if type(value) not in TAGS_BY_CLASS:
        hint = "Use numbers, text, lists, or omicsint's own classes."
        raise InputTypeError(f"A {type(value).__name__} cannot be stored.", hint)
    required, fitted = get_field_names(value.__class__)
    attributes = vars(value) | getattr(value, "get_stored_overrides", dict)()
    optional = [name for name in OPTIONAL_FIELDS if not hasattr(type(value), name)]
    fields = {name: attributes[name] for name in (*required, *fitted, *optional) if name in attributes}
    check_fields(type(value), fields)
    return {"class": TAGS_BY_CLASS[type(value)], "fields": {k: _encode_value(v, arrays) for k, v in fields.items()}}


def _decode_state(state: Mapping[str, Any], version: int, kind: str) -> Any:
    if version < 1 or compute_digest(state) != str(state["digest"]):
        raise ValueError("its content does not match its digest")
    root = json.loads(str(state["structure"]))
    if version > 1 and (root.keys() != {"kind", "outcome", "value"} or root["kind"] != kind):
        raise ValueError(f"it holds no {kind}")
    value = _decode_node(root["value"] if version > 1 else root, dict(state["arrays"]), version)
    value = migrate_record(kind, value) if version == 1 else value
    if kind in RECORD_KEYS and value.keys() != RECORD_KEYS[kind]:
        raise ValueError(f"its fields are not {sorted(RECORD_KEYS[kind])}")
    return value


def _decode_node(node: Any, arrays: dict[str, np.ndarray], version: int) -> Any:
    """Rebuild a JSON node. Each array is removed from `arrays`, since repeated references could exhaust the memory."""
    match node:
        case {"texts": texts}:
            return np.array(texts, dtype=object)
        case {"array": key, "shape": shape}:
            return np.array(arrays.pop(key)).reshape(shape)
        case {"list": items}:
            return [_decode_node(item, arrays, version) for item in items]
        case {"tuple": items}:
            return tuple(_decode_node(item, arrays, version) for item in items)
        case {"dict": pairs}:
            return {_decode_node(key, arrays, version): _decode_node(item, arrays, version) for key, item in pairs}
        case {"class": tag, "fields": nodes}:
            fields = {name: _decode_node(item, arrays, version) for name, item in nodes.items()}
            return migrate_object(tag, fields, _build_object) if version == 1 else _build_object(tag, fields)
    return node


def _build_object(tag: str, fields: dict[str, Any]) -> object:
    check_fields(CLASSES_BY_TAG[tag], fields)
    instance: object = object.__new__(CLASSES_BY_TAG[tag])
    vars(instance).update(fields)
    return instance

"""Model files: a serialised model in a NumPy archive, without pickle."""

import io
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from sklearn.utils.validation import check_is_fitted

# Importing these two modules registers their storable classes.
import omicsint._io.mudata.input_spec
import omicsint.ranking  # noqa: F401
from omicsint._errors import InputError, InputTypeError, Ref
from omicsint._io.serialization import deserialize_with_checksum, serialize_with_checksum
from omicsint._runtime.files import ARCHIVE_ERRORS, write_atomically
from omicsint._targets.classes import ClassTarget
from omicsint.models import MultimodalClassifier

TEXT_ENTRIES = ("structure", "digest")
DAMAGE_HINT = "Copy the file again, or save the model again."


def save_model(model: MultimodalClassifier, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file, by convention `*.omicsint`. If that fails, an existing file is unchanged.

    The file of a kernel model (`MKLClassifier`, `StackedSVM`, `DeepMKL`) or of `MOGONET` contains the training samples'
    measurements and covariates, which those methods compare new samples with. So does that of an `AutoClassifier` or a
    panel that uses one. Other files hold summary statistics and weights; docs/model-format.md lists them.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.fit(mdata, model="ridge")
    >>> oi.save_model(oi.get.model(mdata), "model.omicsint")
    """
    if not isinstance(model, MultimodalClassifier):
        hint = f"Pass the result of {Ref('get.model')}, or a fitted estimator."
        raise InputTypeError(f"`model` is a {type(model).__name__}.", hint, parameter="model", value=model)
    check_is_fitted(model)
    with write_atomically(path) as temporary_path, temporary_path.open("xb") as file:
        write_model(model, file)


def load_model(path: str | os.PathLike[str]) -> MultimodalClassifier:
    """Read a model that `save_model` wrote. Nothing in the file is run or imported.

    Raises
    ------
    InputError
        If the file is truncated, was changed, or has a newer format.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.acc()
    >>> oi.tl.fit(mdata, model="ridge")
    >>> oi.save_model(oi.get.model(mdata), "model.omicsint")
    >>> oi.tl.predict(mdata, oi.load_model("model.omicsint"))
    """
    with Path(path).expanduser().open("rb") as file:
        return read_model(file, repr(os.fspath(path)))


def write_model(model: MultimodalClassifier, file: BinaryIO) -> None:
    """Write the archive of a fitted model to a binary file object."""
    state = serialize_model(model)
    texts: dict[str, Any] = {key: np.frombuffer(state[key].encode(), dtype=np.uint8) for key in TEXT_ENTRIES}
    np.savez(file, format=state["format"], **texts, **state["arrays"])


def read_model(file: BinaryIO, name: str) -> MultimodalClassifier:
    """Read a model from a seekable binary file object, which errors call `name`."""
    try:
        state = _read_state(file)
    except ARCHIVE_ERRORS as error:
        problem = f"{name} is damaged, or is not a model file from {Ref('save_model')} ({error})."
        raise InputError(problem, DAMAGE_HINT, parameter="path") from error
    return deserialize_model(state, name, DAMAGE_HINT)


def serialize_model(model: MultimodalClassifier) -> dict[str, Any]:
    """Return the state that `uns` and model files hold."""
    return serialize_with_checksum(model, "model", ClassTarget.outcome)


def deserialize_model(state: Mapping[str, Any], name: str, hint: str) -> MultimodalClassifier:
    """Rebuild a model as `deserialize_with_checksum` does, and refuse a state that holds anything else."""
    model = deserialize_with_checksum(state, "model", name, hint)
    if not isinstance(model, MultimodalClassifier):
        raise InputError(f"{name} holds no model.", hint)
    return model


def _read_state(file: BinaryIO) -> dict[str, Any]:
    """Return the state in an archive, allocating no more memory than the file's size."""
    file_size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if "format.npy" not in archive.namelist():
            raise ValueError("it states no format")
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed, and could expand to any size")
        if sum(max(member.file_size, member.compress_size) for member in members) > file_size:
            raise ValueError("it claims to hold more than its size")
        arrays = {member.filename.removesuffix(".npy"): _parse_array(archive.read(member)) for member in members}
    texts = {key: arrays.pop(key).tobytes().decode() for key in TEXT_ENTRIES if key in arrays}
    return {"format": arrays.pop("format"), **texts, "arrays": arrays}


def _parse_array(content: bytes) -> np.ndarray:
    """Parse an npy file without copying. `np.load` would first allocate whatever size the header claims."""
    header = io.BytesIO(content)
    np.lib.format.read_magic(header)
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    return np.frombuffer(content, dtype, offset=header.tell()).reshape(shape)

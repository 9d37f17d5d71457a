"""A directory of task results, from which an interrupted run resumes, and the content hash that names them."""

import hashlib
import json
import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from omicsint._arrays import iter_chunks
from omicsint._errors import InputError, InputTypeError, Ref
from omicsint._parallel.task import Task, TaskResult, WarningRecord
from omicsint._runtime.files import ARCHIVE_ERRORS, write_atomically


class CheckpointStore:
    """One NumPy archive per task, named by a hash of the package version, `data`, the function and its argument."""

    def __init__(self, directory: str | os.PathLike[str], data: Any) -> None:
        if not isinstance(directory, str | os.PathLike) or not os.fspath(directory):
            hint = f"Give the path of a directory, or {Ref('None')}."
            raise InputTypeError.from_value("checkpoint", directory, hint)
        self._directory = Path(directory).expanduser().resolve()
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            if not os.access(self._directory, os.W_OK):
                raise PermissionError("it is read-only")
        except OSError as error:
            hint = "Name a writable directory."
            detail = f"which cannot be used ({error})"
            raise InputError.from_value("checkpoint", os.fspath(directory), hint, detail=detail) from error
        self._run_key = _compute_key(version("omicsint"), data)

    def load_results(self, tasks: Sequence[Task]) -> dict[int, TaskResult]:
        """Return the intact saved results by task index. Call it before the tasks run and modify their arguments."""
        self._keys = {task.index: _compute_key(self._run_key, task.function, task.argument) for task in tasks}
        results = {}
        for index, key in self._keys.items():
            path = self._directory / f"{key}.npz"
            with suppress(*ARCHIVE_ERRORS), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                if archive.zip is None or archive.zip.testzip():
                    continue
                saved_key, names, records = json.loads(archive["header"].item())
                if saved_key == key:
                    arrays = {name: archive[f"arr_{position}"] for position, name in enumerate(names)}
                    results[index] = TaskResult(index, arrays, [WarningRecord(*record) for record in records])
        return results

    def save_result(self, result: TaskResult) -> None:
        """Atomically write the result of a task from the last call of `load_results`."""
        key = self._keys[result.task_index]
        header = json.dumps([key, list(result.arrays), result.warning_records]).encode()
        with write_atomically(self._directory / f"{key}.npz", "checkpoint") as temporary_path:
            np.savez(temporary_path, *result.arrays.values(), header=header)


def _compute_key(*values: Any) -> str:
    try:
        return compute_fingerprint(values)
    except (pickle.PicklingError, TypeError, ValueError, RecursionError) as error:
        problem = f"{Ref('checkpoint')} needs a hash of the settings, and these cannot be hashed ({error})."
        hint = f"Use picklable values and plain functions in the model, or omit {Ref('checkpoint')}."
        raise InputError(problem, hint, parameter="checkpoint") from error


def compute_fingerprint(value: Any, enclosing_functions: tuple[FunctionType, ...] = ()) -> str:
    """Return a SHA-256 digest of the content of `value` that is equal in every process.

    `joblib.hash` ignores dict order and function bodies, and depends on object identity and on the cached attributes
    of sparse matrices. `enclosing_functions` are being hashed already, so a recursive reference uses only their names.
    """
    digest = hashlib.sha256()
    pickler = _ContentPickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.enclosing_functions = enclosing_functions
    pickler.fast = True  # Disables the memo, which depends on object identity.
    pickler.dump(value)
    return digest.hexdigest()


class _ContentPickler(pickle.Pickler):
    enclosing_functions: tuple[FunctionType, ...]

    def persistent_id(self, item: Any) -> str | None:
        """Return a substitute for an object whose pickle is not reproducible, and otherwise None."""
        if isinstance(item, str):
            return None
        if isinstance(item, type) or (isinstance(item, FunctionType) and item in self.enclosing_functions):
            return f"{item.__module__}.{item.__qualname__}"
        if type(item) in (np.ndarray, np.memmap) and not item.dtype.hasobject:
            return _hash_array(item)
        if isinstance(item, FunctionType):
            closure = [cell.cell_contents for cell in item.__closure__ or ()]
            definition = [item.__module__, item.__qualname__, item.__code__, item.__defaults__, item.__kwdefaults__]
            return compute_fingerprint([*definition, closure], (*self.enclosing_functions, item))
        if isinstance(item, CodeType):
            return compute_fingerprint([item.co_code, item.co_consts, item.co_names])
        if isinstance(item, set | frozenset):
            members = sorted(compute_fingerprint(member, self.enclosing_functions) for member in item)
            return compute_fingerprint(["set", *members])
        if sparse.issparse(item):
            matrix = item.tocsr()
            return compute_fingerprint([matrix.shape, matrix.data, matrix.indices, matrix.indptr])
        return None


def _hash_array(array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{array.dtype.descr} {array.shape} {np.isfortran(array)}".encode())
    rows = np.atleast_1d(array.T if np.isfortran(array) else array)
    for chunk in iter_chunks(len(rows), rows[:1].size):
        digest.update(rows[chunk].tobytes())
    return digest.hexdigest()

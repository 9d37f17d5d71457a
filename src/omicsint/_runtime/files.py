"""Atomic file writes, in which a failure leaves the previous file intact."""

import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omicsint._errors import InputError, InputNotFoundError

ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError)
"""What reading a corrupt NumPy archive can raise. zipfile raises a RuntimeError if the encryption bit is flipped."""


class InputIsADirectoryError(InputError, IsADirectoryError):
    """An argument names a directory where a file is expected."""


@contextmanager
def write_atomically(path: str | os.PathLike[str], parameter: str = "path") -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted otherwise.

    It has the directory of `path`, and its suffix, from which many writers infer the format. Errors name `parameter`.
    """
    path = os.fspath(path)
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise InputNotFoundError.from_value(parameter, path, "Create it.", detail="whose directory does not exist")
    if target.is_dir():
        raise InputIsADirectoryError.from_value(parameter, path, "Name a file.", detail="which is a directory")
    if target.exists() and not target.is_file():
        raise InputError.from_value(parameter, path, "Name a file.", detail="which is a device or a pipe")
    temporary_path = target.with_name(f".{secrets.token_hex(8)}.tmp{Path(path).suffix}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            temporary_path.chmod(target.stat().st_mode)
        temporary_path.replace(target)
    except OSError as error:
        if str(error.filename) == str(temporary_path):
            error.filename = path
        raise
    finally:
        temporary_path.unlink(missing_ok=True)

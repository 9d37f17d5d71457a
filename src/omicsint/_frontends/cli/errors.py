"""Exit codes, and the command line's text for errors, warnings and stored messages."""

import errno
import os
import shlex
from enum import IntEnum
from typing import Any

from omicsint._errors import UserMessage, format_python_ref

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PATH_ERRNOS = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EROFS, errno.ENAMETOOLONG)
REF_TEXTS = {
    **{name: f"--{name}" for name in ("label", "groups", "covariates", "positive", "batch", "mods", "layer")},
    **{name: f"--{name}" for name in ("methods", "metric", "checkpoint", "samples", "coverage")},
    **{f"n_{name}": f"--{name}" for name in ("repeats", "bootstraps", "permutations", "jobs")},
    "cv": "--folds",
    "random_state": "--seed",
    "mask_obs": "--exclude",
    "gene_sets": "--gene-sets",
    "match_samples": "--match-samples",
    "options": "--read",
    "pp.clr": "--clr",
    "pp.log": "--log",
    "mdata.obs": "the sample table",
}


class ExitCode(IntEnum):
    """The exit codes that docs/command-line.md lists."""

    OK = 0
    BUG = 1
    INPUT_ERROR = 2
    AUDIT_ERROR = 3
    PARTIAL_RESULTS = 4
    RESOURCE_ERROR = 5


def format_cli_ref(name: str, *value: Any) -> str:
    """Return the text of a `Ref` on the command line: a flag with its value, or else Python's text."""
    match name, *value:
        case "replay", False:
            return "--no-replay"
        case "groups", False:
            return "--no-groups"
        case "options.item", keys:
            return "--read " + ":".join(map(str, keys))
        case "options", dict(options):
            return " ".join(
                "--read " + shlex.quote(f"{file_key}:{setting}={item}")
                for file_key, settings in options.items()
                for setting, items in settings.items()
                for item in ((items or [""]) if isinstance(items, list) else [items])
            )
    if name not in REF_TEXTS or None in value:
        return format_python_ref(name, *value)
    items = value[0] if value and isinstance(value[0], list) else value
    return " ".join([REF_TEXTS[name], *map(repr, items)])


def classify_error(error: Exception) -> tuple[ExitCode, str]:
    """Return the exit code and the message. Only a `UserMessage` or an error of the system is not a bug."""
    cause: BaseException | None = error
    while cause is not None:  # After a failed write, HDF5 raises further errors as it closes the file.
        if isinstance(cause, OSError) and cause.errno in DISK_FULL_ERRNOS:
            detail = cause.strerror if cause.filename else os.strerror(cause.errno)
            message = f"There is too little disk space ({detail}). Free some, or choose another --out."
            return ExitCode.RESOURCE_ERROR, message
        if isinstance(cause, MemoryError) and isinstance(cause, UserMessage):
            return ExitCode.RESOURCE_ERROR, cause.format_message(format_cli_ref)
        # torch's and joblib's classes are matched by name, so that neither is imported.
        if isinstance(cause, MemoryError) or type(cause).__name__ in ("OutOfMemoryError", "TerminatedWorkerError"):
            message = "Memory ran out, or a worker process was killed. Lower --jobs, or use fewer --mods."
            return ExitCode.RESOURCE_ERROR, message
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, UserMessage):
        exit_code = ExitCode.RESOURCE_ERROR if isinstance(error, ImportError) else ExitCode.INPUT_ERROR
        return exit_code, error.format_message(format_cli_ref)
    if isinstance(error, OSError) and error.errno:
        exit_code = ExitCode.INPUT_ERROR if error.errno in PATH_ERRNOS else ExitCode.RESOURCE_ERROR
        prefix = "" if error.filename is None else f"{str(error.filename)!r}: "
        return exit_code, f"{prefix}{error.strerror}."
    return ExitCode.BUG, "This is a bug in omicsint. Please report it, with the command and the lines above."

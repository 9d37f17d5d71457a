"""Writing results: CSV files for spreadsheet programs, and an output directory that holds one whole run or none."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from errno import ENOSPC
from pathlib import Path
from typing import Any

import pandas as pd

from omicsint._errors import InputError, format_names

MANIFEST = "run.json"
"""Lists the files of a run, which are the only ones that --overwrite replaces."""
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Excel needs the byte order mark to read UTF-8."""
    text_columns = {name: column.astype(object) for name, column in table.items() if column.dtype.kind == "O"}
    table = table.assign(**{name: column.map(_escape_field) for name, column in text_columns.items()})
    table.rename(columns=_escape_field).to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _escape_field(value: Any) -> Any:
    """Join a list, and prefix an apostrophe to text that a spreadsheet program would evaluate as a formula."""
    if isinstance(value, list):
        value = " | ".join(map(str, value))
    is_formula = isinstance(value, str) and _FORMULA_START.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def check_writable(directory: Path, flag: str, flag_value: Path) -> Path:
    """Require a directory that can be written to or created, and return it or its nearest existing ancestor."""
    ancestor = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    prefix = f"{flag} is {str(flag_value)!r}"
    if not ancestor.is_dir():
        raise InputError(f"{prefix}, but {str(ancestor)!r} is not a directory.", "Choose another path.")
    try:
        tempfile.TemporaryFile(dir=ancestor).close()
    except PermissionError:
        raise InputError(f"{prefix}, where you lack write permission.", "Choose another path.") from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(flag_value)) from None
    return ancestor


def check_not_input(path: Path, input_paths: Sequence[Path]) -> None:
    """Refuse to replace a file that the command reads, also through a link."""
    if path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise InputError(f"{str(path)!r} is an input, and would be replaced.", "Choose another --out.")


@dataclass
class OutputDirectory:
    """The directory of --out. This run writes `planned_names`, and any run writes a subset of `result_names`."""

    path: Path
    planned_names: Collection[str]
    result_names: Collection[str]
    input_paths: Sequence[Path]
    overwrite: bool

    def check_available(self, n_bytes: int = 0) -> list[str]:
        """Require that `n_bytes` of results can be written, and return the previous run's files, `MANIFEST` last."""
        ancestor = check_writable(self.path, "--out", self.path)
        previous_names = self._read_manifest()
        existing_names = [name for name in (*self.planned_names, MANIFEST) if os.path.lexists(self.path / name)]
        for name in (*existing_names, *previous_names):
            check_not_input(self.path / name, self.input_paths)
        unlisted_names = [name for name in existing_names if name not in previous_names]
        prefix = f"--out {str(self.path)!r}"
        if unlisted_names:
            problem = f"{prefix} has {format_names(unlisted_names)}, which no run is known to have written."
            raise InputError(problem, "--overwrite does not replace such files. Move them, or choose another --out.")
        if previous_names and not self.overwrite:
            raise InputError(f"{prefix} holds earlier results.", "Choose another directory, or add --overwrite.")
        free_bytes = shutil.disk_usage(ancestor).free
        if free_bytes < n_bytes:
            detail = f"{free_bytes / 1e6:,.0f} MB are free, and the data take {n_bytes / 1e6:,.0f}"
            raise OSError(ENOSPC, detail, str(ancestor))
        return previous_names

    def _read_manifest(self) -> list[str]:
        with suppress(FileNotFoundError, IsADirectoryError, ValueError, KeyError, TypeError):
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            if manifest["program"] == "omicsint":
                names = [name for name in self.result_names if name in manifest["files"]]
                return [*(name for name in names if (self.path / name).is_file()), MANIFEST]
        return []

    @contextmanager
    def stage_files(self, metadata: Mapping[str, object], ignore_signals: Callable[[], None]) -> Iterator[Path]:
        """Yield a staging directory, whose files replace those of the previous run if the block succeeds."""
        new_directories = [path for path in (self.path, *self.path.parents) if not path.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".omicsint-", dir=self.path) as directory_name:
                staging = Path(directory_name)
                yield staging
                names = sorted(path.name for path in staging.iterdir())
                manifest = {"program": "omicsint", **metadata, "files": names}
                (staging / MANIFEST).write_text(json.dumps(manifest, indent=2, default=str) + "\n", encoding="utf-8")
                for path in staging.iterdir():
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
                ignore_signals()
                self._replace_files(staging, [MANIFEST, *names])
        except BaseException:
            for path in new_directories:
                with suppress(OSError):
                    path.rmdir()
            raise

    def _replace_files(self, staging: Path, names: list[str]) -> None:
        """Move all previous files out before any new one is moved in, so that even SIGKILL cannot mix two runs."""
        previous_names = self.check_available()  # Another run may have finished since the first check.
        for name in set(previous_names) & set(names):
            shutil.copymode(self.path / name, staging / name)
        moves = [(self.path / name, staging / f"previous-{name}") for name in previous_names]
        with ExitStack() as rollback:  # A move can fail: Windows locks a table that is open in Excel.
            for source, target in moves + [(staging / name, self.path / name) for name in names]:
                source.replace(target)
                rollback.callback(target.replace, source)
            rollback.pop_all()

"""Checking the input files, reading them into a MuData, and matching the text of flags to its values."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

import omicsint as oi
from omicsint._data.categories import match_categories
from omicsint._errors import InputError, InputNotFoundError, format_names
from omicsint._io.mudata.columns import read_column
from omicsint._io.tables.cohort import join_tables
from omicsint._io.tables.names import find_duplicates


def check_input_paths(options: Namespace) -> list[Path]:
    """Require flags that name one cohort, and return the paths of its files."""
    if options.h5mu is not None:
        name = repr(str(options.h5mu))
        if options.h5mu.suffix.lower() in (".csv", ".tsv", ".txt", ".gz", ".xlsx"):
            raise InputError(f"{name} is no .h5mu file.", "Give each table as --modality NAME=FILE.")
        flags = [f"--{key}" for key in ("modality", "samples", "read", "match_samples") if getattr(options, key)]
        if flags:
            hint = f"Leave out that, or {' and '.join(flags).replace('_', '-')}."
            raise InputError(f"{name} is taken as the whole cohort.", hint)
        return [check_readable(options.h5mu, "The cohort")]
    if not options.modality:
        raise InputError("No data are given.", "Give an .h5mu file first, or --modality NAME=FILE for each table.")
    duplicates = find_duplicates([mod for mod, _ in options.modality])
    if duplicates:
        raise InputError(f"--modality names {format_names(duplicates)} more than once.", "Give each a unique name.")
    paths = [check_readable(Path(path).expanduser(), f"--modality {mod}") for mod, path in options.modality]
    return paths + ([check_readable(options.samples, "--samples")] if options.samples else [])


def check_readable(path: Path, flag: str) -> Path:
    """Require a file that can be opened, and return its path."""
    if not path.is_file():
        raise InputNotFoundError(f"{flag} is {str(path)!r}, and there is no such file.", "Check the path.")
    with path.open("rb"):
        return path


def read_cohort(options: Namespace, features: Mapping[str, Any]) -> MuData:
    """Read the .h5mu file or the tables. A model's `features`, by modality, determine each table's orientation."""
    if options.h5mu is not None:
        return oi.read_h5mu(options.h5mu)
    arguments = options.samples, options.label, options.groups, options.match_samples, _parse_read_flags(options)
    return join_tables(dict(options.modality), *arguments, features=features)


def _parse_read_flags(options: Namespace) -> dict[str, dict[str, Any]]:
    """Convert --read to the `options` of `read_tables`, which validates the settings."""
    file_keys = [*dict(options.modality), *(["samples"] if options.samples else [])]
    settings_by_file: dict[str, dict[str, Any]] = {}
    for name, text in options.read:
        file_key, _, setting = name.partition(":")
        if file_key not in file_keys or not setting:
            hint = f"Give NAME:SETTING=VALUE, where NAME is one of {format_names(file_keys, 20)}."
            raise InputError(f"--read has {name!r}.", hint, parameter="options")
        settings = settings_by_file.setdefault(file_key, {})
        if setting in ("skip_columns", "missing"):
            settings.setdefault(setting, []).append(text)
        elif setting == "header_line" and text.isdecimal():
            settings[setting] = int(text)
        else:
            settings[setting] = "\t" if setting == "sep" and text in ("tab", "\\t") else text
    return settings_by_file


def make_sample_mask(mdata: MuData, exclusions: list[tuple[str, str]]) -> np.ndarray | None:
    """Return the `mask_obs` that is False for the samples that match a (column, value) pair of --exclude."""
    masks = [_match_values(read_column(mdata, column, "mask_obs"), text, "--exclude") for column, text in exclusions]
    return ~np.any(masks, axis=0) if masks else None


def parse_positive_class(mdata: MuData, label: str, text: str | None) -> Any:
    """Return the class that --positive names, which in an .h5mu file may be a number or a boolean."""
    labels = read_column(mdata, label, "label")
    return None if text is None else labels[_match_values(labels, text, "--positive")].tolist()[0]


def _match_values(column: pd.Series, text: str, flag: str) -> np.ndarray:
    values = column.dropna().unique().tolist()
    (index,) = match_categories([text], values)
    if index < 0:
        raise InputError(f"{flag} names {text!r}, but the column {column.name!r} holds {format_names(values, 10)}.")
    return column.isin([values[index]]).to_numpy(dtype=bool)

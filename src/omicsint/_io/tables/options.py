"""The files that `read_tables` is given, each with its validated options."""

import codecs
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from omicsint._errors import InputError, InputTypeError, Ref, format_literal, format_names

DEFAULT_MISSING_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null")
FilePath = str | PathLike[str]


@dataclass(frozen=True)
class TableOptions:
    """The settings of one file, which `read_tables` documents. A setting that is None is inferred from the file."""

    samples_in: str | None = None
    header_line: int | None = None
    name_column: str | None = None
    skip_columns: Collection[str] = ()
    sheet: str | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Collection[str] = DEFAULT_MISSING_MARKERS
    repeated_features: str | None = None
    match_labels: str | None = None


@dataclass(frozen=True)
class TableFile:
    """A file from the argument `parameter` of `read_tables`, whose settings have the key `key` in `options`."""

    parameter: str
    key: str
    path: Path
    options: TableOptions

    def __str__(self) -> str:
        return ("the sample table" if self.parameter == "samples" else f"modality {self.key!r}") + f" ({self.path})"

    @property
    def missing_markers(self) -> frozenset[str]:
        """The fields that denote a missing value."""
        return frozenset(["", *self.options.missing])

    def make_error(self, problem: str, hint: str = "", line: int | None = None) -> InputError:
        """Return an error about the file's content, prefixed with its location."""
        return InputError(f"{self}: {problem}" if line is None else f"{self}, line {line}: {problem}", hint)

    def format_option(self, **settings: object) -> str:
        """Return a template of the `options` argument that applies `settings` to this file."""
        return str(Ref("options", {self.key: settings}))

    def format_missing_option(self, marker: str) -> str:
        """Return a template of the `options` argument that adds `marker` to the missing-value markers."""
        markers = ["NA"] if self.options.missing is DEFAULT_MISSING_MARKERS else self.options.missing
        return self.format_option(missing=[*markers, marker])


def parse_files(
    modalities: Mapping[str, FilePath], samples: FilePath | None, options: Mapping[str, Mapping[str, Any]]
) -> tuple[list[TableFile], TableFile | None]:
    """Validate these arguments of `read_tables`, and return the modalities' files and the sample table's."""
    _check_type("modalities", "`modalities`", modalities, Mapping, "a mapping, such as {'rna': 'rna.csv'}")
    if not modalities:
        hint = "Give at least one file, such as {'rna': 'rna.csv'}."
        raise InputError("`modalities` is empty.", hint, parameter="modalities", value=modalities)
    for name, path in modalities.items():
        if not isinstance(name, str) or not name.strip(". ") or set(name) & set(":/\\"):
            hint = "Name each modality with text without ':' or slashes."
            raise InputError(f"The modality name {name!r} is invalid.", hint, parameter="modalities", value=modalities)
        _check_type("modalities", f"`modalities[{name!r}]`", path, str | PathLike, "the path of a file")
    _check_type("samples", Ref("samples"), samples, str | PathLike | None, "the path of a file")
    keys = [*modalities] if samples is None else [*modalities, "samples"]
    example = Ref("options", {keys[0]: {"decimal": ","}})
    _check_type("options", Ref("options"), options, Mapping, f"a mapping, such as {example}")
    unknown = [key for key in options if key not in keys]
    if unknown:
        problem = f"{Ref('options')} has the keys {format_names(unknown)}, but the files are {format_names(keys, 20)}."
        raise InputError(problem, f"Give settings by file, as in {example}.", parameter="options", value=options)
    files = [_parse_file("modalities", name, path, options.get(name, {})) for name, path in modalities.items()]
    return files, None if samples is None else _parse_file("samples", "samples", samples, options.get("samples", {}))


def _check_type(parameter: str, subject: str | Ref, value: object, expected_type: Any, expected: str) -> None:
    if not isinstance(value, expected_type):
        problem = f"{subject} is a {type(value).__name__}."
        raise InputTypeError(problem, f"Give {expected}.", parameter=parameter, value=value)


def _is_encoding(name: Any) -> bool:
    try:
        codecs.lookup(name)
    except (LookupError, TypeError):
        return False
    return True


def _is_string_collection(value: Any) -> bool:
    return isinstance(value, Collection) and all(isinstance(item, str) for item in value)


_CONSTRAINTS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "samples_in": (lambda value: value in ("rows", "columns"), "one of 'rows', 'columns'"),
    "header_line": (lambda value: type(value) is int and value > 0, "a line number, from 1"),
    "name_column": (lambda value: isinstance(value, str), "a heading, as a string"),
    "skip_columns": (_is_string_collection, "a list of strings"),
    "sheet": (lambda value: isinstance(value, str), "a sheet name, as a string"),
    "sep": (lambda value: isinstance(value, str) and len(value) == 1 and value not in '"\r\n', "one character"),
    "decimal": (lambda value: value in (".", ","), "one of '.', ','"),
    "encoding": (_is_encoding, "the name of an encoding, such as 'cp1250'"),
    "missing": (_is_string_collection, "a list of strings"),
    "repeated_features": (lambda value: value in ("mean", "sum", "number"), "one of 'mean', 'sum', 'number'"),
    "match_labels": (lambda value: value in ("exact", "loose"), "one of 'exact', 'loose'"),
}


def _parse_file(parameter: str, key: str, path: FilePath, settings: Any) -> TableFile:
    subject = Ref("options.item", [key])
    _check_type("options", subject, settings, Mapping, "a mapping, such as {'sep': ';'}")
    unknown = [name for name in settings if name not in _CONSTRAINTS]
    if unknown:
        problem = f"{subject} has {format_names(unknown)}, but the settings are {format_names(_CONSTRAINTS, 20)}."
        raise InputError(problem, parameter="options", value=settings)
    settings = {name: value for name, value in settings.items() if value is not None}
    for name, value in settings.items():
        is_valid, expected = _CONSTRAINTS[name]
        if not is_valid(value):
            problem = f"{Ref('options.item', [key, name])} is {format_literal(value)}."
            raise InputError(problem, f"Give {expected}.", parameter="options", value=value)
        if name in ("skip_columns", "missing") and isinstance(value, str):
            settings[name] = [value]
    return TableFile(parameter, key, Path(path).expanduser(), TableOptions(**settings))

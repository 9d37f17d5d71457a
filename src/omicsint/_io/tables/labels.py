"""Telling a sample table's missing labels from its classes."""

import re

from omicsint._errors import format_names, warn
from omicsint._io.tables.options import DEFAULT_MISSING_MARKERS, TableFile
from omicsint._targets.class_names import AMBIGUOUS_PLACEHOLDERS, find_placeholders, warn_of_placeholders

_REGION_PATTERN = re.compile(r"EUR?|AS|AFR?|SA|OC|EMEA|APAC|LATAM|(?i:europe|asia|africa|oceania|south america)")


def keeps_placeholders(file: TableFile) -> bool:
    """Return whether the option `missing` is empty, which makes every label that is not blank a class."""
    return not any(file.options.missing)


def find_missing_labels(fields: list[str], column: str, file: TableFile) -> list[str]:
    """Return the distinct `fields` of the label, other than blanks, that stand for a missing one."""
    if keeps_placeholders(file):
        return []
    names = [name for name in dict.fromkeys(fields) if name]
    placeholders = find_placeholders(names)
    markers = [name for name in names if name in file.missing_markers]
    doubtful = [name for name in markers if name.lower() in AMBIGUOUS_PLACEHOLDERS and name not in placeholders]
    keep_option = file.format_option(missing=[])
    if doubtful and file.options.missing is DEFAULT_MISSING_MARKERS:
        if "NA" in doubtful and any(map(_REGION_PATTERN.fullmatch, names)):
            raise file.make_error(
                f"the label {column!r} has 'NA' beside the names of regions, so it may mean North America.",
                f"If it is a class, pass {keep_option}; if it is missing, pass {file.format_option(missing=['NA'])}.",
            )
        if "" in fields or "null" in doubtful:  # R writes NA, and a database NULL, for every missing value.
            problem = f"the label {column!r} has {format_names(doubtful)}, which is read as missing"
            warn(f"{file}: {problem}. If it is a class, pass {keep_option}.")
    unlisted = [name for name in placeholders if name not in markers]
    warn_of_placeholders(unlisted, f"If it is a class, rename it in {file}, or pass {keep_option}.")
    return markers + unlisted

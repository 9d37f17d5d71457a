"""Sample names: inferring their axis in each table, validating them, and matching them between the tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import filterfalse

from omicsint._audit.samples import get_name_stems
from omicsint._errors import InputError, Ref, format_names, warn
from omicsint._io.tables.fields import FEATURE_HEADING, NAME_HEADING, SAMPLE_HEADING, SUBJECT_HEADING, is_number
from omicsint._io.tables.layout import Layout

_FLOAT_NOTATION = re.compile(r"\d+(\.\d+)?[eE]\+?\d{1,2}|\d+\.0+")
_FEATURE_NAME = re.compile(
    r"ENS[A-Z]*[GTP]\d{11}|cg\d{8}|rs\d+$|[NX][MPR]_\d+|ILMN_\d|HMDB\d|[OPQ]\d[A-Z\d]{3}\d$|\w+_at$|"
    r"(?i:([a-z]{3}[.-])?(mir|let)[.-]\d|(otu|asv|gene|protein|metabolite|feature|probe)[ _.-]?\d)"
)
_SAMPLE_NAME = re.compile(r"TCGA[._-]|GTEX[._-]|(GSM|[SED]RR)\d|[Ss][ _.-]?\d+$|(?i:sample|patient|subject|donor)")
# Genes that most expression tables and panels contain, and that are not used as sample names.
_GENES = frozenset(["A1BG", "A2M", "ACTB", "AKT1", "ALB", "BRCA1", "EGFR", "ERBB2", "GAPDH", "IL6", "TNF", "TP53"])


def get_name_key(name: str) -> Hashable:
    """Return a key that R's and spreadsheets' changes to a name preserve: TCGA.A1 is TCGA-A1, and 1E5 is 100000."""
    if _FLOAT_NOTATION.fullmatch(name):
        name = format(Decimal(name).normalize(), "f")
    return (get_name_stems(name) or [(name,)])[-1]


def find_duplicates(names: Sequence[str]) -> list[str]:
    """Return the names that occur more than once."""
    return [name for name, count in Counter(names).items() if count > 1]


def infer_sample_axes(
    layouts: Sequence[Layout], expected_headings: Sequence[str], features: Mapping[str, Collection[str]]
) -> list[str]:
    """Return the sample axis of each table. The sample table, if any, is last, and has `expected_headings`.

    A table's sample axis is the one that shares names with another table's samples. The first axes come from the
    option `samples_in`, a modality's known `features` or the sample table, and otherwise from patterns in the names.
    """
    axes = [
        layout.file.options.samples_in
        or (
            _infer_sample_table_axis(layout, layouts[:-1], expected_headings)
            if layout.file.parameter == "samples"
            else _infer_axis_from_features(layout, features.get(layout.file.key, ()))
        )
        for layout in layouts
    ]
    while None in axes:
        index, axis = _infer_next_axis(layouts, axes)
        axes[index] = axis
    return [str(axis) for axis in axes]


def _infer_next_axis(layouts: Sequence[Layout], axes: list[str | None]) -> tuple[int, str]:
    """Return the index and the sample axis of one table whose entry in `axes` is None."""
    samples = [name for layout, axis in zip(layouts, axes, strict=True) if axis for name in layout.get_names(axis)]
    pending = [index for index, axis in enumerate(axes) if axis is None]
    for infer_axis in (lambda layout: _infer_axis_from_samples(layout, samples)), _infer_axis_from_patterns:
        for index in pending:
            axis = infer_axis(layouts[index])
            if axis:
                return index, axis
    # A table that shares no name with the known samples is rejected later, with either axis.
    return pending[0], "rows" if samples else _get_default_axis(layouts)


def _find_matching_axes(layout: Layout, names: Iterable[str], key: Callable[[str], Hashable] = str) -> list[str]:
    """Return the axes that have any of `names`, compared by `key`."""
    keys = set(map(key, names))
    return [axis for axis in ("rows", "columns") if keys and not keys.isdisjoint(map(key, layout.get_names(axis)))]


def _infer_sample_table_axis(layout: Layout, modalities: Sequence[Layout], expected_headings: Sequence[str]) -> str:
    if expected_headings:
        expected = set(expected_headings)
        return "columns" if expected <= set(layout.row_names) and expected.isdisjoint(layout.column_names) else "rows"
    names = [name for modality in modalities for name in modality.row_names + modality.column_names]
    return "columns" if _find_matching_axes(layout, names) == ["columns"] else "rows"


def _infer_axis_from_features(layout: Layout, features: Collection[str]) -> str | None:
    axes = _find_matching_axes(layout, features)
    return {"rows": "columns", "columns": "rows"}[axes[0]] if len(axes) == 1 else None


def _infer_axis_from_samples(layout: Layout, samples: list[str]) -> str | None:
    axes = _find_matching_axes(layout, samples) or _find_matching_axes(layout, samples, get_name_key)
    has_feature_heading = FEATURE_HEADING.fullmatch(layout.name_heading)
    if len(axes) == 2 and (has_feature_heading or SUBJECT_HEADING.fullmatch(layout.name_heading)):
        return "columns" if has_feature_heading else "rows"
    if len(axes) == 2:
        raise _make_axis_error(layout, "both its rows and its columns have the names of other tables' samples")
    if axes == ["rows"] and has_feature_heading:
        raise _make_axis_error(layout, f"its rows have sample names, but their heading is {layout.name_heading!r}")
    return axes[0] if axes else None


def _infer_axis_from_patterns(layout: Layout) -> str | None:
    if FEATURE_HEADING.fullmatch(layout.name_heading):
        return "columns"
    if SAMPLE_HEADING.fullmatch(layout.row_names[0]):
        return "rows"
    # The names take precedence over a heading such as "sample", which some programs write above the features.
    score_difference = _score_names(layout.row_names) - _score_names(layout.column_names)
    if score_difference:
        return "rows" if score_difference > 0 else "columns"
    return "rows" if SUBJECT_HEADING.fullmatch(layout.name_heading) else None


def _score_names(names: list[str]) -> int:
    """Return 1 if `names` match the patterns of sample names, -1 if they match those of features, and otherwise 0."""
    head = names[:100]
    if 2 * sum(map(bool, map(_FEATURE_NAME.match, head))) > len(head) or not _GENES.isdisjoint(map(str.upper, names)):
        return -1
    return int(2 * sum(map(bool, map(_SAMPLE_NAME.match, head))) > len(head))


def _get_default_axis(layouts: Sequence[Layout]) -> str:
    """Return "rows" for the first table, unless its shape or the other tables contradict that."""
    layout, *other_layouts = layouts
    if other_layouts:
        if any(not set(layout.row_names).isdisjoint(other.row_names) for other in other_layouts):
            return "rows"
        raise _make_axis_error(layout, "there is no sample table, and its rows are not the other tables' rows")
    has_more_rows = len(layout.row_names) > len(layout.column_names)
    has_name_heading = layout.name_heading and NAME_HEADING.fullmatch(layout.name_heading)
    reason = "there is no other table to compare it with"
    if has_more_rows and not has_name_heading:
        raise _make_axis_error(layout, f"{reason}, and it has more rows than columns")
    if has_more_rows or not has_name_heading:
        warn(_make_axis_error(layout, f"{reason}, so its rows are taken for samples").template)
    return "rows"


def _make_axis_error(layout: Layout, reason: str) -> InputError:
    choices = " or ".join(layout.file.format_option(samples_in=axis) for axis in ("rows", "columns"))
    names = f"rows are {format_names(layout.row_names, 3)}, and its columns are {format_names(layout.column_names, 3)}"
    return InputError(f"{layout.file} may be transposed: {reason}. Its {names}.", f"Pass {choices}.")


def check_sample_names(layout: Layout, axis: str, names: list[str]) -> None:
    """Require that `names`, from `axis` of the table, are valid sample names."""
    file = layout.file
    duplicates = find_duplicates(names)
    duplicate_hint = f"Give each sample its own name, and link a subject's samples with {Ref('groups')}."
    if axis == "columns":
        if duplicates:
            problem = f"duplicate sample names {format_names(duplicates)}."
            raise file.make_error(problem, f"Use one header row. {duplicate_hint}", layout.header_line)
        return
    heading = next(filter(SAMPLE_HEADING.fullmatch, layout.column_names), "its heading")
    column_hint = f"If the names are in another column, pass {file.format_option(name_column=heading)}."
    if duplicates:
        lines = [line for line, name in zip(layout.row_lines, names, strict=True) if name == duplicates[0]]
        problem = f"duplicate sample name {duplicates[0]!r}, also on line {lines[0]}."
        raise file.make_error(problem, f"{duplicate_hint} {column_hint}", lines[1])
    for line, name in zip(layout.row_lines[:20], names, strict=False):
        if SAMPLE_HEADING.fullmatch(name) and not file.options.header_line:
            problem = f"this row starts with {name!r} like a header, but so does line {layout.header_line}."
            raise file.make_error(problem, f"Specify the header, as in {file.format_option(header_line=line)}.", line)
    if file.options.name_column or (layout.name_heading and NAME_HEADING.fullmatch(layout.name_heading)):
        return
    if all(is_number(name.replace(",", ".")) for name in names) and re.search("[.,]", "".join(names)):
        problem = f"the first column, {layout.name_heading!r}, looks like measurements: {format_names(names)}."
        hint = f"Put the sample names first or, if these are names, call the column 'sample'. {column_hint}"
        raise file.make_error(problem, hint)


def collect_other_samples(layouts: list[Layout], axes: list[str]) -> list[set[str]]:
    """Return for each table the samples of all the others. None may start the header above samples in rows."""
    samples = [set(layout.get_names(axis)) for layout, axis in zip(layouts, axes, strict=True)]
    other_samples = [set().union(*samples[:i], *samples[i + 1 :]) for i in range(len(samples))]
    for layout, axis, names in zip(layouts, axes, other_samples, strict=True):
        file = layout.file
        heading = layout.name_heading
        if axis == "rows" and heading in names and heading not in layout.row_names and not file.options.header_line:
            problem = f"there seems to be no header, since {heading!r} is a sample in another table."
            hint = f"Add a header row or, if there is one, give its line, as in {file.format_option(header_line=1)}."
            raise file.make_error(problem, hint, layout.header_line)
    return other_samples


def match_sample_names(names_by_table: dict[str, list[str]], match_samples: str | None) -> dict[str, str]:
    """Find samples that the tables spell differently, and map each later spelling to that of the first table.

    The keys of `names_by_table` describe the tables. Names that occur in one table, such as 007 and 7, are distinct.
    """
    if match_samples == "exact" or len(names_by_table) == 1:
        return {}
    common_names = set.intersection(*map(set, names_by_table.values()))
    tables_by_name = defaultdict(list)
    for table, names in names_by_table.items():
        for name in filterfalse(common_names.__contains__, names):
            tables_by_name[name].append(table)
    names_by_key = defaultdict(list)
    for name in tables_by_name:
        names_by_key[get_name_key(name)].append(name)
    renames = {
        name: names[0]
        for names in names_by_key.values()
        if len(names) > 1 and not find_duplicates([table for name in names for table in tables_by_name[name]])
        for name in names[1:]
    }
    if renames and match_samples is None:
        name, first = next(iter(renames.items()))
        raise InputError(
            f"Sample names differ only in case, punctuation or number format: {first!r} in {tables_by_name[first][0]} "
            f"against {name!r} in {tables_by_name[name][0]}, {len(renames)} in all.",
            "R and spreadsheets alter names in this way. If they are the same samples, correct the names or pass "
            f"{Ref('match_samples', 'loose')}; if they are not, pass {Ref('match_samples', 'exact')}.",
        )
    return renames

"""Reading several tables and joining them by sample name."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._errors import InputError, Ref, format_names, warn
from omicsint._io.mudata.assemble import assemble_mudata
from omicsint._io.mudata.columns import DESIGN_KEY, GroupsArgument
from omicsint._io.tables.labels import keeps_placeholders
from omicsint._io.tables.modality import make_modality, read_measurements
from omicsint._io.tables.names import collect_other_samples, infer_sample_axes, match_sample_names
from omicsint._io.tables.options import FilePath, TableFile, parse_files
from omicsint._io.tables.samples import make_obs, read_sample_table
from omicsint._validation import check_choice


def read_tables(
    modalities: Mapping[str, FilePath],
    *,
    samples: FilePath | None = None,
    label: str | None = None,
    groups: GroupsArgument = None,
    match_samples: Literal["exact", "loose"] | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
) -> MuData:
    """Read one table for each modality, and a sample table, into a MuData.

    Each file is an `.xlsx`, or delimited text (`.csv`, `.tsv`, `.txt`), gzipped or not. It has one header row, and
    names in its first column. The encoding, the separator, the decimal mark, any title above the header, and whether
    samples are in rows or in columns are inferred from the files. If a file is ambiguous, the error names the option
    that resolves it. Samples are joined by name, and any sample may lack any modality.

    Parameters
    ----------
    modalities
        The file of each modality, by a name without `:` or `/`. Its values are numbers or missing.
    samples
        A file of labels and other annotations. Measured samples that it lacks are kept, unlabelled.
    label
        The column of `samples` that tools predict by default.
    groups
        The column of `samples` that names each sample's subject. Tools keep a subject's samples together.
        By default they look for such a column and for replicates. False declares all samples independent.
    match_samples
        For a name that the files spell differently, as in `TCGA-A1` and `TCGA.A1`, or `007` and `7`: "loose" joins them
        under the sample table's spelling, else the first modality's, "exact" keeps them apart, and None is an error.
    options
        Settings for single files, by the modality's name or "samples", such as `{"rna": {"decimal": ","}}`:

        `samples_in`
            "rows" or "columns".
        `header_line`
            The line number of the header, from 1.
        `name_column`, `skip_columns`
            The heading of the column that names the rows, and the headings of columns to skip.
        `sheet`, `sep`, `encoding`
            The name of a workbook's sheet; the separator and the encoding of a text file.
        `decimal`
            "." or ",". The other mark, spaces and apostrophes are then read as thousands separators.
        `missing`
            The strings that mark a missing value besides an empty cell, in place of `NA`, `NaN`, `#N/A` and the like.
        `repeated_features`
            "mean" or "sum" merges features with one name. "number" keeps them as `TP53`, `TP53-1` and so on, by
            position, so a model that uses those refuses any other file.
        `match_labels`
            "loose" merges labels or groups that differ only in case, spacing or a final full stop. "exact" does not.

    Returns
    -------
    The modalities in float64, with samples in order of first appearance, and

    `obs`
        The columns of `samples`. `label` and `groups` are categoricals of strings; the others are numeric, boolean or
        categorical, by their content.
    `uns["read_tables"]["unmeasured"]`
        The names of the rows of `samples` that are in no modality. A MuData cannot hold such samples.
    `uns["read_tables"]["placeholders"]`
        The labels, such as "Unknown", that were read as missing, if there are any.

    Raises
    ------
    InputError
        If a table is ambiguous, repeats a name, has text or infinity as a measurement, or shares no sample with others.

    Warns
    -----
    UserWarning
        If rows of `samples` are in no modality, if text makes a mostly numeric column of it categorical, or if
        annotation columns of a table with features in rows are skipped.

    Examples
    --------
    >>> import omicsint as oi
    >>> cohort = oi.datasets.acc()
    >>> cohort["rna"].to_df().to_csv("rna.csv")
    >>> cohort.obs.loc[cohort["rna"].obs_names].to_csv("samples.csv")
    >>> oi.read_tables({"rna": "rna.csv"}, samples="samples.csv", label="subtype").shape
    (79, 198)
    """
    options = {} if options is None else options
    return join_tables(modalities, samples, label, groups, match_samples, options, features={})


def join_tables(
    modalities: Mapping[str, FilePath],
    samples: FilePath | None,
    label: str | None,
    groups: GroupsArgument,
    match_samples: str | None,
    options: Mapping[str, Mapping[str, Any]],
    *,
    features: Mapping[str, Collection[str]],
) -> MuData:
    """Implement `read_tables`. A model's `features`, by modality, identify the feature axis of each table."""
    files, sample_file = parse_files(modalities, samples, options)
    check_choice("match_samples", match_samples, ("exact", "loose", None))
    groups_column = None if groups is False else groups
    for parameter, name in ("label", label), ("groups", groups_column):
        if name is not None and samples is None:
            problem = f"{Ref(parameter, name)} names a column of the sample table."
            raise InputError(problem, f"Give that file as {Ref('samples')}.", parameter=parameter, value=name)
    expected_headings = [name for name in (label, groups_column) if name is not None]
    sample_table = read_sample_table(sample_file, expected_headings) if sample_file else None
    tables = [read_measurements(file) for file in files]

    layouts = [table.layout for table in tables] + ([sample_table[0]] if sample_table else [])
    axes = infer_sample_axes(layouts, expected_headings, features)
    other_samples = collect_other_samples(layouts, axes)
    obs = None
    placeholders: list[str] = []
    if sample_table:
        obs, placeholders = make_obs(*sample_table, axes[-1], label=label, groups=groups_column)
    mods = {file.key: make_modality(tables[i], axes[i], other_samples[i]) for i, file in enumerate(files)}

    modality_frames = {str(file): mods[file.key].obs for file in files}
    frames = modality_frames if obs is None else {str(sample_file): obs} | modality_frames
    renames = match_sample_names({table: frame.index.tolist() for table, frame in frames.items()}, match_samples)
    if renames:
        for frame in frames.values():
            frame.index = frame.rename(index=renames).index
    measured = _join_sample_names({table: frame.index for table, frame in modality_frames.items()})
    unmeasured = []
    if sample_file and obs is not None:
        reserved = [name for name in obs.columns if name.startswith(tuple(f"{mod}:" for mod in mods))]
        if reserved:
            raise sample_file.make_error(f"MuData reserves the columns {format_names(reserved)}.", "Rename them.")
        unmeasured = _find_unmeasured_samples(obs, measured, sample_file)

    mdata = assemble_mudata(mods, obs, label=label, groups=groups)
    mdata.uns["read_tables"] = {"unmeasured": np.array(unmeasured, dtype=object)}
    if placeholders:
        mdata.uns["read_tables"]["placeholders"] = np.array(placeholders, dtype=object)
    if label is not None and sample_file and keeps_placeholders(sample_file):
        mdata.uns[DESIGN_KEY]["keep_placeholders"] = True
    return mdata


def _join_sample_names(names_by_table: Mapping[str, pd.Index]) -> pd.Index:
    """Return the union of the names. Shared samples must connect every table to the first, directly or not."""
    first, *pending = names_by_table
    connected = [first]
    measured = names_by_table[first]
    while pending:
        table = next((table for table in pending if names_by_table[table].isin(measured).any()), None)
        if table is None:
            problem = _format_disjoint(pending[0], names_by_table[pending[0]], " or ".join(connected), measured)
            raise InputError(problem, "Give a sample the same name in every file, in the header or the first column.")
        pending.remove(table)
        connected.append(table)
        measured = measured.union(names_by_table[table], sort=False)
    return measured


def _find_unmeasured_samples(obs: pd.DataFrame, measured: pd.Index, file: TableFile) -> list[str]:
    names = list(obs.index[~obs.index.isin(measured)])
    if len(names) == len(obs):
        column = next((name for name, values in obs.items() if values.astype(str).isin(measured).any()), None)
        hint = "Give a sample the same name in every file."
        if column:
            hint = f"Its column {column!r} has such names: to use those, pass {file.format_option(name_column=column)}."
        raise InputError(_format_disjoint(str(file), obs.index, "the modalities", measured), hint)
    if names:
        problem = f"{len(names)} of the {len(obs)} samples in {file} are in no modality and are left out"
        warn(f"{problem}: {format_names(names, 20)}. Check their spelling.")
    return names


def _format_disjoint(table: str, names: pd.Index, other_tables: str, other_names: pd.Index) -> str:
    examples = f"{format_names(names, 3)}, against {format_names(other_names, 3)}"
    return f"{table} shares no sample with {other_tables}: it has {examples}."

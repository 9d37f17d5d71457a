"""Checking a cohort before any fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._audit import run_checks
from omicsint._audit.context import AuditContext
from omicsint._audit.findings import Finding, format_findings
from omicsint._audit.values import read_block
from omicsint._data.cohort import COVARIATES, Block, Cohort, make_block
from omicsint._docs import document_parameters
from omicsint._errors import InputError, Ref, format_count, format_names, get_template
from omicsint._io.mudata.columns import (
    GroupsArgument,
    get_recorded_column,
    has_declined_groups,
    is_unalignable,
    list_placeholders,
    read_annotation_columns,
    read_covariates,
    read_groups,
    read_label,
    read_sample_mask,
)
from omicsint._io.mudata.extract import LayerSelection, check_container, choose_layers, is_normalized_by_pp, load_matrix
from omicsint._io.mudata.results import check_result_key, to_uns_params, to_uns_value, write_result
from omicsint._io.mudata.step_factors import check_step_factors
from omicsint._io.mudata.step_masks import check_step_masks
from omicsint._io.mudata.steps import find_leaked_samples
from omicsint._io.mudata.subjects import describe_inferred_subjects, infer_subjects
from omicsint._targets.class_names import RENAME_HINT, describe_placeholders
from omicsint._validation import check_integer
from omicsint.tl._docs import TOOL_PARAMETERS


@document_parameters(TOOL_PARAMETERS)
def audit(
    mdata: MuData,
    label: str | None = None,
    *,
    mods: str | Sequence[str] | None = None,
    layer: LayerSelection = None,
    mask_obs: Any = None,
    groups: GroupsArgument = None,
    covariates: str | Sequence[str] | None = None,
    key_added: str | None = None,
    random_state: int | None = 0,
    copy: bool = False,
    batch: str | Sequence[str] | None = None,
    verbose: bool = True,
) -> MuData | None:
    """Check a cohort for faults that would make a fit fail or bias its scores, and print each with a hint.

    Pass the arguments that you will fit with. A faulty cohort gives findings, also one that the other tools refuse.
    Only a faulty argument raises an error. No label outside `mask_obs` is read, and without a label the checks that
    need none still run. docs/audit.md lists the checks.

    Parameters
    ----------
    batch
        Columns that record how the samples were collected or measured, such as a plate or a site. Columns with such
        names are checked anyway.

    Returns
    -------
    The copy if `copy`, else None. Only `uns[key]` is written. Read it with `get.audit`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.simulate_linear(60, n_features=30, random_state=0)
    >>> mdata.obs["plate"] = mdata.obs["label"].cat.codes
    >>> oi.tl.audit(mdata, batch="plate", verbose=False)
    >>> oi.get.audit(mdata).loc[0, ["severity", "check", "affected"]].tolist()
    ['error', 'batch', ['plate']]
    """
    if not isinstance(mdata, MuData) or (mdata.isbacked if copy else mdata.is_view):
        check_container(mdata, writing=not copy, copying=copy)
    key = "audit" if key_added is None else key_added
    check_result_key(mdata, key, "audit")
    check_integer("random_state", random_state, 0)
    layers = choose_layers(mdata, mods, layer)
    batches = _to_list(batch)
    covariates = _to_list(covariates)

    findings: list[Finding] = []
    is_first = ~mdata.obs_names.duplicated()
    mask = read_sample_mask(mdata, mask_obs)
    cohort = _read_cohort(mdata, layers, findings)
    labels = _read_label(mdata, label, findings)
    placeholders = [] if labels is None else list_placeholders(mdata, labels, mask)
    for problem in describe_placeholders(placeholders):
        findings.append(Finding("warning", "label_spelling", problem, RENAME_HINT, placeholders))
    is_groups_unalignable = is_unalignable(mdata, groups or get_recorded_column(mdata, "groups"))
    subjects = None if is_groups_unalignable else read_groups(mdata, groups)
    label = getattr(labels, "name", None)
    known_labels = None if labels is None else labels.astype(object).where(mask)[is_first]
    make_context = partial(AuditContext.from_labels, cohort, mask[is_first], known_labels)
    rng = np.random.default_rng(random_state)
    if subjects is None and mdata.obs_names.is_unique and not has_declined_groups(mdata, groups):
        subjects = infer_subjects(mdata, cohort, make_context(None, columns={}, rng=rng).dataset, label, covariates)
        if subjects is not None:
            findings.append(Finding("note", "subjects", describe_inferred_subjects(subjects), affected=[subjects.name]))
    groups = getattr(subjects, "name", None)
    columns = read_annotation_columns(mdata, {"batch": batches, "covariates": covariates}, [label, groups])
    if mdata.obs_names.is_unique:
        findings += _check_covariates(mdata, [name for name in covariates if name in columns])
    context = make_context(
        None if subjects is None else subjects[is_first],
        columns={name: values[is_first] for name, values in columns.items()},
        rng=rng,
        batches=batches,
        covariates=covariates,
        sample_names={mod: mdata.mod[mod].obs_names for mod in cohort.blocks},
        unmeasured_names=pd.Index(mdata.uns.get("read_tables", {}).get("unmeasured", [])).difference(cohort.samples),
    )
    try:
        check_step_masks(mdata, layers, context.dataset)
    except InputError as error:
        findings.append(Finding("error", "preselected", get_template(error)))
    for mod, layer_name in layers.items():
        try:
            check_step_factors(mdata, mod, layer_name, context.dataset)
        except InputError as error:
            findings.append(Finding("error", "depth", get_template(error), modality=mod))
    findings = run_checks(context, findings)

    fields = "severity", "check", "modality", "message", "message_template"
    table = {field: np.array([getattr(finding, field) for finding in findings], dtype=object) for field in fields}
    entry = {
        "findings": table | {"n_affected": np.array([len(finding.affected) for finding in findings], dtype=int)},
        "affected": np.array([str(name) for finding in findings for name in finding.affected], dtype=object),
        "label": label,
        "mods": to_uns_value(list(layers)),
        "params": to_uns_params(layer=layer, covariates=covariates, groups=groups, batch=batches),
    }
    outcome = None if labels is None else context.dataset.target.outcome
    result = write_result(mdata, key, "audit", entry, outcome=outcome, copy=copy)
    if verbose:
        heading = f"Audit of {format_count(len(cohort), 'sample')} in {format_names(layers)}"
        print(format_findings(heading if labels is None else f"{heading} for the label {label!r}", findings))
    return result


def _to_list(names: Any) -> list[str]:
    return [] if names is None else list(names) if isinstance(names, list | tuple | pd.Index | np.ndarray) else [names]


def _read_cohort(mdata: MuData, layers: dict[str, str | None], findings: list[Finding]) -> Cohort:
    """Return the modalities over the distinct names of `mdata.obs`, and append the container's faults to `findings`."""
    if not layers:
        raise InputError(f"There is nothing to audit: {Ref('mods')} selects no modality.", parameter="mods")
    samples = mdata.obs_names.unique()
    blocks: dict[str, Block] = {}
    for mod, layer in layers.items():
        adata = mdata.mod[mod]
        block = read_block(mod, load_matrix(mdata, mod, layer), adata.obs_names, adata.var_names, findings)
        block = replace(block, is_normalized=is_normalized_by_pp(mdata, mod, layer))
        rows = pd.Series(block.row_indices, adata.obs_names)[~adata.obs_names.duplicated()]
        blocks[mod] = replace(block, row_indices=rows.reindex(samples, fill_value=-1).to_numpy())
        leaked = find_leaked_samples(adata)
        if len(leaked):
            cause = f"after {Ref('pp.anova_screen')} read {format_count(len(leaked), 'label')}"
            problem = f"Features of {mod!r} were removed by hand {cause}, which would leak them, so fits are refused."
            hint = "Go back to all features: every fit repeats the screen."
            findings.append(Finding("error", "preselected", problem, hint, leaked, mod))
    try:
        check_container(mdata)
    except ValueError as error:
        if mdata.axis == 1 or not any(mdata.mod[mod].obs_names.has_duplicates for mod in layers):
            findings.append(Finding("error", "container", get_template(error)))
    return Cohort(samples, blocks)


def _read_label(mdata: MuData, label: str | None, findings: list[Finding]) -> pd.Series | None:
    """Return the label, or append to `findings` why there is none. A `label` that names no column raises an error."""
    try:
        return read_label(mdata, label)
    except ValueError as error:
        if label is not None and not is_unalignable(mdata, label):
            raise
        hint = get_template(error)
        if any(adata.obs_names.has_duplicates for adata in mdata.mod.values()):
            hint = f"Give each sample its own name, and name the column with {Ref('label')}."
        findings.append(Finding("warning", "no_label", "Nothing was checked against a label.", hint))
        return None


def _check_covariates(mdata: MuData, names: list[str]) -> Iterator[Finding]:
    for name in names:
        try:
            make_block(COVARIATES, read_covariates(mdata, [name]), mdata.obs_names)
        except ValueError as error:
            yield Finding("error", "values", get_template(error), affected=[name])
        except TypeError:
            yield Finding("error", "values", f"The covariate {name!r} must have one value a sample.", affected=[name])

"""The section on the samples, the modalities and the audit's findings."""

from mudata import MuData

from omicsint import get
from omicsint._audit.findings import MAX_PRINTED_FINDINGS, SEVERITIES
from omicsint._data.cohort import format_category
from omicsint._errors import format_count
from omicsint._io.mudata.columns import get_recorded_column, has_column, read_label
from omicsint._report.blocks import MAX_ROWS, Blocks, Callout, Fragments, Table, Text
from omicsint._report.results import ReportResults


def build_cohort(results: ReportResults) -> Fragments:
    """Describe the current data, even if the tools refuse them."""
    mdata = results.mdata
    yield "mdata", _describe_modalities(mdata)
    yield from ((label, _describe_classes(mdata, label)) for label in results.labels if has_column(mdata, label))
    yield from results.describe_category("audit", _describe_audit)


def format_size(mdata: MuData) -> str:
    """Format the numbers of samples and modalities."""
    n_mods = len(mdata.mod)
    return f"{format_count(mdata.n_obs, 'sample')} and {n_mods:,} {'modality' if n_mods == 1 else 'modalities'}"


def _describe_modalities(mdata: MuData) -> Blocks:
    text = f"The cohort has {format_size(mdata)}."
    text += " A modality is one kind of measurement, and a feature one thing measured."
    groups = get_recorded_column(mdata, "groups")
    if groups in mdata.obs:
        subjects = format_count(mdata.obs[groups].nunique(), "subject")
        text += f" By the column “{groups}”, the samples come from {subjects}."
    yield Text(text)
    columns = {"Modality": list(mdata.mod), "Samples": [f"{adata.n_obs:,}" for adata in mdata.mod.values()]}
    yield Table("What was measured.", columns | {"Features": [f"{adata.n_vars:,}" for adata in mdata.mod.values()]})


def _describe_classes(mdata: MuData, label: str) -> Blocks:
    labels = read_label(mdata, label)
    rows = [(format_category(name), count) for name, count in labels.value_counts(sort=False).items()]
    counts = [(name, count) for name, count in [*rows, ("(no label)", labels.isna().sum())] if count]
    columns = {"Class": [name for name, _ in counts], "Samples": [f"{count:,}" for _, count in counts]}
    columns["Share"] = [f"{count / len(labels):.0%}" for _, count in counts]
    yield Table(f"The classes of the label “{label}”.", columns)


def _describe_audit(results: ReportResults, key: str) -> Blocks:
    findings = get.audit(results.mdata, key)
    yield from results.make_heading("audit", key, "Audit")
    if findings.empty:
        yield Text("The audit found nothing. That is no proof: a batch that no column records stays unseen.")
        return
    yield Text("An error makes results wrong or impossible, a warning may mislead, and a note is worth knowing.")
    for severity in SEVERITIES:
        rows = findings[findings["severity"] == severity]
        limit = MAX_PRINTED_FINDINGS if severity == "note" else MAX_ROWS
        messages = rows.groupby("check", sort=False)["message"].head(limit)
        items = [(f"{severity.capitalize()}.", message) for message in messages]
        if len(rows) > len(messages):
            items.append(("", f"There are {len(rows) - len(messages):,} more of the same kinds."))
        if items:
            yield Callout(severity, items)

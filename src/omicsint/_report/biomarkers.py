"""The section on rankings, panels and gene sets."""

from functools import partial
from typing import Any

from omicsint import get, pl
from omicsint._errors import format_count, join_names
from omicsint._report.blocks import MAX_ROWS, Blocks, Fragments, Plot, Table, Text
from omicsint._report.formatting import format_intervals, format_number, format_p_value
from omicsint._report.results import MAX_Q, ReportResults

N_TOP = 10
MAX_PANEL_FEATURES = 100
MAX_PLOTTED_MODALITIES = 4
"""A ranking gets a figure for this many modalities: those with the most significant features."""
DIRECTION_TEMPLATES = {
    "up": "higher in {class}",
    "down": "lower in {class}",
    "detected": "detected more often in {class}",
    "undetected": "detected less often in {class}",
    "unclear": "differs, direction unclear",
    "spread": "differs in spread",
    "category": "differs by category",
    "interaction": "acts with {partner}",
}


def build_biomarkers(results: ReportResults) -> Fragments:
    """Show the top features, the smallest sufficient panel, and the enriched gene sets."""
    if results.keys["ranking"]:
        introduction = Text(
            "Some feature comes first in any ranking, even of pure noise, so read the q-value before the rank. Among "
            f"the features with q ≤ {MAX_Q}, in each modality and over all, at most a tenth are expected to be false "
            "leads. A feature that follows a batch or a treatment passes too: these are candidates to confirm, not "
            "causes."
        )
        yield "mdata", [introduction]
    yield from results.describe_category("ranking", _describe_ranking)
    yield from results.describe_category("panel", _describe_panel)
    yield from results.describe_category("enrichment", _describe_enrichment)


def _describe_ranking(results: ReportResults, key: str) -> Blocks:
    table = get.ranking(results.mdata, key).astype({"modality": str})
    is_significant = table["q_value"] <= MAX_Q
    counts = is_significant.groupby(table["modality"], sort=False).agg(["size", "sum"])
    yield from results.make_heading("ranking", key)
    columns: dict[str, Any] = {"Modality": counts.index, "Features ranked": map("{:,}".format, counts["size"])}
    columns[f"With q ≤ {MAX_Q}"] = map("{:,}".format, counts["sum"])
    yield Table(f"Features linked to “{results.entries[key]['label']}”.", columns)

    mods = counts[counts["sum"] > 0].sort_values("sum", ascending=False, kind="stable").index
    if mods.empty:
        rows = table.groupby("modality", sort=False).head(3)
        caption = f"No feature passes q ≤ {MAX_Q}. These came first, which could be chance."
    else:
        rows = table[is_significant].groupby("modality", sort=False).head(max(1, min(N_TOP, MAX_ROWS // len(mods))))
        caption = f"The best-ranked features of each modality, among those with q ≤ {MAX_Q}."
    caption += " Stability is how often a feature came near the top when the ranking was repeated."
    patterns = [DIRECTION_TEMPLATES.get(row["direction"], "–").format_map(row) for row in rows.to_dict("records")]
    columns = {"Feature": rows["feature"], "Modality": rows["modality"], "Pattern": patterns, "Rank": rows["rank"]}
    columns["q"] = map(format_p_value, rows["q_value"])
    columns["Stability"] = [format_number(frequency, ".0%") for frequency in rows["frequency"]]
    yield Table(caption, columns, n_text_columns=3)
    for mod in mods[:MAX_PLOTTED_MODALITIES]:
        top_names = join_names(table.loc[table["modality"] == mod, "feature"].head(3))
        draw = partial(pl.ranking, results.mdata, key, mods=mod, n_top=N_TOP, max_q=MAX_Q)
        caption = "A longer bar matters more. Each figure has its own scale."
        yield Plot(draw, f"Scores of the top features in {mod}, led by {top_names}.", caption)
    if len(mods) > MAX_PLOTTED_MODALITIES:
        omitted = join_names(mods[MAX_PLOTTED_MODALITIES:])
        yield Text(f"Not drawn, for having the fewest such features: {omitted}.", "aside")


def _describe_panel(results: ReportResults, key: str) -> Blocks:
    entry = results.entries[key]
    curve = get.panel(results.mdata, key)
    yield from results.make_heading("panel", key, "The smallest panel")
    yield Text(str(entry["conclusion"]))
    is_selected = curve["chosen"].to_numpy(bool) & bool(entry["beats_chance"])
    sizes = [f"{size:,}{' (chosen)' if is_selected[row] else ''}" for row, size in enumerate(curve["size"])]
    sizes[-1] = f"all {sizes[-1]}"
    columns = {"Features": sizes, "Balanced accuracy": format_intervals(curve, "balanced_accuracy")}
    columns["AUC"] = format_intervals(curve, "auc")
    yield Table("Held-out scores by size. The chosen row is a little optimistic, since these scores chose it.", columns)
    alt = "Held-out balanced accuracy against the number of features: the figures of the table above."
    yield Plot(partial(pl.panel, results.mdata, key), alt, "Where the curve flattens, more features add little.")
    if is_selected[:-1].any():
        features = get.panel_features(results.mdata, key)
        columns = {"Feature": features["feature"], "Modality": features["modality"]}
        columns["Chosen in"] = [f"{format_number(frequency, '.0%')} of folds" for frequency in features["frequency"]]
        caption = "What to measure. Where few folds chose a feature, others would serve as well."
        yield Table(caption, columns, n_text_columns=2, max_rows=MAX_PANEL_FEATURES)


def _describe_enrichment(results: ReportResults, key: str) -> Blocks:
    table = get.enrich(results.mdata, key).sort_values("p_value", kind="stable")
    rows = table[table["q_value"] <= MAX_Q]
    yield from results.make_heading("enrichment", key, "Gene sets", noun="Gene sets")
    text = f"Of {format_count(len(table), 'test')} of a gene set, {len(rows) or 'none'} passed q ≤ {MAX_Q}."
    yield Text(text)
    if rows.empty:
        return
    columns = {"Set": rows["set"], "Modality": rows["modality"]}
    columns["Top genes"] = [f"{row.overlap:,} of {row.size:,}" for row in rows.itertuples()]
    columns["Expected"] = [format_number(count, ".1f") for count in rows["expected"]]
    columns["q"] = map(format_p_value, rows["q_value"])
    yield Table("Sets that hold more top features than chance explains.", columns, n_text_columns=2)
    draw = partial(pl.enrichment, results.mdata, key, mods=list(rows["modality"].unique()), max_q=MAX_Q)
    alt = f"The most significant gene sets, led by {join_names(rows['set'].head(3))}."
    yield Plot(draw, alt, "A longer bar is stronger evidence.")

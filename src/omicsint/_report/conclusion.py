"""The first section: the caveats, whether the label is predictable, and the significant features."""

from omicsint import get
from omicsint._errors import format_count, format_template, join_names
from omicsint._evaluation.intervals import get_interval
from omicsint._evaluation.metrics import METRIC_TITLES, get_null_value
from omicsint._report.blocks import Blocks, Fragments, ItemList, Text
from omicsint._report.caveats import Caveats, list_notes
from omicsint._report.results import MAX_Q, ReportResults

NO_SIGNAL_PREFIX = "No method is shown to beat chance"
"""The start of the line in an evaluation's conclusion that reports no signal."""


def build_conclusion(results: ReportResults) -> Fragments:
    """Summarise every result. The caveats come first, since they qualify all the rest."""
    caveats = Caveats()
    yield from results.describe_category("audit", caveats.summarize_audit)
    yield "mdata", caveats.summarize_results(results)
    yield "mdata", _report_missing_evaluation(results)
    yield from results.describe_category("evaluation", _summarize_evaluation)
    yield from results.describe_category("classifier", _summarize_classifier)
    yield from results.describe_category("ranking", _summarize_ranking)
    yield from results.describe_category("panel", _summarize_panel)
    yield from results.describe_category("enrichment", _summarize_enrichment)
    yield "mdata", list_notes(results)
    yield "mdata", caveats.describe_checks(results)


def _format_percentages(*fractions: float) -> list[str]:
    """Round to two decimals first, as the tables do, where 0.975 becomes 0.97."""
    return [f"{round(float(fraction), 2):.0%}" for fraction in fractions]


def _report_missing_evaluation(results: ReportResults) -> Blocks:
    if results.has_result("evaluation"):
        return
    yield Text("No evaluation was run, so performance is unknown.", "lead")
    if not results.entries and not results.newer_entries:
        yield Text("Nothing has been computed for this cohort yet. This report only describes the data.")
    elif results.keys["classifier"]:
        yield Text("How well a model fits the samples that it was trained on says nothing about new ones.")


def _summarize_evaluation(results: ReportResults, key: str) -> Blocks:
    label = results.entries[key]["label"]
    lines = get.conclusion(results.mdata, key).split("\n")
    prefix = results.format_prefix("evaluation", key)
    if any(line.startswith(NO_SIGNAL_PREFIX) for line in lines):
        yield Text(f"{prefix}These data do not show that “{label}” can be predicted.", "lead")
    else:
        text = f"“{label}” was predicted better than chance in samples that the models had not seen."
        yield Text(prefix + text, "lead")
        yield Text(_format_primary_score(results, key))
    caveats = [format_template(caveat) for caveat in results.entries[key].get("caveats", [])]
    yield ItemList([line for line in lines if line not in caveats])


def _format_primary_score(results: ReportResults, key: str) -> str:
    entry = results.entries[key]
    metric = str(entry["metric"])
    method, fit_key = results.get_primary_method(key)
    scores = get.scores(results.mdata, key).loc[method, [metric, f"{metric}_low", f"{metric}_high"]]
    null_value = get_null_value(metric, entry["tested"]["label"].nunique())
    value, low, high, chance = _format_percentages(*scores, null_value)
    is_best_of_several = len(entry["methods"]) > 1 and method == entry["best"]
    if fit_key is None:
        role = ", the highest-scoring method," * is_best_of_several
        caveat = " The best of several scores is a little optimistic." * is_best_of_several
    else:
        role = f", the method of the fitted model “{fit_key}”,"
        caveat = " If it was chosen for scoring highest, that is a little optimistic." * is_best_of_several
    if scores[f"{metric}_low"] <= null_value and method != entry["best"]:
        caveat += " That could be chance."
    claim = f"got {value} of them right, counting each class equally"
    if metric == "auc":
        claim = f"put {value} of pairs of samples from different classes in the right order"
    return (
        f"{method}{role} {claim} ({METRIC_TITLES[metric].replace('B', 'b')}). The true figure is likely between {low} "
        f"and {high}; guessing gets {chance}.{caveat}"
    )


def _summarize_classifier(results: ReportResults, key: str) -> Blocks:
    scores = results.score_classifier(key)
    if scores is not None and scores.estimates.n_classes > 1:
        interval = get_interval(scores.estimates.compute_intervals(), "balanced_accuracy")
        null_value = get_null_value("balanced_accuracy", scores.estimates.n_classes)
        value, low, high, chance = _format_percentages(*interval, null_value)
        yield Text(
            f"In a single test on {format_count(len(scores.y), 'held-out sample')}, the model “{key}” got {value} "
            f"right, counting each class equally (likely between {low} and {high}; guessing gets {chance})."
            + (" That could be chance." if interval[1] <= null_value else "")
        )
    unscored = results.unscored_classes[key]
    if len(unscored):
        yield Text(
            f"Not scored: {format_count(len(unscored), 'held-out sample')} whose class the model “{key}” does not have "
            f"({join_names(sorted(set(unscored)))}). It takes any such sample for one of its own classes."
        )


def _summarize_ranking(results: ReportResults, key: str) -> Blocks:
    table = get.ranking(results.mdata, key)
    label = results.entries[key]["label"]
    prefix = results.format_prefix("ranking", key)
    features = format_count(len(table), "feature")
    counts = table.loc[table["q_value"] <= MAX_Q, "modality"].astype(str).value_counts()
    if counts.empty:
        yield Text(f"{prefix}None of the {features} is shown to be linked to “{label}”.", "lead")
        yield Text(f"No feature passes q ≤ {MAX_Q}, so even those ranked first could be there by chance.")
        return
    verb = "is" if counts.sum() == 1 else "are"
    yield Text(f"{prefix}{counts.sum():,} of {features} {verb} linked to “{label}”.", "lead")
    yield Text(
        f"By modality: {join_names(f'{count:,} in {mod}' for mod, count in counts.items())}. They pass q ≤ {MAX_Q}, so "
        "at most a tenth are expected to be false leads. A link does not show a cause."
    )


def _summarize_panel(results: ReportResults, key: str) -> Blocks:
    verdict = str(results.entries[key]["conclusion"]).partition("\n")[0]
    yield Text(f"{results.format_prefix('panel', key)}Would fewer features do? {verdict}")


def _summarize_enrichment(results: ReportResults, key: str) -> Blocks:
    table = get.enrich(results.mdata, key).sort_values("p_value", kind="stable")
    sets = table.loc[table["q_value"] <= MAX_Q, "set"].unique()
    text = f"No gene set holds more of the top features than chance explains (q ≤ {MAX_Q})."
    if len(sets):
        text = f"The top features gather in {format_count(len(sets), 'gene set')} (q ≤ {MAX_Q}): {join_names(sets, 3)}."
    yield Text(results.format_prefix("enrichment", key) + text)

"""The sections on held-out scores: by method, by fitted model, and by modality."""

from functools import partial

import numpy as np
import pandas as pd

from omicsint import get, pl
from omicsint._errors import format_count, join_names
from omicsint._evaluation.metrics import CLASS_METRIC_NAMES, METRIC_TITLES
from omicsint._report.blocks import Blocks, DefinitionList, Fragments, Plot, Table, Text
from omicsint._report.formatting import format_intervals, format_number, format_p_value
from omicsint._report.results import ReportResults
from omicsint.get._evaluation import list_modality_methods

MAX_PLOTTED_CLASSES = 20
"""ROC curves and confusion matrices with more classes are illegible."""
GLOSSARY = [
    ("Balanced accuracy", "The share of samples that were classified correctly, with each class counting equally."),
    ("AUC", "How often a member of a class scores higher for it than another sample: 0.5 is guessing, 1 is perfect."),
    ("In brackets", "The 95% interval: the range in which the true figure likely lies, for samples like these."),
]
METRIC_HEADINGS = METRIC_TITLES | {"accuracy": "Accuracy"}


def build_performance(results: ReportResults) -> Fragments:
    """Show the evaluations, and then each classifier's scores on its own held-out samples."""
    if results.keys["evaluation"] or results.keys["classifier"]:
        introduction = Text(
            "Only held-out samples are scored here: those that the model did not learn from. The figures say nothing "
            "about another hospital or platform, unless the held-out samples came from one."
        )
        yield "mdata", [introduction]
    if results.keys["evaluation"] or any(results.held_out_scores.values()):
        yield "mdata", [DefinitionList(GLOSSARY)]
    yield from results.describe_category("evaluation", _describe_evaluation)
    yield from results.describe_category("classifier", _describe_classifier)
    yield "mdata", _list_untested_classifiers(results)


def build_modality_gains(results: ReportResults) -> Fragments:
    """Show each modality's score alone, and its gain over the others."""
    return results.describe_category("evaluation", _describe_gains)


def _describe_evaluation(results: ReportResults, key: str) -> Blocks:
    mdata = results.mdata
    entry = results.entries[key]
    metric = str(entry["metric"])
    scores = get.scores(mdata, key).sort_values(metric, ascending=False, kind="stable")
    yield from results.make_heading("evaluation", key, "Methods compared")
    columns = {heading: format_intervals(scores, name) for name, heading in METRIC_HEADINGS.items()}
    if "p_adjusted" in scores:
        columns["p, against shuffled labels"] = list(map(format_p_value, scores["p_adjusted"]))
    design = get.conclusion(mdata, key).split("\n")[0]
    yield Table(f"Predicting “{entry['label']}”. {design}", {"Method": scores.index, **columns})
    for method, error in scores.get("error", pd.Series()).items():
        if error:
            yield Text(f"{method} failed, so it has no score. {error}", "fault")
    if scores[metric].count() > 1:
        best = entry["best"]
        pairs = get.differences(mdata, key).loc[best].drop(best, errors="ignore")
        columns = {"Method": pairs.index, f"Lead of {best}": format_intervals(pairs, "difference", "+z.2f")}
        columns["Clear difference?"] = ["yes" if is_clear else "no" for is_clear in pairs["clear"]]
        yield Table(f"{METRIC_TITLES[metric]} of {best}, less that of each other method.", columns)
        summary = join_names(f"{name} {format_number(value)}" for name, value in scores[metric].items())
        caption = "Each method's score. A bar that crosses the dashed line could be guessing."
        yield Plot(partial(pl.comparison, mdata, key), f"{METRIC_TITLES[metric]} by method: {summary}.", caption)
    classes = entry["labels"][entry["order"]].tolist()
    method = results.get_primary_method(key)[0]
    recalls = [format_intervals(scores.loc[[method]], f"recall({name})")[0] for name in classes]
    yield Table(f"The share of each class that {method} recognised.", {"Class": classes, "Recognised": recalls})
    yield from _plot_classes(results, key, method, len(classes), has_auc=scores["auc"].notna().any())


def _describe_classifier(results: ReportResults, key: str) -> Blocks:
    scores = results.score_classifier(key)
    if scores is None:
        return
    yield Text(f"The model “{key}”, on {format_count(len(scores.y), 'held-out sample')}", "heading")
    intervals = pd.DataFrame(scores.estimates.compute_intervals(), columns=["score", "score_low", "score_high"])
    texts = format_intervals(intervals, "score")
    if scores.estimates.n_classes > 1:
        columns = {heading: [texts[CLASS_METRIC_NAMES.index(name)]] for name, heading in METRIC_HEADINGS.items()}
        yield Table("A single test of this one fitted model.", {"Model": [key], **columns})
    else:
        yield Text("They are all of one class, which cannot show whether the model tells classes apart.")
    class_sizes = [f"{size:,}" for size in np.bincount(scores.y, minlength=len(scores.classes))]
    columns = {"Class": scores.classes, "Samples": class_sizes, "Recognised": texts[len(CLASS_METRIC_NAMES) :]}
    yield Table("The share of each class that it recognised.", columns)
    yield from _plot_classes(results, key, None, len(scores.classes), has_auc=scores.estimates.n_classes > 1)


def _list_untested_classifiers(results: ReportResults) -> Blocks:
    cross_validated = set(results.keys["panel"]).union(*results.evaluated_fits.values())
    keys = [key for key, scores in results.held_out_scores.items() if scores is None and key not in cross_validated]
    if keys:
        yield Text("Models without a test of their own", "heading")
        yield Text(f"No held-out sample with a known class is there to score {join_names(f'“{key}”' for key in keys)}.")


def _plot_classes(results: ReportResults, key: str, method: str | None, n_classes: int, *, has_auc: bool) -> Blocks:
    """Yield the ROC plot and the confusion matrix of an evaluation's `method`, or of a classifier if that is None."""
    if n_classes > MAX_PLOTTED_CLASSES:
        yield Text(f"With more than {MAX_PLOTTED_CLASSES} classes, no figure is drawn by class.", "aside")
        return
    if has_auc:
        caption = "The nearer a curve comes to the top left corner, the better. The diagonal is guessing."
        draw = partial(pl.roc, results.mdata, key, method=method if n_classes > 2 else None)  # None draws all methods.
        yield Plot(draw, f"ROC curves of “{key}” on held-out samples.", caption)
    n_repeats = 1 if method is None else results.entries[key]["tested"]["repeat"].nunique()
    caption = "Which classes are mistaken for which. Correct calls lie on the diagonal."
    caption += f" Each sample counts {n_repeats} times, once a repeat." * (n_repeats > 1)
    alt = f"Counts of true against predicted classes, for {method or key} on held-out samples."
    yield Plot(partial(pl.confusion, results.mdata, key, method=method), alt, caption)


def _describe_gains(results: ReportResults, key: str) -> Blocks:
    entry = results.entries[key]
    methods = list_modality_methods(entry)
    if not methods:
        return
    headline = results.get_primary_method(key)[0]
    model = headline if headline in methods else methods[0]
    title = METRIC_TITLES[str(entry["metric"])]
    table = get.modality_gains(results.mdata, key, method=model)
    score = format_number(get.scores(results.mdata, key).loc[headline, entry["metric"]])
    relation = "" if model == headline else f" and not from {headline},"
    yield from results.make_heading("evaluation", key)
    yield Text(
        "A modality can predict well alone and still add nothing, if the others carry the same information. A gain "
        f"whose interval includes zero is not shown to be real. All figures here come from the method "
        f"{model},{relation} whose score on all held-out samples is {score}."
    )
    columns = {"Alone": format_intervals(table, "alone"), "Gain when added": format_intervals(table, "gain", "+z.2f")}
    is_complete = table["n_alone"].eq(entry["tested"]["sample"].nunique()).all()
    columns["All together" if is_complete else "All, on these samples"] = list(map(format_number, table["all"]))
    columns["Samples"] = [f"{count:,}" for count in table["n_alone"]]
    yield Table(f"{title}, on the held-out samples that have each modality.", {"Modality": table.index, **columns})
    for mod, error in table.get("error", pd.Series()).items():
        if error:
            yield Text(f"Some figures for {mod} are missing. {error}", "fault")
    alt = f"{title} of each modality alone, and its gain: the figures of the table above."
    caption = "Left: each modality alone. Right: what it adds to all the others."
    yield Plot(partial(pl.modality_gain, results.mdata, key, method=model), alt, caption)

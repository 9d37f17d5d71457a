"""The sections on what was run: a methods paragraph with its references, and the parameters and versions."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from omicsint import get
from omicsint._data.preparation import select_preparation_notes
from omicsint._errors import format_count, join_names
from omicsint._evaluation.metrics import METRIC_TITLES
from omicsint._io.mudata.results import get_library_versions
from omicsint._io.mudata.steps import get_applied_steps, get_recorded_screen
from omicsint._report.blocks import Blocks, DefinitionList, Fragments, ItemList, Table, Text
from omicsint._report.citations import REFERENCES, WEIGHTING_DESCRIPTIONS, Citations
from omicsint._report.cohort import format_size
from omicsint._report.results import ReportResults
from omicsint.models._registry import MODEL_FACTORIES
from omicsint.preprocessing._base import Selector

SCORE_DESCRIPTIONS = {
    "margin": "by their effect on the margin of the samples left out",
    "accuracy": "by how often permuting them lowered the accuracy on the samples left out",
}
OMITTED_PARAMETERS = ("progress", "n_jobs", "checkpoint")
"""Parameters that do not affect a result."""
_make_sentence = partial(Text, style="sentence")


def build_methods(results: ReportResults) -> Fragments:
    """Describe each result, and then list the references that the descriptions cite."""
    citations = Citations()
    yield "mdata", _describe_data(results, citations)
    for category, describe in {
        "audit": _describe_audit,
        "evaluation": _describe_evaluation,
        "classifier": _describe_classifier,
        "ranking": _describe_ranking,
        "panel": _describe_panel,
        "enrichment": _describe_enrichment,
        "fusion": _describe_fusion,
        "kernel_pca": _describe_kernel_pca,
    }.items():
        yield from results.describe_category(category, partial(describe, citations=citations))
    references = [REFERENCES[key] for key in citations.cited_keys]
    yield "mdata", [Text("References", "heading"), ItemList(references, "references")]


def build_parameters(results: ReportResults) -> Fragments:
    """List every result's parameters, and the versions that computed it."""
    yield from ((key, _list_parameters(key, entry)) for key, entry in results.entries.items())
    yield "mdata", _list_versions(results)


def _describe_data(results: ReportResults, citations: Citations) -> Blocks:
    mdata = results.mdata
    entries = results.entries | results.newer_entries
    versions = join_names(sorted({entry["versions"]["omicsint"] for entry in entries.values()}))
    analysis = f"analysed with omicsint {versions}" if entries else "no analysis was run"
    container = "MuData" + citations.cite_reference("mudata")
    yield _make_sentence(
        f"The data, with {format_size(mdata)} ({join_names(mdata.mod)}), were held as {container}, and {analysis}."
    )
    for mod, adata in mdata.mod.items():
        for layer in dict.fromkeys([None, *adata.layers]):
            steps = [record.step for record in get_applied_steps(mdata, mod, layer)]
            if any(layer is None or not isinstance(step, Selector) for step in steps):
                name = mod if layer is None else f"the layer “{layer}” of {mod}"
                step_names = join_names(map(_format_value, steps), 20)
                yield _make_sentence(f"Ahead of any split, {name} went through {step_names}.")
        screen = get_recorded_screen(mdata, mod)
        if screen is not None:
            text = f"{_format_value(screen)} was set for {mod}, for each later fit to run on its training samples."
            yield _make_sentence(text)


def _describe_audit(results: ReportResults, key: str, citations: Citations) -> Blocks:
    counts = get.audit(results.mdata, key)["severity"].value_counts(sort=False)
    summary = join_names(format_count(count, name) for name, count in counts.items()) if len(counts) else "no finding"
    checks = "faulty values, duplicates, leaked labels and confounding"
    if results.entries[key]["label"] is None:
        checks = "faulty values and duplicates, without a label"
    yield _make_sentence(f"An audit for {checks} gave {summary}.")


def _describe_method(name: str, citations: Citations) -> str:
    """Describe a method from its registered name, or from the name of its estimator class."""
    factory = MODEL_FACTORIES.get(name)
    return citations.describe_estimator(name if factory is None else getattr(factory, "func", factory).__name__)


def _describe_preparation(entry: Mapping[str, Any]) -> str:
    return "".join(f" {note}" for note in select_preparation_notes(entry.get("notes", [])))


def _describe_inputs(entry: Mapping[str, Any]) -> str:
    """Return the sentences on the normalisation, `covariates` and `groups`, for those that apply."""
    covariates = entry["params"].get("covariates", [])
    groups = entry["params"].get("groups")
    text = f" The covariates ({join_names(covariates)}) were predictors too." if len(covariates) else ""
    text = _describe_preparation(entry) + text
    return text + (f" Samples with the same “{groups}” stayed together in every split." if groups else "")


def _describe_evaluation(results: ReportResults, key: str, citations: Citations) -> Blocks:
    entry = results.entries[key]
    params = entry["params"]
    methods = []
    for name, estimator in zip(entry["methods"], params["estimators"], strict=True):
        description = citations.describe_estimator(estimator.partition("(")[0])
        match = re.search(r"\bmethod='(\w+)'", estimator)
        if estimator.startswith("MKLClassifier(") and match and match[1] in WEIGHTING_DESCRIPTIONS:
            engine = "r" if "engine='r'" in estimator else "python"
            description += f", with {citations.describe_weighting(match[1], engine)}"
        methods.append(f"{name} ({description})")
    design = get.conclusion(results.mdata, key).split("\n")[0]
    text = (
        f"The prediction of “{entry['label']}” from {join_names(entry['mods'])} was evaluated for "
        f"{join_names(methods, 30)}. {'Each was' if len(methods) > 1 else 'It was'} {design[0].lower()}{design[1:]} "
        f"All fitting, tuning and calibration used only the training samples of each split.{_describe_inputs(entry)} "
        f"The main measure was the {METRIC_TITLES[str(entry['metric'])].replace('B', 'b')}, with 95% intervals from a "
        "jackknife over subjects"
    )
    text += ", widened for the overlap of training sets." if entry["tested"]["fold"].nunique() > 1 else "."
    if params["n_permutations"]:
        text += f" P-values came from {format_count(params['n_permutations'], 'shuffle')} of the labels."
    if params.get("modality_model") is not None and len(entry["mods"]) > 1:
        model = params["modality_model"]
        model = model if model in list(entry["methods"]) else _describe_method(model.partition(" (")[0], citations)
        text += f" Each modality was scored alone and left out, with {model}."
    yield _make_sentence(text)


def _describe_classifier(results: ReportResults, key: str, citations: Citations) -> Blocks:
    entry = results.entries[key]
    mods = join_names(entry["mods"])
    if entry["kind"] == "prediction":
        yield _make_sentence(f"“{key}” holds the predictions of a model that was fitted earlier, on {mods}.")
    elif entry["kind"] == "fit":
        model = citations.describe_estimator(type(get.model(results.mdata, key)).__name__)
        if entry["params"].get("preset") == "paper":
            model += ", starting from the published settings"
        if key in results.keys["kernels"]:
            model += f", with {citations.describe_weighting(entry['method'], entry['params']['engine'])}"
        if entry.get("members") is not None:
            members = entry["members"].query("status == 'used'")
            model += f" ({join_names(f'{row.member} {row.weight:.0%}' for row in members.itertuples())})"
        samples = format_count(entry["n_train"], "sample")
        text = f"The model “{key}”, {model}, was fitted to “{entry['label']}” on {samples}, from {mods}."
        if entry.get("rank"):
            text += f" Its kernels were replaced by a low-rank approximation (rank {entry['rank']:,})."
        yield _make_sentence(text + _describe_inputs(entry))


def _describe_ranking(results: ReportResults, key: str, citations: Citations) -> Blocks:
    entry = results.entries[key]
    params = entry["params"]
    model = _describe_method(params["model"], citations)
    if params["method"] == "teacher_student":
        method = f"by the input weights of networks that imitated {model}, in {params['n_bootstraps']} replicates"
        method += citations.cite_reference("student")
    else:
        method = f"{SCORE_DESCRIPTIONS[params['score']]}, in {params['n_bootstraps']} bootstrap replicates of {model}"
    yield _make_sentence(
        f"Features were ranked for “{entry['label']}” on {format_count(len(entry['samples']), 'sample')}, {method}."
        f"{_describe_inputs(entry)} Their p-values combined permutation or exact tests of level, spread and detection "
        f"with a test of interactions. A Benjamini–Hochberg procedure{citations.cite_reference('fdr')} turned those "
        "into q-values, which control the false discovery rate within each modality and over all. Calling a feature "
        "higher or lower also required Welch's test."
    )


def _describe_panel(results: ReportResults, key: str, citations: Citations) -> Blocks:
    entry = results.entries[key]
    tolerance = entry["params"]["tolerance"]
    yield _make_sentence(
        f"Panels of {join_names(entry['curve']['size'].iloc[:-1], 20)} features were cross-validated on "
        f"{format_count(entry['n_train'], 'sample')} with {_describe_method(entry['params']['model'], citations)}, "
        "ranking the features afresh in each fold. The rule chose the smallest size that met three conditions, and "
        "otherwise all features. It beat chance in balanced accuracy or in AUC, by 95% intervals widened for the "
        f"number of sizes. In both measures, neither its score nor its mean with the next size's was more than "
        f"{tolerance:g} below that of all features. And in neither was another size, or all features, better by more "
        f"than {tolerance:g} with a paired 95% interval that excluded zero.{_describe_inputs(entry)}"
    )


def _describe_enrichment(results: ReportResults, key: str, citations: Citations) -> Blocks:
    gene_lists = results.entries[key]["lists"].itertuples()
    sizes = join_names(f"{row.n_top:,} of {row.n_measured:,} in {row.modality}" for row in gene_lists)
    yield _make_sentence(
        f"Gene sets were tested for an excess of top features ({sizes}) by one-sided hypergeometric tests, as far "
        "as partial conjunction tests of their genes' p-values supported it, with "
        f"Benjamini–Hochberg q-values{citations.cite_reference('fdr')} within each modality and over all."
    )


def _describe_fusion(results: ReportResults, key: str, citations: Citations) -> Blocks:
    entry = results.entries[key]
    samples = format_count(len(entry["train"]), "sample")
    weighting = citations.describe_weighting(entry["params"]["method"], entry["params"]["engine"])
    text = f"Without the labels, {join_names(entry['mods'])} were fused on {samples}, with {weighting}."
    yield _make_sentence(text + _describe_preparation(entry))


def _describe_kernel_pca(results: ReportResults, key: str, citations: Citations) -> Blocks:
    components = format_count(len(results.entries[key]["variance_ratio"]), "component")
    citation = citations.cite_reference("kernel_pca")
    yield _make_sentence(f"Kernel principal component analysis{citation} reduced the fused kernel to {components}.")


def _format_value(value: Any) -> str:
    """Format a parameter's value on one line, truncated after 600 characters."""
    text = ", ".join(map(str, value)) if isinstance(value, np.ndarray | list) else str(value)
    text = re.sub(r"\n\s*", " ", text)
    return text if len(text) <= 600 else f"{text[:600]}…"


def _list_parameters(key: str, entry: Mapping[str, Any]) -> Blocks:
    params = {name: entry.get(name) for name in ("label", "positive", "mods", "metric")} | dict(entry.get("params", {}))
    texts = {name: _format_value(value) for name, value in sorted(params.items()) if value is not None}
    assignments = (f"{name} = {text}" for name, text in texts.items() if text and name not in OMITTED_PARAMETERS)
    yield DefinitionList([(key, "; ".join(assignments))])


def _list_versions(results: ReportResults) -> Blocks:
    if not results.entries:
        versions = get_library_versions()
        caption = "The versions that wrote this report."
    else:
        yield Text("A parameter that is not listed was left unset, or to the method to choose.", "aside")
        keys_by_library: dict[str, dict[str, list[str]]] = {}
        for key, entry in results.entries.items():
            for library, version in entry["versions"].items():
                keys_by_library.setdefault(library, {}).setdefault(str(version), []).append(key)
        versions = {}
        for library, by_version in keys_by_library.items():
            attributed = (f"{version} ({join_names(keys)})" for version, keys in by_version.items())
            versions[library] = join_names(attributed if len(by_version) > 1 else by_version)
        caption = "The versions that computed the results."
    libraries = sorted(versions)
    yield Table(caption, {"Software": libraries, "Version": map(versions.get, libraries)}, n_text_columns=2)

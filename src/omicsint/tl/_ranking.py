"""The tools that select features: the ranking, and the smallest panel that predicts as well as all features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._data.cohort import COVARIATES
from omicsint._data.preparation import NORMALIZED_NOTE, PANEL_NOTE
from omicsint._data.schema import parse_steps
from omicsint._docs import document_parameters
from omicsint._errors import InputError, Ref, format_template, warn
from omicsint._io.mudata.columns import GroupsArgument
from omicsint._io.mudata.editing import edit_mudata
from omicsint._io.mudata.extract import LayerSelection, check_container
from omicsint._io.mudata.input_spec import ExtractedData, InputSpec, make_input_params
from omicsint._io.mudata.results import check_result_key, list_results, to_uns_params, write_result
from omicsint._model_selection.folds import draw_folds
from omicsint._parallel.runner import Checkpoint, Runner
from omicsint._targets.classes import require_classes
from omicsint._validation import broadcast_to_modalities, check_integer, check_number
from omicsint.models._registry import get_model_name, make_model
from omicsint.ranking import FeatureRanker
from omicsint.ranking._panel import DEFAULT_SIZES, search_panel_sizes
from omicsint.tl._caveats import audit_dataset, find_preselection
from omicsint.tl._docs import TOOL_PARAMETERS
from omicsint.tl._runner import check_storable, store_fit


@document_parameters(TOOL_PARAMETERS, FeatureRanker)
def rank_features(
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
    positive: Any = None,
    model: Any = "deep_ida",
    method: str = "bootstrap",
    score: str = "margin",
    n_bootstraps: int = 50,
    n_jobs: int | None = None,
    checkpoint: Checkpoint = None,
    progress: bool = True,
) -> MuData | None:
    """Rank each modality's features, on the labelled samples inside `mask_obs`, with q-values.

    A model on the top features can only be tested on samples whose labels the ranking did not read: see `tl.panel`.

    Returns
    -------
    The copy if `copy`, else None. An earlier ranking under the key is replaced, and its enrichments are removed.

    `uns[key]`
        `ranking`, which `get.ranking` reads; `label`, `positive`, `samples`, `layers` and `params`.
    `mod[name].var[f"{key}_score"]`, and `_rank`, `_frequency` and `_q_value`
        The same numbers; NaN for a feature that the model's preprocessing removed.

    References
    ----------
    Wang J, Safo SE (2024). Deep IDA. Bioinformatics Advances 4(1):vbae060. doi:10.1093/bioadv/vbae060

    Mirzaei A et al. (2019). Deep feature selection using a teacher-student network. arXiv:1903.07045

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.rank_features(oi.datasets.acc(), mods="rna", model="ridge", n_bootstraps=2, copy=True)
    >>> ranks = mdata["rna"].var["rank_features_rank"]
    """
    check_container(mdata, writing=not copy, copying=copy)
    key = "rank_features" if key_added is None else key_added
    check_result_key(mdata, key, "ranking")
    extracted = ExtractedData.from_mudata(
        mdata, label, mods=mods, layer=layer, mask_obs=mask_obs, groups=groups, covariates=covariates, positive=positive
    )
    input_spec = extracted.input_spec
    dataset = extracted.dataset

    estimator = make_model(model, random_state)
    extracted.add_screens(estimator)
    params: dict[str, Any] = {"method": method, "score": score, "n_bootstraps": n_bootstraps}
    params["random_state"] = random_state
    ranker = FeatureRanker(estimator, n_jobs=n_jobs, checkpoint=checkpoint, progress=progress, **params)
    table = ranker.rank_dataset(dataset, input_spec.positive)

    preprocess = broadcast_to_modalities("preprocess", estimator.preprocess, list(dataset.cohort.blocks))
    layers = [
        (mod, name or "", not any(step.normalizes_samples for step in parse_steps(preprocess[mod])))
        for mod, name in input_spec.layers.items()
    ]
    entry = {
        "ranking": table,
        "label": input_spec.label,
        "positive": input_spec.positive,
        "samples": dataset.cohort.samples.to_numpy(dtype=object),
        "subjects": dataset.groups,
        "notes": np.array(extracted.notes, dtype=object),
        "layers": pd.DataFrame(layers, columns=["modality", "layer", "default_normalization"]),
        "params": {"model": get_model_name(model), **params, **make_input_params(input_spec, layer)},
    }
    var = {}
    for mod in input_spec.layers:
        rows = table[table["modality"] == mod].set_index("feature").reindex(mdata.mod[mod].var_names.astype(str))
        var[mod] = {f"{key}_{name}": rows[name].to_numpy(float) for name in ("score", "rank", "frequency", "q_value")}
    with edit_mudata(mdata, copy=copy) as output:
        for enrichment_key in list_results(output, "enrichment"):
            if output.uns[enrichment_key]["params"]["key"] == key:
                del output.uns[enrichment_key]
        write_result(output, key, "ranking", entry, outcome=dataset.target.outcome, copy=False, var=var)
    return output if copy else None


@document_parameters(TOOL_PARAMETERS)
def panel(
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
    positive: Any = None,
    model: Any = "deep_ida",
    sizes: int | Sequence[int] | None = None,
    tolerance: float = 0.02,
    cv: int = 5,
    n_repeats: int = 1,
    n_bootstraps: int = 10,
    n_jobs: int | None = None,
    checkpoint: Checkpoint = None,
    progress: bool = True,
) -> MuData | None:
    """Cross-validate panels of increasing size, and fit the smallest that is as good as all features.

    Every fold ranks the features on its own training samples; no stored ranking is read. If no smaller panel is as
    good, or nothing beats chance, the model keeps all features. docs/panels.md has the rule.

    Parameters
    ----------
    model
        A method's name, or an estimator. It both ranks and classifies.
    sizes
        The numbers of features to try, in total over all modalities; by default 1, 2, 5, 10, 20, 50, 100.
    tolerance
        How much balanced accuracy, and how much AUC, a panel may lose.
    cv, n_repeats
        The number of folds, and how often they are drawn. Repeats stabilise the choice in a small cohort.
    n_bootstraps
        The number of replicates in each fold's ranking.

    Returns
    -------
    Writes the slots that every classifier has (see `tl.deep_ida`), for the panel fitted on all samples inside
    `mask_obs`. `uns[key]` also has `curve` (`get.panel`), `features` (`get.panel_features`), `beats_chance`, `chance`
    (the balanced accuracy of guessing), and `conclusion`, with one statement per line.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.tl.panel(oi.datasets.acc(), model="ridge", sizes=5, cv=2, n_bootstraps=2, copy=True)
    >>> conclusion = mdata.uns["panel"]["conclusion"]
    """
    check_container(mdata, writing=not copy, copying=copy)
    key = "panel" if key_added is None else key_added
    check_result_key(mdata, key, "panel")
    sizes = _parse_sizes(sizes)
    check_number("tolerance", tolerance, 0, 1, required=True)
    check_integer("cv", cv, 2, required=True)
    check_integer("n_repeats", n_repeats, 1, required=True)
    check_integer("random_state", random_state, 0)
    extracted = ExtractedData.from_mudata(
        mdata, label, mods=mods, layer=layer, mask_obs=mask_obs, groups=groups, covariates=covariates, positive=positive
    )

    estimator = make_model(model, random_state)
    check_storable(estimator)
    extracted.add_screens(estimator)
    ranker = FeatureRanker(estimator, n_bootstraps=n_bootstraps, progress=False, random_state=random_state)
    dataset = extracted.dataset
    folds = draw_folds(dataset, cv, n_repeats, np.random.default_rng(random_state))
    with Runner(dataset, n_jobs=n_jobs, progress=progress, checkpoint=checkpoint) as runner:
        search = search_panel_sizes(runner, folds, ranker, sizes, tolerance)
    panel_model = search.model._fit_dataset(dataset)
    if search.oof_scores is not None:
        panel_model.fit_calibration(dataset, *search.oof_scores)
        if any(note.startswith(NORMALIZED_NOTE) for note in extracted.notes):
            extracted.notes.append(PANEL_NOTE)
    panel_model.input_spec_ = _restrict_input_spec(extracted.input_spec, search.features)

    params = {"model": get_model_name(model), "sizes": sizes, "tolerance": tolerance, "cv": cv, "n_repeats": n_repeats}
    params |= {"n_bootstraps": n_bootstraps, "random_state": random_state}
    params = to_uns_params(**params)
    verdict = _format_conclusion(search.curve, search.beats_chance, tolerance)
    caveats, notes = audit_dataset(dataset, mdata, extracted.input_spec)
    caveats = find_preselection(dataset, mdata, extracted.input_spec) + caveats
    extracted.notes += notes
    template = "\n".join([verdict, *caveats, *extracted.notes])
    entry = {
        "params": params | make_input_params(extracted.input_spec, layer),
        "curve": search.curve,
        "features": search.features,
        "beats_chance": search.beats_chance,
        "chance": 1 / len(require_classes(dataset.target).classes),
        "conclusion": format_template(template),
        "conclusion_template": template,
        "caveats": np.array(caveats, dtype=object),
    }
    if not search.beats_chance:
        warn(verdict)
    return store_fit(mdata, key, "panel", entry, extracted=extracted, model=panel_model, copy=copy)


def _parse_sizes(sizes: Any) -> list[int]:
    values = list(DEFAULT_SIZES) if sizes is None else list(sizes) if pd.api.types.is_list_like(sizes) else [sizes]
    if not values:
        raise InputError("`sizes` is empty.", f"Give numbers of features, or {Ref('None')}.", parameter="sizes")
    for size in values:
        check_integer("sizes", size, 1, required=True)
    return sorted(set(map(int, values)))


def _restrict_input_spec(input_spec: InputSpec, features: pd.DataFrame) -> InputSpec:
    """Restrict `input_spec` to the panel's `features`, so that new samples need no others."""
    names = {mod: column.to_numpy(dtype=object) for mod, column in features.groupby("modality")["feature"]}
    layers = {mod: layer for mod, layer in input_spec.layers.items() if mod in names}
    steps = {mod: list(input_spec.steps[mod]) for mod in layers}
    for mod, records in steps.items():
        if records:
            records[-1] = replace(records[-1], remaining_features=names[mod])
        for record in records:
            if record.step.mixes_features and len(record.features) > len(names[mod]):
                warn(
                    f"Modality {mod!r} went through {record.step!r}, which reads all its features, so new samples "
                    "need them all too. For a self-contained panel, move that step to the model's `preprocess`."
                )
    covariates = [name for name in input_spec.covariates if name in names.get(COVARIATES, [])]
    return replace(input_spec, layers=layers, covariates=covariates, steps=steps)


def _format_conclusion(curve: pd.DataFrame, beats_chance: bool, tolerance: float) -> str:
    selected = curve[curve["chosen"]].iloc[0]
    full = curve.iloc[-1]
    if not beats_chance:
        return f"Nothing beats chance, so no panel was chosen. The model keeps all {full['size']:,} features."
    if full["chosen"]:
        return f"No panel tried is shown to be as good as all {full['size']:,} features, so the model keeps them all."
    return (
        f"A panel of {selected['size']:,} lost no more than {tolerance:g} against all {full['size']:,} features: "
        f"balanced accuracy {selected['balanced_accuracy']:.2f} against {full['balanced_accuracy']:.2f}. A true loss "
        f"of up to {max(-selected['difference_low'], 0):.2f} remains possible (95% interval), so confirm it on new "
        "samples."
    )

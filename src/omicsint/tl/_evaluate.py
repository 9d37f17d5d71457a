"""Comparing methods and modalities on samples that no fit has seen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from omicsint._diagnostics.related_samples import merge_near_copies
from omicsint._docs import document_parameters
from omicsint._errors import InputError, InputTypeError, Ref, format_names, warn
from omicsint._evaluation.comparison import BEST, EvaluationDesign, compare_models
from omicsint._evaluation.external import make_external_dataset
from omicsint._evaluation.fitting import DatasetPair
from omicsint._evaluation.metrics import ClassMetric, encode_target
from omicsint._io.mudata.columns import GroupsArgument, find_column, has_column, read_column, read_label
from omicsint._io.mudata.extract import LayerSelection, check_container
from omicsint._io.mudata.input_spec import ExtractedData, InputSpec, make_input_params
from omicsint._io.mudata.repeats import check_repeats
from omicsint._io.mudata.results import check_result_key, to_uns_params, write_result
from omicsint._io.mudata.step_masks import check_step_masks
from omicsint._model_selection.folds import Fold, concatenate_test_indices, draw_folds, get_default_repeat_count
from omicsint._model_selection.user_splits import make_user_folds, parse_split_column
from omicsint._parallel.runner import Checkpoint, Runner
from omicsint._targets.class_names import describe_positive_class
from omicsint._targets.classes import require_classes
from omicsint._validation import check_choice, check_integer
from omicsint.models import MultimodalClassifier
from omicsint.models._registry import get_model_name, make_model
from omicsint.tl._caveats import audit_dataset, find_preselection
from omicsint.tl._docs import TOOL_PARAMETERS

DEFAULT_METHODS = ("deep_ida", "mkl", "elastic_net")
DEFAULT_FOLD_COUNT = 5


@document_parameters(TOOL_PARAMETERS)
def evaluate(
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
    methods: Any = None,
    cv: Any = DEFAULT_FOLD_COUNT,
    n_repeats: int | None = None,
    test: MuData | None = None,
    replay: bool = True,
    metric: str = "balanced_accuracy",
    modality_model: Any = "best",
    n_permutations: int = 0,
    n_jobs: int | None = None,
    checkpoint: Checkpoint = None,
    progress: bool = True,
    verbose: bool = True,
) -> MuData | None:
    """Test whether any method predicts the label, which scores best, and which modalities contribute.

    Each method is refitted in each fold, with its screening, tuning and calibration, and all use the same folds.
    Only labelled samples inside `mask_obs` train or test.

    Parameters
    ----------
    random_state
        The seed of the folds, the permutations, and every model that has none of its own.
    methods
        Names or estimators, or a mapping from a name of your choice to either. By default `"deep_ida"`, `"mkl"` and
        `"elastic_net"`. A method that fails in any fold gets its error instead of a score.
    cv
        A number of stratified folds, capped at the number of subjects in the smallest class. Or your own splits:
        a scikit-learn splitter; (train, test) pairs of sample names, or of positions in `mdata.obs`; or the name of a
        column of fold ids, or of one that marks the training samples by True or by "train".
    n_repeats
        How often to draw the folds. By default from 5 times for up to 100 samples to once for over 1,000.
    test
        An external cohort to test on instead, with the same label. It is read as `tl.predict` reads it.
    replay
        Repeat on `test` the `pp` steps that `mdata` has had.
    metric
        The metric of the conclusion and the permutation test: `"balanced_accuracy"` or `"auc"`.
    modality_model
        The method that scores each modality alone and the gain from each: `"best"` for the highest-scoring one, a
        name in `methods`, any other name or estimator, or None to skip that.
    n_permutations
        The number of label permutations for a p-value. Each costs one repeat of the cross-validation.

    Returns
    -------
    The copy if `copy`, else None. Only `uns[key]` is written. Read it with `get.conclusion`, `get.scores`,
    `get.differences`, `get.modality_gains` and `get.out_of_fold`.

    Raises
    ------
    ExecutionError
        If every method fails. It is a `RuntimeError`.

    Examples
    --------
    >>> import omicsint as oi
    >>> mdata = oi.datasets.simulate_linear(60, n_features=30, random_state=0)
    >>> oi.tl.evaluate(mdata, methods="ridge", modality_model=None, cv=3, n_repeats=1, verbose=False)
    >>> oi.get.conclusion(mdata).splitlines()[0]
    'Cross-validated on 60 samples, in 3 folds.'
    """
    check_container(mdata, writing=not copy, copying=copy)
    key = "evaluate" if key_added is None else key_added
    check_result_key(mdata, key, "evaluation")
    check_choice("metric", metric, list(ClassMetric.titles))
    check_integer("random_state", random_state, 0)
    check_integer("n_repeats", n_repeats, 1)
    check_integer("n_permutations", n_permutations, 0)
    seed = int(np.random.default_rng().integers(2**31) if random_state is None else random_state)
    models = {name: _make_seeded_model(method, seed, "methods") for name, method in _name_methods(methods).items()}
    modality_model = _resolve_modality_model(modality_model, models, seed)

    inputs: dict[str, Any] = {"mods": mods, "layer": layer, "mask_obs": mask_obs, "groups": groups}
    extracted = ExtractedData.from_mudata(
        mdata, label, **inputs, covariates=covariates, positive=positive, check_masks=False
    )
    input_spec = extracted.input_spec
    if (test is not None or not isinstance(cv, Integral)) and n_repeats not in (None, 1):
        detail = "but your own splits or `test` cannot be redrawn"
        raise InputError.from_value("n_repeats", n_repeats, "Leave it out.", detail=detail)
    if test is not None and not (isinstance(cv, Integral) and cv == DEFAULT_FOLD_COUNT):
        hint = f"Leave one out: with `test`, all of {Ref('mdata')} trains."
        raise InputError(f"{Ref('cv')} and `test` are both given.", hint, parameter="cv", value=cv)
    rng = np.random.default_rng(seed)
    if test is None:
        design = _make_cv_design(mdata, extracted, cv, n_repeats, rng)
    else:
        design = _make_test_design(extracted, test, replay)
    check_step_masks(mdata, input_spec.layers, design.datasets.train, [fold.train for fold in design.folds])
    classes = require_classes(extracted.dataset.target).classes
    positive_code = None if input_spec.positive is None else classes.tolist().index(input_spec.positive)
    metrics = ClassMetric(classes, positive_code, metric)
    indices, fold = concatenate_test_indices(design.folds)
    metrics.check_folds(encode_target(design.datasets.test.target)[indices], fold)
    for model in [*models.values(), *(modality_model[1:] if isinstance(modality_model, tuple) else [])]:
        extracted.add_screens(model)
    design = _add_caveats(design, mdata, test, input_spec, cv if isinstance(cv, str) else None)
    design = replace(design, notes=[*describe_positive_class(input_spec.positive), *extracted.notes, *design.notes])

    with Runner(design.datasets, n_jobs=n_jobs, progress=progress, checkpoint=checkpoint) as runner:
        entry, modality_method, warnings = compare_models(
            runner, design, models, modality_model, metrics, n_permutations, rng
        )

    entry["params"] = make_input_params(input_spec, layer) | to_uns_params(
        cv=None if test is not None else cv if isinstance(cv, Integral | str) else type(cv).__name__,
        n_repeats=design.folds[-1].repeat + 1,
        external=test is not None,
        estimators=[repr(model) for model in models.values()],
        modality_model=modality_method,
        n_permutations=n_permutations,
        random_state=seed,
    )
    order = pd.Index(input_spec.categories).get_indexer(classes).argsort()
    entry |= {"label": input_spec.label, "labels": classes.copy(), "positive": input_spec.positive, "order": order}
    entry["notes"] = np.array(extracted.notes, dtype=object)
    result = write_result(mdata, key, "evaluation", entry, outcome=extracted.dataset.target.outcome, copy=copy)
    if verbose:
        print(entry["conclusion"])
    for template in warnings:
        warn(template)
    return result


def _name_methods(methods: Any) -> dict[str, Any]:
    """Resolve `methods` to a mapping from name to method."""
    if not isinstance(methods, Mapping):
        is_sequence = isinstance(methods, list | tuple | np.ndarray | pd.Index)
        sequence = DEFAULT_METHODS if methods is None else list(methods) if is_sequence else [methods]
        names = pd.Index([str(get_model_name(method)) for method in sequence])
        if names.has_duplicates:
            problem = f"{Ref('methods')} has {format_names(names[names.duplicated()].unique())} more than once."
            raise InputError(problem, "Give a mapping from a name of your choice to each.", parameter="methods")
        methods = dict(zip(names, sequence, strict=True))
    if not methods or not all(isinstance(name, str) and name for name in methods):
        problem = f"{Ref('methods')} has the names {format_names(methods)}."
        raise InputError(problem, "Give at least one method, and name each by text.", parameter="methods")
    return dict(methods)


def _make_seeded_model(method: Any, seed: int, parameter: str) -> MultimodalClassifier:
    model = make_model(method, seed, parameter)
    return model.set_params(random_state=seed) if model.random_state is None else model


def _resolve_modality_model(
    method: Any, models: Mapping[str, MultimodalClassifier], seed: int
) -> str | tuple[str, MultimodalClassifier] | None:
    """Return None, `BEST`, a key of `models`, or else a model with a name that none of `models` has."""
    if method is None or (isinstance(method, str) and method in (BEST, *models)):
        return method
    name = get_model_name(method)
    model = _make_seeded_model(method, seed, "modality_model")
    equal_names = [key for key in models if repr(models[key]) == repr(model)]
    return equal_names[0] if equal_names else (f"{name} (modality_model)" if name in models else name, model)


def _make_cv_design(
    mdata: MuData, extracted: ExtractedData, cv: Any, n_repeats: int | None, rng: np.random.Generator
) -> EvaluationDesign:
    """Draw folds, or read the user's."""
    dataset = extracted.dataset
    if not isinstance(cv, Integral):
        splits = parse_split_column(read_column(mdata, cv, "cv")) if isinstance(cv, str) else cv
        folds, warnings = make_user_folds(splits, dataset, mdata.obs_names)
        return EvaluationDesign(DatasetPair(dataset, dataset), folds, warnings=warnings)
    check_integer("cv", cv, 2)
    folds = draw_folds(dataset, int(cv), n_repeats or get_default_repeat_count(len(dataset)), rng)
    n_folds = sum(fold.repeat == 0 for fold in folds)
    message = f"There are {n_folds} folds instead of {cv}, since a class has only {n_folds} subjects."
    notes = [message] if n_folds < int(cv) else []
    return EvaluationDesign(DatasetPair(dataset, dataset), folds, is_random=True, notes=notes)


def _make_test_design(extracted: ExtractedData, test: MuData, replay: bool) -> EvaluationDesign:
    """Train on all samples, and test on another cohort."""
    if not isinstance(test, MuData):
        hint = f"Give a MuData; for a split of {Ref('mdata')}, use {Ref('cv')}."
        raise InputTypeError(f"`test` is a {type(test).__name__}.", hint, parameter="test")
    check_container(test)
    train = extracted.dataset
    input_spec = extracted.input_spec
    if input_spec.label is None or not has_column(test, input_spec.label):
        problem = f"`test` has no column {input_spec.label!r}."
        raise InputError(problem, "Add its true classes under that name.", parameter="test")
    groups = None if extracted.is_independent else find_column(test, input_spec.groups, "groups")
    subjects = None if groups is None else read_column(test, groups, "groups")
    cohort = input_spec.read_cohort(test)
    check_repeats(test, input_spec.repeats, {mod: block.features for mod, block in train.cohort.blocks.items()})
    if replay:
        cohort = input_spec.replay_steps(test, cohort)
    labels = read_label(test, input_spec.label, require_classes(train.target).classes.tolist())
    dataset, warnings = make_external_dataset(train, cohort, labels, subjects)
    dataset = merge_near_copies(replace(dataset, has_final_groups=extracted.is_independent))
    if train.subjects is not None and subjects is None:
        warnings.append(f"`test` has no column {input_spec.groups!r}, so each of its samples counts as a new subject.")
    fold = Fold(np.arange(len(train)), np.arange(len(dataset)))
    return EvaluationDesign(DatasetPair(train, dataset), [fold], warnings=warnings)


def _add_caveats(
    design: EvaluationDesign, mdata: MuData, test: MuData | None, input_spec: InputSpec, split_column: str | None
) -> EvaluationDesign:
    """Add the audit's findings that bear on the scores, in the training cohort and in any external one."""
    datasets = design.datasets
    caveats, notes = audit_dataset(datasets.train, mdata, input_spec, split_column=split_column)
    if test is not None:
        caveats += [f"In `test`: {caveat}" for caveat in audit_dataset(datasets.test, test, input_spec)[0]]
    tested = datasets.test.take(np.unique(concatenate_test_indices(design.folds)[0]))
    warnings = find_preselection(tested, mdata if test is None else test, input_spec)
    design = replace(design, notes=[*design.notes, *notes])
    return replace(design, caveats=[*warnings, *caveats], warnings=[*design.warnings, *warnings])

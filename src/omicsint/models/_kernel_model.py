"""The base of the estimators that are built on kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from omicsint._calibration.calibrator import Calibrator
from omicsint._data.cohort import Cohort
from omicsint._docs import ESTIMATOR_PARAMETERS
from omicsint._errors import InputError, Ref, format_names
from omicsint._runtime.backend import ArrayBackend
from omicsint._validation import check_choice, check_integer
from omicsint.kernels._functions import RBF, Custom, Kernel, KernelFunction, Precomputed
from omicsint.kernels._gram import NORMALIZATIONS, GramMatrixBuilder, Supervision
from omicsint.kernels._kernel_map import KernelMap
from omicsint.kernels._specification import BaseKernelSpec, make_specs, parse_kernels
from omicsint.models._base import MultimodalClassifier
from omicsint.models._fit_context import FitContext
from omicsint.models._low_rank import Rank, check_rank

N_REFIT_FOLDS = 3
"""The folds of a refit with tuned parameters, which only weights the modalities and calibrates."""
KERNEL_PARAMETERS = ESTIMATOR_PARAMETERS | {
    "normalize": """`"trace"` gives each centred kernel a mean diagonal of one, `"cosine"` divides by
        √(k(x, x) k(z, z)) before centring, and None only centres.""",
    "standardize": '`"robust"` logs skewed modalities and clips outliers before standardising; `"standard"` does not.',
    "rank": """The number of landmarks for each modality in a low-rank approximation of the kernels, or None for exact
        kernels. `"auto"` is exact up to 5,000 samples, if that fits in memory.""",
}


def make_supervisions(context: FitContext, builder: GramMatrixBuilder, subsets: list[np.ndarray]) -> list[Supervision]:
    """Return a builder's supervision for each subset of the samples, with the screens fitted on that subset."""
    supports = {mod: context.fit_screen(mod, subsets) for mod in builder.input_transformer.standardizers}
    if all(support is None for support in supports.values()):
        return [Supervision(context.target, indices) for indices in subsets]
    shapes = {mod: (len(subsets), len(context.cohort.blocks[mod].features)) for mod in supports}
    masks = np.hstack([np.ones(shapes[mod], dtype=bool) if mask is None else mask for mod, mask in supports.items()])
    return [Supervision(context.target, indices, mask) for indices, mask in zip(subsets, masks, strict=True)]


def _wrap_functions(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {mod: _wrap_functions(item) for mod, item in value.items()}
    if isinstance(value, list | tuple):
        return [_wrap_functions(item) for item in value]
    return Custom(value) if callable(value) else value


class KernelModel(MultimodalClassifier):
    """An estimator whose fitted `maps_` apply each modality's kernels."""

    kernels: Any
    normalize: str | None
    standardize: str
    cv: int
    rank: Rank
    rank_: int | None
    tuned_kernels_: dict[str, list[Kernel]]
    maps_: dict[str, KernelMap]
    calibrator_: Calibrator

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. If `kernels` is one kernel object, `deep` adds its own, as in `kernels__width`."""
        nested = fields(self.kernels) if deep and isinstance(self.kernels, Kernel) else ()
        return super().get_params(deep) | {f"kernels__{f.name}": getattr(self.kernels, f.name) for f in nested}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. One such as `kernels__width` replaces `kernels` by a modified copy."""
        for key in [key for key in params if key.startswith("kernels__")]:
            kernel = params.get("kernels", self.kernels)
            name = key.removeprefix("kernels__")
            if not isinstance(kernel, Kernel):
                detail = f"but `{key}` needs one kernel object"
                raise InputError.from_value("kernels", kernel, f"Give one such as {Ref('RBF()')}.", detail=detail)
            if name not in vars(kernel):
                problem = f"`{key}` is no parameter of {type(kernel).__name__}."
                raise InputError(problem, f"Choose from {format_names(vars(kernel), 20)}.", parameter=key)
            params["kernels"] = replace(kernel, **{name: params.pop(key)})
        return super().set_params(**params)

    def _check_params(self, mods: list[str]) -> None:
        check_choice("normalize", self.normalize, NORMALIZATIONS)
        check_choice("standardize", self.standardize, ["robust", "standard"])
        check_integer("cv", self.cv, 2, required=True)
        check_rank(self.rank)
        functions: dict[str, Any] = {}
        kernels = chain(*parse_kernels(self.kernels, mods, RBF()).values())
        for kernel in (kernel for kernel in kernels if isinstance(kernel, Custom)):
            if functions.setdefault(kernel.function_name, kernel.function) != kernel.function:
                problem = f"Two kernel functions are called {kernel.function_name!r}, and only names are stored."
                raise InputError(problem, "Define them with `def`, under different names.", parameter="kernels")

    def _check_rankable(self, mods: list[str]) -> None:
        for mod, kernels in parse_kernels(self.kernels, mods, RBF()).items():
            if any(isinstance(kernel, Precomputed) for kernel in kernels):
                problem = f"Modality {mod!r} is a precomputed kernel, with no features to rank."
                raise InputError(problem, "Leave it out.")

    def get_stored_overrides(self) -> dict[str, Any]:
        """Wrap each function in `kernels` in `Custom`, so that only its name is stored."""
        return {"kernels": _wrap_functions(self.kernels)}

    def _select_inputs(self, cohort: Cohort) -> Cohort:
        """Keep only the training samples' columns of a precomputed kernel."""
        blocks = dict(cohort.blocks)
        for mod, kernels in parse_kernels(self.kernels, list(blocks), RBF()).items():
            block = blocks[mod]
            if any(isinstance(kernel, Precomputed) for kernel in kernels):
                block = blocks[mod] = replace(block, is_prepared=True)
            columns = np.flatnonzero(block.features.isin(cohort.samples[block.is_present].astype(str)))
            if len(columns) and all(isinstance(kernel, Precomputed) for kernel in kernels):
                blocks[mod] = block.select_features(columns)
        return replace(cohort, blocks=blocks)

    def _is_robust(self) -> bool:
        return self.standardize == "robust"

    def _choose_backend(self, cohort: Cohort) -> ArrayBackend | None:
        """Return the `backend` of the `GramMatrixBuilder`s."""
        return None

    def _make_joint_specs(self, cohort: Cohort, mods: list[str], kernels: list[Kernel]) -> list[BaseKernelSpec]:
        """Return `kernels` on the concatenated `mods`. In a refit that lacks all their features, return a constant."""
        backend = self._choose_backend(cohort)
        builder = GramMatrixBuilder(cohort, mods, robust=self._is_robust(), normalize=self.normalize, backend=backend)
        if all(kernel.min_features == 0 and not builder.has_enough_features(kernel) for kernel in kernels):
            return [BaseKernelSpec(builder, "constant", [RBF(width=1.0, features=())])]
        return make_specs(builder, kernels)

    def _make_modality_specs(self, cohort: Cohort, default: Kernel) -> list[BaseKernelSpec]:
        """Return the kernels of all modalities, with `default` for those that `kernels` omits."""
        kernels = self.kernels
        if isinstance(kernels, Mapping):  # A modality may have been excluded from the fit.
            kernels = {mod: value for mod, value in kernels.items() if mod in cohort.blocks}
        kernels = parse_kernels(kernels, list(cohort.blocks), default)
        return [spec for mod in kernels for spec in self._make_joint_specs(cohort, [mod], kernels[mod])]

    def _set_tuned_kernels(self, specs: Sequence[BaseKernelSpec]) -> None:
        self.tuned_kernels_ = {}
        for spec in specs:
            self.tuned_kernels_.setdefault(spec.builder.name, []).append(spec.kernel)

    def _get_tuned_params(self) -> dict[str, Any]:
        """Fix the kernels, with `min_features=0` since a resample may lack some of their features."""
        kernels = {
            name: [replace(kernel, min_features=0) for kernel in tuned] for name, tuned in self.tuned_kernels_.items()
        }
        return {"kernels": kernels, "cv": min(self.cv, N_REFIT_FOLDS)}

    def attach(self, *functions: KernelFunction) -> Self:
        """Give a loaded model the functions of its `Custom` kernels, which are matched by name."""
        check_is_fitted(self)
        kernels = [expansion.kernel for kernel_map in self.maps_.values() for expansion in kernel_map.expansions]
        stored_names = sorted({kernel.function_name for kernel in kernels if isinstance(kernel, Custom)})
        by_name = {Custom(function).function_name: function for function in functions}
        unknown = sorted(by_name.keys() - stored_names)
        if unknown:
            problem = f"The model has no kernel function {format_names(unknown)}."
            raise InputError(problem, f"It has: {format_names(stored_names)}.", parameter="functions")
        self.maps_ = {name: kernel_map.attach_functions(by_name) for name, kernel_map in self.maps_.items()}
        return self

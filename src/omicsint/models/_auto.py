"""An ensemble that averages the models whose out-of-fold likelihood is near the highest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert
from sklearn.base import clone

from omicsint._data.cohort import Cohort
from omicsint._diagnostics.missingness import ModelOutput
from omicsint._docs import ESTIMATOR_PARAMETERS, document_parameters
from omicsint._errors import InputError, format_names, warn
from omicsint._importance.scorers import RankingContext, ReplicateScorer, WeightedScorer
from omicsint._model_selection.splits import Splits
from omicsint._nn.device import choose_backend
from omicsint._runtime.progress import make_progress_bar
from omicsint._storable import storable
from omicsint._validation import check_integer, check_number
from omicsint.models._base import MultimodalClassifier
from omicsint.models._deep_mkl.classifier import DeepMKL
from omicsint.models._elastic_net.classifier import ElasticNet
from omicsint.models._fit_context import FitContext
from omicsint.models._ida.deep_ida import DeepIDA
from omicsint.models._ida.ida import IDA
from omicsint.models._mkl.classifier import MKLClassifier

Members = Sequence[str] | Mapping[str, MultimodalClassifier] | None
MEMBERS = {"deep_ida": DeepIDA, "elastic_net": ElasticNet, "mkl": MKLClassifier, "deep_mkl": DeepMKL}
DEFAULT_MEMBERS = ("deep_ida", "deep_mkl")
"""In the order in which they are charged to the budget. benchmarks/auto.py ranks their mean among single methods."""
MAX_LOG_LIKELIHOOD_DEFICIT = 30.0
"""In nats. Smaller differences hardly predict the better member, since each was tuned on the validation samples."""


class _CostModel(NamedTuple):
    """A member's CPU seconds: fixed, and for each sample and matrix entry of each inner split.

    Measured time would make the model depend on the machine's load.
    """

    fixed: float
    per_sample: float
    per_entry: float


COST_MODELS = {
    (DeepIDA, IDA, MKLClassifier): _CostModel(0.1, 2e-5, 4e-8),
    (ElasticNet,): _CostModel(0.3, 5e-5, 1e-7),
    (MultimodalClassifier,): _CostModel(1.0, 1.5e-3, 1e-7),
}
"""The first entry of which a member is an instance applies."""


@dataclass
class _MemberReport:
    """One row of `report_`."""

    member: str
    status: str = "skipped"
    weight: float = 0.0
    log_loss: float = np.nan
    balanced_accuracy: float = np.nan
    estimated_seconds: float = np.nan
    note: str = ""


@storable("AutoClassifier")
@document_parameters(ESTIMATOR_PARAMETERS)
class AutoClassifier(MultimodalClassifier):
    """The mean of the logits of several models, which share their inner splits. docs/auto.md has the rule.

    Parameters
    ----------
    members
        Some of `"deep_ida"`, `"elastic_net"`, `"mkl"` and `"deep_mkl"`, by default the first and the last; or a mapping
        from any names to omicsint's estimators. They all get this model's parameters from `class_weight` on.
    budget
        CPU seconds, as estimated from the size of the cohort, or None for no limit. The members are taken in order, and
        one that would exceed the budget is skipped, unless none has been fitted yet.

    Attributes
    ----------
    members_
        The fitted members that have a weight, by name. Each is the model that a separate fit would give.
    member_weights_
        Their weights, which are equal and sum to one.
    report_
        The columns of a table with a row for each member that was considered: `member`, `status`, `weight`, the
        validation `log_loss` and `balanced_accuracy`, `estimated_seconds`, and a `note` on why it is not used.
    """

    members_: dict[str, MultimodalClassifier]
    member_weights_: dict[str, float]
    report_: dict[str, list[Any]]

    def __init__(
        self,
        *,
        members: Members = None,
        budget: float | None = 300,
        class_weight: Any = "balanced",
        cv: int = 5,
        preprocess: Any = None,
        device: str = "auto",
        progress: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.members = members
        self.budget = budget
        self.class_weight = class_weight
        self.cv = cv
        self.preprocess = preprocess
        self.device = device
        self.progress = progress
        self.random_state = random_state

    def _check_params(self, mods: list[str]) -> None:
        check_number("budget", self.budget, 0, np.inf)
        check_integer("cv", self.cv, 2, required=True)
        for member in self._make_members(self.random_state).values():
            member._check_params(mods)

    def _make_members(self, seed: int | None) -> dict[str, MultimodalClassifier]:
        """Return unfitted members, with the parameters that they share."""
        members: Any = DEFAULT_MEMBERS if self.members is None else self.members
        if isinstance(members, list | tuple | np.ndarray) and all(name in list(MEMBERS) for name in members):
            members = {str(name): MEMBERS[name]() for name in members}
        if not isinstance(members, Mapping) or not members or not all(map(_is_member, members.items())):
            hint = f"Give a list of some of {format_names(MEMBERS)}, or a mapping from names to omicsint's estimators."
            raise InputError.from_value("members", self.members, hint)
        shared = {name: getattr(self, name) for name in ("class_weight", "cv", "preprocess", "device")}
        shared |= {"progress": False, "random_state": seed}
        for name, member in members.items():
            if member.preprocess is not None:
                hint = "Give it to all, as `preprocess` here."
                raise InputError(f"The member {name!r} has its own `preprocess`.", hint, parameter="members")
            if member._selects_features:
                hint = "Make this model its `classifier` instead."
                raise InputError(f"The member {name!r} selects features.", hint, parameter="members")
        return {
            name: clone(member).set_params(**{key: shared[key] for key in shared.keys() & member.get_params(False)})
            for name, member in members.items()
        }

    def _select_inputs(self, cohort: Cohort) -> Cohort:
        for member in self._make_members(self.random_state).values():
            cohort = member._select_inputs(cohort)
        return cohort

    def _fit(self, context: FitContext) -> None:
        choose_backend(self.device, n_entries=0)  # An invalid device must raise, and not count as a member's failure.
        seed = int(context.rng.integers(2**31)) if self.random_state is None else self.random_state
        context.rng = np.random.default_rng(seed)
        splits, likelihood = context.make_splits(self.cv)
        members = self._make_members(seed)
        reports, oof_logits = self._fit_members(members, context, splits)
        if not oof_logits:
            notes = " ".join(f"{name!r}: {report.note}" for name, report in reports.items())
            raise InputError(f"No member could be fitted. {notes}")

        logits = np.array(list(oof_logits.values()))
        log_likelihoods = likelihood.compute_log_likelihood_ratio(logits)
        is_used = log_likelihoods >= log_likelihoods.max() - MAX_LOG_LIKELIHOOD_DEFICIT
        weights = is_used / is_used.sum()
        for name, weight in zip(oof_logits, weights.tolist(), strict=True):
            status = "used" if weight else "dropped"
            note = "" if weight else "Other members have a much higher validation likelihood."
            reports[name] = replace(reports[name], status=status, weight=weight, note=note)
            vars(reports[name]).update(likelihood.summarize_scores(oof_logits[name]))
        for name, report in reports.items():
            if report.status == "failed":
                warn(f"The member {name!r} failed, and is excluded from the ensemble. {report.note}")
        self.member_weights_ = {name: report.weight for name, report in reports.items() if report.weight}
        self.members_ = {name: members[name] for name in self.member_weights_}
        columns = [field.name for field in fields(_MemberReport)]
        self.report_ = {column: [getattr(report, column) for report in reports.values()] for column in columns}
        context.set_oof_scores(splits, np.tensordot(weights, logits, 1))

    def _fit_members(
        self, members: dict[str, MultimodalClassifier], context: FitContext, splits: Splits
    ) -> tuple[dict[str, _MemberReport], dict[str, np.ndarray]]:
        """Fit the members that the budget allows. Return all reports, and the successful ones' out-of-fold logits."""
        prepared_attributes = {name: value for name, value in vars(self).items() if name.endswith("_")}
        reports = {
            name: _MemberReport(name, estimated_seconds=_estimate_seconds(member, context.cohort, len(splits)))
            for name, member in members.items()
        }
        oof_logits: dict[str, np.ndarray] = {}
        for name, member in make_progress_bar(type(self).__name__, self.progress, members.items()):
            total_seconds = sum(reports[charged].estimated_seconds for charged in [*oof_logits, name])
            if oof_logits and self.budget is not None and total_seconds > self.budget:
                reports[name].note = f"It needs a `budget` of {ceil(total_seconds)}."
                continue
            vars(member).update(prepared_attributes)
            # With the ensemble's seed, each member draws the same splits.
            result = _fit_member(member, replace(context, rng=np.random.default_rng(member.random_state)), splits)
            if isinstance(result, str):
                reports[name] = replace(reports[name], status="failed", note=result)
            else:
                oof_logits[name] = result
        return reports, oof_logits

    def _get_tuned_params(self) -> dict[str, Any]:
        members = {
            name: clone(member).set_params(**member._get_tuned_params(), preprocess=None)
            for name, member in self.members_.items()
        }
        return {"members": members, "budget": None}

    def _make_replicate_scorer(self, context: RankingContext) -> ReplicateScorer:
        if context.score != "margin":  # Unlike margins, accuracies do not add over the members.
            return super()._make_replicate_scorer(context)
        self._fit_dataset(context.sampler.dataset)
        return WeightedScorer(self.members_, self.member_weights_, context)

    def _compute_output(self, cohort: Cohort) -> ModelOutput:
        # The members' outputs are uncorrected: the base class corrects their mean for missing values.
        logits = np.zeros((len(cohort), len(self.classes_)))
        modality_logits = {mod: np.zeros_like(logits) for mod in self.mods_}
        for name, weight in self.member_weights_.items():
            output = self.members_[name]._compute_output(cohort)
            logits += weight * output.logits
            for mod, block in cohort.blocks.items():
                modality_logits[mod] += weight * output.modality_logits[mod] * block.is_present[:, None]
        contrasts = -helmert(len(self.classes_)).T
        return ModelOutput(logits, np.hstack([modality_logits[mod] @ contrasts for mod in self.mods_]), modality_logits)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the columns of `transform`: `"rna:k"` contrasts class k, from 0, with earlier ones, by `rna` alone."""
        return self._name_embedding_columns(len(self.classes_) - 1)


def _is_member(item: tuple[object, object]) -> bool:
    return isinstance(item[0], str) and isinstance(item[1], MultimodalClassifier)


def _estimate_seconds(member: MultimodalClassifier, cohort: Cohort, n_splits: int) -> float:
    cost = next(cost for classes, cost in COST_MODELS.items() if isinstance(member, classes))
    n_samples, n_features = cohort.shape
    return cost.fixed + n_splits * n_samples * (cost.per_sample + cost.per_entry * n_features)


def _fit_member(member: MultimodalClassifier, context: FitContext, splits: Splits) -> np.ndarray | str:
    """Return the member's out-of-fold logits, or the reason that it has none."""
    try:
        member._fit_prepared(context)
    except MemoryError:  # Continuing without the member would make the model depend on the machine.
        raise
    except Exception as error:
        return f"{'ValueError' if isinstance(error, InputError) else type(error).__name__}: {error}"
    if context.oof_scores is None or not np.array_equal(context.oof_scores[0], splits.validation_indices):
        return "It does not predict the validation samples of the shared inner splits."
    return context.oof_scores[1] if np.isfinite(context.oof_scores[1]).all() else "Its predictions are not finite."

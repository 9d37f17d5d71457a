"""The stages of `omicsint run`, the number of processes that run them, and the summary of their results."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from joblib import cpu_count
from mudata import MuData

import omicsint as oi
from omicsint._errors import InputError, format_names, format_template
from omicsint._frontends.cli.console import Console, SignalHandler
from omicsint._frontends.cli.errors import ExitCode, classify_error, format_cli_ref
from omicsint._frontends.cli.inputs import make_sample_mask, parse_positive_class
from omicsint._model_selection.folds import get_default_repeat_count
from omicsint._runtime.memory import get_free_memory
from omicsint.models import AutoClassifier
from omicsint.models._kernel_model import KernelModel
from omicsint.models._low_rank import estimate_peak_bytes
from omicsint.models._registry import MODEL_FACTORIES

WORKER_STARTUP_SECONDS = 2
"""The time that a worker takes to import the package. Importing torch takes as long again."""
MIN_WORKER_BYTES = 600e6
"""A worker's memory after importing both."""
FOLD_COST = 0.5
REPLICATE_COST = 0.05
PANEL_FOLD_COST = 3
"""The times of one method's fold, a replicate and a panel's fold, relative to the final fit."""


class Analysis:
    """Runs the tools, which store their results in `mdata`.

    Attributes
    ----------
    result_keys
        The key in `mdata.uns` of each computed result, by tool. That of the final model is under "model".
    failures
        The error message of each stage that failed.
    """

    def __init__(self, mdata: MuData, options: Namespace, console: Console, signals: SignalHandler) -> None:
        self.mdata = mdata
        self.options = options
        self.console = console
        self.signals = signals
        self.result_keys: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        self.exit_code = ExitCode.OK
        self.shared_arguments: dict[str, Any] = {
            "label": options.label,
            "mods": options.mods or None,
            "layer": options.layer,
            "mask_obs": make_sample_mask(mdata, options.exclude),
            "groups": options.groups,
            "covariates": options.covariates or None,
            "random_state": options.seed,
        }

    def run_audit(self) -> bool:
        """Print the audit's errors and warnings, and return whether --accept covers all errors."""
        self.console.print_progress(f"Auditing {self.mdata.n_obs:,} samples")
        oi.tl.audit(self.mdata, **self.shared_arguments, batch=self.options.batch, verbose=False)
        self.result_keys["audit"] = "audit"
        audit = self.mdata.uns["audit"]
        if audit["label"] is None:
            columns = format_names(self.mdata.obs.columns, 20)
            raise InputError(f"Name the column to predict with --label. Columns: {columns}.", parameter="label")
        if audit["label"] in self.options.covariates:
            problem = f"The label {audit['label']!r} is among the --covariates."
            raise InputError(problem, "Leave it out.", parameter="covariates")
        self.shared_arguments["positive"] = parse_positive_class(self.mdata, audit["label"], self.options.positive)

        findings = oi.get.audit(self.mdata, "audit").assign(template=audit["findings"]["message_template"])
        errors = findings[(findings["severity"] == "error") & ~findings["check"].isin(self.options.accept)]
        for finding in (findings[findings["severity"] != "note"] if errors.empty else errors).itertuples():
            prefix = "accepted " if errors.empty and finding.severity == "error" else ""
            message = format_template(finding.template, format_cli_ref)
            self.console.print_problem(f"{prefix}audit {finding.severity} [{finding.check}]", message)
        return errors.empty

    def run_stages(self, methods: list[str]) -> None:
        """Fit the final model, which detects the remaining input errors and times one fit, and run the other tools."""
        options = self.options
        arguments: dict[str, Any] = self.shared_arguments | {"progress": not options.quiet}
        self.console.print_progress(f"Fitting {options.model}")
        start_time = time.thread_time()
        oi.tl.fit(self.mdata, **arguments, model=options.model)
        fit_seconds = time.thread_time() - start_time
        self.result_keys["model"] = options.model

        n_jobs = options.jobs or self._choose_job_count(methods, fit_seconds)
        arguments |= {"n_jobs": n_jobs, "checkpoint": options.checkpoint}
        self.console.print_progress(f"Cross-validating {', '.join(methods)} in {n_jobs} process{'es' * (n_jobs > 1)}")
        design = {"cv": options.folds, "n_repeats": options.repeats, "n_permutations": options.permutations}
        design |= {"methods": methods, "metric": options.metric, "modality_model": options.model}
        if self._run_tool("evaluation", "evaluate", **arguments, **design, verbose=False):
            for method, error in oi.get.scores(self.mdata, "evaluate").get("error", {}).items():
                if error:
                    self.failures[f"score of {method}"] = error
                    self.exit_code = ExitCode.PARTIAL_RESULTS

        arguments["model"] = options.rank_model or options.model
        if options.bootstraps:
            self.console.print_progress(f"Ranking the features with {arguments['model']}")
            self._run_tool("ranking", "rank_features", **arguments, n_bootstraps=options.bootstraps)
        if options.gene_sets and "rank_features" in self.result_keys:
            self._run_tool("enrichment", "enrich", gene_sets=options.gene_sets)
        if options.panel:
            self.console.print_progress(f"Searching for a panel with {arguments['model']}")
            self._run_tool("panel", "panel", **arguments, cv=options.folds, n_repeats=options.repeats or 1)

    def _choose_job_count(self, methods: list[str], fit_seconds: float) -> int:
        """Estimate the remaining work in multiples of the final fit, which also reads, checks and stores."""
        options = self.options
        fit = self.mdata.uns[options.model]
        n_repeats = options.repeats or get_default_repeat_count(fit["n_train"])
        fit_count = options.folds * (n_repeats + options.permutations) * len(methods) * FOLD_COST
        fit_count += options.bootstraps * REPLICATE_COST + options.panel * options.folds * PANEL_FOLD_COST
        shape = fit["n_train"], len(fit["mods"])
        kernel_bytes = estimate_kernel_bytes([*methods, options.rank_model or options.model], *shape)
        # This process's peak memory already includes the final model's kernel matrices.
        return limit_job_count(fit_count * fit_seconds, kernel_bytes - estimate_kernel_bytes([options.model], *shape))

    def _run_tool(self, stage: str, tool: str, **arguments: Any) -> bool:
        if self.try_stage(stage, lambda: getattr(oi.tl, tool)(self.mdata, **arguments)):
            self.result_keys[tool] = tool
        return tool in self.result_keys

    def try_stage(self, stage: str, function: Callable[[], object], *, writes_files: bool = False) -> bool:
        """Call `function`, and record an error in `failures`. With `writes_files`, a resource error propagates."""
        try:
            self.signals.raise_if_interrupted()
            function()
        except Exception as error:
            self.signals.raise_if_interrupted()
            exit_code, self.failures[stage] = classify_error(error)
            if writes_files and exit_code == ExitCode.RESOURCE_ERROR:
                raise
            self.console.print_error(error, f"The {stage} could not be made. ")
            self.exit_code = ExitCode.BUG if ExitCode.BUG in (exit_code, self.exit_code) else ExitCode.PARTIAL_RESULTS
        return stage not in self.failures

    def format_summary(self) -> str:
        """Return the conclusions, and the cross-validated score of the saved model."""
        model = self.options.model
        metric = self.options.metric
        fit = self.mdata.uns[model]
        evaluation = self.mdata.uns["evaluate"] if "evaluate" in self.result_keys else None
        lines = evaluation["conclusion_template"].split("\n") if evaluation else []
        positive = "" if fit["positive"] is None else f", with {fit['positive']!r} as the positive class"
        lines.append(f"The saved model is {model}, fitted on {fit['n_train']:,} samples{positive}.")
        if evaluation and f"score of {model}" not in self.failures:
            scores = oi.get.scores(self.mdata, "evaluate")
            score, low, high = scores.loc[model, [metric, f"{metric}_low", f"{metric}_high"]]
            lines.append(
                f"Its cross-validated {'AUC' if metric == 'auc' else 'balanced accuracy'} is {score:.2f} ({low:.2f} to "
                f"{high:.2f}). It was fixed by --model before the comparison, whose best score would be optimistic."
            )
        else:
            lines.append("Its performance was not measured, so nothing shows that its predictions can be trusted.")
        if "panel" in self.result_keys:
            lines += self.mdata.uns["panel"]["conclusion_template"].split("\n")
        lines += [note for key in self.result_keys.values() for note in self.mdata.uns[key].get("notes", [])]
        return format_template("\n".join(dict.fromkeys(lines)), format_cli_ref)


def limit_job_count(cpu_seconds: float, extra_bytes: float) -> int:
    """Return the process count for `cpu_seconds` of work, if each needs `extra_bytes` above this one's peak."""
    worker_bytes = max(_get_peak_memory(), MIN_WORKER_BYTES) + extra_bytes
    torch = sys.modules.get("torch")  # If the final fit has imported it, the workers will too.
    startup_seconds = WORKER_STARTUP_SECONDS * (1 if torch is None else 2)
    limits = [cpu_count(), cpu_seconds / (2 * startup_seconds)]
    limits.append(0.8 * get_free_memory(swap=False)[0] / worker_bytes)
    if torch is not None and torch.cuda.is_initialized():  # Each worker adds a CUDA context of about 1 GB.
        limits.append(0.8 * torch.cuda.mem_get_info()[0] / (torch.cuda.max_memory_reserved() + 1e9))
    return max(1, int(min(limits)))


def estimate_kernel_bytes(methods: list[str], n_samples: int, n_mods: int) -> int:
    """Estimate the memory of the kernel matrices of one fit, which is 0 if none of `methods` uses kernels."""
    models = [MODEL_FACTORIES[name]() for name in methods]
    if not any(isinstance(model, KernelModel | AutoClassifier) for model in models):
        return 0
    is_exact = any(getattr(model, "engine", None) == "r" for model in models)
    return estimate_peak_bytes(n_samples, n_mods, is_exact=is_exact)


def _get_peak_memory() -> float:
    """Return this process's peak resident set size in bytes, which psutil does not report on Linux or macOS."""
    if sys.platform == "win32":
        return 2 * MIN_WORKER_BYTES
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

"""`omicsint run` and `omicsint demo`: check, read, analyse, write."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from mudata import MuData

import omicsint as oi
from omicsint._errors import InputError, format_names
from omicsint._frontends.cli.analysis import Analysis
from omicsint._frontends.cli.console import Console, SignalHandler
from omicsint._frontends.cli.errors import ExitCode
from omicsint._frontends.cli.inputs import check_input_paths, check_readable, read_cohort
from omicsint._frontends.cli.outputs import OutputDirectory, check_writable, write_csv
from omicsint._io.mudata.columns import DESIGN_KEY
from omicsint._io.mudata.results import list_slot_names, remove_results
from omicsint.models._registry import MODEL_FACTORIES
from omicsint.tl._evaluate import DEFAULT_METHODS

REPORT_FILE = "report.html"
H5MU_FILE = "results.h5mu"
MODEL_FILES = {"model.omicsint": "model", "panel.omicsint": "panel"}
TABLE_FILES: dict[str, tuple[str, Callable[[MuData, str], pd.DataFrame]]] = {
    "audit.csv": ("audit", oi.get.audit),
    "predictions.csv": ("model", lambda mdata, key: oi.get.predictions(mdata, key).reset_index(names="sample")),
    "scores.csv": ("evaluate", lambda mdata, key: oi.get.scores(mdata, key).reset_index()),
    "differences.csv": ("evaluate", lambda mdata, key: oi.get.differences(mdata, key).reset_index()),
    "modality_gains.csv": ("evaluate", lambda mdata, key: oi.get.modality_gains(mdata, key).reset_index()),
    "out_of_fold.csv": ("evaluate", oi.get.out_of_fold),
    "ranking.csv": ("rank_features", oi.get.ranking),
    "enrichment.csv": ("enrich", oi.get.enrich),
    "panel.csv": ("panel", oi.get.panel),
    "panel_features.csv": ("panel", oi.get.panel_features),
}
"""For each file, its result's name in `Analysis.result_keys`, and the function that returns its table."""


def run_command(options: Namespace, console: Console, signals: SignalHandler) -> ExitCode:
    """Analyse the cohort, and write the results to --out."""
    output_directory = _check_paths(options)
    methods = resolve_methods(options)
    mdata = _load_cohort(options, console)
    # Dense and sparse matrices both hold their values in `data`.
    output_directory.check_available(sum(adata.X.data.nbytes for adata in mdata.mod.values() if adata.X is not None))

    analysis = Analysis(mdata, options, console, signals)
    if not analysis.run_audit():
        return ExitCode.AUDIT_ERROR
    analysis.run_stages(methods)

    console.print_progress("Writing the results")
    _drop_unused_columns(mdata, analysis.result_keys, options)
    metadata = {"version": oi.__version__, "options": vars(options), "incomplete": analysis.failures}
    with output_directory.stage_files(metadata, signals.ignore_signals) as staging:
        _write_results(mdata, analysis.result_keys, staging)
        report_path = staging / REPORT_FILE
        analysis.try_stage("report", lambda: oi.report(mdata, report_path, title=options.title), writes_files=True)
    console.print_result(analysis.format_summary())
    report_hint = "" if "report" in analysis.failures else f" Start with {str(options.out / REPORT_FILE)!r}."
    console.print_result(f"The results are in {str(options.out)!r}.{report_hint}")
    if analysis.failures:
        console.print_problem("warning", f"The results were written, but lack the {', the '.join(analysis.failures)}.")
    return analysis.exit_code


def resolve_methods(options: Namespace) -> list[str]:
    """Check all method names, and return those to cross-validate, the final model first."""
    rank_models = [options.rank_model] if options.rank_model else []
    for flag, names in ("--model", [options.model]), ("--methods", options.methods), ("--rank-model", rank_models):
        unknown = [name for name in names if name not in MODEL_FACTORIES]
        if unknown:
            raise InputError(f"{flag} names {format_names(unknown)}.", f"Choose from {', '.join(MODEL_FACTORIES)}.")
    methods = list(dict.fromkeys([options.model, *(options.methods or DEFAULT_METHODS)]))
    for name in methods + rank_models:
        MODEL_FACTORIES[name]()._check_params([])  # With engine="r", this checks that the R packages load.
    return methods


def _check_paths(options: Namespace) -> OutputDirectory:
    """Check every input and output path, before the cohort is read."""
    input_paths = [] if options.command == "demo" else check_input_paths(options)
    if options.command != "demo" and options.modality and not (options.samples and options.label):
        raise InputError("Tables need --samples, a file with each sample's class, and --label, the column that has it.")
    if options.gene_sets:
        if not options.bootstraps:
            raise InputError("--gene-sets needs the ranking, which --bootstraps 0 skips.", "Leave one out.")
        input_paths.append(check_readable(options.gene_sets, "--gene-sets"))
        oi.kernels.read_gmt(options.gene_sets)
    if options.checkpoint:
        check_writable(options.checkpoint, "--checkpoint", options.checkpoint)
    is_requested = {"rank_features": options.bootstraps, "enrich": options.gene_sets, "panel": options.panel}
    results_by_file = {name: result for name, (result, _) in TABLE_FILES.items()} | MODEL_FILES
    results_by_file |= {REPORT_FILE: "model", H5MU_FILE: "model"}
    planned_names = [name for name, result in results_by_file.items() if is_requested.get(result, True)]
    output_directory = OutputDirectory(options.out, planned_names, results_by_file, input_paths, options.overwrite)
    output_directory.check_available()
    return output_directory


def _load_cohort(options: Namespace, console: Console) -> MuData:
    """Read the cohort, and apply --clr and --log. Both transform each sample independently, so they cannot leak."""
    console.print_progress("Reading the data")
    if options.command == "demo":
        mdata = oi.datasets.acc()
        options.clr = options.clr or ([] if "mirna" in options.log else ["mirna"])  # That modality has raw counts.
    else:
        mdata = read_cohort(options, {})
    removed_keys = remove_results(mdata)
    if removed_keys:
        message = f"The cohort's earlier results, {format_names(removed_keys)}, are left out of the new ones."
        console.print_problem("note", message)
    shared_mods = sorted(set(options.clr) & set(options.log))
    if shared_mods:
        problem = f"--clr and --log both name {format_names(shared_mods)}."
        raise InputError(problem, "Leave --log out: --clr takes logs too.")
    transforms: list[tuple[str, list[str], Callable[..., object]]] = [
        ("--no-normalize", options.no_normalize, partial(oi.pp.normalize, scale=None)),
        ("--clr", options.clr, oi.pp.clr),
        ("--log", options.log, oi.pp.log),
    ]
    for flag, mods, transform in transforms:
        unknown = [mod for mod in mods if mod not in mdata.mod]
        if unknown:
            available = format_names(mdata.mod, 20)
            raise InputError(f"{flag} names {format_names(unknown)}, but the modalities are {available}.")
        if mods:
            transform(mdata, mods=mods, layer=options.layer)
    return mdata


def _drop_unused_columns(mdata: MuData, result_keys: dict[str, str], options: Namespace) -> None:
    """Remove the sample columns that the analysis neither used nor wrote, which may identify a person."""
    used = {*options.covariates, *options.batch, *(column for column, _ in options.exclude)}
    for key in result_keys.values():
        result = mdata.uns[key]
        used |= {result.get("label"), result["params"].get("groups"), *list_slot_names(mdata, key)}
    containers = {"": mdata} | {f"{mod}:": adata for mod, adata in mdata.mod.items()}
    for prefix, container in containers.items():
        container.obs = container.obs[[name for name in container.obs if f"{prefix}{name}" in used]]
        for name in [name for name, values in container.obsm.items() if isinstance(values, pd.DataFrame)]:
            del container.obsm[name]
    mdata.uns[DESIGN_KEY] = {role: name for role, name in mdata.uns.get(DESIGN_KEY, {}).items() if name in used}


def _write_results(mdata: MuData, result_keys: dict[str, str], directory: Path) -> None:
    for name, (result, get_table) in TABLE_FILES.items():
        if result in result_keys and (name != "modality_gains.csv" or len(mdata.uns["evaluate"]["mods"]) > 1):
            write_csv(get_table(mdata, result_keys[result]), directory / name)
    for name, result in MODEL_FILES.items():
        if result in result_keys:
            oi.save_model(oi.get.model(mdata, result_keys[result]), directory / name)
    mdata.write_h5mu(directory / H5MU_FILE)

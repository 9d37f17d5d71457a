"""The cases of sweep.py for the R package and the command line, with the same workload in Python as the baseline.

The method is ridge, which is fast, since these cases measure only the front end's overhead.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path

import matplotlib.pyplot as plt
from front_ends import (
    BENCHMARK_DIRECTORY,
    ENVIRONMENT_OVERRIDES,
    R_PACKAGE_DIRECTORY,
    Command,
    run_command,
    write_tables,
)
from front_ends_analysis import read_cohort, run_analysis
from mudata import MuData
from sweep_cases import Case, Workload, bind_python

import omicsint as oi
from omicsint._frontends.cli import main
from omicsint._frontends.cli.arguments import build_parsers
from omicsint._io.mudata.assemble import assemble_mudata

UNTIMED_R_FUNCTIONS = re.compile(r"(print|summary|as\.data\.frame)\..*|oi_(method|kernel|step)")
"""The R functions that only format or store their arguments."""
FAST_RUN_FLAGS = "--model ridge --methods ridge --folds 2 --repeats 1 --bootstraps 2 --jobs 1 --overwrite --quiet"


def get_public_names(*, with_r: bool) -> set[str]:
    """Return the commands and the R functions that need a case."""
    exports = re.findall(r"^(?:export|S3method)\((.*)\)", (R_PACKAGE_DIRECTORY / "NAMESPACE").read_text(), re.MULTILINE)
    r_names = {export.replace('"', "").replace(",", ".") for export in exports if with_r}
    command_names = {f"omicsint {name}" for name in build_parsers()[1]}
    return {name for name in r_names if not UNTIMED_R_FUNCTIONS.fullmatch(name)} | command_names


class RSession:
    """A persistent R process that runs in `directory`, so that R and Python calls are timed by the same clock."""

    def __init__(self, rscript: Command, directory: Path, stack: ExitStack) -> None:
        process = subprocess.Popen(
            list(map(str, [*rscript, BENCHMARK_DIRECTORY / "sweep_front_ends.R"])),
            cwd=directory,
            env=os.environ | ENVIRONMENT_OVERRIDES,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.process = stack.enter_context(process)

    def run_code(self, code: str) -> None:
        """Evaluate a line of R, and wait for the acknowledgement."""
        print(code, file=self.process.stdin, flush=True)
        assert self.process.stdout is not None
        if "sweep: done\n" not in self.process.stdout:
            raise RuntimeError(f"R exited while evaluating: {code}")

    def make_case(self, function_name: str, note: str, code: str, baseline_title: str, baseline: Workload) -> Case:
        """Return a case whose workload evaluates `code` in this R process."""
        return Case(function_name, note, partial(self.run_code, code), baseline_title, baseline)


def write_cohort(n_samples: int, n_features: int, seed: int, directory: Path) -> None:
    """Write the tables that all three front ends read, and a model for `omicsint predict`."""
    mdata = oi.datasets.simulate_linear(n_samples, n_features=n_features, random_state=seed)
    write_tables(mdata, directory)
    oi.tl.fit(mdata, model="ridge", progress=False)
    oi.save_model(oi.get.model(mdata), directory / "ridge.omicsint")


def iter_r_cases(session: RSession, directory: Path) -> Iterator[Case]:
    """Yield the R functions on one cohort. They must run in order: later ones read the results of earlier ones."""
    session.run_code("read_table <- function(name) read.csv(paste0(name, '.csv'), row.names = 1)")
    session.run_code("data <- lapply(c(mod1 = 'mod1', mod2 = 'mod2'), function(name) as.matrix(read_table(name)))")
    session.run_code("samples <- read_table('samples')")
    session.run_code("cohort <- oi_cohort(data, 'label', samples)")
    session.run_code("first_sample <- cohort[1]")
    session.run_code("oi_report(oi_fit(cohort, model = 'ridge', progress = FALSE), 'r.html')")  # Imports matplotlib.
    input_mdata = read_cohort(directory)
    mdata = input_mdata.copy()
    tables = {mod: adata.to_df() for mod, adata in input_mdata.mod.items()}
    model = oi.load_model(directory / "ridge.omicsint")
    model_path = directory / "python.omicsint"
    make_case = session.make_case

    baseline: Workload = partial(assemble_mudata, tables, input_mdata.obs, label="label")
    yield make_case("oi_cohort", "matrices", "oi_cohort(data, 'label', samples)", "building a MuData", baseline)
    yield make_case("[.oi_cohort", "", "cohort[-1]", "a copy of a view", lambda: input_mdata[1:].copy())
    baseline = partial(oi.tl.audit, mdata, verbose=False)
    yield make_case("oi_audit", "", "audit <- oi_audit(cohort)", "`tl.audit`", baseline)
    for function_name, tool, settings in (
        ("oi_fit", "fit", {"model": "ridge"}),
        ("oi_evaluate", "evaluate", {"methods": "ridge", "cv": 2, "n_repeats": 1}),
        ("oi_rank", "rank_features", {"model": "ridge", "n_bootstraps": 2}),
        ("oi_panel", "panel", {"model": "ridge", "sizes": 5, "cv": 2, "n_bootstraps": 2}),
    ):
        arguments = ", ".join(f"{name} = {value!r}" for name, value in settings.items())
        code = f"{tool} <- {function_name}(cohort, {arguments}, progress = FALSE)"
        output_settings = {"progress": False} | ({"verbose": False} if tool == "evaluate" else {})
        baseline = partial(getattr(oi.tl, tool), mdata, **settings, **output_settings)
        yield make_case(function_name, "", code, f"`tl.{tool}`", baseline)
    baseline = partial(oi.tl.predict, input_mdata[:1].copy(), model)
    yield make_case("predict.oi_fit", "one sample", "predict(fit, first_sample)", "`tl.predict`", baseline)

    gene_sets = {f"set{start}": tables["mod1"].columns[start : start + 10].tolist() for start in range(10)}
    session.run_code("gene_sets <- lapply(0:9, function(start) colnames(data$mod1)[start + 1:10])")
    session.run_code("names(gene_sets) <- paste0('set', 0:9)")
    code = "enrich <- oi_enrich(rank_features, gene_sets, mods = 'mod1', max_q = NULL)"
    baseline = partial(oi.tl.enrich, mdata, gene_sets, mods="mod1", max_q=None)
    yield make_case("oi_enrich", "", code, "`tl.enrich`", baseline)

    def save_roc_plot() -> None:
        plt.close(oi.pl.roc(mdata, "evaluate", save=directory / "python.png"))

    code = "plot(evaluate, 'roc', file = 'r.png', overwrite = TRUE)"
    yield make_case("plot.oi_result", "", code, "`pl.roc`", save_roc_plot)
    results = "list(audit, fit, evaluate, rank_features, panel, enrich)"
    baseline = partial(oi.report, mdata, directory / "python.html", overwrite=True)
    yield make_case("oi_report", "", f"oi_report({results}, 'r.html', TRUE)", "`report`", baseline)
    baseline = partial(mdata.write_h5mu, directory / "python.h5mu")
    yield make_case("oi_write_h5mu", "", f"oi_write_h5mu({results}, 'r.h5mu', TRUE)", "`MuData.write_h5mu`", baseline)
    baseline = partial(oi.read_h5mu, directory / "r.h5mu")
    yield make_case("oi_cohort", "that file", "oi_cohort('r.h5mu')", "`read_h5mu`", baseline)
    baseline = partial(oi.save_model, model, model_path)
    yield make_case("oi_save_model", "", "oi_save_model(fit, 'r.omicsint', TRUE)", "`save_model`", baseline)
    baseline = partial(oi.load_model, model_path)
    yield make_case("oi_load_model", "", "oi_load_model('r.omicsint')", "`load_model`", baseline)


def iter_command_cases(directory: Path) -> Iterator[Case]:
    """Yield the commands on one cohort. They run in this process, which excludes their start-up time."""
    prefix = shlex.quote(str(directory))
    input_flags = f"--modality mod1={prefix}/mod1.csv --modality mod2={prefix}/mod2.csv --samples {prefix}/samples.csv"

    def write_predictions() -> None:
        mdata = read_cohort(directory)
        oi.tl.predict(mdata, oi.load_model(directory / "ridge.omicsint"))
        oi.get.predictions(mdata).to_csv(directory / "python.csv")

    command_line = f"run {input_flags} --label label --out {prefix}/run {FAST_RUN_FLAGS}"
    yield _make_command_case(command_line, lambda: _run_and_save_analysis(read_cohort(directory), directory / "python"))
    output_flags = f"--out {prefix}/predict.csv --overwrite --quiet"
    yield _make_command_case(f"predict --model {prefix}/ridge.omicsint {input_flags} {output_flags}", write_predictions)


def iter_fixed_cases(session: RSession | None, rscript: Command | None, directory: Path) -> Iterator[Case]:
    """Yield the cases that do not depend on a cohort's size."""

    def run_demo() -> None:
        mdata = oi.datasets.acc()
        oi.pp.clr(mdata, mods="mirna")
        _run_and_save_analysis(mdata, directory / "python")

    def bind_code(code: str) -> Workload:
        return bind_python("-c", f"import omicsint as oi; {code}")

    yield _make_command_case(f"demo --out {shlex.quote(str(directory))}/demo {FAST_RUN_FLAGS}", run_demo)
    import_baseline = bind_code("oi.read_tables, oi.tl, oi.get, oi.load_model")
    # Each command imports its modules, and then exits with code 2 because its input is missing.
    for argv in ["run"], ["predict", "--model", str(directory / "absent")]:
        workload = bind_python("-m", "omicsint", *argv, "--out", directory / "out.csv", expected_exit_code=2)
        yield Case("", f"Start-up: `omicsint {argv[0]}`", workload, "Python's imports", import_baseline)
    workload = bind_python("-m", "omicsint", "doctor")
    baseline = bind_code("from omicsint._frontends.r import check_dependencies; check_dependencies()")
    yield Case("omicsint doctor", "with start-up", workload, "its checks in one process", baseline)
    if session and rscript:
        yield session.make_case("oi_acc", "", "oi_acc()", "`datasets.acc`", oi.datasets.acc)
        workload = partial(run_command, [*rscript, "-e", "stopifnot(omicsint::oi_available())"])
        yield Case("oi_available", "R's start-up", workload, "Python's imports", import_baseline)
        workload = partial(run_command, [*rscript, "-e", "omicsint::oi_doctor()"])
        baseline = bind_code("oi.tl; import torch")
        yield Case("oi_doctor", "with start-up", workload, "importing the tools and torch", baseline)


def _make_command_case(command_line: str, baseline: Workload) -> Case:
    def call_main() -> None:
        with redirect_stderr(StringIO()) as stderr:
            exit_code = main(shlex.split(command_line))
        if exit_code:
            raise RuntimeError(f"omicsint {command_line} exited with code {exit_code}:\n{stderr.getvalue()}")

    return Case(f"omicsint {command_line.split()[0]}", "without start-up", call_main, "the same steps", baseline)


def _run_and_save_analysis(mdata: MuData, output_directory: Path) -> None:
    run_analysis(mdata, output_directory, n_folds=2, n_bootstraps=2, methods=["ridge"])
    oi.save_model(oi.get.model(mdata, "ridge"), output_directory / "model.omicsint")
    mdata.write_h5mu(output_directory / "results.h5mu")

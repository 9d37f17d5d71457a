"""Time one analysis through Python, the command line and the R package, each in a new process on one thread.

python benchmarks/front_ends.py [--tiny] [--repeats 1]

The analysis reads CSV files, audits, fits, cross-validates, ranks and writes the report. The command line's time also
includes writing its other tables, the model and an h5mu file. The start-up time is that of a process that imports the
front end, torch and pyplot, and exits.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measurement import print_header, print_row
from mudata import MuData

import omicsint as oi

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
R_PACKAGE_DIRECTORY = BENCHMARK_DIRECTORY.parent / "r"
R_ENVIRONMENT_PREFIX = BENCHMARK_DIRECTORY.parent / ".r-env"
ENVIRONMENT_OVERRIDES = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MPLBACKEND": "agg",
}
LIBRARY_IMPORT_CODE = (
    "from omicsint._nn.device import choose_device; choose_device('cpu'); import torch, matplotlib.pyplot"
)
CLI_IMPORT_CODE = (
    "from omicsint._frontends.cli import _import_without_gc; _import_without_gc('omicsint._frontends.cli.run')"
)
MAX_OVERHEAD = 0.1

Command = Sequence[object]


def read_child_clocks() -> np.ndarray:
    """Return the wall clock and the CPU time of the terminated child processes, in seconds."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])


def run_command(command: Command, *, expected_exit_code: int = 0) -> np.ndarray:
    """Return the wall and CPU seconds of a process and its children. Raise its output if the exit code differs."""
    argv = list(map(str, command))
    start = read_child_clocks()
    process = subprocess.run(argv, env=os.environ | ENVIRONMENT_OVERRIDES, capture_output=True, text=True)
    if process.returncode != expected_exit_code:
        raise RuntimeError(f"{' '.join(argv)} exited with code {process.returncode}:\n{process.stdout}{process.stderr}")
    return read_child_clocks() - start


def write_tables(mdata: MuData, directory: Path) -> dict[str, Path]:
    """Write samples.csv and one CSV file per modality, and return the modalities' paths."""
    mdata.obs[["label"]].to_csv(directory / "samples.csv", index_label="sample")
    paths = {mod: directory / f"{mod}.csv" for mod in mdata.mod}
    for mod, adata in mdata.mod.items():
        adata.to_df().to_csv(paths[mod], index_label="sample")
    return paths


def install_r_package(directory: Path) -> Command | None:
    """Install the checkout's R package in `directory`, and return an Rscript command that uses it and this Python."""
    if not (shutil.which("micromamba") and (R_ENVIRONMENT_PREFIX / "bin" / "Rscript").exists()):
        print(f"R is skipped: it needs micromamba and {R_ENVIRONMENT_PREFIX}, which `make setup` builds.\n")
        return None
    launcher = ["micromamba", "run", "--prefix", R_ENVIRONMENT_PREFIX]
    library_directory = directory / "library"
    library_directory.mkdir()
    run_command([*launcher, "R", "CMD", "INSTALL", "--no-docs", f"--library={library_directory}", R_PACKAGE_DIRECTORY])
    return [*launcher, "env", f"R_LIBS={library_directory}", f"RETICULATE_PYTHON={sys.executable}", "Rscript"]


def prepare_commands(directory: Path, output_directory: Path, *, tiny: bool) -> dict[str, tuple[Command, Command]]:
    """Write the cohort to `directory`, and return each front end's start-up command and analysis command."""
    n_samples, n_features, n_folds, n_bootstraps = (30, 20, 2, 2) if tiny else (120, 500, 3, 20)
    methods = ["deep_ida", "elastic_net"] if tiny else ["deep_ida", "mkl", "elastic_net"]
    paths = write_tables(oi.datasets.simulate_linear(n_samples, n_features=n_features, random_state=110), directory)
    shape = f"{n_samples} × ({n_features} + {n_features})"
    print(f"{shape}; {', '.join(methods)}; {n_folds} folds; {n_bootstraps} bootstraps\n")

    arguments = [directory, output_directory, n_folds, n_bootstraps, *methods]
    flags: list[object] = [token for mod, path in paths.items() for token in ("--modality", f"{mod}={path}")]
    flags += ["--samples", directory / "samples.csv", "--label", "label", "--out", output_directory]
    flags += ["--jobs", 1, "--quiet", "--model", methods[0], "--methods", *methods, "--folds", n_folds, "--repeats", 1]
    python = sys.executable
    commands: dict[str, tuple[Command, Command]] = {
        "Python": (
            [python, "-c", f"import omicsint as oi; oi.read_tables, oi.tl, oi.get, oi.report; {LIBRARY_IMPORT_CODE}"],
            [python, BENCHMARK_DIRECTORY / "front_ends_analysis.py", *arguments],
        ),
        "Command line": (
            [python, "-c", f"{CLI_IMPORT_CODE}; import omicsint as oi; oi.tl, oi.report; {LIBRARY_IMPORT_CODE}"],
            [python, "-m", "omicsint", "run", *flags, "--bootstraps", n_bootstraps],
        ),
    }
    rscript = install_r_package(directory)
    if rscript:
        startup_script = directory / "start.R"
        startup_script.write_text(
            f'library(omicsint)\nstopifnot(oi_available())\nreticulate::py_run_string("{LIBRARY_IMPORT_CODE}")\n'
        )
        commands["R"] = ([*rscript, startup_script], [*rscript, BENCHMARK_DIRECTORY / "front_ends.R", *arguments])
    return commands


def compare_front_ends(*, tiny: bool = False, repeats: int = 1) -> None:
    """Print the table, with each command's minimum time. Exit with an error if the front ends' scores differ."""
    with TemporaryDirectory() as directory:
        output_directory = Path(directory, "out")
        commands = prepare_commands(Path(directory), output_directory, tiny=tiny)
        timings: dict[str, list[list[np.ndarray]]] = {name: [] for name in commands}
        aucs = {}
        for _ in range(repeats):  # Interleaved, so that a change in machine load affects all front ends equally.
            for name, (startup_command, analysis_command) in commands.items():
                # The analysis runs first: a start-up time measured with a cold page cache would be an overestimate.
                total_seconds = run_command(analysis_command)
                timings[name].append([run_command(startup_command), total_seconds])
                aucs[name] = pd.read_csv(output_directory / "scores.csv")["auc"].to_numpy()
                shutil.rmtree(output_directory)

    min_timings = {name: np.min(repeat_timings, axis=0) for name, repeat_timings in timings.items()}
    net_seconds = {name: total - startup for name, (startup, total) in min_timings.items()}
    overheads = {name: seconds / net_seconds["Python"] - 1 for name, seconds in net_seconds.items()}
    columns = [f"{column}, wall (CPU)" for column in ("Start-up s", "Total s", "Beyond start-up s", "Overhead")]
    print_header("Front end", *columns, "First method's AUC")
    for name, (startup, total) in min_timings.items():
        time_entries = [f"{wall:.1f} ({cpu:.1f})" for wall, cpu in (startup, total, net_seconds[name])]
        overhead_entry = "" if name == "Python" else "{:+.1%} ({:+.1%})".format(*overheads[name])
        print_row(name, *time_entries, overhead_entry, f"{aucs[name][0]:.4f}")
    slow_front_ends = [name for name, overhead in overheads.items() if overhead.max() > MAX_OVERHEAD]
    status = f"missed by: {', '.join(slow_front_ends)}" if slow_front_ends else "met"
    print(f"\nThe target of at most {MAX_OVERHEAD:.0%} is {status}.")
    mismatched_front_ends = [name for name in aucs if not np.allclose(aucs[name], aucs["Python"], atol=0.005)]
    if mismatched_front_ends:
        sys.exit(f"The AUCs of {', '.join(mismatched_front_ends)} differ from Python's by more than 0.005: {aucs}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="run a smoke test, whose timings are not representative")
    parser.add_argument("--repeats", type=int, default=1, help="report the minimum time over this number of runs")
    compare_front_ends(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()

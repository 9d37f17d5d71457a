"""A small cohort in files, a finished run on it, and functions that run commands in this process."""

import csv
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.cohorts import QUICK_MKL, make_tables

import omicsint as oi
from omicsint._frontends.cli import main
from omicsint._frontends.cli.analysis import Analysis
from omicsint.models._registry import MODEL_FACTORIES

RUN_COMMAND = (
    "run --modality rna=rna.csv --modality protein=protein.xlsx --samples samples.csv --label label --groups patient "
    "--model mkl_average --methods ridge --rank-model ridge --folds 2 --repeats 1 --bootstraps 2 --out out"
)
SAMPLE_NAMES = ["=1+1", "Zoë", "-x", *(f"s{index}" for index in range(3, 30))]


def write_tables(directory, edit_samples=lambda samples: samples):
    X, y = make_tables(sizes=(15, 15), widths=(("rna", 8), ("protein", 4)), shift=2.5)
    X["rna"] = np.exp(X["rna"]).rename(columns={"g0": "@SUM(A1)"})
    X["rna"].set_axis(SAMPLE_NAMES).to_csv(directory / "rna.csv", index_label="sample")
    X["protein"].set_axis(SAMPLE_NAMES).iloc[1:-2].to_excel(directory / "protein.xlsx", index_label="sample")
    columns = {"label": y.to_numpy(), "age": np.arange(30) * 7 % 30 + 40, "grade": ["1", "W", "X"] * 10}
    samples = pd.DataFrame(columns | {"patient": [f"{index // 2:03}" for index in range(30)]}, SAMPLE_NAMES)
    edit_samples(samples).to_csv(directory / "samples.csv", index_label="sample")


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A directory with the tables, and the results of a run on them in `out`."""
    directory = tmp_path_factory.mktemp("cli")
    write_tables(directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        assert main(f"{RUN_COMMAND} --covariates age grade --positive A --log rna --seed 3 --quiet".split()) == 0
    return directory


@pytest.fixture
def run_cli(finished_run, tmp_path, monkeypatch, capsys):
    """Run a command in a copy of `finished_run`, whose results are in `first`. Return (exit code, stdout, stderr)."""
    shutil.copytree(finished_run, tmp_path, dirs_exist_ok=True)
    (tmp_path / "out").rename(tmp_path / "first")
    monkeypatch.chdir(tmp_path)
    return lambda command: (main(shlex.split(command)), *capsys.readouterr())


@pytest.fixture
def run_command():
    return RUN_COMMAND


@pytest.fixture
def run_analysis(run_cli):
    """Run `RUN_COMMAND` with further flags."""
    return lambda flags="": run_cli(f"{RUN_COMMAND} {flags}")


@pytest.fixture
def write_cohort(run_cli):
    """Write the tables of `run_cli` again, after applying a function to the sample table."""
    return partial(write_tables, Path())


@pytest.fixture
def stub_slow_stages(finished_run, monkeypatch):
    """Replace the evaluation, the report and the tuning, for tests of the output files."""
    evaluation = oi.read_h5mu(finished_run / "out" / "results.h5mu").uns["evaluate"]
    monkeypatch.setattr(oi, "report", lambda mdata, path, title: path.write_text("A new report"))
    monkeypatch.setattr(oi.tl, "evaluate", lambda mdata, **_: mdata.uns.update(evaluate=evaluation))
    monkeypatch.setattr(Analysis, "format_summary", lambda self: "")
    monkeypatch.setitem(MODEL_FACTORIES, "mkl_average", partial(MODEL_FACTORIES["mkl_average"], **QUICK_MKL))


@pytest.fixture
def read_files():
    """Map each path under a directory to its bytes, or to False if it is no file."""
    return lambda directory: {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")
    }


@pytest.fixture
def read_rows():
    """Read the fields of a CSV file as text."""

    def read_csv_rows(path):
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))

    return read_csv_rows

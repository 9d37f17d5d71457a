"""Exit codes, and the text of errors, warnings and help."""

import errno
import pickle
import re
import warnings
from unittest.mock import Mock

import pandas as pd
import pytest
from joblib.externals.loky.process_executor import _ExceptionWithTraceback
from support.paths import ROOT_DIRECTORY

import omicsint as oi
from omicsint._errors import (
    DependencyError,
    ExecutionError,
    InputError,
    InputNotFoundError,
    Ref,
    UserMessage,
    format_template,
    warn,
)
from omicsint._frontends.cli.console import Console
from omicsint._frontends.cli.errors import ExitCode, classify_error, format_cli_ref


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND"),
        ("{run} --fold=3", "unrecognized arguments: --fold=3. See `omicsint run --help`"),
        ("{run} --folds 1", "--folds: '1' is not an integer of at least 2"),
        ("{run} --modality rna.csv", "not of the form NAME=FILE"),
        ("{run} --modality rna=rna.csv", "'rna' more than once"),
        ("{run} --modality dna=dna.csv", "--modality dna is 'dna.csv', and there is no such file"),
        ("{run} --label lable", "--label 'lable'"),
        ("{run} --covariates height", "--covariates is 'height', which is no column of the sample table"),
        ("{run} --covariates label", "among the --covariates"),
        ("{run} --positive C", "--positive names 'C', but the column 'label' holds"),
        ("{run} --exclude grade=4", "--exclude names '4'"),
        ("{run} --methods deepida", "--methods names 'deepida'. Choose from auto"),
        ("{run} --model svn", "--model names 'svn'"),
        ("{run} --clr dna", "--clr names 'dna'"),
        ("{run} --gene-sets none.gmt", "no such file"),
        ("{run} --out rna.csv/results", "rna.csv' is not a directory"),
        ("{run} --checkpoint rna.csv", "--checkpoint is 'rna.csv'"),
        ("{run} --out first", "holds earlier results"),
        ("run --out out", "No data are given"),
        ("run rna.csv --out out", "--modality NAME=FILE"),
        ("run first/model.omicsint --out out", "model.omicsint"),
        ("run --modality rna=rna.csv --out out", "Tables need --samples"),
        ("run first/results.h5mu --samples samples.csv --out out", "Leave out that, or --samples"),
        ("{run} --read dna:sep=;", "NAME is one of 'rna', 'protein', 'samples'"),
        ("{run} --read rna:decimal=x", "--read rna:decimal is 'x'"),
        ("run first/results.h5mu --out first --overwrite", "is an input"),
        ("predict --model rna.csv --modality rna=rna.csv --out new.csv", "is not a model file"),
        ("predict --model first/model.omicsint --modality rna=rna.csv --out new.csv", "covariates 'age', 'grade'"),
        ("predict --model first/model.omicsint --modality rna=rna.csv --out rna.csv --overwrite", "is an input"),
        ("predict --model first/model.omicsint first/results.h5mu --out first/scores.csv", "add --overwrite"),
        ("predict --model first/model.omicsint first/results.h5mu --out new.xlsx", "Name a .csv file"),
        ("predict --model first/model.omicsint first/results.h5mu --out new.csv --coverage 2", "--coverage is 2"),
    ],
)
def test_input_error_prints_one_line_before_any_fit_and_changes_no_file(
    run_cli, read_files, run_command, monkeypatch, command, message
):
    monkeypatch.setattr(oi.tl, "fit", Mock(side_effect=AssertionError("fitted")))
    initial_files = read_files(".")
    exit_code, stdout, stderr = run_cli(f"{command.format(run=run_command)} --quiet" if command else "")
    assert (exit_code, stdout, stderr.count("\n")) == (2, "", 1), stderr
    assert message in stderr
    assert read_files(".") == initial_files


def test_every_flag_in_the_help_is_in_the_manual(run_cli):
    manual = (ROOT_DIRECTORY / "docs" / "command-line.md").read_text(encoding="utf-8")
    for command in "run", "predict", "demo", "doctor":
        exit_code, stdout, _ = run_cli(f"{command} --help")
        flags = [line.split()[0] for line in stdout.splitlines() if line.startswith("  --")]
        assert exit_code == 0
        assert flags
        assert [flag for flag in flags if f"`{flag}" not in manual] == []
    assert run_cli("--version") == (0, f"omicsint {oi.__version__}\n", "")


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        (Ref("cv"), "--folds"),
        (Ref("n_jobs", 1), "--jobs 1"),
        (Ref("label", "x"), "--label 'x'"),
        (Ref("mods", ["rna", "protein"]), "--mods 'rna' 'protein'"),
        (Ref("pp.clr"), "--clr"),
        (Ref("mdata.obs"), "the sample table"),
        (Ref("replay", False), "--no-replay"),
        (Ref("options"), "--read"),
        (Ref("options", {"rna": {"sep": "|", "header_line": 2}}), "--read 'rna:sep=|' --read rna:header_line=2"),
        (Ref("options", {"rna": {"missing": ["NA", "n a"]}}), "--read rna:missing=NA --read 'rna:missing=n a'"),
        (Ref("options", {"samples": {"missing": []}}), "--read samples:missing="),
        (Ref("options.item", ["rna"]), "--read rna"),
        (Ref("options.item", ["rna", "sep"]), "--read rna:sep"),
        (Ref("layer", None), "`layer=None`"),
        (Ref("rank", "auto"), "`rank='auto'`"),
        (Ref("tl.predict"), "`tl.predict`"),
        (Ref("None"), "None"),
    ],
)
def test_ref_is_formatted_as_a_flag_or_as_in_python(ref, expected):
    assert format_template(str(ref), format_cli_ref) == expected


def test_only_refs_are_replaced_in_errors_and_warnings(capsys):
    template = f"The column `cv` is not {Ref('label', '`cv`')}. Raise {Ref('cv')}."
    console = Console(quiet=True)
    with console.redirect_warnings():
        warn(template)
        warnings.warn("A library names `cv`.", stacklevel=1)
    assert console.print_error(InputError(template)) == ExitCode.INPUT_ERROR
    assert capsys.readouterr().err.splitlines() == [
        "omicsint: warning: The column `cv` is not --label '`cv`'. Raise --folds.",
        "omicsint: warning: A library names `cv`.",
        "omicsint: error: The column `cv` is not --label '`cv`'. Raise --folds.",
    ]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (InputError("Problem."), ExitCode.INPUT_ERROR),
        (InputNotFoundError("Problem."), ExitCode.INPUT_ERROR),
        (ExecutionError("Problem."), ExitCode.INPUT_ERROR),
        (PermissionError(errno.EACCES, "Permission denied"), ExitCode.INPUT_ERROR),
        (DependencyError("Problem."), ExitCode.RESOURCE_ERROR),
        (MemoryError(), ExitCode.RESOURCE_ERROR),
        (OSError(errno.EIO, "Input/output error"), ExitCode.RESOURCE_ERROR),
        (ValueError("Problem."), ExitCode.BUG),
        (ImportError("Problem."), ExitCode.BUG),
        (OSError("Problem."), ExitCode.BUG),
    ],
)
def test_exit_code_depends_on_the_error_type_also_from_a_worker(error, expected):
    worker_error = pickle.loads(pickle.dumps(_ExceptionWithTraceback(error)))
    assert classify_error(error) == classify_error(worker_error)
    assert classify_error(error)[0] == expected


def test_typed_memory_error_keeps_its_message():
    class TypedMemoryError(UserMessage, MemoryError):
        pass

    error = TypedMemoryError("The fit needs 9 GB.", f"Lower {Ref('n_jobs')}.")
    assert classify_error(error) == (ExitCode.RESOURCE_ERROR, "The fit needs 9 GB. Lower --jobs.")


def test_reader_hint_can_be_pasted_into_the_command(run_cli):
    table = pd.read_csv("rna.csv", index_col=0)
    table.set_axis(table.index.str.replace("s", "S")).to_csv("rna.csv", sep="!")
    command = "predict --model first/model.omicsint --modality rna=rna.csv --samples samples.csv --out new.csv -q"
    command += " " + re.search(r"--read '.*?'", run_cli(command)[2])[0].replace("|", "!")
    assert command.endswith("--read 'rna:sep=!'")
    command += " " + re.search(r"--match-samples 'loose'", run_cli(command)[2])[0]
    assert run_cli(command)[0] == 0
    assert pd.read_csv("new.csv")["train"].all()


def test_reader_hint_with_an_empty_value_can_be_pasted(run_analysis, write_cohort, read_rows, stub_slow_stages):
    write_cohort(lambda samples: samples.replace({"label": {"A": "NA"}}))
    assert run_analysis("--bootstraps 0 --read samples:missing=")[0] == 0
    assert {row[1] for row in read_rows("out/predictions.csv")[1:]} == {"NA", "B"}

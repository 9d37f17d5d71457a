"""The output directory holds one whole run or none, and its CSV files are safe to open."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import omicsint as oi
from omicsint._frontends.cli.outputs import write_csv


def test_overwrite_replaces_only_the_previous_run(run_analysis, read_files, stub_slow_stages):
    for name in "notes.txt", "panel.csv":
        Path("first", name).write_text("mine")
    Path("first/model.omicsint").chmod(0o600)
    mode = Path("first/model.omicsint").stat().st_mode
    initial_files = read_files("first")
    exit_code, _, stderr = run_analysis("--out first --overwrite --panel")
    assert (exit_code, "'panel.csv', which no run" in stderr, read_files("first") == initial_files) == (2, True, True)
    assert run_analysis("--out first --overwrite --bootstraps 0")[0] == 0
    final_files = read_files("first")
    assert set(initial_files) ^ set(final_files) == {"ranking.csv"}
    assert (final_files["notes.txt"], final_files["panel.csv"], final_files["report.html"]) == (
        b"mine",
        b"mine",
        b"A new report",
    )
    assert Path("first/model.omicsint").stat().st_mode == mode


@pytest.mark.parametrize(
    ("failing_report", "expected"),
    [
        (Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")), 5),
        (lambda *_, **__: signal.raise_signal(signal.SIGINT), 130),
        (lambda *_, **__: signal.raise_signal(signal.SIGTERM), 143),
    ],
)
def test_failure_while_writing_changes_no_file(
    run_analysis, read_files, stub_slow_stages, monkeypatch, failing_report, expected
):
    if expected == 130 and signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        pytest.skip("SIGINT is ignored, as in a background job")
    initial_files = read_files(".")
    handler = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(oi, "report", failing_report)
    for output_flags in "first --overwrite", "new/directory":
        exit_code, _, stderr = run_analysis(f"--bootstraps 0 --quiet --out {output_flags}")
        assert (exit_code, stderr.count("\n")) == (expected, 1), stderr
    assert read_files(".") == initial_files
    assert signal.getsignal(signal.SIGTERM) == handler


@pytest.mark.parametrize("sends_signal", [False, True])
def test_file_replacement_is_rolled_back_on_error_and_completed_on_signal(
    run_analysis, read_files, stub_slow_stages, monkeypatch, sends_signal
):
    initial_files = read_files("first")
    replace = Path.replace

    def replace_with_failure(source, target):
        if source.name == "scores.csv" and source.parent.name.startswith(".omicsint-"):
            if not sends_signal:
                raise PermissionError(errno.EACCES, "Permission denied", str(target))
            signal.raise_signal(signal.SIGTERM)
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_with_failure)
    assert run_analysis("--bootstraps 0 --out first --overwrite")[0] == (0 if sends_signal else 2)
    if sends_signal:
        assert (set(initial_files) ^ set(read_files("first")), read_files("first")["report.html"]) == (
            {"ranking.csv"},
            b"A new report",
        )
    else:
        assert read_files("first") == initial_files


def test_insufficient_disk_space_is_refused_before_the_audit(run_analysis, monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=1000))
    exit_code, _, stderr = run_analysis()
    assert (exit_code, "too little disk space" in stderr, "Auditing" in stderr) == (5, True, False)


def test_csv_escapes_formulas_and_keeps_numbers(read_rows, tmp_path):
    texts = ["=A1", "+1", "-x", "@a", "\ta", "\ra", " =A1", "-1.5", "a=b", "基因", None]
    table = pd.DataFrame({"=head": texts, "kind": pd.Categorical(texts), "value": -0.5, "names": [["-a", "b"]] * 11})
    write_csv(table, tmp_path / "table.csv")
    header, *body = read_rows(tmp_path / "table.csv")
    expected = [*(f"'{text}" for text in texts[:7]), "-1.5", "a=b", "基因", ""]
    assert (header[0], body) == ("'=head", [[text, text, "-0.5", "'-a | b"] for text in expected])
    assert (tmp_path / "table.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_terminated_process_keeps_the_previous_results(read_files, run_cli, run_command):
    initial_files = read_files(".")
    command = [
        sys.executable,
        "-m",
        "omicsint",
        *f"{run_command} --repeats 500 --jobs 1 --out first --overwrite".split(),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("Cross-validating" in line for line in process.stderr)
        process.terminate()
        assert process.stderr.read() == "omicsint: interrupted: Nothing was written.\n"
    assert (process.returncode, read_files(".") == initial_files) == (143, True)

"""`omicsint doctor`."""

import os

import pytest

from omicsint._frontends.cli import doctor


def write_script(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.skipif(os.name != "posix", reason="needs signals and a shell")
@pytest.mark.parametrize(
    ("r_script", "require", "expected_code", "expected_lines"),
    [
        ("printf 'R version 9'", "rpy2", 0, ["R ok R version 9", "RMKL no The check crashed", "mixKernel ok 1.0"]),
        ("printf 'R version 9'", "rmkl", 5, ["RMKL FAILED The check crashed (signal 9). Install it again"]),
        ("kill -KILL $$", "r", 5, ["bin/R crashed (signal 9)", "rpy2 no Not checked"]),
        (None, "gpu", 0, ["holds no R. Unset it"]),
    ],
)
def test_doctor_continues_after_a_crash(
    run_cli, tmp_path, monkeypatch, r_script, require, expected_code, expected_lines
):
    print_result = f'echo "{doctor.RESULT_PREFIX}[\\"$name\\", true, \\"1.0\\"]"'
    write_script(
        tmp_path / "python", f'shift 3; for name; do [ "$name" = RMKL ] && kill -KILL $$; {print_result}; done'
    )
    if r_script:
        write_script(tmp_path / "bin" / "R", r_script)
    monkeypatch.setenv("R_HOME", str(tmp_path))
    monkeypatch.setattr(doctor.sys, "executable", str(tmp_path / "python"))
    exit_code, stdout, _ = run_cli(f"doctor --require {require}")
    assert exit_code == expected_code
    assert [line for line in expected_lines if line not in " ".join(stdout.split())] == []


def test_failed_check_gives_a_hint_and_skips_its_dependents(tmp_path, monkeypatch):
    monkeypatch.setenv("R_HOME", str(tmp_path))
    (name, is_working, detail), rmkl_result = doctor._run_checks("rpy2", "RMKL")
    assert (name, is_working, rmkl_result) == ("rpy2", False, ("RMKL", False, "Not checked: it needs rpy2."))
    assert "R RHOME" in detail

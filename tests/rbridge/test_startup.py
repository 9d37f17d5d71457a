"""Starting R in a new interpreter: missing dependencies, threads and SIGINT."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.r_reference.processes import run_python

from omicsint._rbridge.session import call_r

needs_r = pytest.mark.usefixtures("r_session")
FIRST_CALL_CODE = """
    from omicsint._rbridge.session import call_r
    try:
        call_r("function() 1", {})
    except ImportError as error:
        print(error)
"""
THREAD_CALL_CODE = """
from concurrent.futures import ThreadPoolExecutor
from omicsint._rbridge.session import call_r
with ThreadPoolExecutor(1) as pool:
    print(pool.submit(call_r, "function() 1", {}).exception(), flush=True)
"""


@needs_r
def test_sigint_interrupts_during_and_after_a_call():
    output = run_python("""
        import os, signal
        from omicsint._rbridge.session import call_r

        def raise_interrupt(*_):
            raise KeyboardInterrupt("custom")

        signal.signal(signal.SIGINT, raise_interrupt)
        before = dict(os.environ)
        infinite_loop = "function() { tools::pskill(Sys.getpid(), tools::SIGINT); repeat sqrt(2) }"
        for call in lambda: call_r(infinite_loop, {}), lambda: signal.raise_signal(signal.SIGINT):
            try:
                call()
            except KeyboardInterrupt as interrupt:
                print(interrupt)
        print(call_r("function() 1", {}).value, signal.getsignal(signal.SIGINT) is raise_interrupt)
        print(before.items() <= os.environ.items())
    """)
    assert output.split() == ["custom", "custom", "[1.]", "True", "True"]


@needs_r
def test_thread_may_start_r():
    output = run_python("""
        import signal
        from concurrent.futures import ThreadPoolExecutor
        from omicsint._rbridge.session import call_r

        with ThreadPoolExecutor(2) as pool:
            print(*pool.map(lambda x: call_r("function(x) x", {"x": x}).value, range(2)))
        print(call_r("function() 2", {}).value)
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert output.split() == ["[0.]", "[1.]", "[2.]", "interrupted"]


@needs_r
def test_thread_is_refused_when_r_is_declared_as_the_host():
    declare_host = "import os; os.environ['R_SESSION_INITIALIZED'] = f'PID={os.getpid()}:NAME=reticulate'"
    assert "Call it from the main thread" in run_python(declare_host + THREAD_CALL_CODE)


@needs_r
def test_inside_reticulate_a_thread_is_refused_and_the_main_thread_reaches_the_same_r():
    try:
        home = call_r("function() R.home('bin')", {}, packages=["reticulate"]).value[0]
    except ImportError:
        pytest.skip("needs the R package reticulate")
    code = THREAD_CALL_CODE + "print(call_r('function() globalenv()$token', {}).value, flush=True)" + THREAD_CALL_CODE
    script = """token <- 7; reticulate::py_run_string(Sys.getenv("CODE"), convert = FALSE)
                cat(tryCatch({ tools::pskill(Sys.getpid(), 2L); Sys.sleep(60) }, interrupt = function(e) "alive"))"""
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable, "CODE": code}
    command = [Path(home) / "Rscript", "-e", script]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    before, value, after, end = process.stdout.strip().splitlines()
    assert "Call it from the main thread" in before
    assert (value, after, end) == ("[7.]", before, "alive")


def test_missing_r_gives_an_installation_hint(tmp_path):
    assert "Install R and put it on PATH" in run_python(FIRST_CALL_CODE, PATH=str(tmp_path), R_HOME="")
    assert "which holds no R" in run_python(FIRST_CALL_CODE, R_HOME=str(tmp_path))


@needs_r
def test_missing_rpy2_gives_an_installation_hint():
    assert "pip install 'omicsint[r]'" in run_python("\n    import sys; sys.modules['rpy2'] = None" + FIRST_CALL_CODE)


@needs_r
def test_rpy2_that_cannot_load_gives_an_installation_hint(tmp_path):
    (tmp_path / "rpy2.py").write_text("import cffi; raise cffi.FFIError('symbol not is_optimal')")
    output = run_python(FIRST_CALL_CODE, PYTHONPATH=str(tmp_path))
    assert "symbol not is_optimal" in output
    assert "rpy2==3.5.17" in output

"""Fresh interpreters, for the tests that need R not to have started, or not to exist."""

import os
import subprocess
import sys
from textwrap import dedent


def run_python(code, **environment):
    """Return what the code prints. It must succeed, with warnings as errors and nothing on stderr."""
    command = [sys.executable, "-W", "error", "-c", dedent(code)]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert (process.returncode, process.stderr.strip()) == (0, ""), process.stderr
    return process.stdout.strip()

"""Tasks and helpers for the tests of `Runner`, in a module that workers can import."""

import os
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info

from omicsint._data.dataset import SupervisedDataset
from omicsint._data.inputs import as_cohort
from omicsint._errors import Ref, warn
from omicsint._nn.device import choose_device
from omicsint._parallel.runner import Runner
from support.cohorts import make_tables

PREFIX_SUMS = [0, 1, 3, 6, 10, 15]
WARNING_TEMPLATE = f"Set {Ref('replay', False)}."


class LoggedData:
    """Data that append the process ID to the log "sent" when pickled, and to "received" when unpickled."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.values = np.arange(200_000.0)
        self.log_pickling = False
        self.unpickling_seconds = 0

    def __getstate__(self):
        if self.log_pickling:
            self.append_log("sent", os.getpid())
        return vars(self)

    def __setstate__(self, state):
        vars(self).update(state)
        time.sleep(self.unpickling_seconds)
        self.append_log("received", os.getpid())

    def append_log(self, name, number):
        with (self.directory / name).open("a") as file:
            file.write(f"{number}\n")

    def read_log(self, name):
        path = self.directory / name
        return [int(line) for line in path.read_text().split()] if path.exists() else []


def make_dataset():
    X, y = make_tables()
    cohort = as_cohort({"rna": X["rna"].to_numpy(), "protein": sparse.csr_array(X["protein"].clip(0).to_numpy())})
    return SupervisedDataset.from_labels(cohort, y)


def wait_until(predicate, timeout=60):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} seconds."
        time.sleep(0.05)


def run_tasks(data, function, arguments, **options):
    with Runner(data, **options) as runner:
        return runner.map(function, arguments, "Test")


def sum_prefix(data, index):
    data.append_log("ran", index)
    if index == 3 and (data.directory / "interrupt").exists():
        raise KeyboardInterrupt
    return {"sum": data.values[: index + 1].sum(), "file": np.array([f"task {index}"])}


def compute_prefix_sums(data, function=sum_prefix, **options):
    return [result["sum"] for result in run_tasks(data, function, range(len(PREFIX_SUMS)), **options)]


def kill_worker(data, argument):
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def kill_worker_once(data, index):
    if index == 2 and not data.read_log("died"):
        data.append_log("died", os.getpid())
        kill_worker(data, index)
    return sum_prefix(data, index)


def kill_worker_after_checkpoints(data, index):
    """Kill the worker once the client has the earlier results, which would otherwise die with it."""
    wait_until(lambda: len(list(data.directory.glob("checkpoint/**/*.npz"))) >= index)
    return kill_worker_once(data, index)


def raise_error(data, error):
    raise error


def get_process_info(data, argument):
    return {"pid": os.getpid(), "mapped_file": str(getattr(data.values, "filename", ""))}


def wait_for_processes(data, n_processes):
    """Block until `n_processes` distinct processes have started this task."""
    data.append_log("started", os.getpid())
    wait_until(lambda: len(set(data.read_log("started"))) >= n_processes)
    return {"pid": os.getpid()}


def interrupt_caller(data, caller_pid):
    if caller_pid:
        os.kill(caller_pid, signal.SIGINT)
    time.sleep(100)
    data.append_log("ran", 0)
    return {}


def get_thread_counts(barrier=None, delay_seconds=None):
    if barrier is not None:
        barrier.wait()
        time.sleep(delay_seconds)
    choose_device("cpu")
    return {"counts": [sys.modules["torch"].get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())]}


def issue_warnings(data, index):
    warnings.warn("The same every time.", ConvergenceWarning, stacklevel=1)
    warn(f"Sample 's{index}' is at distance {index / 7}.")
    warn(WARNING_TEMPLATE)
    return {}


def run_nested_runner(data, n_jobs):
    with Runner(data, n_jobs=n_jobs) as runner:
        runner.map(issue_warnings, range(2), "Inner")
        inner_pids = [result["pid"] for result in runner.map(get_process_info, range(2), "Inner")]
    return {"inner_pids": inner_pids, "outer_pid": os.getpid()}


def fit_model(dataset, model):
    return {"proba": clone(model)._fit_dataset(dataset).predict_proba(dataset.cohort)}

"""`Runner` in the calling process and on joblib's workers."""

import os
import sys
import threading
import warnings

import numpy as np
import pytest
from joblib import parallel_config
from support import parallel_tasks as tasks
from support.cohorts import QUICK, QUICK_DEEP_MKL, QUICK_MKL
from support.errors import raises_input_error
from support.parallel_tasks import PREFIX_SUMS, make_dataset, run_tasks
from threadpoolctl import threadpool_limits

import omicsint as oi
from omicsint._errors import ExecutionError
from omicsint._parallel.runner import Runner
from omicsint._runtime import progress


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", True])
def test_invalid_n_jobs_is_refused(n_jobs):
    with raises_input_error("n_jobs", match="Give a number of processes") as caught:
        Runner(None, n_jobs=n_jobs)
    assert caught.value.value is n_jobs


def test_processes_map_a_large_array_from_one_file(data):
    with Runner(data, n_jobs=2) as runner:
        results = [result for _ in range(2) for result in runner.map(tasks.get_process_info, range(4), "Test")]
        assert runner.map(tasks.get_process_info, [], "Test") == []
        assert [result["sum"] for result in runner.map(tasks.sum_prefix, range(6), "Test")] == PREFIX_SUMS
    assert os.getpid() not in {int(result["pid"]) for result in results}
    (mapped_file,) = {str(result["mapped_file"]) for result in results}
    assert mapped_file


def test_estimators_give_identical_results_from_read_only_memory_maps():
    models = [oi.models.DeepIDA(**QUICK), oi.models.MKLClassifier(**QUICK_MKL), oi.models.DeepMKL(**QUICK_DEEP_MKL)]
    with parallel_config(n_jobs=2):
        parallel_results = run_tasks(make_dataset(), tasks.fit_model, models)
    np.testing.assert_equal(parallel_results, run_tasks(make_dataset(), tasks.fit_model, models))


@pytest.mark.parametrize(("outer_n_jobs", "inner_n_jobs"), [(None, None), (2, None), (2, 2)])
def test_nested_runner_is_sequential(data, outer_n_jobs, inner_n_jobs):
    with pytest.warns(UserWarning, match="same every time|distance|replay") as caught:
        results = run_tasks(data, tasks.run_nested_runner, [inner_n_jobs] * 2, n_jobs=outer_n_jobs)
    assert len(caught) == 4
    assert all((result["inner_pids"] == result["outer_pid"]).all() for result in results)


def test_nested_runner_has_no_progress_bar(data, monkeypatch):
    bars = []
    tqdm = progress.tqdm
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "tqdm", lambda *args, **options: bars.append(tqdm(*args, **options)) or bars[-1])
    run_tasks(data, lambda data, index: run_tasks(data, tasks.sum_prefix, [index])[0], [0, 1])
    assert [(bar.n, hasattr(bar, "desc")) for bar in bars] == [(2, True), (0, False), (0, False)]


def test_killed_process_raises_execution_error(data):
    with pytest.raises(ExecutionError, match=r"lack of memory.*Lower `n_jobs`"):
        run_tasks(data, tasks.kill_worker, [0], n_jobs=2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_keyboard_interrupt_does_not_wait_for_running_tasks(data):
    with pytest.raises(KeyboardInterrupt):
        run_tasks(data, tasks.interrupt_caller, [os.getpid(), 0, 0], n_jobs=2)
    assert data.read_log("ran") == []


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_tasks_are_single_threaded_and_process_state_is_restored(n_jobs):
    import torch

    original_count = torch.get_num_threads()
    original_filters = list(warnings.filters)
    new_thread_counts = []
    try:
        with threadpool_limits(3), parallel_config("threading"):
            torch.set_num_threads(3)
            before = tasks.get_thread_counts()
            # The second task reads its counts after the first has finished and removed its own limits.
            results = run_tasks(threading.Barrier(n_jobs), tasks.get_thread_counts, [0, 0.1], n_jobs=n_jobs)
            assert tasks.get_thread_counts() == before
            thread = threading.Thread(target=lambda: new_thread_counts.append(torch.get_num_threads()))
            thread.start()
            thread.join()
    finally:
        torch.set_num_threads(original_count)
    assert {count for result in results for count in result["counts"]} == {1}
    assert new_thread_counts == [before["counts"][0]] == [3]
    assert warnings.filters == original_filters

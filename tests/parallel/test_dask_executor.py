"""`Runner` on a Dask `LocalCluster`."""

import os
import time

import pandas as pd
import pytest
from joblib import parallel_config
from support import parallel_tasks as tasks
from support.cohorts import QUICK_MKL, make_mudata
from support.parallel_tasks import PREFIX_SUMS, compute_prefix_sums, run_tasks, wait_until

import omicsint as oi
from omicsint._errors import ExecutionError
from omicsint._parallel.runner import Runner


def compute_ranking(**options):
    mdata = make_mudata()
    oi.tl.rank_features(mdata, model="ida", n_bootstraps=10, **options)
    return oi.get.ranking(mdata)


def compute_scores(**options):
    mdata = make_mudata()
    methods = {"ida": oi.models.IDA(cv=2), "mkl": oi.models.MKLClassifier(**QUICK_MKL)}
    oi.tl.evaluate(mdata, methods=methods, cv=2, n_repeats=1, verbose=False, **options)
    return oi.get.scores(mdata).drop(columns="seconds", errors="ignore")


def get_data_holders(client):
    """Return the names of the plugins that the scheduler and the workers hold for a run."""
    names = client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.plugins, *dask_scheduler.worker_plugins])
    for worker_names in client.run(lambda dask_worker: list(dask_worker.plugins)).values():
        names += worker_names
    return [name for name in names if name.startswith("omicsint")]


def test_each_worker_receives_the_data_once_and_releases_them(dask_client, data):
    data.log_pickling = True
    with Runner(data) as runner:
        for _ in range(3):
            worker_pids = {int(result["pid"]) for result in runner.map(tasks.get_process_info, range(8), "Test")}
            time.sleep(0.2)
        assert get_data_holders(dask_client)
    assert sorted(data.read_log("received")) == sorted(worker_pids) == sorted(dask_client.run(os.getpid).values())
    assert data.read_log("sent") == [os.getpid()]
    assert not get_data_holders(dask_client)
    wait_until(lambda: not any(dask_client.has_what().values()))


def test_data_are_released_when_the_client_disconnects(dask_client, data):
    other_client = type(dask_client)(dask_client.scheduler.address, set_as_default=False)
    with parallel_config(backend="dask", client=other_client), Runner(data) as runner:
        runner.map(tasks.get_process_info, range(2), "Test")
        other_client.close()
        wait_until(lambda: not get_data_holders(dask_client))


def test_task_error_is_raised_and_data_are_released(dask_client, data):
    with pytest.raises(ZeroDivisionError, match="task 0"):
        run_tasks(data, tasks.raise_error, [ZeroDivisionError("task 0")] * 20)
    wait_until(lambda: not dask_client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    assert not get_data_holders(dask_client)


@pytest.mark.usefixtures("dask_client")
@pytest.mark.parametrize("container", [(1, 2), [1, 2], {"a": 1, "b": 2}])
def test_containers_arrive_intact(container):
    (result,) = run_tasks(container, lambda data, argument: {"text": repr([data, argument])}, [container])
    assert result["text"] == repr([container, container])


@pytest.mark.usefixtures("dask_client")
def test_nested_runner_is_sequential(data):
    with pytest.warns(UserWarning, match="same every time|distance|replay") as caught:
        results = run_tasks(data, tasks.run_nested_runner, [None, 2] * 3)
    assert len(caught) == 4
    assert all((result["inner_pids"] == result["outer_pid"]).all() for result in results)
    assert os.getpid() not in {int(result["outer_pid"]) for result in results}


@pytest.mark.usefixtures("dask_client")
@pytest.mark.parametrize("run_tool", [compute_ranking, compute_scores])
def test_tools_give_the_sequential_result_also_from_the_checkpoint(run_tool, tmp_path, monkeypatch):
    with parallel_config("sequential"):
        expected = run_tool()
    # From here on, a task that ran in this process would fail.
    monkeypatch.setattr("omicsint._parallel.task.limit_all_threads", None)
    pd.testing.assert_frame_equal(run_tool(checkpoint=tmp_path), expected, check_exact=True)
    with parallel_config("sequential"):
        pd.testing.assert_frame_equal(run_tool(checkpoint=tmp_path), expected, check_exact=True)


def test_resources_option_selects_the_worker(start_dask_cluster, data):
    with start_dask_cluster(2, threads_per_worker=1) as client:
        for address, pid in client.run(os.getpid).items():
            resources = {f"resource_{pid}": 1}

            async def set_resources(dask_worker, resources=resources):
                await dask_worker.set_resources(**resources)

            client.run(set_resources, workers=[address])
            with parallel_config(backend="dask", client=client, resources=resources):
                results = run_tasks(data, tasks.get_process_info, range(8))
            assert {int(result["pid"]) for result in results} == {pid}


def test_adaptive_cluster_grows_from_zero_workers(start_dask_cluster, data):
    data.unpickling_seconds = 1.5  # Longer than `interval * wait_count`, after which an idle worker is retired.
    with start_dask_cluster(0, threads_per_worker=1) as client, parallel_config(backend="dask", client=client):
        client.cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="100ms", wait_count=5)
        results = run_tasks(data, tasks.wait_for_processes, [2] * 8)
    assert len({int(result["pid"]) for result in results}) >= 2


@pytest.mark.usefixtures("dask_client")
def test_run_survives_a_killed_worker(data):
    assert compute_prefix_sums(data, tasks.kill_worker_once) == PREFIX_SUMS
    assert len(data.read_log("died")) == 1
    assert len(set(data.read_log("received"))) == len(data.read_log("received"))


def test_task_that_kills_every_worker_raises_execution_error(dask_client, data):
    with pytest.raises(ExecutionError, match="Dask workers died repeatedly while running one task"):
        run_tasks(data, tasks.kill_worker, [0])


def test_run_survives_the_death_of_the_only_worker(start_dask_cluster, data, tmp_path):
    with start_dask_cluster(1, threads_per_worker=1) as client, parallel_config(backend="dask", client=client):
        sums = compute_prefix_sums(data, tasks.kill_worker_after_checkpoints, checkpoint=tmp_path / "checkpoint")
    assert sums == PREFIX_SUMS
    assert data.read_log("ran") == list(range(6))
    assert len(data.read_log("died")) == 1
    assert len(set(data.read_log("received"))) == 2


def test_missing_workers_and_closed_client_raise_execution_error(start_dask_cluster, data, monkeypatch):
    monkeypatch.setattr("omicsint._parallel.dask_executor.WORKER_TIMEOUT_SECONDS", 0.1)
    with start_dask_cluster(0) as client, parallel_config(backend="dask", client=client, wait_for_workers_timeout=0):
        with pytest.raises(ExecutionError, match="no worker"):
            compute_prefix_sums(data)
        client.close()
        with pytest.raises(ExecutionError, match="scheduler is closed"):
            compute_prefix_sums(data)
